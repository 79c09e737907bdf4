"""A sparse matrix, written in place from blocks of columns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.factors import Compressed, count_codes, place_codes
from regselect._kernels.packed import Packed, count_within, unpack
from regselect._threads import thread_map
from regselect._typing import Array, Matrix

#: A column that stores this share of its entries is held whole.
FULL_SHARE = 0.9


def unsigned(matrix: Matrix) -> Compressed:
    """A compressed matrix's arrays. Unsigned indices spare the kernels a test of their sign."""
    indices, starts = (v.astype(np.int32, copy=False) for v in (matrix.indices, matrix.indptr))
    return matrix.data, indices.view(np.uint32), starts.view(np.uint32)


def packed(matrix: Matrix) -> Packed:
    """A sparse matrix's own columns. They are copied only if they are untidy."""
    matrix = matrix.tocsc()
    values, *places = unsigned(matrix if matrix.has_sorted_indices else matrix.sorted_indices())
    return Packed.of(np.require(values, float, "C"), places[0], places[1], matrix.shape[0])


def unpacked(matrix: Packed, rows: Array | None = None) -> sparse.csc_array:
    """A copy as scipy holds it, of all the rows or of some in increasing order."""
    counts, height = matrix.counts, matrix.height if rows is None else len(rows)
    kept, places = np.empty(0, np.uint32), np.empty(0, np.int32)
    if rows is not None:
        kept, places = rows.astype(np.uint32), np.full(matrix.height, -1, np.int32)
        places[rows], counts[:] = np.arange(height, dtype=np.int32), height
        count_within(matrix, places, counts)
    starts = np.append(0, np.cumsum(counts)).astype(np.int32)
    parts = np.empty(starts[-1]), np.empty(starts[-1], np.int32), starts
    unpack(matrix, kept, places, *parts)
    result = sparse.csc_array(parts, (height, len(counts)))
    result.has_canonical_format = True
    return result


def combination(columns: Matrix, coef: Array) -> Array:
    """The sum of the rows of ``columns``, each times its coefficients, with a column by output."""
    used = np.flatnonzero(coef.any(axis=1))
    if sparse.issparse(columns):
        few = 4 * np.diff(columns.indptr)[used].sum() < columns.nnz
    else:
        few = 2 * len(used) <= len(coef)
    return columns[used].T @ coef[used] if few else columns.T @ coef


class Block(Protocol):
    @property
    def sizes(self) -> Array:
        """How many values each column stores when `Packed`, and below that how many rows."""

    def write(self, values: Array, rows: Array) -> None:
        """Fill those in, column by column."""


def _sizes(counts: Array, values: Array) -> Array:
    return np.array([counts * (values != 1).any(), counts], np.int64)


@dataclass
class Coded:
    """A factor's columns: for each code, that row of a contrast."""

    codes: Array
    contrast: sparse.csr_array

    @cached_property
    def sizes(self) -> Array:
        contrast, (levels, width) = self.contrast, self.contrast.shape
        count_codes(self.codes.astype(np.uint32), by_level := np.zeros(levels, np.int64))
        by_entry = np.repeat(by_level, np.diff(contrast.indptr))
        return _sizes(np.bincount(contrast.indices, by_entry, width), contrast.data)

    def write(self, values: Array, rows: Array) -> None:
        starts = (np.cumsum(self.sizes[1]) - self.sizes[1]).astype(np.uint32)
        place_codes(self.codes.astype(np.uint32), unsigned(self.contrast), values, rows, starts)


@dataclass
class Numeric:
    """One column of numbers. Its zeros are stored too, if they are few."""

    column: Array

    @cached_property
    def sizes(self) -> Array:
        count, rows = np.count_nonzero(self.column != 0), len(self.column)
        return np.array([[count], [count]] if count < FULL_SHARE * rows else [[rows], [0]])

    def write(self, values: Array, rows: Array) -> None:
        if len(values) == len(self.column):
            values[:] = self.column
        else:
            rows[:] = np.flatnonzero(self.column)
            values[:] = self.column[rows]


class Built:
    """Columns that are compressed already."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix.tocsc()
        self.matrix.eliminate_zeros()
        self.sizes = _sizes(np.diff(self.matrix.indptr), self.matrix.data)

    def write(self, values: Array, rows: Array) -> None:
        values[:], rows[:] = self.matrix.data[: len(values)], self.matrix.indices


def side_by_side(blocks: list[Block], height: int) -> Packed:
    sizes = np.hstack([block.sizes for block in blocks])
    ends = np.cumsum(sizes, axis=1)
    values, rows = np.empty(ends[0, -1]), np.empty(ends[1, -1], np.uint32)
    cuts = np.cumsum([block.sizes.sum(axis=1) for block in blocks], axis=0)[:-1]
    jobs = zip(blocks, np.split(values, cuts[:, 0]), np.split(rows, cuts[:, 1]))
    thread_map(lambda job: job[0].write(*job[1:]), jobs, height / 5)
    spans = np.column_stack([ends[0] - sizes[0], ends[0], ends[1] - sizes[1], ends[1]])
    return Packed(values, rows, spans, height)
