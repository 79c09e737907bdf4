"""A triangular factor of sparse columns, which reveals their rank as accurately as QR would."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._typing import Array
from regselect.families.base import summing
from regselect.solvers.linalg import solve_upper, triangle
from regselect.solvers.problem import Problem
from regselect.solvers.sparse import cross_products

#: Cross-products are trusted for the columns that keep this share of their squares to themselves.
TRUSTED = 1e-5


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
