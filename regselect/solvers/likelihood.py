"""Unpenalized fits of any of a problem's subsets of columns."""

from dataclasses import dataclass, replace

import numpy as np

from regselect._kernels import newton
from regselect._kernels.columns import Columns, Dense
from regselect._kernels.losses import EXPECTED, Derivatives, GlmLoss, new_derivatives
from regselect._kernels.tolerances import TINY
from regselect._threads import interruptible, stop_flag
from regselect._typing import Array, Matrix, dense
from regselect.families.base import Family, coordinates
from regselect.families.observations import Observations
from regselect.families.sums import weighted_products
from regselect.solvers.boundary import maximize_within
from regselect.solvers.linalg import (
    drop_aliased,
    invert_upper,
    solve_upper,
    triangle,
    weighted_triangle,
)
from regselect.solvers.problem import Problem
from regselect.solvers.sparse import as_array

#: Where no maximum exists, this times half the variance of the linear predictor is taken off
#: the log-likelihood, unless the family has Firth's estimates.
WEAK_RIDGE = 1e-3
#: The most turns between the coefficients and the extra parameters.
MAX_ALTERNATIONS = 100
#: A precise fit stops at a Newton step this short.
PRECISE_STEP = 1e-9
#: Newton's method is not trusted if it stops this near to the edge of a mean's range.
NEAR_EDGE = 1e-2

_NO_RIDGE = np.zeros((0, 0))


@dataclass
class Optimum:
    """A fit of some columns of a problem. The aliased ones are not among ``columns``."""

    family: Family
    columns: Array
    coef: Array
    loss: float  # its infimum, where the coefficients run away
    status: int
    eta: Array
    at: Derivatives | None = None
    hessian: Array | None = None
    #: Columns times the inverse of this are orthonormal. The fit was made in that basis.
    root: Array | None = None
    #: What the edges of the means' range add to each row's score.
    push: Array | float = 0.0


def newton_limits(family: Family, obs: Observations, precise: bool) -> tuple[float, float, float]:
    """The step and the gain that count as none, and the loss that proves separation."""
    null_loss = family.pooled().derivatives(obs, family.start(obs)[:, None] + obs.offset)[0]
    size = null_loss if family.estimates_scale else max(abs(null_loss), 1.0)
    short_step = PRECISE_STEP if precise else family.search_step
    return short_step * family.step_unit(obs), 1e-12 * size, family.separated_below(obs)


def gradient_share(weight: float, left: float, initial: float, squares: float) -> float:
    """A fit's largest gradient over the null model's, or over a floor if that is next to none.

    ``squares`` is the sum of the null model's squared scores, each over its part of the
    total ``weight``.
    """
    return float(left / max(initial, 1e-6 * np.sqrt(weight * squares), TINY))


def _some(values: Matrix, columns: Array) -> Matrix:
    """Some columns, one in each row. All of them are not copied."""
    return values if np.array_equal(columns, np.arange(values.shape[0])) else values[columns]


class Fitter:
    """Fits subsets of a problem's columns, each with the intercept."""

    def __init__(self, problem: Problem, precise: bool = False) -> None:
        self.problem, self.family, obs = problem, problem.family, problem.obs
        self.aliasing, self.root_weights = problem.aliasing(), np.sqrt(obs.weights)
        if self.family.quadratic:
            return
        self.loss, self.constant = self.family.loss(obs), self.family.start(obs)
        self.edges = self.family.edges(obs)
        self.limits = newton_limits(self.family, obs, precise)

    def values(self, columns: Array) -> Array:
        """Some columns, to be read only."""
        return dense(_some(self.problem.values, columns))

    def fit(self, columns: Array, start: Array | None = None) -> Optimum:
        """Fit in an orthonormal basis, which gives the rank and the accuracy of QR."""
        obs, values = self.problem.obs, self.values(columns)
        parts = [values, obs.y] if self.family.quadratic else [values]
        root = weighted_triangle(parts, self.root_weights)
        root, kept = drop_aliased(root, self.aliasing[columns])
        rank, values = len(kept), values if len(kept) == len(values) else values[kept]
        square, used = root[:rank, :rank], columns[kept]
        if self.family.quadratic:
            coef = solve_upper(square, root[:rank, rank:])
            loss = float((root[rank:, rank:] ** 2).sum()) / 2
            eta = coef.T @ values
            return Optimum(self.family, used, coef, loss, newton.CONVERGED, eta, root=square)
        square = square / np.sqrt(self.problem.total_weight)
        start = None if start is None or rank < len(columns) else square @ start
        fit = self._maximize(Dense(self.basis(values, square)), np.arange(rank), start)
        return replace(fit, columns=used, coef=solve_upper(square, fit.coef), root=square)

    def fit_by_precedence(self, precedence: Array | None) -> Optimum:
        """Fit every column. Those that give way, if some are aliased, have the least precedence."""
        problem = self.problem
        fit = self.fit(np.arange(problem.width))
        if precedence is None or len(fit.columns) == np.count_nonzero(problem.norm):
            return fit
        order = problem.with_intercept(np.argsort(-precedence, kind="stable"))
        kept = np.sort(order[drop_aliased(self.triangle(order), self.aliasing[order])[1]])
        other = fit if np.array_equal(kept, fit.columns) else self.fit(kept)
        return other if len(other.columns) == len(fit.columns) else fit  # The searches' rank.

    def triangle(self, columns: Array) -> Array:
        """The R factor of some weighted columns."""
        return triangle(self.problem.dense(columns) * self.root_weights)

    def information(self, fit: Optimum) -> Array:
        """The information of a fit's parameters, in its orthonormal basis."""
        assert fit.root is not None
        basis = self.basis(self.values(fit.columns), fit.root)
        return fit.family.joint_information(self.problem.obs, fit.eta, basis)

    def products(self, fit: Optimum, weights: Array) -> Array:
        """The weighted cross-products of a fit's orthonormal basis."""
        assert fit.root is not None
        return weighted_products(self.basis(self.values(fit.columns), fit.root), weights)

    def left_of_ones(self, fit: Optimum) -> Array:
        """The weighted residuals of a constant, on a fit's columns."""
        weighted = (self.problem.dense(fit.columns) * self.root_weights).T
        return self.root_weights - weighted @ np.linalg.lstsq(weighted, self.root_weights)[0]

    def fit_directly(self, columns: Array, start: Array | None = None) -> Optimum:
        """Fit columns that are known to be far from collinear."""
        return self._maximize(self.problem.matrix, columns, start)

    @staticmethod
    def basis(values: Array, root: Array) -> Array:
        return invert_upper(root).T @ values

    def finite(self, fit: Optimum) -> Optimum:
        """A fit from ``fit``, with finite coefficients in the place of any that ran away."""
        if fit.status != newton.RUNAWAY and not (self.family.always_firth and len(fit.columns)):
            return fit
        assert fit.root is not None
        values, root = self.problem.dense(fit.columns), fit.root
        if self.family.has_firth:
            root, coef, converged = self._firth(values, root)
        else:
            matrix, columns = Dense(self.basis(values, root)), np.arange(len(values))
            cold = self._cold_start(matrix, columns)
            weak = self._newton(fit.family, matrix, columns, cold, self.ridge(len(columns)))
            coef, converged = weak.coef, self._is_finite(weak, fit)
        coef, status = solve_upper(root, coef), fit.status if converged else newton.FAILED
        eta = coef.T @ values + self.problem.obs.offset
        return replace(fit, coef=coef, eta=eta, status=status, root=root)

    def _is_finite(self, weak: Optimum, fit: Optimum) -> bool:
        """Whether the weak ridge converged. If it did better than ``fit``, that had stalled."""
        return weak.status == newton.CONVERGED and weak.loss >= fit.loss - 1e6 * self.limits[1]

    def _firth(self, values: Array, root: Array) -> tuple[Array, Array, bool]:
        """A basis, Firth's estimates in it, and whether they converged."""
        assert isinstance(self.loss, GlmLoss)
        coef, loss = np.zeros((len(values), 1)), self.loss._replace(information=EXPECTED)
        at, offset = new_derivatives(loss), self.problem.obs.kernel_offset

        def run() -> bool:
            return newton.firth(Dense(basis), loss, offset, stop_flag(), coef.reshape(-1), at)

        for _ in range(4):
            basis = self.basis(values, root)
            if converged := interruptible(run, basis.size * len(basis)):
                break
            # A few rows can come to hold all the information. Go on in a basis that suits them.
            change = triangle(basis * np.sqrt(at.curvature))
            if not np.abs(change.diagonal()).min() > 0:
                break
            root, coef = change @ root, change @ coef
        return root, coef, converged

    def ridge(self, rank: int) -> Array:
        """The weak ridge in the orthonormal basis. It favours no class."""
        free, outputs = len(self.family.free_outputs), self.family.outputs
        slopes = np.diag(np.arange(rank) >= self.problem.first)
        return WEAK_RIDGE * np.kron(slopes, np.eye(free) - (free < outputs) / outputs)

    def _cold_start(self, matrix: Columns, columns: Array) -> Array:
        """The combination of the columns that is nearest to the family's constant start."""
        weights, values = self.problem.obs.weights, as_array(matrix, self.problem.rows)
        shares = np.zeros(len(columns))
        if self.problem.intercept:
            shares[0] = 1 / values[columns[0], 0]
        elif not self.problem.absorbed:
            shares = np.linalg.lstsq((values[columns] * np.sqrt(weights)).T, np.sqrt(weights))[0]
        return np.outer(shares, self.constant)

    def _maximize(self, matrix: Columns, columns: Array, start: Array | None) -> Optimum:
        if self.family.has_profile:
            return self._from_profile(self._read(matrix, columns), columns)
        fit = None if start is None else self._newton(self.family, matrix, columns, start)
        if fit is None or (fit.status != newton.CONVERGED and fit.loss):  # Zero proves separation.
            fit = self._newton(self.family, matrix, columns, self._cold_start(matrix, columns))
        for _ in range(MAX_ALTERNATIONS if self.family.alternates else 0):
            family = fit.family.given(self.problem.obs, fit.eta)
            if family.settled(fit.family):
                break
            warm = fit.status == newton.CONVERGED
            start = fit.coef if warm else self._cold_start(matrix, columns)
            fit = self._newton(family, matrix, columns, start)
        return fit

    def _read(self, matrix: Columns, columns: Array) -> Matrix:
        return _some(as_array(matrix, self.problem.rows), columns)

    def _from_profile(self, values: Matrix, columns: Array) -> Optimum:
        obs = self.problem.obs
        peak = self.family.profile(obs, values).maximum(np.arange(len(columns)), precise=True)
        status, eta = newton.CONVERGED if peak.converged else newton.FAILED, peak.coef @ values
        fit = peak.coef[:, None], peak.loss, status, (eta + obs.offset)[None]
        return Optimum(peak.family, columns, *fit)

    def _newton(
        self,
        family: Family,
        matrix: Columns,
        columns: Array,
        start: Array,
        ridge: Array = _NO_RIDGE,
    ) -> Optimum:
        obs, free = self.problem.obs, family.free_outputs
        if obs.effects and (
            own := family.maximum(obs, self._read(matrix, columns), start[:, 0], ridge)
        ):
            found = own.coef[:, None], own.loss, own.status, own.eta[None]
            return Optimum(family, columns, *found, hessian=own.hessian)
        loss = self.loss if family is self.family else family.loss(obs)
        flat, places = start[:, free.start :].flatten(), coordinates(columns, free)
        eta, at, hessian = np.empty(obs.y.shape), new_derivatives(loss), np.empty((flat.size,) * 2)
        limits = (PRECISE_STEP, self.limits[1], -np.inf) if ridge.size else self.limits

        def run() -> tuple[float, int]:
            fixed = (matrix, loss, obs.kernel_offset, *places, ridge, limits, stop_flag())
            return newton.maximize_likelihood(*fixed, flat, eta, at, hessian)

        value, status = interruptible(run, eta.size * flat.size**2 / 100)
        coef = np.zeros(start.shape)
        coef[:, free.start :] = flat.reshape(len(columns), len(free))
        fit = Optimum(family, columns, coef, value, status, eta, at, hessian)
        return self._along_edges(fit, matrix, ridge)

    def _along_edges(self, fit: Optimum, matrix: Columns, ridge: Array) -> Optimum:
        """Fit again within the means' range, if Newton's method may have stalled at its edge."""
        edges, columns = self.edges, fit.columns
        if edges is None or not len(columns):
            return fit
        if fit.status != newton.FAILED and not edges.reached(fit.eta, NEAR_EDGE).any():
            return fit
        start, obs = self._cold_start(matrix, columns)[:, 0], self.problem.obs
        weak = ridge if ridge.size else np.zeros((len(columns),) * 2)
        values = self._read(matrix, columns)
        found = maximize_within(edges, fit.family, obs, values, start, weak)
        if found is None:
            return fit
        hessian = found.hessian if found.status == newton.RUNAWAY else None
        solution = (found.coef[:, None], found.loss, found.status, found.eta)
        return Optimum(fit.family, columns, *solution, hessian=hessian, push=found.push)
