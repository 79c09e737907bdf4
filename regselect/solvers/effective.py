"""The effective number of parameters under clusters or sampling weights.

It is trace(H⁻¹J), where J is the outer product of the clusters' scores (Varin and Vidoni 2005;
Lumley and Scott 2015), and never less than the count for independent rows. Fixed effects are
in every candidate, and count as their rank.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from regselect._cached import cached_property
from regselect._kernels.tolerances import TINY
from regselect._threads import interruptible, with_serial_blas
from regselect._typing import Array, Matrix, dense
from regselect.families.base import Family, coordinates
from regselect.families.gaussian import Gaussian
from regselect.families.observations import Observations
from regselect.solvers.clusters import Clusters, combined, inverse_root, trace_by_parts, ways_of
from regselect.solvers.degrees import MAX_SPARSE, FreeCoefficients
from regselect.solvers.estimate import Estimate, shrunken
from regselect.solvers.fitted_rows import FittedRows
from regselect.solvers.influence import COPIES, by_bands
from regselect.solvers.linalg import drop_aliased, invert_upper, triangle
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import Dataset, Problem, standardized
from regselect.solvers.sparse_factor import factor
from regselect.solvers.sparse_fit import fits_sparsely
from regselect.solvers.sparse_influence import sparse_parameters
from regselect.solvers.sparse_subsets import SubsetFitter
from regselect.solvers.swept_charges import SweptCharges, suits_bands

#: A sparse design's selected columns are made dense only up to this many entries.
MAX_DENSE = 2 * 10**7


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
        charges = SweptCharges(dataset) if suits_bands(dataset) else Charges(dataset)
        columns = np.arange(dataset.intercept + dataset.exog.width)
        if family.quadratic:
            return charges.least_squares(columns)
        return charges.likelihood(columns, family, eta, df)

    return interruptible(count, dataset.exog.entries)


class Charges:
    """The effective parameters of unpenalized fits of any subsets of a dataset's columns."""

    def __init__(self, dataset: Dataset, many: bool = False) -> None:
        """For ``many`` fits by least squares, it pays to compress the rows of each cluster."""
        self.problem, self.factor = _factored(dataset)
        self.responses = max(dataset.family.scales, 1)
        self.ways, self.aliasing = ways_of(dataset.obs.sampling), self.problem.aliasing()
        #: Residuals with a sum of squares below this are rounding, and say nothing of the design.
        self.perfect = Gaussian().rounding(dataset.obs)
        self.many = many

    @cached_property
    def weighted(self) -> Array:
        return _stacked(self.problem).T

    @cached_property
    def compressed(self) -> list[tuple[Clusters, Array]]:
        rows, width = self.weighted.shape
        return [
            way.compressed(self.weighted)
            if self.many and rows > 2 * len(way.repeats) * width
            else (way, self.weighted)
            for way in self.ways
        ]

    @cached_property
    def _by_row(self) -> Matrix:
        return self.problem.values.T.tocsr()

    def _band(self, rows: Array) -> Array:
        """Some rows of `weighted`, from sparse columns."""
        obs = self.problem.obs
        band = np.hstack([dense(self._by_row[rows]), obs.y.T[rows]])
        return band * obs.weights[rows, None] ** 0.5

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
            whitening = inverse_root((left / lengths).T @ (left / lengths))[0]
        whitening *= np.sqrt(nobs - rank) / lengths[:, None]

        def trace(way: Clusters, data: Array) -> float:
            rows = data[:, columns] @ inverse
            residuals = (data[:, -count:] - rows @ root[:rank, rank:]) @ whitening
            return sum(way.trace(rows[:, None], rows * own[:, None]) for own in residuals.T)

        if self.problem.is_sparse:
            total = trace_by_parts(
                self.ways,
                lambda part, rows: trace(part, self._band(rows)),
                lambda height: COPIES * height * len(root),
            )
        else:  # Compressed rows give NaN where a cluster has full leverage.
            quick = zip(self.ways, (trace(*pair) for pair in self.compressed))
            total = combined([trace(way, self.weighted) if np.isnan(t) else t for way, t in quick])
        return absorbed + max(float(rank * count), total)

    def likelihood(self, columns: Array, family: Family, eta: Array, df: float) -> float:
        root, columns = self._factorize(columns)
        obs, rank = self.problem.obs, len(columns)
        scale = family.scale(obs, eta, df)
        if not ((rank or family.profiles_extras) and scale > 0):
            return float(df)
        family = family.given(obs, eta) if family.profiles_extras else family
        root = root[:rank, :rank] / np.sqrt(self.problem.total_weight)
        if self.problem.is_sparse:
            basis, root = SubsetFitter(self.problem).distinct_values(columns, root)
            change = np.kron(invert_upper(root), np.eye(len(family.free_outputs)))
            change = linalg.block_diag(change, np.eye(len(family.extras)))
            information = np.nan_to_num(family.joint_information(obs, eta, basis))
            whitening = change @ inverse_root(change.T @ information @ change)[0]
        else:
            basis = invert_upper(root).T @ self.problem.dense(columns)
            whitening = inverse_root(np.nan_to_num(family.joint_information(obs, eta, basis)))[0]
        rows = FittedRows(family, obs, eta, basis)
        trace = rows.trace(self.ways, whitening, whitening / np.sqrt(scale))
        return max(float(df), obs.absorbed + trace)


def _factored(dataset: Dataset) -> tuple[Problem, Array]:
    """The problem, and a root of the cross-products of its columns and responses."""
    if by_bands(dataset) and not (dataset.family.quadratic and dataset.obs.effects):
        problem = standardized(dataset)
        return problem, factor(problem, np.arange(problem.width))
    problem = standardized(replace(dataset, exog=dataset.exog.dense()))
    return problem, triangle(_stacked(problem))


def _stacked(problem: Problem) -> Array:
    return np.vstack([problem.values, problem.obs.y]) * np.sqrt(problem.obs.weights)


def charged_shrunken(dataset: Dataset, solver: PenalizedSolver, path: Path, k: int) -> Estimate:
    """The estimate at one alpha of a path, with its effective parameters if they differ."""
    return charged(dataset, solver, path, k, shrunken(dataset, solver, path, k))


def charged(
    dataset: Dataset, solver: PenalizedSolver, path: Path, k: int, fit: Estimate
) -> Estimate:
    """The same, given that estimate."""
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
    if suits_bands(dataset):
        return SweptCharges(dataset).shrunken(fit, problem, free.used[column], root)
    compressed = problem.rows < dataset.exog.rows
    if compressed:
        columns = _all_rows(dataset, problem)[free.used]
    elif not by_bands(dataset):
        columns = dense(columns)
    count = columns.shape[0]
    # A change in the reference class's coefficient is the opposite change in all the others.
    outputs = np.array(family.free_outputs)
    signs = 1.0 * (output == outputs[:, None]) - (output < outputs[0])
    changes = (column == np.arange(count)[:, None])[:, None] * signs
    root = changes.reshape(-1, len(column)) @ root
    places = coordinates(np.arange(count), family.free_outputs)
    penalty = np.eye(root.shape[1]) - root.T @ family.information(obs, eta, columns, places) @ root
    if family.profiles_extras:
        root = _joint_root(family.joint_information(obs, eta, columns), root)
        penalty = np.pad(penalty, (0, root.shape[1] - len(penalty)))
    extras = [] if family.profiles_extras else family.extra_scores(obs, eta)
    units = [max((1 / obs.frequency) @ own**2, TINY) ** -0.5 for own in extras]
    of_scores = linalg.block_diag(root / np.sqrt(fit.scale), np.diag(units))
    trace = FittedRows(family, obs, eta, columns).trace(ways, root, of_scores, penalty)
    return max(fit.df, obs.absorbed + trace)


def _joint_root(information: Array, root: Array) -> Array:
    """A root of the inverse of a profiled Hessian, extended to the extra parameters."""
    count = len(root)
    own = inverse_root(information[count:, count:])[0]
    following = -own @ own.T @ information[count:, :count] @ root
    return np.block([[root, np.zeros((count, own.shape[1]))], [following, own]])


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
    information = np.maximum(columns.power(2) @ at.curvature.sum(axis=0), TINY) * fit.scale

    def effect(way: Clusters) -> float:
        totals = ((columns * score) @ way.sums.T for score in at.score)
        return float(np.mean(sum(u.power(2) @ (1 / way.repeats) for u in totals) / information))

    return combined([effect(way) for way in ways])
