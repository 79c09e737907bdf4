"""Weighted cross-products of rows that have a sparse part and a dense part.

The sparse columns come first, and the first of those form a *block* in which no row has two
entries. The products within that block are a diagonal. All the others have a row for each
column, and a column for each one past the block.
"""

import numpy as np

from regselect._kernels.compiler import kernel
from regselect._typing import Array

#: Compressed sparse rows: the values, their columns in order, and where each row starts.
Rows = tuple[Array, Array, Array]


@kernel
def longest_disjoint_run(rows: Array, starts: Array, height: int) -> tuple[int, int]:
    """The longest range of compressed columns of which no two share a row."""
    last = np.full(height, -1)
    first, best = 0, (0, 0)
    for j in range(starts.size - 1):
        for k in range(starts[j], starts[j + 1]):
            first = max(first, last[rows[k]] + 1)
            last[rows[k]] = j
        if j + 1 - first > best[1] - best[0]:
            best = (first, j + 1)
    return best


@kernel
def add_cross_products(
    rows: Rows, full: Array, weights: Array, diagonal: Array, products: Array, with_full: Array
) -> None:
    """Add up the products of the sparse columns: with later ones, and with ``full``."""
    values, columns, starts = rows
    block = np.uint64(diagonal.size)
    for i in range(weights.size):
        for a in range(starts[i], starts[i + 1]):
            j, weighted = columns[a], weights[i] * values[a]
            for b in range(a, starts[i + 1]):
                if columns[b] < block:
                    diagonal[j] += weighted * values[b]
                else:
                    products[j, columns[b] - block] += weighted * values[b]
            for k in range(full.shape[1]):
                with_full[j, k] += weighted * full[i, k]


@kernel
def add_row_forms(
    rows: Rows, full: Array, diagonal: Array, products: Array, with_full: Array, out: Array
) -> None:
    """Add the terms of each row's x'Ax that have a sparse column. A is held as the products are."""
    values, columns, starts = rows
    block = np.uint64(diagonal.size)
    for i in range(out.size):
        for a in range(starts[i], starts[i + 1]):
            j, others = columns[a], 0.0
            own = diagonal[j] if j < block else products[j, j - block]
            for b in range(a, starts[i + 1]):
                if columns[b] > j:
                    others += products[j, columns[b] - block] * values[b]
            for k in range(full.shape[1]):
                others += with_full[j, k] * full[i, k]
            out[i] += values[a] * (own * values[a] + 2 * others)
