"""Compressed columns of factors: built from codes, and multiplied where they lie.

Of the ``columns`` that take part in cross-products, the first form a *block* in which no row has
two entries. The products within that block are a diagonal.
"""

import numpy as np

from regselect._kernels.compiler import kernel
from regselect._typing import Array

#: A compressed matrix: its values, their unsigned indices in order, and where each line starts.
Compressed = tuple[Array, Array, Array]


@kernel
def count_codes(codes: Array, counts: Array) -> None:
    for i in range(codes.size):
        counts[codes[i]] += 1


@kernel
def place_codes(codes: Array, contrast: Compressed, values: Array, rows: Array, at: Array) -> None:
    """Deal each code's row of a contrast to the columns, which go on from the places ``at``."""
    entries, columns, starts = contrast
    for i in range(codes.size):
        for k in range(starts[codes[i]], starts[codes[i] + np.uint32(1)]):
            place = at[columns[k]]
            values[place], rows[place], at[columns[k]] = entries[k], i, place + 1


@kernel
def longest_disjoint_run(matrix: Compressed, columns: Array, last: Array) -> tuple[int, int]:
    """The longest range of some columns of which no two share a row. ``last`` has a 0 for each."""
    _, rows, starts = matrix
    first, best = 0, (0, 0)
    for j in range(columns.size):
        for k in range(starts[columns[j]], starts[columns[j] + 1]):
            first = max(first, last[rows[k]])
            last[rows[k]] = j + 1
        if j + 1 - first > best[1] - best[0]:
            best = (first, j + 1)
    return best


@kernel
def add_columns(matrix: Compressed, columns: Array, coef: Array, out: Array) -> None:
    values, rows, starts = matrix
    for j in range(columns.size):
        scale = coef[j]
        if scale != 0:
            for k in range(starts[columns[j]], starts[columns[j] + 1]):
                out[rows[k]] += scale * values[k]


@kernel
def dot_columns(matrix: Compressed, columns: Array, vector: Array, out: Array) -> None:
    values, rows, starts = matrix
    for j in range(columns.size):
        total = 0.0
        for k in range(starts[columns[j]], starts[columns[j] + 1]):
            total += values[k] * vector[rows[k]]
        out[j] = total


@kernel
def add_centred(column: Array, centre: float, scale: float, out: Array) -> None:
    for i in range(out.size):
        out[i] += scale * (column[i] - centre)


@kernel
def dot_centred(column: Array, centre: float, vector: Array) -> float:
    total = 0.0
    for i in range(vector.size):
        total += vector[i] * (column[i] - centre)
    return total


@kernel
def add_cross_products(
    matrix: Compressed,
    spans: Array,
    first: np.uint64,
    weights: Array,
    weighted: Array,
    diagonal: Array,
    among: Array,
    with_full: Array,
) -> None:
    """Add up the products within a band of rows, which begins at row ``first``.

    ``spans`` holds where each column's entries in the band start and end. ``weighted`` has the
    band's full columns, times its weights. ``among`` has a row for each column past the block,
    for its products with itself and with earlier ones. Each row keeps a chain of its entries.
    """
    values, rows, _ = matrix
    size, one = 1, np.uint64(1)
    for j in range(spans.shape[1]):
        size += spans[1, j] - spans[0, j]
    seen, links = np.empty(size), np.empty((size, 2), np.uint32)
    latest, count = np.zeros(weights.size, np.uint32), one
    for j in range(spans.shape[1]):
        own, square, later = range(spans[0, j], spans[1, j]), 0.0, max(j - diagonal.size, 0)
        for k in own:
            i, value = rows[k] - first, values[k]
            scaled, link = weights[i] * value, latest[i]
            square += scaled * value
            seen[count], links[count, 0], links[count, 1], latest[i] = value, j, link, count
            count += one
            while link:
                among[np.uint64(later), links[link, 0]] += scaled * seen[link]
                link = links[link, 1]
        if j < diagonal.size:
            diagonal[j] += square
        else:
            among[later, j] += square
        for column in range(weighted.shape[0]):
            total = 0.0
            for k in own:
                total += values[k] * weighted[column, rows[k] - first]
            with_full[j, column] += total


@kernel
def advance(rows: Array, spans: Array, ends: Array, row: int) -> None:
    """Move each column's span on to its next entries, up to a row."""
    for j in range(ends.size):
        spans[0, j] = spans[1, j]
        k, end = np.int64(spans[1, j]), np.int64(ends[j])
        if k < end:  # By bisection. A column has one entry in a row at most.
            end = min(end, k + row - rows[k])
        while k < end:
            middle = (k + end) >> 1
            k, end = (middle + 1, end) if rows[middle] < row else (k, middle)
        spans[1, j] = k
