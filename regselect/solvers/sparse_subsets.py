"""Unpenalized fits of subsets of a problem's sparse columns."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._cached import cached_property
from regselect._kernels import newton
from regselect._kernels.columns import Columns, Dense
from regselect._kernels.losses import Loss, is_diagonal
from regselect._typing import Array
from regselect.families.base import summing
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.linalg import drop_aliased, solve_upper, triangle
from regselect.solvers.problem import Problem
from regselect.solvers.sparse import cross_products, indexed
from regselect.solvers.swept import SweptFitter

#: Sparse columns are made dense if they then have no more entries than this.
SMALL = 500_000
#: Cross-products are trusted for the columns that keep this share of their squares to themselves.
TRUSTED = 1e-5


def is_small(rows: int, width: int) -> bool:
    return rows * width <= SMALL


def fitter_for(problem: Problem, precise: bool = False) -> Fitter:
    kind = SweptFitter if problem.obs.effects else SubsetFitter
    return (kind if problem.is_sparse else Fitter)(problem, precise)


def kernel_columns(problem: Problem, loss: Loss) -> Columns:
    """The problem's matrix, with an index of its rows where that makes the Hessian cheap."""
    matrix, diagonal = problem.matrix, is_diagonal(loss) and len(loss.y) == 1
    return indexed(matrix, problem.rows) if problem.is_sparse and diagonal else matrix


def factor(problem: Problem, columns: Array) -> Array:
    """A small matrix with the weighted cross-products of some columns and then the responses.

    Columns that are far from collinear are factored from their cross-products. What they leave
    of the others is computed on the rows, so that aliasing is judged with the accuracy of QR.
    """
    obs, live = problem.obs, np.flatnonzero(problem.norm[columns] > 0)
    values, root_weights = problem.values[columns[live]], np.sqrt(obs.weights)
    products = cross_products(values, obs.weights)
    lengths, averaging = np.sqrt(products.diagonal()), _averaging(problem)
    between = values @ averaging.T
    products -= (between @ between.T).toarray()
    root, order, rank = products, np.zeros(0, int), 0
    if live.size:
        root, order, rank, _ = lapack.dpstrf(products / np.outer(lengths, lengths), TRUSTED)
    trusted, doubtful = np.split(order - 1, [rank])
    root, basis = np.triu(root[:rank, :rank]) * lengths[trusted], values[trusted]
    rest = np.vstack([values[doubtful].toarray(), obs.y]) * root_weights
    along = np.zeros((rank, len(rest)))
    rest -= rest / root_weights @ averaging.T @ averaging / root_weights
    for _ in range(3):  # Each round wins back digits that the cross-products lost.
        step = solve_upper(root, basis @ (rest * root_weights).T, transposed=True)
        fitted = solve_upper(root, step).T @ basis
        rest -= fitted * root_weights - fitted @ averaging.T @ averaging / root_weights
        along += step
    last = triangle(rest)
    others = np.concatenate([live[doubtful], len(columns) + np.arange(len(obs.y))])
    square = np.zeros((len(columns) + len(obs.y),) * 2)
    square[:rank, live[trusted]], square[:rank, others] = root, along
    square[rank : rank + len(last), others] = last
    return square


def _averaging(problem: Problem) -> sparse.csr_array:
    """Rows whose products with a column give the part of it that the likelihood cannot see."""
    weights, sets = problem.obs.weights, problem.family.centred_within(problem.obs)
    if problem.family.has_intercept:
        return sparse.csr_array((0, problem.rows))
    sets = np.zeros(problem.rows, int) if sets is None else sets
    return summing(sets, weights / np.sqrt(np.bincount(sets, weights))[sets]).tocsr()


class SubsetFitter(Fitter):
    """Makes columns dense only if they are few, or need an orthonormal basis."""

    def __init__(self, problem: Problem, precise: bool = False) -> None:
        super().__init__(problem, precise)
        self.dense = Fitter(problem, precise)

    @cached_property
    def matrix(self) -> Columns:
        return kernel_columns(self.problem, self.loss)

    def fit(self, columns: Array, start: Array | None = None) -> Optimum:
        problem = self.problem
        if is_small(problem.rows, len(columns)) and self.family.has_intercept:
            return self.dense.fit(columns, start)
        square = triangle(factor(problem, columns).T.copy())
        root, kept = drop_aliased(square, self.aliasing[columns])
        rank, used = len(kept), columns[kept]
        square, start = root[:rank, :rank], start if rank == len(columns) else None
        if self.family.quadratic:
            coef, loss = solve_upper(square, root[:rank, rank:]), (root[rank:, rank:] ** 2).sum()
            eta = coef.T @ problem.values[used]
            return Optimum(self.family, used, coef, loss / 2, newton.CONVERGED, eta, root=square)
        if (square.diagonal() ** 2 < TRUSTED * (square**2).sum(axis=0)).any():
            return self.dense.fit(used, start)
        return self.fit_directly(used, start)

    def fit_directly(self, columns: Array, start: Array | None = None) -> Optimum:
        if self.edges or not len(columns):
            return self.dense.fit(columns, start)
        return self._maximize(self.matrix, columns, start)  # type: ignore[arg-type]

    def finite(self, fit: Optimum) -> Optimum:
        if fit.status == newton.RUNAWAY and fit.root is None:
            fit = self.dense.fit(fit.columns)
        return self.dense.finite(fit)

    def _cold_start(self, matrix: Dense, columns: Array) -> Array:
        shares, weights = np.zeros(len(columns)), self.problem.obs.weights
        if self.problem.intercept:
            shares[0] = 1.0
        elif self.constant.any():
            values = self.problem.values[columns]
            shares = np.linalg.solve(cross_products(values, weights), values @ weights)
        return np.outer(shares, self.constant)
