"""The lasso at a penalty that theory gives, and the partialling out of terms that are kept."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats

from regselect._cached import cached_property
from regselect._typing import Array, Matrix, dense
from regselect.design.predictors import Predictors
from regselect.families.base import summing
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.solvers.problem import Problem, standardized

#: The plug-in lasso starts from the residuals of this many columns, and has so many rounds.
START_COLUMNS, MAX_ROUNDS = 5, 15
#: A column with less than this share of its sum of squares to itself is one of those kept.
LEAST_SHARE = 1e-12


def plug_in_lasso(model: Model, kept: Array) -> Array:
    """The columns that the lasso adds to some, at a penalty just above their scores' noise.

    The noise is estimated from the last refit, and by cluster if there are any (Belloni,
    Chernozhukov, Hansen and Kozbur 2016).
    """
    obs, free = model.dataset.obs, len(model.schema.names) - len(kept)
    level = 0.1 / np.log(max(obs.sampling.independent, 3))
    alpha = 1.1 * stats.norm.isf(level / (2 * free)) / obs.nobs
    problem = standardized(model.dataset)
    strongest = _Partialled(problem, kept, model.refit(kept)).strongest()
    fit = model.refit(np.union1d(kept, strongest))
    for attempt in range(MAX_ROUNDS):
        if fit.deviance <= 1e-20 * fit.null_deviance:
            break
        before, loadings = fit.selected, _Partialled(problem, kept, fit).noise()
        fit = model.fit_regularized(alpha=alpha, penalty_factor=loadings, refit=True)
        if attempt and fit.selected == before:
            break
    return fit.selection.columns


def partial_out(model: Model, kept: Array) -> Model:
    """The model with the fit of some columns as its offset, and its others free of them."""
    if not len(kept):
        return model
    fit, problem = model.refit(kept), standardized(model.dataset)
    exog = _Partialled(problem, kept, fit).residuals() * problem.scale
    exog[:, kept] = fit.model.dataset.exog.dense().values
    obs = replace(model.dataset.obs, offset=fit.estimate.eta[0])
    return model.with_data(exog=Predictors(exog), obs=obs)


def working_weights(fit: Results) -> Array:
    """Each row's weight in the least-squares problem that approximates the likelihood at a fit."""
    weights = fit.family.working_weights(fit.model.dataset.obs, fit.estimate.eta)
    return np.maximum(weights, np.finfo(float).eps ** 2 * weights.max())


@dataclass
class _Partialled:
    """Standardized columns, less their regressions on those kept under a fit's working weights.

    They are formed only by `residuals`, so that a sparse matrix can stay sparse.
    """

    problem: Problem
    kept: Array
    fit: Results

    def __post_init__(self) -> None:
        problem, self.weights = self.problem, working_weights(self.fit)
        root = np.sqrt(self.weights)[:, None]
        values = self.fit.family.partialled(problem.obs, self.fit.estimate.eta, problem.values)
        self.basis = root * dense(values[problem.with_intercept(self.kept)]).T
        self.basis = linalg.orth(self.basis) / root if self.basis.size else self.basis
        self.columns: Matrix = values[problem.slopes].T
        self.slopes = (self.basis.T * self.weights) @ self.columns
        total = self.weights @ self.columns**2
        self.sums_of_squares = total - (self.slopes**2).sum(axis=0)
        self.is_free = self.sums_of_squares > LEAST_SHARE * total

    @cached_property
    def scores(self) -> Array:
        obs = self.fit.model.dataset.obs
        return self.fit.family.derivatives(obs, self.fit.estimate.eta)[1].score[0]

    def residuals(self) -> Array:
        return (dense(self.columns) - self.basis @ self.slopes) * self.is_free

    def strongest(self) -> Array:
        """The few columns with the largest score statistics."""
        spare = int(self.problem.nobs) - self.problem.absorbed - len(self.kept)
        free, count = np.flatnonzero(self.is_free), spare // 4
        gains = (self.scores @ self.columns)[free] ** 2 / self.sums_of_squares[free]
        return free[np.argsort(-gains, kind="stable")[: min(START_COLUMNS, count)]]

    def noise(self) -> Array:
        """The standard deviation of each column's score. Of two ways to cluster, the larger."""
        ways = self.fit.model.dataset.obs.sampling.clusters or (None,)
        variances = np.max([self._variances(clusters) for clusters in ways], axis=0, initial=0.0)
        noise = np.where(self.is_free, np.sqrt(variances), np.inf)
        noise[self.kept] = 0.0
        return noise

    def _variances(self, clusters: Array | None) -> Array:
        repeats = self.fit.model.dataset.obs.sampling.cluster_repeats(clusters)
        units = np.arange(len(repeats)) if clusters is None else clusters
        add_up = summing(units, self.scores / np.sqrt(repeats[units]))
        whole, shared = add_up @ self.columns, add_up @ self.basis
        cross = 2 * shared.T @ whole - shared.T @ shared @ self.slopes
        return (whole**2).sum(axis=0) - (self.slopes * cross).sum(axis=0)
