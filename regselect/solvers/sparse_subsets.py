"""Unpenalized fits of subsets of a problem's sparse columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels import newton
from regselect._kernels.columns import Columns, columns_of
from regselect._kernels.losses import Loss, is_diagonal
from regselect._products import cross_products
from regselect._typing import Array, Matrix
from regselect.design.predictors import Predictors, check_entries
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.linalg import drop_aliased, invert_upper, solve_upper, triangle
from regselect.solvers.problem import Dataset, Problem, standardized
from regselect.solvers.sparse import indexed
from regselect.solvers.sparse_basis import Independent
from regselect.solvers.sparse_factor import TRUSTED, factor
from regselect.solvers.sparse_fit import Solution, SparseFitter
from regselect.solvers.swept_subsets import SweptFitter

#: Sparse columns are made dense if they then have no more entries than this.
SMALL = 500_000


def is_small(rows: int, width: int) -> bool:
    return rows * width <= SMALL


def fitter_for(problem: Problem, precise: bool = False) -> Fitter:
    kind = SweptFitter if problem.obs.effects else SubsetFitter
    return (kind if problem.is_sparse else Fitter)(problem, precise)


def precise_fitter(dataset: Dataset) -> Fitter:
    """The fitter of all of a dataset's columns."""
    return fitter_for(standardized(replace(dataset, exog=dataset.exog.suited())), precise=True)


def kernel_columns(problem: Problem, loss: Loss) -> Columns:
    """The problem's matrix, with an index of its rows where that makes the Hessian cheap."""
    matrix, diagonal = problem.matrix, is_diagonal(loss) and len(loss.y) == 1
    return indexed(matrix, problem.rows) if problem.is_sparse and diagonal else matrix


class Distinct(NamedTuple):
    """Columns that span some others, and are far enough from collinear for cross-products."""

    matrix: Columns
    places: Array  # theirs in that matrix
    change: Array  # takes their coefficients to those of the others
    root: Array  # their own R factor


class SubsetFitter(Fitter):
    """Keeps the columns sparse, unless they are few."""

    def __init__(self, problem: Problem, precise: bool = False) -> None:
        super().__init__(problem, precise)
        self.dense, self.precise = Fitter(problem, precise), precise

    @cached_property
    def matrix(self) -> Columns:
        return kernel_columns(self.problem, self.loss)

    def _are_few(self, columns: Array) -> bool:
        small = is_small(self.problem.rows, len(columns)) and self.family.has_intercept
        return small or not len(columns)

    def triangle(self, columns: Array) -> Array:
        return triangle(factor(self.problem, columns).T[: len(columns)].copy())

    def fit(self, columns: Array, start: Array | None = None) -> Optimum:
        problem = self.problem
        if self._are_few(columns):
            return self.dense.fit(columns, start)
        square = triangle(factor(problem, columns).T.copy())
        root, kept = drop_aliased(square, self.aliasing[columns])
        rank, used = len(kept), columns[kept]
        square, start = root[:rank, :rank], start if rank == len(columns) else None
        if self.family.quadratic:
            coef, loss = solve_upper(square, root[:rank, rank:]), (root[rank:, rank:] ** 2).sum()
            eta = coef.T @ problem.values[used]
            return Optimum(self.family, used, coef, loss / 2, newton.CONVERGED, eta, root=square)
        if not rank:
            return self.dense.fit(used)
        square = square / np.sqrt(problem.total_weight)
        basis = self._distinct(used, square)
        start = None if start is None else solve_upper(basis.change, start)
        fit = self._maximize(basis.matrix, basis.places, start)
        if basis.matrix is self.matrix and fit.status != newton.RUNAWAY and not self.precise:
            return fit  # A search or a refit has no use for the orthonormal basis.
        hessian = None
        if fit.loss and fit.hessian is not None:
            hessian = self._changed(fit.hessian, invert_upper(basis.root))
        coef = basis.change @ fit.coef
        return replace(fit, columns=used, coef=coef, root=square, hessian=hessian)

    def fit_directly(self, columns: Array, start: Array | None = None) -> Optimum:
        if not len(columns):
            return self.dense.fit(columns, start)
        return self._maximize(self.matrix, columns, start)

    def finite(self, fit: Optimum) -> Optimum:
        if fit.status != newton.RUNAWAY and not self.family.always_firth:
            return fit
        if self._are_few(fit.columns):
            return self.dense.finite(self.dense.fit(fit.columns) if fit.root is None else fit)
        coef, converged = self._firth_estimates(fit) if self.family.has_firth else self._ridged(fit)
        eta = coef.T @ self.problem.values[fit.columns] + self.problem.obs.offset
        return replace(fit, coef=coef, eta=eta, status=fit.status if converged else newton.FAILED)

    def _firth_estimates(self, fit: Optimum) -> tuple[Array, bool]:
        problem = self.problem
        exog = Predictors.of(problem.values[fit.columns[problem.slopes]].T)
        fitter = SparseFitter(
            Independent(Dataset(fit.family, exog, problem.obs, problem.intercept))
        )
        found = fitter.finite(Solution(fit.family, fit.coef, fit.loss, fit.status, fit.coef))
        return (fitter.basis.back @ found.coef)[:, None], found.status != newton.FAILED

    def _ridged(self, fit: Optimum) -> tuple[Array, bool]:
        assert fit.root is not None
        matrix, places, change, root = self._distinct(fit.columns, fit.root)
        ridge = self._changed(self.ridge(len(places)), root)
        weak = self._newton(fit.family, matrix, places, self._cold_start(matrix, places), ridge)
        return change @ weak.coef, self._is_finite(weak, fit)

    def information(self, fit: Optimum) -> Array:
        obs = self.problem.obs
        return self._in_basis(fit, partial(fit.family.joint_information, obs, fit.eta))

    def products(self, fit: Optimum, weights: Array) -> Array:
        return self._in_basis(fit, partial(cross_products, weights=weights))

    def left_of_ones(self, fit: Optimum) -> Array:
        assert fit.root is not None
        values, left = self.problem.values[fit.columns], np.ones(self.problem.rows)
        weights = self.problem.obs.weights
        shares = weights if self.family.quadratic else weights / self.problem.total_weight
        for _ in range(3):
            half = solve_upper(fit.root, values @ (shares * left), transposed=True)
            left -= solve_upper(fit.root, half) @ values
        return left * self.root_weights

    def _distinct(self, columns: Array, root: Array) -> Distinct:
        """The columns, with each that the earlier ones nearly explain replaced by its residual."""
        change = np.eye(len(columns))
        weak = np.flatnonzero(root.diagonal() ** 2 < TRUSTED * (root**2).sum(axis=0))
        if not weak.size:
            return Distinct(self.matrix, columns, change, root)
        check_entries(self.problem.rows, len(weak))
        change[:, weak] = solve_upper(root, change[:, weak])
        values = sparse.csr_array(change.T) @ self.problem.values[columns]
        matrix = kernel_columns(self.problem.with_matrix(columns_of(values)), self.loss)
        return Distinct(matrix, np.arange(len(columns)), change, np.triu(root @ change))

    def distinct_values(self, columns: Array, root: Array) -> tuple[Matrix, Array]:
        """The values of those columns, one in each row, and their R factor."""
        matrix, places, _, root = self._distinct(columns, root)
        return self._read(matrix, places), root

    def _in_basis(self, fit: Optimum, form: Callable[[Matrix], Array]) -> Array:
        """A quadratic form of a fit's columns, in their orthonormal basis."""
        assert fit.root is not None
        values, root = self.distinct_values(fit.columns, fit.root)
        return self._changed(form(values), invert_upper(root))

    def _changed(self, form: Array, change: Array) -> Array:
        """A quadratic form in the coefficients, after a change of the columns' basis."""
        change = np.kron(change, np.eye(len(self.family.free_outputs)))
        changed, own = np.array(form, order="C"), slice(len(change))  # Extra parameters stay.
        changed[own] = change.T @ changed[own]
        changed[:, own] = changed[:, own] @ change
        return changed

    def _cold_start(self, matrix: Columns, columns: Array) -> Array:
        shares, weights = np.zeros(len(columns)), self.problem.obs.weights
        if self.problem.intercept:
            shares[0] = 1.0
        elif self.constant.any():
            values = self._read(matrix, columns)
            shares = np.linalg.solve(cross_products(values, weights), values @ weights)
        return np.outer(shares, self.constant)
