"""A dataset's criterion, with the null model that it measures every candidate against."""

from dataclasses import replace

from regselect.criteria import Criterion, NullModel, Rule
from regselect.solvers.effective import sample_size
from regselect.solvers.estimate import null_loglike, unpenalized
from regselect.solvers.problem import Dataset


def criterion_for(dataset: Dataset, rule: Rule) -> Criterion:
    dataset.family.check_criterion(rule)
    null = _null_model(dataset)
    if rule != "cp" or null.unit_llf is None:
        return Criterion(rule, null)
    if null.columns + dataset.constants >= null.nobs:
        raise ValueError(
            "Cp needs more rows than the full model has columns. Use another criterion."
        )
    full = unpenalized(dataset)
    scale = float(null.ssr(full.llf)) / (null.nobs - full.df)
    return Criterion(rule, replace(null, full_scale=scale))


def _null_model(dataset: Dataset) -> NullModel:
    family, obs, outputs = dataset.family, dataset.obs, len(dataset.family.free_outputs)
    return NullModel(
        nobs=obs.nobs,
        sample_size=sample_size(dataset),
        llf=null_loglike(dataset, dataset.intercept)[0],
        k_params=min(dataset.constants, 1) * outputs + len(family.extras),
        outputs=outputs,
        columns=dataset.exog.width,
        unit_llf=family.saturated(obs) if family.quadratic and outputs == 1 else None,
        scales=family.scales,
        charged_scales=family.counts_scale,
        design_based=dataset.design_based,
        absorbed=max(obs.absorbed - 1, 0),
        nested=obs.nested,
    )
