"""The effective number of parameters under clusters or sampling weights.

It is trace(H⁻¹J), where J is the outer product of the clusters' scores (Varin and Vidoni 2005;
Lumley and Scott 2015), and never less than the count for independent rows. Fixed effects are
in every candidate, and count as their rank.
"""

from dataclasses import replace

import numpy as np

from regselect._threads import interruptible, with_serial_blas
from regselect._typing import Array, Matrix, dense
from regselect.design.predictors import Predictors
from regselect.families.base import Family, coordinates
from regselect.families.gaussian import Gaussian
from regselect.families.observations import Observations
from regselect.solvers.clusters import Clusters, combined, ways_of
from regselect.solvers.degrees import MAX_SPARSE, FreeCoefficients
from regselect.solvers.estimate import Estimate, shrunken
from regselect.solvers.linalg import drop_aliased, invert_upper, triangle
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import Dataset, Problem, standardized
from regselect.solvers.sparse_fit import fits_sparsely
from regselect.solvers.sparse_influence import sparse_parameters

#: A direction with less than this share of the largest curvature has none.
FLAT = 1e-12
#: A sparse design's selected columns are made dense only up to this many entries.
MAX_DENSE = 2 * 10**7
#: Past this many strata, their baselines have the leverage of a single one.
MAX_BASELINES = 100


def unweighted(obs: Observations) -> Observations:
    return replace(obs, sampling=replace(obs.sampling, weights=None))


def sample_size(dataset: Dataset) -> float:
    """The n in BIC: the family's own, but no more than the number of clusters."""
    if not dataset.design_based:
        return dataset.family.sample_size(dataset.obs)
    own = dataset.family.sample_size(unweighted(dataset.obs))
    return min(own, dataset.obs.sampling.independent)


@with_serial_blas
def effective_parameters(dataset: Dataset, family: Family, eta: Array, df: float) -> float:
    """The count for an unpenalized fit of all of a dataset's columns, as a search finds it."""

    def count() -> float:
        if fits_sparsely(dataset) and not family.extras:
            return sparse_parameters(dataset, family, eta, df)
        charges = Charges(dataset)
        columns = np.arange(charges.problem.width)
        if family.quadratic:
            return charges.least_squares(columns)
        return charges.likelihood(columns, family, eta, df)

    return interruptible(count, dataset.exog.entries)


class Charges:
    """The effective parameters of unpenalized fits of any subsets of a dataset's columns."""

    def __init__(self, dataset: Dataset, many: bool = False) -> None:
        """For ``many`` fits by least squares, it pays to compress the rows of each cluster."""
        self.problem = problem = standardized(replace(dataset, exog=dataset.exog.dense()))
        self.responses = max(dataset.family.scales, 1)
        self.ways, self.aliasing = ways_of(dataset.obs.sampling), problem.aliasing()
        stacked = np.vstack([problem.values, problem.obs.y]) * np.sqrt(problem.obs.weights)
        self.weighted, self.factor = stacked.T, triangle(stacked.copy())
        #: Residuals with a sum of squares below this are rounding, and say nothing of the design.
        self.perfect = Gaussian().rounding(dataset.obs)
        pays = many and dataset.family.quadratic
        self.compressed = [
            way.compressed(self.weighted)
            if pays and problem.rows > 2 * len(way.repeats) * len(stacked)
            else (way, self.weighted)
            for way in self.ways
        ]

    def _factorize(self, columns: Array) -> tuple[Array, Array]:
        """The R factor of the columns that are not aliased and the response, and those columns."""
        chosen = self.factor.T[np.append(columns, np.arange(-self.responses, 0))]
        root, kept = drop_aliased(triangle(chosen), self.aliasing[columns])
        return root, columns[kept]

    def least_squares(self, columns: Array) -> float:
        root, columns = self._factorize(columns)
        absorbed = self.problem.absorbed
        rank, nobs = len(columns), self.problem.nobs - absorbed
        count, left = self.responses, root[rank:, rank:]
        lengths = np.linalg.norm(left, axis=0)
        if not (0 < rank <= nobs - count and lengths.min() ** 2 > self.perfect):
            return float(absorbed + rank * count)
        inverse = invert_upper(root[:rank, :rank])
        # Several responses count as so many independent ones, of unit variance.
        whitening = np.ones((1, 1))
        if count > 1:
            whitening = _inverse_root((left / lengths).T @ (left / lengths))[0]
        whitening *= np.sqrt(nobs - rank) / lengths[:, None]

        def trace(way: Clusters, data: Array) -> float:
            rows = data[:, columns] @ inverse
            residuals = (data[:, -count:] - rows @ root[:rank, rank:]) @ whitening
            return sum(way.trace(rows[:, None], rows * own[:, None]) for own in residuals.T)

        quick = [trace(*pair) for pair in self.compressed]
        traces = [trace(w, self.weighted) if np.isnan(t) else t for w, t in zip(self.ways, quick)]
        return absorbed + max(float(rank * count), combined(traces))

    def likelihood(self, columns: Array, family: Family, eta: Array, df: float) -> float:
        root, columns = self._factorize(columns)
        obs, rank = self.problem.obs, len(columns)
        scale = family.scale(obs, eta, df)
        if not ((rank or family.profiles_extras) and scale > 0):
            return float(df)
        family = family.given(obs, eta) if family.profiles_extras else family
        basis = invert_upper(root[:rank, :rank]).T @ self.problem.dense(columns)
        basis *= np.sqrt(self.problem.total_weight)
        whitening = _inverse_root(np.nan_to_num(family.joint_information(obs, eta, basis)))[0]
        scores = _row_scores(family, obs, eta, basis) @ whitening / np.sqrt(scale)
        rows = _leverage_rows(family, obs, eta, basis, whitening, 0.0)
        return max(float(df), obs.absorbed + _trace(self.ways, rows, scores))


def charged_shrunken(dataset: Dataset, solver: PenalizedSolver, path: Path, k: int) -> Estimate:
    """The estimate at one alpha of a path, with its effective parameters if they differ."""
    fit = shrunken(dataset, solver, path, k)
    if dataset.design_based:
        coef = path.full(k, solver.problem.width)
        fit.effective = _shrunken_parameters(dataset, solver, path.alphas[k], coef, fit)
    return fit


def _shrunken_parameters(
    dataset: Dataset, solver: PenalizedSolver, alpha: float, coef: Array, fit: Estimate
) -> float:
    """The count for a penalized fit, whose H has the penalty's curvature too."""
    family, obs, eta, problem = fit.family, dataset.obs, fit.eta, solver.problem
    free, ways = FreeCoefficients(solver, alpha, coef), ways_of(obs.sampling)
    if not free.used.size and family.profiles_extras:
        return effective_parameters(dataset.select(free.used), family, eta, fit.df)
    if not (free.used.size and fit.scale > 0):
        return fit.df
    large = len(free.places[0]) > MAX_SPARSE or len(free.used) * problem.rows > MAX_DENSE
    if problem.is_sparse and large and not obs.effects:
        return fit.df * max(1.0, _design_effect(ways, obs, fit, problem.values[free.used]))
    columns, (column, output), root, _ = free.factorized(family)
    compressed = problem.rows < dataset.exog.rows
    columns = _all_rows(dataset, problem)[free.used] if compressed else dense(columns)
    # A change in the reference class's coefficient is the opposite change in all the others.
    outputs = np.array(family.free_outputs)
    signs = 1.0 * (output == outputs[:, None]) - (output < outputs[0])
    changes = (column == np.arange(len(columns))[:, None])[:, None] * signs
    root = changes.reshape(-1, len(column)) @ root
    places = coordinates(np.arange(len(columns)), family.free_outputs)
    penalty = np.eye(root.shape[1]) - root.T @ family.information(obs, eta, columns, places) @ root
    if family.profiles_extras:
        root = _joint_root(family.joint_information(obs, eta, columns), root)
        penalty = np.pad(penalty, (0, root.shape[1] - len(penalty)))
    scores, extras = np.hsplit(_row_scores(family, obs, eta, columns), [len(root)])
    extras = extras / np.sqrt(np.maximum((1 / obs.frequency) @ extras**2, 1e-300))
    scores = np.hstack([scores @ root / np.sqrt(fit.scale), extras])
    scores -= np.outer(obs.frequency / obs.nobs, scores.sum(axis=0))  # the penalty's gradient
    rows = _leverage_rows(family, obs, eta, columns, root, penalty)
    return max(fit.df, obs.absorbed + _trace(ways, rows, scores))


def _joint_root(information: Array, root: Array) -> Array:
    """A root of the inverse of a profiled Hessian, extended to the extra parameters."""
    count = len(root)
    own = _inverse_root(information[count:, count:])[0]
    following = -own @ own.T @ information[count:, :count] @ root
    return np.block([[root, np.zeros((count, own.shape[1]))], [following, own]])


def _trace(ways: list[Clusters], rows: Array, scores: Array) -> float:
    """Extra parameters have scores and no rows. A baseline hazard has rows and no score."""
    if missing := rows.shape[-1] - scores.shape[-1]:
        rows = np.pad(rows, [(0, 0), (0, 0), (0, max(-missing, 0))])
        scores = np.pad(scores, [(0, 0), (0, max(missing, 0))])
    return combined([way.trace(rows, scores) for way in ways]) if scores.size else 0.0


def _row_scores(family: Family, obs: Observations, eta: Array, columns: Array) -> Array:
    return family.scores(obs, eta, Predictors.of(columns.T), False, np.arange(columns.shape[1]))


def _leverage_rows(
    family: Family,
    obs: Observations,
    eta: Array,
    columns: Array,
    root: Array,
    penalty: Array | float,
) -> Array:
    """Whitened roots of the rows' information, made to sum with the penalty's to the identity.

    Each constant that the likelihood absorbs has leverage, as an intercept would. Without
    that, a cluster that has a column to itself would not be seen to be fitted exactly.
    """
    if family.has_intercept or family.extra_shifts.any() or obs.effects:
        return _whitened(family.information_rows(obs, eta, columns.T), root, penalty)
    roots = np.sqrt(np.maximum(family.working_weights(obs, eta), 1e-300))[:, None]
    sets = family.centred_within(obs)
    if sets is None or sets.max() >= MAX_BASELINES:
        sets = np.zeros(len(roots), dtype=int)
    constants = roots * (sets[:, None] == np.arange(sets.max() + 1))
    constants /= np.linalg.norm(constants, axis=0)
    rows = roots * columns.T
    rows -= constants @ (constants.T @ rows)
    return np.dstack([_whitened(rows[:, None], root, penalty), constants[:, None]])


def _whitened(rows: Array, root: Array, penalty: Array | float) -> Array:
    flat = rows.reshape(-1, rows.shape[2]) @ root[: rows.shape[2]]
    inverse, axes = _inverse_root(flat.T @ flat + penalty)
    return (flat @ (inverse @ axes.T)).reshape(*rows.shape[:2], root.shape[1])


def _inverse_root(matrix: Array) -> tuple[Array, Array]:
    """A root of the pseudo-inverse of a symmetric matrix, and the axes that it lies along."""
    curvatures, axes = np.linalg.eigh(matrix)
    real = curvatures > FLAT * curvatures.max(initial=0.0)
    return axes[:, real] / np.sqrt(curvatures[real]), axes[:, real]


def _all_rows(dataset: Dataset, problem: Problem) -> Array:
    """The columns of a compressed problem, on the rows that it was made from."""
    plain = np.ones((problem.width, dataset.exog.rows))
    plain[problem.slopes] = ((dataset.exog.dense().values - problem.centre) / problem.scale).T
    values = plain.copy() if problem.bases else plain
    for source, made, weights in problem.bases:
        values[made] = weights.T @ plain[source]
    return values


def _design_effect(
    ways: list[Clusters], obs: Observations, fit: Estimate, columns: Matrix
) -> float:
    """The mean design effect of sparse columns, each taken alone."""
    at = fit.family.derivatives(obs, fit.eta)[1]
    information = np.maximum(columns.power(2) @ at.curvature.sum(axis=0), 1e-300) * fit.scale

    def effect(way: Clusters) -> float:
        totals = ((columns * score) @ way.sums.T for score in at.score)
        return float(np.mean(sum(u.power(2) @ (1 / way.repeats) for u in totals) / information))

    return combined([effect(way) for way in ways])
