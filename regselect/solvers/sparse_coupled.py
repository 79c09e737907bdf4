"""Unpenalized fits of sparse columns, for likelihoods that tie rows or outputs together."""

from dataclasses import replace

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import newton
from regselect._typing import Array
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.linalg import drop_aliased, invert_upper, solve_upper, triangle
from regselect.solvers.problem import Dataset, standardized
from regselect.solvers.sparse_subsets import TRUSTED, SubsetFitter, factor


def precise_fitter(dataset: Dataset) -> Fitter:
    """The fitter of all of a dataset's columns. Sparse ones stay so, unless nearly collinear."""
    exog, family = dataset.exog.suited(), dataset.family
    if exog.compact and not (family.by_row or family.quadratic or dataset.obs.effects):
        fitter = CoupledFitter(standardized(dataset), precise=True)
        if fitter.is_accurate():
            return fitter
    return Fitter(standardized(replace(dataset, exog=exog.dense())), precise=True)


class CoupledFitter(SubsetFitter):
    """Works on the columns as they are, and reports in the orthonormal basis, as `Fitter` does."""

    @cached_property
    def _factor(self) -> Array:
        return factor(self.problem, np.arange(self.problem.width))

    def triangle(self, columns: Array) -> Array:
        return triangle(self._factor.T[columns])

    def _independent(self, columns: Array) -> tuple[Array, Array]:
        """The root of the columns that are not aliased, and which they are."""
        root, kept = drop_aliased(self.triangle(columns), self.aliasing[columns])
        return root[: len(kept)] / np.sqrt(self.problem.total_weight), columns[kept]

    def is_accurate(self) -> bool:
        """Whether cross-products keep enough digits."""
        root, used = self._independent(np.arange(self.problem.width))
        return bool(used.size and (root.diagonal() ** 2 >= TRUSTED * (root**2).sum(axis=0)).all())

    def fit(self, columns: Array, start: Array | None = None) -> Optimum:
        root, used = self._independent(columns)
        fit = self.fit_directly(used, start if len(used) == len(columns) else None)
        hessian = None
        if fit.status == newton.RUNAWAY and fit.loss and fit.hessian is not None:
            hessian = self._changed(fit.hessian, invert_upper(root))
        return replace(fit, root=root, hessian=hessian)

    def finite(self, fit: Optimum) -> Optimum:
        if fit.status != newton.RUNAWAY:
            return fit
        assert fit.root is not None
        matrix, columns = self.problem.matrix, fit.columns
        ridge = self._changed(self.ridge(len(columns)), fit.root)
        weak = self._newton(fit.family, matrix, columns, self._cold_start(matrix, columns), ridge)
        status = fit.status if weak.status == newton.CONVERGED else newton.FAILED
        eta = weak.coef.T @ self.problem.values[columns] + self.problem.obs.offset
        return replace(fit, coef=weak.coef, eta=eta, status=status)

    def information(self, fit: Optimum) -> Array:
        assert fit.root is not None
        values = self.problem.values[fit.columns]
        information = fit.family.joint_information(self.problem.obs, fit.eta, values)
        return self._changed(information, invert_upper(fit.root))

    def left_of_ones(self, fit: Optimum) -> Array:
        assert fit.root is not None
        values, left = self.problem.values[fit.columns], np.ones(self.problem.rows)
        shares = self.problem.obs.weights / self.problem.total_weight
        for _ in range(2):
            half = solve_upper(fit.root, values @ (shares * left), transposed=True)
            left -= solve_upper(fit.root, half) @ values
        return left * self.root_weights

    def _changed(self, form: Array, change: Array) -> Array:
        """A quadratic form in the coefficients, after a change of the columns' basis."""
        change = np.kron(change, np.eye(len(self.family.free_outputs)))
        changed, own = np.array(form, order="C"), slice(len(change))  # Extra parameters stay.
        changed[own] = change.T @ changed[own]
        changed[:, own] = changed[:, own] @ change
        return changed
