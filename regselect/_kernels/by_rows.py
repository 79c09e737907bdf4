"""Products with `Crossed` columns: the full ones four at a time, and the others row by row."""

from typing import Protocol

import numpy as np

from regselect._kernels.compiler import allocating_helper, helper, inner, kernel
from regselect._kernels.vectors import clear, four
from regselect._typing import Array


class Compressed(Protocol):
    """`Sparse` columns, or rows in the same form."""

    @property
    def values(self) -> Array: ...

    @property
    def rows(self) -> Array: ...

    @property
    def starts(self) -> Array: ...


#: The same entries by column and by row.
Both = tuple[Compressed, Compressed]
Indices = tuple[int, int, int, int]


@kernel
def count_rows(by_column: Compressed, thin: Array, counts: Array) -> bool:
    """Count each row's entries in some columns. Says if all those entries are 1."""
    ones = True
    for j in thin:
        for k in range(by_column.starts[j], by_column.starts[j + 1]):
            counts[by_column.rows[k]] += 1
            ones &= by_column.values[k] == 1
    return ones


@kernel
def index_rows(by_column: Compressed, thin: Array, by_row: Compressed) -> None:
    """Fill in the transpose of some columns. It moves each of the ``starts`` along its row."""
    values, columns, places = by_row.values, by_row.rows, by_row.starts
    for j in thin:
        for k in range(by_column.starts[j], by_column.starts[j + 1]):
            row = by_column.rows[k]
            columns[places[row]] = j
            if values.size:
                values[places[row]] = by_column.values[k]
            places[row] += 1


@inner
def _is_full(matrix: Compressed, j: int, vector: Array) -> bool:
    return matrix.starts[j + 1] - matrix.starts[j] == vector.size


@inner
def _add(matrix: Compressed, i: int, scale: float, sums: Array) -> None:
    """Add a multiple of one compressed row or column."""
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
def _starts_of(matrix: Compressed, columns: Array, places: Indices) -> Indices:
    (a, b, c, d), starts = places, matrix.starts
    return starts[columns[a]], starts[columns[b]], starts[columns[c]], starts[columns[d]]


@helper
def _survey(matrix: Both, columns: Array, vector: Array, full: Array) -> tuple[int, bool]:
    """List the places of the full columns. Returns their count, and if the rest are best by row."""
    by_column, by_row = matrix
    starts, count, entries = by_column.starts, 0, 0
    for i in range(full.size):
        if _is_full(by_column, columns[i], vector):
            full[count], count = i, count + 1
        else:
            entries += int(np.int64(starts[columns[i] + 1] - starts[columns[i]]))
    return count, 2 * entries > by_row.rows.size + vector.size


@allocating_helper
def gradient(matrix: Both, columns: Array, vector: Array, out: Array) -> None:
    """Multiply each of some columns by a vector."""
    by_column, by_row = matrix
    values = by_column.values
    full, sums = np.empty(columns.size, np.int64), np.zeros(by_column.starts.size)
    count, rowwise = _survey(matrix, columns, vector, full)
    for row in range(vector.size if rowwise else 0):
        _add(by_row, row, vector[row], sums)
    for i in range(columns.size):
        if not _is_full(by_column, columns[i], vector):
            out[i] = sums[columns[i]] if rowwise else _dot(by_column, columns[i], vector)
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
    full, table = np.empty(coef.size, np.int64), np.zeros(by_column.starts.size)
    count, rowwise = _survey(matrix, columns, target, full)
    for i in range(coef.size):
        table[columns[i]] = coef[i]
        if coef[i] != 0 and not rowwise and not _is_full(by_column, columns[i], target):
            _add(by_column, columns[i], coef[i], target)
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
    matrix: Both, weights: Array, columns: Array, done: int, weighted: Array, hessian: Array
) -> None:
    """Fill in the weighted cross-products from ``done`` onwards. ``weighted`` is scratch."""
    by_column, by_row = matrix
    sums = np.empty(by_column.starts.size)
    for i in range(done, columns.size):
        first, end = by_column.starts[columns[i]], by_column.starts[columns[i] + 1]
        values, rows = by_column.values[first:end], by_column.rows[first:end]
        if rows.size == weights.size:
            for row in range(weights.size):
                weighted[row] = weights[row] * values[row]
            gradient(matrix, columns, weighted, sums)
            for j in range(columns.size):
                hessian[i, j] = hessian[j, i] = sums[j]
            continue
        clear(sums)
        for k in range(rows.size):
            weighted[k] = weights[rows[k]] * values[k]
        for k in range(rows.size):
            _add(by_row, rows[k], weighted[k], sums)
        for j in range(i + 1):
            if not _is_full(by_column, columns[j], weights):
                hessian[i, j] = hessian[j, i] = sums[columns[j]]
            elif j < done:
                column, total = by_column.values[by_column.starts[columns[j]] :], 0.0
                for k in range(rows.size):
                    total += weighted[k] * column[rows[k]]
                hessian[i, j] = hessian[j, i] = total
