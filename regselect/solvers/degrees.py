"""The effective degrees of freedom of a penalized fit."""

import numpy as np
from scipy.linalg import lapack

from regselect._cached import cached_property
from regselect._kernels import thresholds
from regselect._kernels.columns import Crossed
from regselect._kernels.tolerances import TINY
from regselect._kernels.views import View, weighted_products
from regselect._threads import interruptible
from regselect._typing import Array, Matrix, dense
from regselect.families.base import Coordinates, Family, coordinates
from regselect.solvers.linalg import invert_upper
from regselect.solvers.penalized import MAX_HESSIAN, PenalizedSolver
from regselect.solvers.ridge import spectrum

#: Past this many non-zero coefficients of a wide sparse design, their correlations are ignored.
MAX_SPARSE = 1000


class EffectiveDf:
    """The trace of the hat matrix, ``tr[H (H + P)^-1]``, over the coefficients that are free.

    H is the loss's Hessian, and P that of the ridge and of a group penalty. For the lasso
    this is the rank of the selected columns.
    """

    def __init__(self, solver: PenalizedSolver) -> None:
        self.solver, groups = solver, solver.groups
        plain = len(groups.l1) == len(groups.column) and not groups.l2.any()
        self.is_rank = plain and solver.family.quadratic
        #: The last coefficients that had full rank. Any part of them has too.
        self.independent = np.zeros(len(groups.column), dtype=bool)

    def at(self, alpha: float, coef: Array, family: Family) -> float:
        free, problem = FreeCoefficients(self.solver, alpha, coef), self.solver.problem
        tall = problem.width <= min(problem.rows, MAX_HESSIAN)
        if problem.is_sparse and len(free.free) > (MAX_HESSIAN if tall else MAX_SPARSE):
            curvature = family.derivatives(problem.obs, problem.predictor(coef))[1].curvature
            diagonal = (problem.some(free.used).power(2) @ curvature.T)[free.places]
            return float((diagonal / (diagonal + free.ridge)).sum()) + len(family.extras)
        return self._trace(free, family) + len(family.extras) + problem.absorbed

    def _trace(self, free: "FreeCoefficients", family: Family) -> float:
        if self.is_rank and self.independent[free.free].all():
            return float(len(free.free))
        if (trace := free.trace(family)) == len(free.free):
            self.independent[:] = False
            self.independent[free.free] = True
        return trace


class FreeCoefficients:
    """The coefficients of a penalized fit that are held neither at zero nor at a limit."""

    def __init__(self, solver: PenalizedSolver, alpha: float, coef: Array) -> None:
        self.problem, self.groups = solver.problem, solver.groups
        self.alpha, self.coef, groups = alpha, coef, solver.groups
        self.widths = groups.first[1:] - groups.first[:-1]
        self.flat = flat = coef[groups.column, groups.output]
        self.sizes = np.sqrt(np.add.reduceat(flat**2, groups.first[:-1])) if flat.size else flat
        active = ((self.sizes > 0) | ((groups.l1 == 0) & (groups.norm > 0))).repeat(self.widths)
        self.free = (active & (flat > groups.lower) & (flat < groups.upper)).nonzero()[0]

    @cached_property
    def ridge(self) -> Array:
        return (self.alpha * self.groups.l2).repeat(self.widths)[self.free] * self.problem.nobs

    @cached_property
    def used(self) -> Array:
        return np.unique(self.groups.column[self.free])

    @cached_property
    def places(self) -> Coordinates:
        column, output = self.groups.column[self.free], self.groups.output[self.free]
        return self.used.searchsorted(column), output

    def trace(self, family: Family) -> float:
        """The last of what `factorized` returns, without a copy of columns that are shared."""
        problem, view = self.problem, self.problem.matrix
        if not (isinstance(view, View) and isinstance(view.stored, Crossed)):
            return self.factorized(family)[-1]
        weights = family.working_weights(problem.obs, problem.predictor(self.coef))
        return self._inverted(weighted_products(view, weights, self.used), self.ridge)[1]

    def factorized(self, family: Family) -> tuple[Matrix, Coordinates, Array, float]:
        """Columns, the coefficients' places on them, a root of ``(H + P)^-1``, and the trace."""
        problem, ridge, places, count = self.problem, self.ridge, self.places, len(self.used)
        columns, eta = problem.some(self.used), problem.predictor(self.coef)
        wide = count > problem.rows and len(ridge) == count * family.outputs
        if wide and not self.groups.l1.any():
            by_column = ridge[np.argsort(places[0])][:: family.outputs]
            columns, ridge = _fewer_columns(dense(columns), by_column)
            places = coordinates(np.arange(len(ridge)), range(family.outputs))
            ridge = np.repeat(ridge, family.outputs)
        hessian = family.information(problem.obs, eta, columns, places)
        return columns, places, *self._inverted(hessian, ridge)

    def _inverted(self, hessian: Array, ridge: Array) -> tuple[Array, float]:
        """A root of ``(H + P)^-1``, and the trace. It overwrites H."""
        floor, bends = 1e-9 * hessian.diagonal() + TINY, self._bends()
        hessian[np.diag_indices_from(hessian)] += ridge + floor
        for span, bend in bends:
            hessian[np.ix_(span, span)] += bend
        inverse = interruptible(lambda: _inverse_root(hessian), hessian.size)
        lost = (ridge + floor) @ np.einsum("ij,ij->i", inverse, inverse)
        lost += sum(np.sum(bend * (inverse[span] @ inverse[span].T)) for span, bend in bends)
        df = len(ridge) - lost
        return inverse, float(df if ridge.any() or bends else round(df))

    def _bends(self) -> list[tuple[Array, Array]]:
        """For each selected group, where it is among the free, and its penalty's curvature."""
        groups, flat, bends = self.groups, self.flat, []
        for group in np.flatnonzero((self.widths > 1) & (self.sizes > 0) & (groups.l1 > 0)):
            span = np.arange(groups.first[group], groups.first[group + 1])
            level, size = self.alpha * groups.l1[group], self.sizes[group]
            shrink = thresholds.penalty_at(groups.kind, groups.gamma, level, size)[1] / size
            across = np.eye(len(span)) - np.outer(flat[span], flat[span]) / size**2
            bends.append((np.searchsorted(self.free, span), self.problem.nobs * shrink * across))
        return bends


def _inverse_root(matrix: Array) -> Array:
    return invert_upper(lapack.dpotrf(matrix.T, overwrite_a=True)[0]) if matrix.size else matrix


def _fewer_columns(columns: Array, ridge: Array) -> tuple[Array, Array]:
    """Replace the shrunken columns by their principal components, which fit the same."""
    shrunk = ridge > 0
    if shrunk.sum() <= columns.shape[1]:
        return columns, ridge
    values, vectors = spectrum(columns[shrunk] / np.sqrt(ridge[shrunk, None]))
    fewer = np.vstack([columns[~shrunk], (vectors * np.sqrt(values)).T])
    return fewer, np.concatenate([ridge[~shrunk], np.ones(len(values))])
