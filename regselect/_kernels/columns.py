"""The columns of a design, dense or sparse, behind the few operations that solvers need."""

import math
from typing import Any, NamedTuple

from regselect._kernels.compiler import helper, kernel, method
from regselect._kernels.losses import couple
from regselect._kernels.vectors import add_scaled, clear, dot
from regselect._typing import Array

#: Rows of a Hessian that are computed in one pass over the columns.
BATCH = 4

column_dot = method("dot")
column_add = method("add")
column_add_weighted = method("add_weighted")
column_square = method("square")
column_dot_batch = method("dot_batch")


class Dense(NamedTuple):
    """Columns stored one after another: ``values[j]`` is column j."""

    values: Array

    def dot(self, j: int, vector: Array) -> float:
        return dot(self.values[j], vector)

    def add(self, j: int, scale: float, target: Array) -> None:
        add_scaled(target, scale, self.values[j])

    def add_weighted(self, j: int, scale: float, weights: Array, target: Array) -> None:
        column = self.values[j]
        for i in range(column.size):
            target[i] += scale * weights[i] * column[i]

    def square(self, j: int, weights: Array) -> float:
        column, total = self.values[j], 0.0
        for i in range(column.size):
            total += weights[i] * column[i] * column[i]
        return total

    def dot_batch(self, j: int, batch: Array, output: int) -> tuple[float, ...]:
        column = self.values[j]
        a = b = c = d = 0.0
        for i in range(column.size):
            a += column[i] * batch[0, output, i]
            b += column[i] * batch[1, output, i]
            c += column[i] * batch[2, output, i]
            d += column[i] * batch[3, output, i]
        return a, b, c, d


class Sparse(NamedTuple):
    """Compressed sparse columns. The indices are unsigned, which spares a test for each."""

    values: Array
    rows: Array
    starts: Array

    def dot(self, j: int, vector: Array) -> float:
        total = 0.0
        for k in range(self.starts[j], self.starts[j + 1]):
            total += self.values[k] * vector[self.rows[k]]
        return total

    def add(self, j: int, scale: float, target: Array) -> None:
        for k in range(self.starts[j], self.starts[j + 1]):
            target[self.rows[k]] += scale * self.values[k]

    def add_weighted(self, j: int, scale: float, weights: Array, target: Array) -> None:
        for k in range(self.starts[j], self.starts[j + 1]):
            target[self.rows[k]] += scale * weights[self.rows[k]] * self.values[k]

    def square(self, j: int, weights: Array) -> float:
        total = 0.0
        for k in range(self.starts[j], self.starts[j + 1]):
            total += weights[self.rows[k]] * self.values[k] * self.values[k]
        return total

    def dot_batch(self, j: int, batch: Array, output: int) -> tuple[float, ...]:
        return (
            column_dot(self, j, batch[0, output]),
            column_dot(self, j, batch[1, output]),
            column_dot(self, j, batch[2, output]),
            column_dot(self, j, batch[3, output]),
        )


@helper
def add_predictor(matrix: Any, columns: Array, outputs: Array, coef: Array, eta: Array) -> None:
    """Add each coefficient, times its column, to its own row of the linear predictor."""
    for i in range(coef.size):
        if coef[i] != 0:
            column_add(matrix, columns[i], coef[i], eta[outputs[i]])


@helper
def fill_hessian(
    matrix: Any,
    loss: Any,
    at: Any,
    columns: Array,
    outputs: Array,
    done: int,
    batch: Array,
    hessian: Array,
) -> None:
    """Compute the rows and columns of the loss's Hessian from ``done`` onwards."""
    for first in range(done, columns.size, BATCH):
        end = min(first + BATCH, columns.size)
        for i in range(first, end):
            image = batch[i - first]
            for output in range(image.shape[0]):
                clear(image[output])
            weights = at.curvature[outputs[i]]
            column_add_weighted(matrix, columns[i], 1.0, weights, image[outputs[i]])
            couple(loss, at, image)
        for j in range(end):
            products = column_dot_batch(matrix, columns[j], batch, outputs[j])
            for i in range(max(first, j), end):
                hessian[i, j] = hessian[j, i] = products[i - first]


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
