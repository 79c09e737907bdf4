"""Standardized columns that are read from a shared matrix, and never written out."""

from typing import NamedTuple

import numpy as np

from regselect._kernels.chain_rule import add_predictor, fill_gradient, fill_hessian
from regselect._kernels.columns import (
    Coefficients,
    Columns,
    column_add,
    column_add_weighted,
    column_dot,
    column_square,
)
from regselect._kernels.compiler import inner, kernel
from regselect._kernels.losses import Derivatives, Loss, SquaredLoss
from regselect._kernels.vectors import add_scaled, clear, total_of
from regselect._typing import Array


class View(NamedTuple):
    """Column j is ``(stored[j] - shift[j]) * gain[j]``, on some rows.

    It is for losses with one output and no coupling. Vectors have those rows alone, and are
    padded with zeros to meet the stored columns. Padding costs a pass over the rows, so it
    suits the methods that take many columns at once.
    """

    stored: Columns
    shift: Array
    gain: Array
    rows: Array  # empty for all of them
    # Scratch, for one thread.
    padded: Array  # one output of every stored row, or empty if ``rows`` is
    coef: Array
    sums: Array  # the weighted sum of each stored column that the Hessian has so far

    def dot(self, j: int, vector: Array) -> float:
        product = column_dot(self.stored, j, self.padded[0] if _pad(self, vector) else vector)
        if self.shift[j]:
            product -= self.shift[j] * total_of(vector)
        return product * self.gain[j]

    def add_weighted(self, j: int, scale: float, weights: Array, target: Array) -> None:
        scale *= self.gain[j]
        if self.rows.size:
            padded = self.padded[0]
            clear(padded)
            column_add(self.stored, j, scale, padded)
            for i in range(target.size):
                target[i] += weights[i] * padded[self.rows[i]]
        else:
            column_add_weighted(self.stored, j, scale, weights, target)
        if self.shift[j]:
            add_scaled(target, -scale * self.shift[j], weights)

    def square(self, j: int, weights: Array) -> float:
        padded, shift = self.padded[0] if _pad(self, weights) else weights, self.shift[j]
        total = column_square(self.stored, j, padded)
        if shift:
            total += shift * (shift * total_of(weights) - 2 * column_dot(self.stored, j, padded))
        return total * self.gain[j] ** 2

    def fill_gradient(self, columns: Array, outputs: Array, score: Array, out: Array) -> None:
        if columns.size:
            padded = self.padded if _pad(self, score[0]) else score
            fill_gradient(self.stored, columns, outputs, padded, out)
            total = total_of(score[0])
            for i in range(columns.size):
                out[i] = (out[i] - self.shift[columns[i]] * total) * self.gain[columns[i]]

    def add_predictor(self, coefs: Coefficients, eta: Array) -> None:
        columns, outputs, coef = coefs
        own, level, target, padded = self.coef[: coef.size], 0.0, eta[0], self.padded[0]
        for i in range(coef.size):
            own[i] = coef[i] * self.gain[columns[i]]
            level -= own[i] * self.shift[columns[i]]
        clear(padded)
        add_predictor(self.stored, (columns, outputs, own), self.padded if self.rows.size else eta)
        for i in range(target.size):
            target[i] += level + padded[self.rows[i]] if self.rows.size else level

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
        if done == columns.size:
            return
        weights = self.padded if _pad(self, at.curvature[0]) else at.curvature
        total, sums = total_of(at.curvature[0]), self.sums
        padded = Derivatives(at.score, weights, at.fitted, at.sums, at.scratch)
        fill_hessian(self.stored, loss, padded, columns, outputs, done, batch, hessian)
        fill_gradient(
            self.stored, columns[done:], outputs[done : columns.size], weights, sums[done:]
        )
        for i in range(done, columns.size):
            shift, gain = self.shift[columns[i]], self.gain[columns[i]]
            centred = sums[i] - shift * total
            for j in range(i + 1):
                product = hessian[i, j] - shift * sums[j] - self.shift[columns[j]] * centred
                hessian[i, j] = hessian[j, i] = product * gain * self.gain[columns[j]]


@kernel
def weighted_products(view: View, weights: Array, columns: Array) -> Array:
    """The weighted cross-products of some columns of a view of `Crossed` ones."""
    curvature, products = weights.reshape(1, -1), np.empty((columns.size, columns.size))
    at = Derivatives(curvature, curvature, curvature, curvature, weights)
    batch, outputs = np.empty((1, 1, max(view.padded.size, weights.size))), np.zeros_like(columns)
    fill_hessian(view, SquaredLoss(curvature, weights), at, columns, outputs, 0, batch, products)
    return products


@inner
def _pad(view: View, vector: Array) -> bool:
    """Copy a vector into ``padded``, if it lacks some rows. Says if it did."""
    if not view.rows.size:
        return False
    padded = view.padded[0]
    clear(padded)
    for i in range(vector.size):
        padded[view.rows[i]] = vector[i]
    return True
