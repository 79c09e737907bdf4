"""Poisson fits of subsets of sparse columns, beside fixed effects."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels import newton
from regselect._typing import Array, Matrix
from regselect.design.predictors import Predictors
from regselect.effects.residuals import residuals_of
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.linalg import drop_aliased, invert_upper, solve_upper, triangle
from regselect.solvers.sparse_factor import TRUSTED
from regselect.solvers.swept_factor import swept_factor


class SweptFitter(Fitter):
    """Gives fits in the orthonormal basis of the swept columns, which it never forms."""

    @cached_property
    def factor(self) -> Array:
        """The weighted cross-products of the swept columns, and then of the response."""
        sweep, problem = self.problem.obs.sweep, self.problem
        return swept_factor(residuals_of(sweep, problem.values), residuals_of(sweep, problem.obs.y))

    def triangle(self, columns: Array) -> Array:
        return triangle(self.factor.T[columns])

    def fit(self, columns: Array, start: Array | None = None) -> Optimum:
        root, kept = drop_aliased(self.triangle(columns), self.aliasing[columns])
        root = root[: len(kept)] / np.sqrt(self.problem.total_weight)
        cold, fit = np.zeros((len(kept), 1)), None
        if start is not None and len(kept) == len(columns):
            fit = self._from(start, columns, root, np.zeros_like(root))
        if fit is None or fit.status != newton.CONVERGED:
            fit = self._from(cold, columns[kept], root, np.zeros_like(root))
        return fit

    def fit_directly(self, columns: Array, start: Array | None = None) -> Optimum:
        return self.fit(columns, start)

    def finite(self, fit: Optimum) -> Optimum:
        if fit.status != newton.RUNAWAY:
            return fit
        assert fit.root is not None
        weak = self._from(0 * fit.coef, fit.columns, fit.root, self.ridge(len(fit.columns)))
        status = fit.status if self._is_finite(weak, fit) else newton.FAILED
        eta = weak.coef.T @ self.problem.values[fit.columns] + self.problem.obs.offset
        return replace(fit, coef=weak.coef, eta=eta, status=status)

    def information(self, fit: Optimum) -> Array:
        assert fit.root is not None
        values, change = self._conditioned(fit.columns, fit.root)
        back = invert_upper(change)
        return back.T @ self.family.joint_information(self.problem.obs, fit.eta, values) @ back

    def _from(self, start: Array, columns: Array, root: Array, ridge: Array) -> Optimum:
        """Newton's method, under a ridge in the orthonormal basis."""
        values, change = self._conditioned(columns, root)
        start, back = solve_upper(change, root @ start)[:, 0], invert_upper(change)
        best = self.family.maximum(self.problem.obs, values, start, change.T @ ridge @ change)
        assert best is not None
        found = solve_upper(root, change @ best.coef[:, None]), best.loss, best.status
        hessian = back.T @ best.hessian @ back
        return Optimum(self.family, columns, *found, best.eta[None], hessian=hessian, root=root)

    def _conditioned(self, columns: Array, root: Array) -> tuple[Matrix, Array]:
        """Columns that are far from collinear, and the map from their coefficients to the basis.

        One that the effects and the earlier ones nearly explain gives way to its residual.
        """
        problem, values, change = self.problem, self.problem.values[columns], root.copy()
        squares = problem.norm[columns] ** 2 * problem.nobs / problem.total_weight
        if (doubtful := np.flatnonzero(root.diagonal() ** 2 < TRUSTED * squares)).size:
            own = problem.obs.sweep.residuals(invert_upper(root)[:, doubtful].T @ values)
            places = np.arange(len(columns))
            places[doubtful] = len(columns) + np.arange(len(doubtful))
            values = sparse.vstack([values, sparse.csr_array(own)], format="csr")[places]
            change[:, doubtful] = np.eye(len(columns))[:, doubtful]
        return Predictors.of(values.T).suited().values.T, change
