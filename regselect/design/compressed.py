"""A sparse matrix, written in place from blocks of columns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.factors import Compressed, count_codes, place_codes
from regselect._threads import thread_map
from regselect._typing import Array, Matrix

#: A column that stores this share of its entries is held whole.
FULL_SHARE = 0.9


def unsigned(matrix: Matrix) -> Compressed:
    """A compressed matrix's arrays. Unsigned indices spare the kernels a test of their sign."""
    indices, starts = (v.astype(np.int32, copy=False) for v in (matrix.indices, matrix.indptr))
    return matrix.data, indices.view(np.uint32), starts.view(np.uint32)


class Block(Protocol):
    @property
    def counts(self) -> Array:
        """The entries that each column stores."""

    def write(self, values: Array, rows: Array) -> None:
        """Fill in those entries, column by column."""


@dataclass
class Coded:
    """A factor's columns: for each code, that row of a contrast."""

    codes: Array
    contrast: sparse.csr_array

    @cached_property
    def counts(self) -> Array:
        contrast, (levels, width) = self.contrast, self.contrast.shape
        count_codes(self.codes.astype(np.uint32), by_level := np.zeros(levels, np.int64))
        by_entry = np.repeat(by_level, np.diff(contrast.indptr))
        return np.bincount(contrast.indices, by_entry, width).astype(np.int64)

    def write(self, values: Array, rows: Array) -> None:
        starts = (np.cumsum(self.counts) - self.counts).astype(np.uint32)
        place_codes(self.codes.astype(np.uint32), unsigned(self.contrast), values, rows, starts)


@dataclass
class Numeric:
    """One column of numbers. Its zeros are stored too, if they are few."""

    column: Array

    @cached_property
    def counts(self) -> Array:
        count, rows = np.count_nonzero(self.column != 0), len(self.column)
        return np.array([count if count < FULL_SHARE * rows else rows])

    def write(self, values: Array, rows: Array) -> None:
        if len(values) == len(self.column):
            values[:], rows[:] = self.column, np.arange(len(rows), dtype=rows.dtype)
        else:
            rows[:] = np.flatnonzero(self.column)
            values[:] = self.column[rows]


class Built:
    """Columns that are compressed already."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix.tocsc()
        self.matrix.eliminate_zeros()
        self.counts = np.diff(self.matrix.indptr)

    def write(self, values: Array, rows: Array) -> None:
        values[:], rows[:] = self.matrix.data, self.matrix.indices


def side_by_side(blocks: list[Block], height: int) -> sparse.csc_array:
    starts = np.cumsum(np.concatenate([[0], *(block.counts for block in blocks)]))
    values, rows = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    ends = np.cumsum([block.counts.sum() for block in blocks])[:-1]
    jobs = zip(blocks, np.split(values, ends), np.split(rows, ends))
    thread_map(lambda job: job[0].write(*job[1:]), jobs, height / 5)
    matrix = sparse.csc_array((values, rows, starts.astype(np.int32)), (height, len(starts) - 1))
    matrix.has_canonical_format = True
    return matrix
