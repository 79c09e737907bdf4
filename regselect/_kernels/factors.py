"""Compressed columns of factors: built from codes, and multiplied where they lie.

Of the columns that take part in cross-products, the first form a *block* in which no row has
two entries. The products within that block are a diagonal.
"""

import numpy as np

from regselect._kernels.compiler import kernel
from regselect._kernels.packed import Packed, rows_of, value_at, values_of
from regselect._typing import Array

#: A compressed matrix: its values, their unsigned indices in order, and where each line starts.
Compressed = tuple[Array, Array, Array]


@kernel
def count_codes(codes: Array, counts: Array) -> None:
    for i in range(codes.size):
        counts[codes[i]] += 1


@kernel
def place_codes(codes: Array, contrast: Compressed, values: Array, rows: Array, at: Array) -> None:
    """Deal each code's row of a contrast to the columns, which go on from the places ``at``.

    ``values`` is empty if they need none.
    """
    entries, columns, starts = contrast
    for i in range(codes.size):
        for k in range(starts[codes[i]], starts[codes[i] + np.uint32(1)]):
            place = at[columns[k]]
            rows[place], at[columns[k]] = i, place + 1
            if values.size:
                values[place] = entries[k]


@kernel
def longest_disjoint_run(matrix: Packed, last: Array) -> tuple[int, int]:
    """The longest range of columns of which no two share a row. ``last`` has a 0 for each."""
    first, best = 0, (0, 0)
    for j in range(len(matrix.spans)):
        rows = rows_of(matrix, j)
        for k in range(rows.size):
            first = max(first, last[rows[k]])
            last[rows[k]] = j + 1
        if j + 1 - first > best[1] - best[0]:
            best = (first, j + 1)
    return best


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
    matrix: Packed,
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
    size, one = 1, np.uint64(1)
    for j in range(spans.shape[1]):
        size += spans[1, j] - spans[0, j]
    seen, links = np.empty(size), np.empty((size, 2), np.uint32)
    latest, count = np.zeros(weights.size, np.uint32), one
    for j in range(spans.shape[1]):
        start, end, square, later = spans[0, j], spans[1, j], 0.0, max(j - diagonal.size, 0)
        values, rows = values_of(matrix, j)[start:end], rows_of(matrix, j)[start:end]
        for k in range(rows.size):
            i, value = rows[k] - first, value_at(values, k)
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
            total, full = 0.0, weighted[column]
            if values.size:
                for k in range(rows.size):
                    total += values[k] * full[rows[k] - first]
            else:
                for k in range(rows.size):
                    total += full[rows[k] - first]
            with_full[j, column] += total


@kernel
def advance(matrix: Packed, spans: Array, row: int) -> None:
    """Move each column's span on to its next entries, up to a row."""
    for j in range(spans.shape[1]):
        rows, spans[0, j] = rows_of(matrix, j), spans[1, j]
        k, end = spans[1, j], rows.size
        if k < end:  # By bisection. A column has one entry in a row at most.
            end = min(end, k + row - rows[k])
        while k < end:
            middle = (k + end) >> 1
            k, end = (middle + 1, end) if rows[middle] < row else (k, middle)
        spans[1, j] = k
