"""The lasso at a penalty that theory gives, and the partialling out of terms that are kept."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, stats

from regselect._cached import cached_property
from regselect._typing import Array, Matrix, dense
from regselect.design.predictors import Predictors
from regselect.effects.residuals import SparseResiduals
from regselect.families.sums import summing
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.solvers.problem import Dataset, Problem, standardized
from regselect.solvers.swept import SweptSquares
from regselect.solvers.swept_charges import solved, suits_bands, weighted_squares

#: Noise passes its bound with a chance of LEVEL / log(n). The penalty is MARGIN times that bound.
LEVEL, MARGIN = 0.1, 1.1
#: The plug-in lasso starts from the residuals of this many columns, and has so many rounds.
START_COLUMNS, MAX_ROUNDS = 5, 15
#: The full model gives the noise if it has at most so many columns, and such a mean leverage.
MOST_COLUMNS, MOST_LEVERAGE = 2000, 0.5
#: A score with less than this share of its variance under equal errors is given that variance.
NO_NOISE = 0.01
#: A column with less than this share of its sum of squares to itself is one of those kept.
LEAST_SHARE = 1e-12


def plug_in_lasso(model: Model, kept: Array) -> Array:
    """The columns that the lasso adds to some, at a penalty just above their scores' noise.

    The noise is estimated from the last refit, and by cluster if there are any (Belloni,
    Chernozhukov, Hansen and Kozbur 2016). A missing control's effect then counts as noise, and
    among few clusters that hides it for good. So there the full model serves, if it can.
    """
    obs, free = model.dataset.obs, len(model.schema.names) - len(kept)
    level = LEVEL / np.log(max(obs.sampling.independent, 3))
    alpha = MARGIN * stats.norm.isf(level / (2 * free)) / obs.nobs
    partialled = _partialling(model.dataset, kept)
    least = partialled(model.refit(kept))
    if obs.sampling.groups and (noise := _noise_of_full(model, partialled, least)) is not None:
        return model.fit_regularized(
            alpha=alpha, penalty_factor=noise, refit=True
        ).selection.columns
    fit = model.refit(np.union1d(kept, least.strongest()))
    for attempt in range(MAX_ROUNDS):
        if _is_perfect(fit):
            break
        before, loadings = fit.selected, partialled(fit).noise()
        fit = model.fit_regularized(alpha=alpha, penalty_factor=loadings, refit=True)
        if attempt and fit.selected == before:
            break
    return fit.selection.columns


def has_room_for_all(model: Model) -> bool:
    """Whether the fit of all the columns is cheap, and leaves rows enough."""
    width, obs = len(model.schema.names), model.dataset.obs
    return width <= min(MOST_COLUMNS, MOST_LEVERAGE * (obs.nobs - obs.absorbed))


def _noise_of_full(
    model: Model, partialled: Callable[[Results], "_Partialled"], least: "_Partialled"
) -> Array | None:
    """The noise of the scores in the full model, unless that takes up most of the clusters' own."""
    if not has_room_for_all(model) or (leverage := least.mean_leverage()) > MOST_LEVERAGE:
        return None
    full = model.refit(np.arange(len(model.schema.names)))
    if full.separated or not full.converged or _is_perfect(full):
        return None
    # Leverage shrinks the residuals. The penalty's margin already makes up for some of that.
    return partialled(full).noise() / min(MARGIN * np.sqrt(1 - leverage), 1.0)


def _is_perfect(fit: Results) -> bool:
    return fit.deviance <= 1e-20 * fit.null_deviance


def _partialling(dataset: Dataset, kept: Array) -> Callable[[Results], "_Partialled"]:
    """What partials the kept columns out of the others, under the working weights of any fit."""
    if not suits_bands(dataset):
        return partial(_PlainPartialled, standardized(dataset), kept)
    sd = dataset.exog.moments(dataset.obs.weights / dataset.obs.total_weight)[1]
    units = 1 / np.where(sd > 0, sd, 1.0)
    if dataset.family.quadratic:  # Every fit has the same weights.
        return partial(_SweptPartialled, SweptSquares(dataset), units, kept)
    return lambda fit: _SweptPartialled(
        weighted_squares(dataset, working_weights(fit)), units, kept, fit
    )


def partial_out(model: Model, kept: Array) -> Model:
    """The model with the fit of some columns as its offset, and its others free of them."""
    if not len(kept):
        return model
    fit, problem = model.refit(kept), standardized(model.dataset)
    exog = _PlainPartialled(problem, kept, fit).residuals() * problem.scale
    exog[:, kept] = fit.model.dataset.exog.dense().values
    obs = replace(model.dataset.obs, offset=fit.estimate.eta[0])
    return model.with_data(exog=Predictors(exog), obs=obs)


def working_weights(fit: Results) -> Array:
    """Each row's weight in the least-squares problem that approximates the likelihood at a fit."""
    weights = fit.family.working_weights(fit.model.dataset.obs, fit.estimate.eta)
    return np.maximum(weights, np.finfo(float).eps ** 2 * weights.max())


class _Partialled:
    """Standardized columns, less their regressions on those kept under a fit's working weights.

    They are not formed, so that a sparse matrix can stay sparse.
    """

    def __init__(self, kept: Array, fit: Results, total: Array, left: Array) -> None:
        """From each column's sum of squares, and what those kept have ``left`` of it."""
        self.kept, self.fit, self.obs = kept, fit, fit.model.dataset.obs
        self.sums_of_squares, self.is_free = left, left > LEAST_SHARE * total

    @cached_property
    def weights(self) -> Array:
        return working_weights(self.fit)

    @cached_property
    def scores(self) -> Array:
        return self.fit.family.derivatives(self.obs, self.fit.estimate.eta)[1].score[0]

    def strongest(self) -> Array:
        """The few columns with the largest score statistics."""
        spare = int(self.obs.nobs) - self.obs.absorbed - len(self.kept)
        free, count = np.flatnonzero(self.is_free), spare // 4
        gains = self._gradient()[free] ** 2 / self.sums_of_squares[free]
        return free[np.argsort(-gains, kind="stable")[: min(START_COLUMNS, count)]]

    def noise(self) -> Array:
        """The standard deviation of each column's score. Of two ways to cluster, the larger."""
        ways = self.obs.sampling.clusters or (None,)
        variances = np.max([self._variances(clusters) for clusters in ways], axis=0, initial=0.0)
        # A fit passes through the rows of a very rare level, whose residuals then show no noise.
        pearson = (self.scores**2 / self.weights).sum() / self.obs.nobs
        plain = pearson * self.sums_of_squares
        variances = np.where(variances < NO_NOISE * plain, plain, variances)
        noise = np.where(self.is_free, np.sqrt(np.abs(variances)), np.inf)
        noise[self.kept] = 0.0
        return noise

    def mean_leverage(self) -> float:
        """Roughly the share of the rows', or of the clusters', freedom that all columns take."""
        weights, free, sampling = self.weights, self.is_free, self.obs.sampling
        shares = [(free.sum() + len(self.kept)) / (self.obs.nobs - self.obs.absorbed)]
        for clusters in sampling.clusters:
            by_row = weights / np.sqrt(np.bincount(clusters, weights))[clusters]
            between = self._squared_sums(clusters, by_row)[free] / self.sums_of_squares[free]
            shares.append(between.sum() / (clusters.max() + 1))
        return float(max(shares))

    def _variances(self, clusters: Array | None) -> Array:
        repeats = self.obs.sampling.cluster_repeats(clusters)
        units = np.arange(len(repeats)) if clusters is None else clusters
        return self._squared_sums(units, self.scores / np.sqrt(repeats[units]))

    def _gradient(self) -> Array:
        raise NotImplementedError

    def _squared_sums(self, units: Array, weights: Array) -> Array:
        """For each column, the sum of the squares of its weighted sums over units of rows."""
        raise NotImplementedError


class _PlainPartialled(_Partialled):
    def __init__(self, problem: Problem, kept: Array, fit: Results) -> None:
        self.weights = weights = working_weights(fit)
        root = np.sqrt(weights)[:, None]
        values = fit.family.partialled(problem.obs, fit.estimate.eta, problem.values)
        self.basis = root * dense(values[problem.with_intercept(kept)]).T
        self.basis = linalg.orth(self.basis) / root if self.basis.size else self.basis
        self.columns: Matrix = values[problem.slopes].T
        self.slopes = (self.basis.T * weights) @ self.columns
        total = weights @ self.columns**2
        super().__init__(kept, fit, total, total - (self.slopes**2).sum(axis=0))

    def residuals(self) -> Array:
        return (dense(self.columns) - self.basis @ self.slopes) * self.is_free

    def _gradient(self) -> Array:
        return self.scores @ self.columns

    def _squared_sums(self, units: Array, weights: Array) -> Array:
        add_up = summing(units, weights)
        whole, shared = add_up @ self.columns, add_up @ self.basis
        cross = 2 * shared.T @ whole - shared.T @ shared @ self.slopes
        return (whole**2).sum(axis=0) - (self.slopes * cross).sum(axis=0)


class _SweptPartialled(_Partialled):
    """Sparse columns beside fixed effects. Each is a combination of the swept ones."""

    def __init__(self, squares: SweptSquares, units: Array, kept: Array, fit: Results) -> None:
        assert isinstance(squares.x, SparseResiduals)
        problem, root, self.swept = squares.problem, solved(squares, kept)[1], squares.x
        factor = problem.values.T * problem.scale
        self.coefs = (np.eye(problem.width) - root @ (factor @ root).T @ factor) * units
        total, left = ((own**2).sum(axis=0) for own in (factor * units, factor @ self.coefs))
        super().__init__(kept, fit, total, left)

    def _gradient(self) -> Array:
        return self.swept.shifted @ self.scores @ self.coefs

    def _squared_sums(self, units: Array, weights: Array) -> Array:
        bands = self.swept.combinations(self.coefs).sums(units, weights)
        return np.sum([np.einsum("uj,uj->j", sums, sums) for sums in bands], axis=0)
