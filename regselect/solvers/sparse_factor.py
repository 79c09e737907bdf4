"""A triangular factor of sparse columns, which reveals their rank as accurately as QR would."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._products import cross_products
from regselect._typing import Array, Matrix
from regselect.families.sums import summing
from regselect.solvers.linalg import solve_upper, triangle
from regselect.solvers.problem import Problem

#: Cross-products are trusted for the columns that keep this share of their squares to themselves.
TRUSTED = 1e-5


def factor(problem: Problem, columns: Array) -> Array:
    """A small matrix with the weighted cross-products of some columns and then the responses."""
    obs, averaging = problem.obs, _averaging(problem)
    values = problem.values[columns]
    products, between = cross_products(values, obs.weights), values @ averaging.T
    lengths = np.sqrt(products.diagonal()) * (problem.norm[columns] > 0)

    def seen(rows: Array) -> Array:
        return rows - rows @ averaging.T @ averaging / obs.weights

    products -= (between @ between.T).toarray()
    return Trusted.of(products, lengths).completed(values, obs.y, obs.weights, seen)


class Trusted(NamedTuple):
    """Cholesky's factor of the columns that are far from collinear."""

    root: Array
    columns: Array
    doubtful: Array  # the others, besides those of no length

    @classmethod
    def of(cls, products: Array, lengths: Array) -> "Trusted":
        if not (live := np.flatnonzero(lengths)).size:
            return cls(np.zeros((0, 0)), live, live)
        shares = products[np.ix_(live, live)] / np.outer(lengths[live], lengths[live])
        root, order, rank, _ = lapack.dpstrf(shares, TRUSTED)
        rank = np.count_nonzero(root.diagonal()[:rank] ** 2 > TRUSTED)  # It takes any first pivot.
        columns, doubtful = np.split(live[order - 1], [rank])
        return cls(np.triu(root[:rank, :rank]) * lengths[columns], columns, doubtful)

    def completed(
        self, values: Matrix, y: Array, weights: Array, seen: Callable[[Array], Array]
    ) -> Array:
        """The factor of all the columns and responses, of which only a part may be ``seen``.

        What these leave of the others is computed on the rows, so that aliasing is judged with
        the accuracy of QR.
        """
        root, basis, width = self.root, values[self.columns], values.shape[0]
        rest, rank = seen(np.vstack([values[self.doubtful].toarray(), y])), len(root)
        along = np.zeros((rank, len(rest)))
        for _ in range(3):  # Each round wins back digits that the cross-products lost.
            step = solve_upper(root, basis @ (rest * weights).T, transposed=True)
            rest = seen(rest - solve_upper(root, step).T @ basis)
            along += step
        others = np.concatenate([self.doubtful, width + np.arange(len(y))])
        square, last = np.zeros((width + len(y),) * 2), triangle(rest * np.sqrt(weights))
        square[:rank, self.columns], square[:rank, others] = root, along
        square[rank : rank + len(last), others] = last
        return square


def _averaging(problem: Problem) -> sparse.csr_array:
    """Rows whose products with a column give the part of it that the likelihood cannot see."""
    weights, sets = problem.obs.weights, problem.family.centred_within(problem.obs)
    if problem.family.has_intercept:
        return sparse.csr_array((0, problem.rows))
    sets = np.zeros(problem.rows, int) if sets is None else sets
    return summing(sets, weights / np.sqrt(np.bincount(sets, weights))[sets]).tocsr()
