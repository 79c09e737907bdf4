"""The lasso at a penalty that theory gives, with no tuning."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from regselect._typing import Array
from regselect.models.base import Model
from regselect.results.selection import Selection
from regselect.selection.base import Selector

#: The plug-in lasso starts from the residuals of this many columns, and has so many rounds.
START_COLUMNS, MAX_ROUNDS = 5, 15


@dataclass(frozen=True, repr=False)
class PlugInLasso(Selector):
    """The refitted lasso, at a penalty just above the noise in each column's gradient."""

    def select(self, model: Model) -> Selection:
        obs, width = model.dataset.obs, len(model.schema.names)
        level = 0.1 / np.log(max(obs.nobs, 3))
        alpha = 1.1 * stats.norm.isf(level / (2 * width)) / obs.nobs
        fit = model.refit(_most_correlated(model))
        for attempt in range(MAX_ROUNDS):
            if fit.deviance <= 1e-20 * fit.null_deviance:
                break
            gradients = obs.precision * (obs.y[0] - fit.estimate.eta[0])
            noise = np.sqrt(_sums_of_squares(model, obs.frequency * gradients**2))
            before = fit.selected
            fit = model.fit_regularized(alpha=alpha * noise, standardize=False, refit=True)
            if attempt and fit.selected == before:
                break
        return fit.selection


def _sums_of_squares(model: Model, weights: Array) -> Array:
    """The weighted sum of squares of each column, centred if there is an intercept."""
    exog, own = model.dataset.exog, model.dataset.obs.weights
    return exog.sums_of_squares(weights, own @ exog.values / own.sum() * model.k_constant)


def _most_correlated(model: Model) -> Array:
    obs = model.dataset.obs
    residuals = obs.y[0] - model.refit(np.arange(0)).estimate.eta[0]
    products = (obs.weights * residuals) @ model.dataset.exog.values
    gains = products**2 / np.maximum(_sums_of_squares(model, obs.weights), 1e-300)
    return np.sort(np.argsort(-gains, kind="stable")[: min(START_COLUMNS, int(obs.nobs) // 4)])
