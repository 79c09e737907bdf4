"""statsmodels' own fit of a mixed model."""

import importlib
from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import dense
from regselect.families.mixed import Mixed
from regselect.results.selection import ModelLike
from regselect.solvers.estimate import Estimate


def refit_mixed(model: ModelLike, estimate: Estimate) -> Any:
    """Their ``MixedLMResults``, started at this fit's variances."""
    family, obs, schema = estimate.family, model.dataset.obs, model.schema
    assert isinstance(family, Mixed)
    if (obs.frequency != 1).any() or (obs.precision != 1).any() or obs.offset.any():
        raise ValueError(
            "statsmodels' MixedLM takes no weights or offset: there is no counterpart."
        )
    theirs = importlib.import_module("statsmodels.regression.mixed_linear_model")  # a slow import
    index, aliased = model.rows.index, family.layout(schema).names_of(estimate.aliased)
    exog = pd.DataFrame(dense(schema.with_constant(model.dataset.exog)), index, schema.labels)
    exog, endog = exog.drop(columns=aliased), pd.Series(obs.y[0], index, name=schema.response)
    columns = obs.extra["random"] @ np.linalg.inv(family.basis)
    random = pd.DataFrame(columns, index, list(family.effects))
    # Their optimizer cannot start on the boundary.
    psi = family.psi + 1e-8 * np.eye(len(family.psi)) * (family.rank < len(family.psi))
    start = theirs.MixedLMParams.from_components(
        np.zeros(exog.shape[1]), cov_re=family.basis @ psi @ family.basis.T
    )
    groups = np.asarray(family.levels[obs.sampling.groups[0]])
    return theirs.MixedLM(endog, exog, groups, random).fit(start, reml=family.reml)
