"""Double selection: the effect of named variables among many controls."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regselect import plots
from regselect._checks import as_tuple, listing
from regselect._threads import with_serial_blas
from regselect._typing import Array, Axes, Data, Figure, dense
from regselect.assessment import procedures
from regselect.assessment.plug_in import (
    has_room_for_all,
    partial_out,
    plug_in_lasso,
    working_weights,
)
from regselect.families.absorbed import AbsorbedGaussian
from regselect.families.gaussian import Gaussian
from regselect.families.observations import Observations
from regselect.models.base import Model
from regselect.models.classes import GLM, OLS, Logit, Poisson, Probit
from regselect.results.display.tables import Displayed, Summary, facts_table, frame_table
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.results.storage import Saveable
from regselect.selection.base import Selector, check_model


@dataclass(eq=False, repr=False)
class DoubleSelectionResults(Saveable, Displayed):
    """The effects of the named columns, with inference that allows for the choice of controls.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        Of the named columns alone.
    controls : list of str
        The controls in the final fit.
    controls_for : dict
        The controls that were chosen for the response, and for each named column, besides any
        that were kept.
    results : Results
        The final fit. Its figures for the controls do not allow for their selection.
    """

    results: Results
    names: list[str]
    controls_for: dict[str, list[str]]
    notes: list[str] = field(default_factory=list)

    params = property(lambda self: self.results.params[self.names])
    bse = property(lambda self: self.results.bse[self.names])
    tvalues = property(lambda self: self.results.tvalues[self.names])
    pvalues = property(lambda self: self.results.pvalues[self.names])

    @property
    def title(self) -> str:
        return f"{type(self.results.model).__name__}, double selection"

    @property
    def controls(self) -> list[str]:
        return [name for name in self.results.selected if name not in self.names]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals at the level ``1 - alpha``."""
        return self.results.conf_int(alpha).loc[self.params.index]

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects, and the controls that each regression chose."""
        fit = self.results
        candidates = fit._candidates - len(self.params)
        left = {"Dep. Variable": fit.model.schema.response[:28], "Covariance Type": fit.cov_type}
        left |= {name: fact for name, fact in fit.model.facts().items() if name != "Model"}
        right = {
            "No. Observations": f"{fit.nobs:.10g}",
            "Controls used": f"{len(self.controls)} of {candidates}",
        }
        frame = fit._wald.table(alpha).loc[self.names]
        notes = [
            f"Controls chosen for {name}: {listing(own) or 'none'}."
            for name, own in self.controls_for.items()
        ]
        notes.append("The figures allow for that choice, provided that few controls matter.")
        notes += self.notes
        notes += fit.family.notes(fit.model.schema.response, False) + fit._need_covariance().notes
        tables = [facts_table(self.title, left, right), frame_table(frame, most=len(frame))]
        return Summary(tables, notes + fit.model.rows.notes() + fit.model.schema.notes())

    def plot(self, kind: str = "coefficients", ax: Axes = None) -> Figure:
        """Draw the effects with their intervals, and return the Figure."""
        return plots.draw(self, kind, ax)

    def remove_data(self) -> None:
        """Forget the training rows."""
        self.results = self.results._bare()

    def __repr__(self) -> str:
        return f"<{self.title}: {listing(self.params.index, 6)}, {len(self.controls)} controls>"


@with_serial_blas
def double_selection(
    model: Model,
    names: Data,
    selector: Selector | None = None,
    *,
    keep: Data = (),
    cov_type: str | None = None,
    cov_kwds: dict[str, Any] | None = None,
) -> DoubleSelectionResults:
    """Estimate the effects of some variables, choosing among the others as controls.

    The controls are those that predict the response, and those that predict any named column
    (Belloni, Chernozhukov and Hansen). One that both selections miss biases the effect little.
    Outside least squares the response's regression holds the named columns, and their own
    regressions take its working weights (Belloni, Chernozhukov and Wei).

    Parameters
    ----------
    model : OLS, Logit, Probit, Poisson or GLM
    names : str or list of str
        The terms or columns of interest.
    selector : Selector, optional
        By default the lasso with a plug-in penalty that allows for unequal variances, and for
        the model's clusters.
    keep : str or list of str
        Controls that are partialled out before each selection, and are always in the final fit.
    cov_type, cov_kwds
        The standard errors, as in `Model.fit`. By default they follow the model's ``groups``
        and ``prob_weights``, and without those are HC3.

    Returns
    -------
    DoubleSelectionResults

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> bool(rs.double_selection(model, "bmi").pvalues["bmi"] < 0.001)
    True
    """
    check_model(model, "double_selection")
    if not isinstance(model, OLS | Logit | Probit | Poisson | GLM):
        raise TypeError(
            "double_selection takes an OLS, Logit, Probit, Poisson or GLM model, not "
            f"{type(model).__name__}. split_inference takes the others."
        )
    if model.family.outputs > 1:
        raise ValueError("double_selection takes one response. Run it for each in turn.")
    schema = model.schema
    targets = schema.find(as_tuple(names), "double_selection")
    if not len(targets):
        raise ValueError("names is empty. Name at least one term or column.")
    choose = plug_in_lasso if selector is None else partial(_choose_with, selector)
    kept = np.setdiff1d(schema.find(as_tuple(keep), "keep"), targets)
    chosen = _controls(model, targets, kept, choose)
    columns = np.unique(np.concatenate([targets, kept, *chosen]))
    _check_size(model, columns)
    _check_identified(model, targets, columns)
    results = model.results_of(Selection(model, columns, "Double selection"))
    cov_type = cov_type or ("cluster" if model.dataset.design_based else "HC3")
    named = [schema.names[j] for j in targets]
    controls = dict(zip([schema.response, *named], ([schema.names[j] for j in c] for c in chosen)))
    notes = _beside_all_controls(model, named) if len(columns) < len(schema.names) else []
    results = results.with_covariance(cov_type, cov_kwds)
    return DoubleSelectionResults(results, named, controls, notes)


def _beside_all_controls(model: Model, named: list[str]) -> list[str]:
    """Few clusters can hide a control that matters, so the summary also has the full fit."""
    if not (model.dataset.obs.sampling.groups and has_room_for_all(model)):
        return []
    with warnings.catch_warnings(action="ignore"):  # The final fit has said the same.
        full = model.fit()
    if full.separated or not full.converged:
        return []
    effects = listing(f"{name} {full.params[name]:.4g} (SE {full.bse[name]:.3g})" for name in named)
    return [f"With all the controls: {effects}. If that differs much, prefer it."]


def _choose_with(selector: Selector, model: Model, kept: Array) -> Array:
    return procedures.choose(procedures.read_procedure(selector), partial_out(model, kept))


def _controls(
    model: Model, targets: Array, kept: Array, choose: Callable[[Model, Array], Array]
) -> list[Array]:
    """The columns chosen for the response and then for each target, besides those kept."""
    everything, fixed = np.arange(len(model.schema.names)), np.union1d(targets, kept)
    _check_size(model, fixed)
    if len(fixed) == len(everything):
        return [everything[:0]] * (1 + len(targets))
    others = np.setdiff1d(everything, targets)
    pool = model.with_columns(others)

    def among_others(regression: Model) -> Array:
        return np.setdiff1d(others[choose(regression, np.searchsorted(others, kept))], kept)

    # Only a linear model keeps its form when the targets are left out.
    if model.family.quadratic:
        first, weights = among_others(pool), model.dataset.obs.weights
    else:
        first = np.setdiff1d(choose(model, fixed), fixed)
        _check_size(model, columns := np.union1d(fixed, first))
        weights = working_weights(model.refit(columns))
    return [first, *(among_others(_explaining(model, j, pool, weights)) for j in targets)]


def _explaining(model: Model, column: int, predictors: Model, weights: Array) -> Model:
    """The weighted least squares of one of ``model``'s columns on those of ``predictors``."""
    sampling, values = model.dataset.obs.sampling, dense(model.dataset.exog.values[:, [column]])
    y, precision = np.array(values.T, order="C"), weights / sampling.frequency
    obs = Observations(y, sampling, precision, offset=np.zeros(len(values)))
    obs = replace(obs, effects=model.dataset.obs.effects)
    family = AbsorbedGaussian() if obs.effects else Gaussian()
    dataset = replace(predictors.dataset, family=family, obs=obs)
    return OLS.assemble(predictors.schema, dataset, predictors.rows)


def _check_size(model: Model, columns: Array) -> None:
    if len(columns) + model.dataset.constants >= model.nobs:
        raise ValueError(
            f"The {len(columns)} columns chosen are too many for {model.nobs:g} rows. "
            "Keep fewer, or use a selector that chooses fewer."
        )


def _check_identified(model: Model, targets: Array, columns: Array) -> None:
    for target in targets:
        rest = model.with_columns(columns[columns != target])
        fit = _explaining(model, target, rest, model.dataset.obs.weights).fit()
        if fit.deviance <= 1e-14 * fit.null_deviance:
            raise ValueError(
                f"The effect of {model.schema.names[target]!r} cannot be estimated, because it "
                f"is a combination of {listing(fit.selected) or 'the intercept'}."
            )
