"""From coefficients to the linear predictor, and from a loss's derivatives back to them.

Each operation here is built from those on single columns. A kind of matrix that has a quicker way
defines a method of the same name.
"""

from typing import NamedTuple

from numba import types

from regselect._kernels.columns import (
    BATCH,
    Coefficients,
    Columns,
    Sparse,
    column_add,
    column_add_weighted,
    column_dot,
    column_dot_four,
    column_dot_tile,
    column_square,
)
from regselect._kernels.compiler import boxer, helper, inner, method
from regselect._kernels.losses import (
    ANY_LOSS,
    DERIVATIVES,
    TABLE,
    VECTOR,
    Derivatives,
    Loss,
    couple,
    evaluate,
)
from regselect._kernels.vectors import assign, clear, four
from regselect._typing import Array


def _fill_gradient_by_fours(
    self: Columns, columns: Array, outputs: Array, score: Array, out: Array
) -> None:
    for first in range(0, columns.size, 4):
        products = column_dot_four(self, four(columns, first), four(outputs, first), score)
        for i in range(first, min(first + 4, columns.size)):
            out[i] = products[i - first]


#: Multiplies each column by its own row of the score.
fill_gradient = method("fill_gradient", _fill_gradient_by_fours)


def _add_by_columns(self: Columns, coefs: Coefficients, eta: Array) -> None:
    columns, outputs, coef = coefs
    for i in range(coef.size):
        if coef[i] != 0:
            column_add(self, columns[i], coef[i], eta[outputs[i]])


#: Adds each coefficient, times its column, to its own row of the linear predictor.
add_predictor = method("add_predictor", _add_by_columns)


@inner
def begin_at(offset: Array, eta: Array) -> None:
    """Set a linear predictor to the offset, which is empty if there is none."""
    if offset.size:
        assign(eta, offset)
    else:
        clear(eta)


@helper
def loss_at(
    matrix: Columns, loss: Loss, offset: Array, coefs: Coefficients, eta: Array, at: Derivatives
) -> float:
    """Fill in the linear predictor and the loss's derivatives there. Returns the loss."""
    for k in range(eta.shape[0]):
        begin_at(offset, eta[k])
    add_predictor(matrix, coefs, eta)
    return evaluate(loss, eta, at)


def _fill_hessian_by_columns(
    self: Columns,
    loss: Loss,
    at: Derivatives,
    columns: Array,
    outputs: Array,
    done: int,
    batch: Array,
    hessian: Array,
) -> None:
    outputs = outputs[: columns.size]
    for first in range(done, columns.size, BATCH):
        end = min(first + BATCH, columns.size)
        for i in range(first, end):
            product = batch[i - first]
            for output in range(product.shape[0]):
                clear(product[output])
            weights = at.curvature[outputs[i]]
            column_add_weighted(self, columns[i], 1.0, weights, product[outputs[i]])
            couple(loss, at, product)
        for left in range(0, end, 4):
            some, rows = four(columns, left), four(outputs, left)
            for top in range(first, end, 4):
                tile = column_dot_tile(self, some, rows, batch[top - first :])
                for i in range(top, min(top + 4, end)):
                    for j in range(left, min(left + 4, i + 1)):
                        hessian[i, j] = hessian[j, i] = tile[i - top][j - left]


#: Computes the rows and columns of a loss's Hessian from ``done`` onwards.
fill_hessian = method("fill_hessian", _fill_hessian_by_columns)


class AnyColumns(NamedTuple):
    """`Columns` as the penalized solver sees them, so that one compiled version serves."""

    box: Array


_INDEX, _INDICES, _BATCH = types.uint32, types.uint32[::1], types.float64[:, :, ::1]
_box = boxer(
    AnyColumns,
    {
        column_dot: types.float64(_INDEX, VECTOR),
        column_square: types.float64(_INDEX, VECTOR),
        column_add_weighted: types.none(_INDEX, types.float64, VECTOR, VECTOR),
        add_predictor: types.none(types.Tuple([_INDICES, _INDICES, VECTOR]), TABLE),
        fill_gradient: types.none(_INDICES, _INDICES, TABLE, VECTOR),
        fill_hessian: types.none(ANY_LOSS, DERIVATIVES, _INDICES, _INDICES, _INDEX, _BATCH, TABLE),
    },
)


def any_columns(matrix: Columns) -> Columns | AnyColumns:
    """A matrix in a box, unless it is `Sparse`: a call costs too much beside such short columns."""
    return matrix if isinstance(getattr(matrix, "stored", matrix), Sparse) else _box(matrix)
