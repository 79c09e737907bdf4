"""Each row's part in a fit's score and information, made dense only for the rows asked for."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from regselect._typing import Array, Matrix


class RowParts(Protocol):
    """Both come multiplied by a ``root``, which has a row for each parameter."""

    @property
    def depth(self) -> int:
        """The number of rows in each of `roots`."""

    def scores(self, rows: Array, root: Array) -> Array: ...

    def roots(self, rows: Array, root: Array) -> Array:
        """For each row a matrix R, such that R'R is its part in the information."""


@dataclass
class SparseParts:
    """The parts of a likelihood that is a sum over the rows. They are as sparse as the columns."""

    by_score: Matrix
    by_root: Matrix

    @classmethod
    def of(cls, exog: Matrix, outputs: int, scores: Array, roots: Array) -> "SparseParts":
        """From the parts that a single column of ones would have."""
        exog = sparse.csr_array(exog)
        return cls(_spread(exog, outputs, scores[:, None]), _spread(exog, outputs, roots))

    @property
    def depth(self) -> int:
        return int(self.by_root.shape[0] // self.by_score.shape[0])

    def scores(self, rows: Array, root: Array) -> Array:
        return self.by_score[rows] @ root

    def roots(self, rows: Array, root: Array) -> Array:
        some = self.by_root[(rows[:, None] * self.depth + np.arange(self.depth)).ravel()]
        return (some @ root[: some.shape[1]]).reshape(len(rows), self.depth, -1)


def _spread(exog: Matrix, outputs: int, factors: Array) -> Matrix:
    """Each row times its factors for the outputs, and then its factors for any extra parameters."""
    rows, depth, width = factors.shape
    exog, factors = exog[np.arange(rows).repeat(depth)], factors.reshape(-1, width)
    values = exog.data[:, None] * factors[:, :outputs].repeat(np.diff(exog.indptr), axis=0)
    places = exog.indices[:, None] * outputs + np.arange(outputs)
    stored = values.ravel(), places.ravel(), exog.indptr.astype(np.int64) * outputs
    slopes = sparse.csr_array(stored, (rows * depth, exog.shape[1] * outputs))
    return sparse.hstack([slopes, sparse.csr_array(factors[:, outputs:])], format="csr")
