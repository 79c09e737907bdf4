"""The columns of a design, dense or sparse, behind the few operations that solvers need."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from regselect._kernels import by_rows
from regselect._kernels.compiler import helper, inner, method
from regselect._kernels.losses import Derivatives, Loss
from regselect._kernels.packed import (
    Packed,
    add_column,
    dot_column,
    row_at,
    rows_of,
    value_at,
    values_of,
)
from regselect._kernels.vectors import Four, Indices, add_scaled, dot, fetch_start
from regselect._typing import Array, Matrix

#: Rows of a Hessian that are computed in one pass over the columns.
BATCH = 8
#: A sparse column is fetched this many columns before it is read.
AHEAD = 4
#: Products are taken four columns at a time, which shares the loads and hides their latency.
Tile = tuple[Four, Four, Four, Four]
#: Each coefficient's column, its output, and its value.
Coefficients = tuple[Array, Array, Array]

column_dot = method("dot")
column_add = method("add")
column_add_weighted = method("add_weighted")
column_square = method("square")
column_dot_four = method("dot_four")
column_dot_tile = method("dot_tile")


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

    def add_predictor(self, coefs: Coefficients, eta: Array) -> None:
        columns, outputs, coef = coefs
        a = b = c = d = waiting = 0  # The latest coefficients that are not zero.
        for i in range(coef.size):
            if coef[i] != 0 and len(eta) > 1:
                column_add(self, columns[i], coef[i], eta[outputs[i]])
            elif coef[i] != 0:
                a, b, c, d, waiting = i, a, b, c, (waiting + 1) % 4
                if not waiting:
                    some = columns[a], columns[b], columns[c], columns[d]
                    _add_four(self.values, some, (coef[a], coef[b], coef[c], coef[d]), eta[0])
        for _ in range(waiting):
            column_add(self, columns[a], coef[a], eta[0])
            a, b = b, c

    def dot_four(self, columns: Indices, outputs: Indices, vectors: Array) -> Four:
        sums = (0.0, 0.0, 0.0, 0.0)
        for i in range(self.values.shape[1]):
            sums = _add_products(sums, _gather(self.values, columns, i), vectors, outputs, i)
        return sums

    def dot_tile(self, columns: Indices, outputs: Indices, batch: Array) -> Tile:
        same = (outputs[0], outputs[0], outputs[0], outputs[0])
        if outputs != same:
            return _tile_by_rows(self, columns, outputs, batch)
        a, b = _half_tile(self.values, columns, same, batch[0], batch[1])
        c, d = _half_tile(self.values, columns, same, batch[2], batch[3])
        return a, b, c, d


@inner
def _half_tile(
    matrix: Array, columns: Indices, outputs: Indices, first: Array, second: Array
) -> tuple[Four, Four]:
    """Four columns times two vectors. More sums than these would not fit in the registers."""
    a = b = (0.0, 0.0, 0.0, 0.0)
    for i in range(matrix.shape[1]):
        entries = _gather(matrix, columns, i)
        a = _add_products(a, entries, first, outputs, i)
        b = _add_products(b, entries, second, outputs, i)
    return a, b


@inner
def _gather(matrix: Array, rows: Indices, i: int) -> Four:
    a, b, c, d = rows
    return matrix[a, i], matrix[b, i], matrix[c, i], matrix[d, i]


@inner
def _add_four(matrix: Array, rows: Indices, scales: Four, target: Array) -> None:
    p, q, r, s = scales
    for i in range(target.size):
        a, b, c, d = _gather(matrix, rows, i)
        target[i] += p * a + q * b + r * c + s * d


@inner
def _add_products(sums: Four, entries: Four, vectors: Array, outputs: Indices, i: int) -> Four:
    (s, t, u, v), (a, b, c, d), (p, q, r, z) = sums, entries, _gather(vectors, outputs, i)
    return s + a * p, t + b * q, u + c * r, v + d * z


class Sparse(NamedTuple):
    """Compressed sparse columns. The indices are unsigned, which spares a test for each.

    A full column is in the order of the rows, so that its indices need not be read.
    """

    values: Array
    rows: Array
    starts: Array

    def dot(self, j: int, vector: Array) -> float:
        if self.starts[j + 1] - self.starts[j] == vector.size:
            return dot(vector, self.values[self.starts[j] :])
        total = 0.0
        for k in range(self.starts[j], self.starts[j + 1]):
            total += self.values[k] * vector[self.rows[k]]
        return total

    def add(self, j: int, scale: float, target: Array) -> None:
        if self.starts[j + 1] - self.starts[j] == target.size:
            add_scaled(target, scale, self.values[self.starts[j] :])
            return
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

    def fill_gradient(self, columns: Array, outputs: Array, score: Array, out: Array) -> None:
        for i in range(columns.size):
            # The processor cannot guess which column is next, and would wait for each.
            later = columns[min(i + AHEAD, columns.size - 1)]
            fetch_start(self.values[self.starts[later] : self.starts[later + 1]])
            fetch_start(self.rows[self.starts[later] : self.starts[later + 1]])
            out[i] = column_dot(self, columns[i], score[outputs[i]])

    def dot_four(self, columns: Indices, outputs: Indices, vectors: Array) -> Four:
        return (
            column_dot(self, columns[0], vectors[outputs[0]]),
            column_dot(self, columns[1], vectors[outputs[1]]),
            column_dot(self, columns[2], vectors[outputs[2]]),
            column_dot(self, columns[3], vectors[outputs[3]]),
        )

    def dot_tile(self, columns: Indices, outputs: Indices, batch: Array) -> Tile:
        return _tile_by_rows(self, columns, outputs, batch)


class Crossed(NamedTuple):
    """Tall sparse columns that can be read by row too, which makes a Hessian cheap.

    It is for losses with one output and no coupling. ``by_row`` leaves out the full columns,
    and has no values if they are all 1, as those of dummies are. Rows may be padded with
    entries in a spare column, after the last.
    """

    by_column: Packed
    by_row: Sparse

    def dot(self, j: int, vector: Array) -> float:
        return dot_column(self.by_column, j, vector)

    def add(self, j: int, scale: float, target: Array) -> None:
        add_column(self.by_column, j, scale, target)

    def add_weighted(self, j: int, scale: float, weights: Array, target: Array) -> None:
        values, rows = values_of(self.by_column, j), rows_of(self.by_column, j)
        for k in range(max(values.size, rows.size)):
            target[row_at(rows, k)] += scale * weights[row_at(rows, k)] * value_at(values, k)

    def square(self, j: int, weights: Array) -> float:
        values, rows, total = values_of(self.by_column, j), rows_of(self.by_column, j), 0.0
        for k in range(max(values.size, rows.size)):
            total += weights[row_at(rows, k)] * value_at(values, k) ** 2
        return total

    def fill_gradient(self, columns: Array, outputs: Array, score: Array, out: Array) -> None:
        by_rows.gradient(self, columns, score[0], out)

    def add_predictor(self, coefs: Coefficients, eta: Array) -> None:
        columns, _, coef = coefs
        by_rows.predictor(self, columns, coef, eta[0])

    def fill_hessian(
        self,
        loss: Loss,
        at: Derivatives,
        columns: Array,
        outputs: Array,
        done: int,
        batch: Array,
        hessian: Array,
    ) -> None:
        if done < columns.size:
            by_rows.hessian(self, at.curvature[0], columns, done, batch[0, 0], hessian)


Columns: TypeAlias = Dense | Sparse | Crossed


def columns_of(values: Matrix) -> Columns:
    """The columns that are the rows of a dense or sparse array."""
    if not sparse.issparse(values):
        return Dense(np.ascontiguousarray(values))
    rows = sparse.csr_array(values)
    rows = rows if rows.has_sorted_indices else rows.sorted_indices()
    return Sparse(rows.data, rows.indices.astype(np.uint32), rows.indptr.astype(np.uint32))


@helper
def _tile_by_rows(matrix: Columns, columns: Indices, outputs: Indices, batch: Array) -> Tile:
    """The products of four columns with each of the first four products of a batch."""
    return (
        column_dot_four(matrix, columns, outputs, batch[0]),
        column_dot_four(matrix, columns, outputs, batch[1]),
        column_dot_four(matrix, columns, outputs, batch[2]),
        column_dot_four(matrix, columns, outputs, batch[3]),
    )
