"""The means and deviations of a design's columns, and their scaled copies."""

import math

from regselect._kernels.compiler import kernel
from regselect._kernels.vectors import dot
from regselect._typing import Array


@kernel
def standardize(
    exog: Array, rows: Array, shares: Array, centre: bool, out: Array, mean: Array, sd: Array
) -> None:
    """Copy some rows of ``exog``, transposed, and scale each column to unit variance.

    ``shares`` are row weights that sum to one. A constant column has ``sd`` zero.
    """
    width = exog.shape[1]
    tile = 16 if exog.strides[0] > exog.strides[1] else 1
    for first in range(0, width, tile):
        end = min(first + tile, width)
        for top in range(0, rows.size, 256):
            some = rows[top : top + 256]
            for j in range(first, end):
                source, target = exog[:, j], out[j, top : top + 256]
                origin = source[rows[0]]
                for i in range(some.size):
                    target[i] = source[some[i]] - origin
        for j in range(first, end):
            column, origin = out[j], exog[rows[0], j]
            shift, variance = dot(column, shares), 0.0
            for i in range(column.size):
                variance += shares[i] * (column[i] - shift) ** 2
            mean[j], sd[j] = origin + shift, math.sqrt(variance)
            scale = 1 / sd[j] if variance > 0 else 1.0
            lift = -shift if centre else origin
            for i in range(column.size):
                column[i] = (column[i] + lift) * scale


@kernel
def sparse_moments(
    values: Array, rows: Array, starts: Array, shares: Array, mean: Array, sd: Array
) -> None:
    """The mean and the deviation of each compressed sparse column."""
    for j in range(mean.size):
        total = present = variance = 0.0
        for k in range(starts[j], starts[j + 1]):
            total += shares[rows[k]] * values[k]
            present += shares[rows[k]]
        for k in range(starts[j], starts[j + 1]):
            variance += shares[rows[k]] * (values[k] - total) ** 2
        if starts[j + 1] - starts[j] < shares.size:
            variance += max(1 - present, 0.0) * total * total
        mean[j], sd[j] = total, math.sqrt(variance) if variance > 1e-28 * total * total else 0.0
