"""The means and deviations of a design's columns, and their scaled copies."""

import math

from regselect._kernels.compiler import kernel
from regselect._kernels.packed import Packed, row_at, rows_of, value_at, values_of
from regselect._kernels.vectors import dot
from regselect._typing import Array

#: The rounding error that some arithmetic leaves in a number, as a share of it.
ROUNDING = 4e-15


@kernel
def standardize(
    exog: Array, rows: Array, shares: Array, centre: bool, out: Array, mean: Array, sd: Array
) -> None:
    """Copy some rows of ``exog``, transposed, and scale each column to unit variance.

    ``shares`` are row weights that sum to one. A column that is constant, or is so but for
    rounding, has ``sd`` zero.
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
            scale, lift = 1 / sd[j], -shift if centre else origin
            if sd[j] <= ROUNDING * abs(mean[j]):
                sd[j] = 0.0
                for i in range(column.size):
                    column[i] = 0.0 if centre else mean[j]
                continue
            for i in range(column.size):
                column[i] = (column[i] + lift) * scale


@kernel
def sparse_moments(matrix: Packed, shares: Array, scale: bool, mean: Array, sd: Array) -> None:
    """The mean and the deviation of each column. ``scale`` divides the stored values by that.

    Rows with no share are left out.
    """
    counted = 0
    for share in shares:
        counted += share > 0
    for j in range(mean.size):
        values, rows = values_of(matrix, j), rows_of(matrix, j)
        count, origin, shift, present, variance = 0, 0.0, 0.0, 0.0, 0.0
        for k in range(max(values.size, rows.size)):
            share, value = shares[row_at(rows, k)], value_at(values, k)
            if share > 0:
                origin, count = origin if count else value, count + 1
                shift += share * (value - origin)
                present += share
        mean[j] = centre = shift + (origin if count == counted else origin * present)
        for k in range(max(values.size, rows.size)):
            share = shares[row_at(rows, k)]
            variance += share * (value_at(values, k) - centre) ** 2 if share else 0.0
        if count < counted:
            variance += max(1 - present, 0.0) * mean[j] ** 2
        sd[j] = math.sqrt(variance) if math.sqrt(variance) > ROUNDING * abs(mean[j]) else 0.0
        if scale and sd[j] > 0:
            for k in range(values.size):
                values[k] /= sd[j]


@kernel
def absolute_sums(values: Array, starts: Array, sums: Array) -> None:
    """The sum of the absolute values in each compressed column."""
    for j in range(sums.size):
        total = 0.0
        for k in range(starts[j], starts[j + 1]):
            total += abs(values[k])
        sums[j] = total


@kernel
def dense_moments(values: Array, origin: int, shares: Array, mean: Array, sd: Array) -> None:
    """The mean and the deviation of each ``values[j]``. The row ``origin`` needs a share."""
    for j in range(mean.size):
        column, first, shift, variance = values[j], values[j, origin], 0.0, 0.0
        for i in range(column.size):
            shift += shares[i] * (column[i] - first)
        mean[j] = centre = first + shift
        for i in range(column.size):
            variance += shares[i] * (column[i] - centre) ** 2
        sd[j] = math.sqrt(variance)
