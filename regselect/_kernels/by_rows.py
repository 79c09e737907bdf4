"""Products with `Crossed` columns: the full ones four at a time, and the others row by row."""

from typing import Protocol

import numpy as np

from regselect._kernels.compiler import allocating_helper, helper, inner, kernel
from regselect._kernels.packed import (
    Packed,
    add_column,
    dot_column,
    is_full,
    rows_of,
    value_at,
    values_of,
)
from regselect._kernels.vectors import Indices, clear, four
from regselect._typing import Array


class Compressed(Protocol):
    """Rows in the form of `Sparse` columns."""

    @property
    def values(self) -> Array: ...

    @property
    def rows(self) -> Array: ...

    @property
    def starts(self) -> Array: ...


#: The same entries by column and by row.
Both = tuple[Packed, Compressed]


@kernel
def count_rows(thin: Packed, counts: Array) -> bool:
    """Count each row's entries in some columns. Says if all those entries are 1."""
    ones = True
    for j in range(len(thin.spans)):
        values, rows = values_of(thin, j), rows_of(thin, j)
        for k in range(rows.size):
            counts[rows[k]] += 1
            ones &= value_at(values, k) == 1
    return ones


@kernel
def index_rows(by_column: Packed, thin: Array, by_row: Compressed) -> None:
    """Fill in the transpose of some columns. It moves each of the ``starts`` along its row."""
    values, columns, places = by_row.values, by_row.rows, by_row.starts
    for j in thin:
        own, rows = values_of(by_column, j), rows_of(by_column, j)
        for k in range(rows.size):
            columns[places[rows[k]]] = j
            if values.size:
                values[places[rows[k]]] = value_at(own, k)
            places[rows[k]] += 1


@inner
def _add(matrix: Compressed, i: int, scale: float, sums: Array) -> None:
    """Add a multiple of one compressed row."""
    values, places, starts = matrix.values, matrix.rows, matrix.starts
    if values.size:
        for k in range(starts[i], starts[i + 1]):
            sums[places[k]] += scale * values[k]
    else:
        for k in range(starts[i], starts[i + 1]):
            sums[places[k]] += scale


@inner
def _dot(matrix: Compressed, i: int, table: Array) -> float:
    values, places, starts, total = matrix.values, matrix.rows, matrix.starts, 0.0
    if values.size:
        for k in range(starts[i], starts[i + 1]):
            total += table[places[k]] * values[k]
    else:
        for k in range(starts[i], starts[i + 1]):
            total += table[places[k]]
    return total


@inner
def _starts_of(matrix: Packed, columns: Array, places: Indices) -> Indices:
    (a, b, c, d), starts = places, matrix.spans[:, 0]
    return starts[columns[a]], starts[columns[b]], starts[columns[c]], starts[columns[d]]


@helper
def _survey(matrix: Both, columns: Array, vector: Array, full: Array) -> tuple[int, bool]:
    """List the places of the full columns. Returns their count, and if the rest are best by row."""
    by_column, by_row = matrix
    count, entries = 0, 0
    for i in range(full.size):
        if is_full(by_column, columns[i]):
            full[count], count = i, count + 1
        else:
            entries += rows_of(by_column, columns[i]).size
    return count, 2 * entries > by_row.rows.size + vector.size


@allocating_helper
def gradient(matrix: Both, columns: Array, vector: Array, out: Array) -> None:
    """Multiply each of some columns by a vector."""
    by_column, by_row = matrix
    values = by_column.values
    full, sums = np.empty(columns.size, np.int64), np.zeros(len(by_column.spans) + 1)
    count, rowwise = _survey(matrix, columns, vector, full)
    for row in range(vector.size if rowwise else 0):
        _add(by_row, row, vector[row], sums)
    for i in range(columns.size):
        if not is_full(by_column, columns[i]):
            out[i] = sums[columns[i]] if rowwise else dot_column(by_column, columns[i], vector)
    for first in range(0, count, 4):
        places = four(full[:count], first)
        e, f, g, h = _starts_of(by_column, columns, places)
        a, b, c, d = values[e:], values[f:], values[g:], values[h:]
        s = t = u = v = 0.0
        for i in range(vector.size):
            s, t = s + a[i] * vector[i], t + b[i] * vector[i]
            u, v = u + c[i] * vector[i], v + d[i] * vector[i]
        out[places[0]], out[places[1]], out[places[2]], out[places[3]] = s, t, u, v


@allocating_helper
def predictor(matrix: Both, columns: Array, coef: Array, target: Array) -> None:
    """Add each of some columns, times its coefficient."""
    by_column, by_row = matrix
    values = by_column.values
    full, table = np.empty(coef.size, np.int64), np.zeros(len(by_column.spans) + 1)
    count, rowwise = _survey(matrix, columns, target, full)
    for i in range(coef.size):
        table[columns[i]] = coef[i]
        if coef[i] != 0 and not rowwise and not is_full(by_column, columns[i]):
            add_column(by_column, columns[i], coef[i], target)
    for row in range(target.size if rowwise else 0):
        target[row] += _dot(by_row, row, table)
    for first in range(0, count, 4):
        places, left = four(full[:count], first), count - first
        e, f, g, h = _starts_of(by_column, columns, places)
        a, b, c, d = values[e:], values[f:], values[g:], values[h:]
        p, q = coef[places[0]], coef[places[1]] * (left > 1)
        r, s = coef[places[2]] * (left > 2), coef[places[3]] * (left > 3)
        for i in range(target.size):
            target[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]


@allocating_helper
def hessian(
    matrix: Both, weights: Array, columns: Array, done: int, weighted: Array, out: Array
) -> None:
    """Fill in the weighted cross-products from ``done`` onwards. ``weighted`` is scratch."""
    by_column, by_row = matrix
    sums = np.empty(len(by_column.spans) + 1)
    for i in range(done, columns.size):
        values, rows = values_of(by_column, columns[i]), rows_of(by_column, columns[i])
        if is_full(by_column, columns[i]):
            for row in range(weights.size):
                weighted[row] = weights[row] * values[row]
            gradient(matrix, columns, weighted, sums)
            for j in range(columns.size):
                out[i, j] = out[j, i] = sums[j]
            continue
        clear(sums)
        for k in range(rows.size):
            weighted[k] = weights[rows[k]] * value_at(values, k)
        for k in range(rows.size):
            _add(by_row, rows[k], weighted[k], sums)
        for j in range(i + 1):
            if not is_full(by_column, columns[j]):
                out[i, j] = out[j, i] = sums[columns[j]]
            elif j < done:
                column, total = values_of(by_column, columns[j]), 0.0
                for k in range(rows.size):
                    total += weighted[k] * column[rows[k]]
                out[i, j] = out[j, i] = total
