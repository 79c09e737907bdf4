"""The columns of a sparse fit, read where the model holds them."""

from dataclasses import dataclass, replace

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import factors
from regselect._kernels.packed import Packed, add_columns, dot_columns
from regselect._threads import LONG_JOB, thread_map
from regselect._typing import Array, Matrix
from regselect.design.compressed import FULL_SHARE, unpacked

#: The rows that are worked on together, within the cache.
BAND = 8192
#: Up to so many full columns are multiplied one at a time, at which BLAS is quicker.
FEW = 6


@dataclass(frozen=True)
class Full:
    """A column with a value for each row, from which its centre is yet to be taken."""

    values: Array
    centre: float = 0.0

    def add(self, scale: float, out: Array) -> None:
        factors.add_centred(self.values, self.centre, scale, out)

    def dot(self, vector: Array) -> float:
        return factors.dot_centred(self.values, self.centre, vector)


class Ones(Full):
    """The intercept's column, whose values take no memory."""

    def add(self, scale: float, out: Array) -> None:
        out += scale

    def dot(self, vector: Array) -> float:
        return float(vector.sum())


@dataclass(frozen=True)
class Columns:
    """Some columns of a matrix, and then full ones. Of the first ``block``, no two share a row."""

    matrix: Packed
    thin: Array
    full: list[Full]
    block: int

    @classmethod
    def of(
        cls, matrix: Packed, columns: Array, weights: Array, intercept: bool
    ) -> tuple["Columns", Array]:
        """Some columns, and those of them that are full. These follow any ones, and are centred."""
        rows = len(weights)
        is_full = matrix.counts[columns] >= FULL_SHARE * rows
        thin, total = columns[~is_full], weights.sum()
        start, end = factors.longest_disjoint_run(matrix.some(thin), np.zeros(rows, np.int32))
        whole = (_whole(matrix, j) for j in columns[is_full])
        full = [Full(values, weights @ values / total if intercept else 0.0) for values in whole]
        ones: list[Full] = [Ones(np.broadcast_to(1.0, rows))] * intercept
        order = np.r_[start:end, :start, end : len(thin)]
        return cls(matrix, thin[order], ones + full, end - start), columns[is_full]

    @property
    def rows(self) -> int:
        return self.matrix.height

    @cached_property
    def _thin(self) -> Packed:
        return self.matrix.some(self.thin)

    @cached_property
    def by_row(self) -> Matrix:
        """A copy of the thin columns."""
        return unpacked(self._thin).tocsr()

    def full_at(self, rows: Array | slice, count: int) -> Array:
        """So many rows of the full columns, with a column in each row."""
        out = np.empty((len(self.full), count))
        for column, own in zip(self.full, out):
            np.subtract(column.values[rows], column.centre, out=own)
        return out

    def add(self, coef: Array, out: Array) -> Array:
        """Add a combination of the columns to a vector."""
        add_columns(self._thin, coef, out)
        for column, scale in zip(self.full, coef[len(self.thin) :]):
            column.add(scale, out)
        return out

    def dot(self, vector: Array) -> Array:
        out = np.empty(len(self.thin))
        dot_columns(self._thin, vector, out)
        return np.append(out, [column.dot(vector) for column in self.full])

    def cross_products(self, weights: Array) -> tuple[Array, Array]:
        """The block's diagonal, and the upper part of the products with the columns past it."""
        width = len(self.thin) + len(self.full)
        # The halves depend on the data alone, so that the threads do not change the sums.
        is_long = self.matrix.counts.sum() > max(LONG_JOB, 10 * width * (width - self.block))
        middle = self.rows // 2
        parts = [(0, middle), (middle, self.rows)] if is_long else [(0, self.rows)]
        (diagonal, others), *rest = thread_map(
            lambda part: self._products_within(*part, weights), parts, is_long * LONG_JOB / 2
        )
        for more in rest:
            diagonal += more[0]
            others += more[1]
        return diagonal, others

    def _products_within(self, start: int, end: int, weights: Array) -> tuple[Array, Array]:
        matrix, count, past = self._thin, len(self.thin), len(self.thin) - self.block
        diagonal, among = np.zeros(self.block), np.zeros((past, count))
        with_full = np.zeros((count + len(self.full), len(self.full)))
        factors.advance(matrix, spans := np.zeros((2, count), np.int64), start)
        for first in range(start, end, step := max(BAND, count)):
            band = slice(first, min(first + step, end))
            factors.advance(matrix, spans, band.stop)
            full = self.full_at(band, band.stop - first)
            weighted = full * weights[band]
            within = spans, np.uint64(first), weights[band], weighted
            factors.add_cross_products(matrix, *within, diagonal, among, with_full)
            with_full[count:] += _products(weighted, full)
        others = np.zeros((len(with_full), past + len(self.full)))
        others[:count, :past], others[:, past:] = among.T, with_full
        return diagonal, others

    def keeping(self, stay: Array) -> "Columns":
        """Those of a mask, which holds the block."""
        full = [column for column, stays in zip(self.full, stay[len(self.thin) :]) if stays]
        return replace(self, thin=self.thin[stay[: len(self.thin)]], full=full)

    def extended(self, columns: list[Array]) -> "Columns":
        return replace(self, full=[*self.full, *map(Full, columns)])


def _products(left: Array, right: Array) -> Array:
    return (right @ left[:, :, None])[:, :, 0] if len(left) <= FEW else left @ right.T


def _whole(matrix: Packed, j: int) -> Array:
    """A column with its zeros. One that stores them all is not copied."""
    start, end = matrix.spans[j, :2]
    if end - start == matrix.height:
        return matrix.values[start:end]
    return unpacked(matrix.some(slice(j, j + 1))).toarray().ravel()
