"""Sparse columns that store nothing needless: no values for dummies, and no rows if full."""

from typing import NamedTuple

import numba
import numpy as np

from regselect._kernels.compiler import inner, kernel
from regselect._kernels.vectors import add_scaled, dot
from regselect._typing import Array


class Packed(NamedTuple):
    """Each column is a span of ``values`` and a span of unsigned ``rows``, which increase.

    A column with no values has 1 in its rows. One with a value for every row needs no rows.
    """

    values: Array
    rows: Array
    spans: Array  # by column: where its values start and end, and then its rows
    height: int

    @classmethod
    def of(cls, values: Array, rows: Array, starts: Array, height: int) -> "Packed":
        """The arrays of compressed sparse columns, which are not copied."""
        spans = np.empty((len(starts) - 1, 4), np.int64)
        spans[:, 0] = spans[:, 2] = starts[:-1]
        spans[:, 1] = spans[:, 3] = starts[1:]
        return cls(values, rows, spans, height)

    @property
    def counts(self) -> Array:
        """The entries of each column."""
        return np.maximum(self.spans[:, 1] - self.spans[:, 0], self.spans[:, 3] - self.spans[:, 2])

    @property
    def full(self) -> Array:
        """Which columns have a value for every row."""
        return self.spans[:, 1] - self.spans[:, 0] == self.height

    def some(self, columns: Array | slice) -> "Packed":
        """Some columns, which are not copied."""
        return self._replace(spans=self.spans[columns])

    def after(self, empty: int) -> "Packed":
        """The same columns, after so many empty ones."""
        return self._replace(spans=np.vstack([np.zeros((empty, 4), np.int64), self.spans]))


# These two are pasted into their callers, because an `inner` function may not return an array.
@numba.njit(inline="always")
def values_of(matrix: Packed, j: int) -> Array:
    return matrix.values[matrix.spans[j, 0] : matrix.spans[j, 1]]


@numba.njit(inline="always")
def rows_of(matrix: Packed, j: int) -> Array:
    return matrix.rows[matrix.spans[j, 2] : matrix.spans[j, 3]]


@inner
def is_full(matrix: Packed, j: int) -> bool:
    return matrix.spans[j, 1] - matrix.spans[j, 0] == matrix.height


@inner
def value_at(values: Array, k: int) -> float:
    return values[k] if values.size else 1.0


@inner
def row_at(rows: Array, k: int) -> np.uint32:
    return rows[k] if rows.size else np.uint32(k)


@inner
def dot_column(matrix: Packed, j: int, vector: Array) -> float:
    values, rows, total = values_of(matrix, j), rows_of(matrix, j), 0.0
    if is_full(matrix, j):
        return dot(vector, values)
    for k in range(rows.size):
        total += value_at(values, k) * vector[rows[k]]
    return total


@inner
def add_column(matrix: Packed, j: int, scale: float, target: Array) -> None:
    values, rows = values_of(matrix, j), rows_of(matrix, j)
    if is_full(matrix, j):
        add_scaled(target, scale, values)
        return
    for k in range(rows.size):
        target[rows[k]] += scale * value_at(values, k)


@kernel
def add_columns(matrix: Packed, coef: Array, out: Array) -> None:
    for j in range(len(matrix.spans)):
        if coef[j] != 0:
            add_column(matrix, j, coef[j], out)


@kernel
def dot_columns(matrix: Packed, vector: Array, out: Array) -> None:
    for j in range(len(matrix.spans)):
        out[j] = dot_column(matrix, j, vector)


@kernel
def count_within(matrix: Packed, places: Array, counts: Array) -> None:
    """Count each column's entries in the rows that have a place, which is then not negative."""
    for j in range(counts.size):
        rows, count = rows_of(matrix, j), 0
        if not is_full(matrix, j):
            for k in range(rows.size):
                count += places[rows[k]] >= 0
            counts[j] = count


@kernel
def unpack(
    matrix: Packed, kept: Array, places: Array, values: Array, rows: Array, starts: Array
) -> None:
    """Write out the rows ``kept``, each in its place. With no ``places``, it is all of them."""
    for j in range(len(matrix.spans)):
        own, at = values_of(matrix, j), rows_of(matrix, j)
        out, where = values[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        if not places.size:
            for k in range(out.size):
                out[k], where[k] = value_at(own, k), row_at(at, k)
        elif is_full(matrix, j):
            for k in range(out.size):
                out[k], where[k] = own[kept[k]], k
        else:
            k = count = 0
            while count < out.size:  # A row with no place is overwritten, which spares a branch.
                out[count], where[count] = value_at(own, k), places[at[k]]
                k, count = k + 1, count + (places[at[k]] >= 0)
