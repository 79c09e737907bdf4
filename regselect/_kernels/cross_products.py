"""Quadratic forms of rows that have a sparse part and a dense part.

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
