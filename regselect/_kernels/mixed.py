"""Linear mixed models with one grouping: the loss, and the profiled deviance of the variances.

``psi`` is the covariance of a group's effects over the residual variance. The profile is that of
Bates, Mächler, Bolker and Walker (2015), with derivatives as in Lindstrom and Bates (1988).
Groups are on the last axis of every array, so that the inner loops vectorize.
"""

import math
from typing import NamedTuple

import numpy as np

from regselect._kernels import cholesky
from regselect._kernels.compiler import allocating_helper, helper
from regselect._kernels.losses import Derivatives
from regselect._kernels.vectors import add_scaled, assign, clear, dot
from regselect._typing import Array


class MixedLoss(NamedTuple):
    """Half the generalized sum of squares, at given variances.

    Each group has orthonormal ``axes``, along which only a share of a square is ``kept``.
    """

    y: Array
    weights: Array
    roots: Array  # of the weights
    groups: Array
    axes: Array
    kept: Array

    @property
    def sums_shape(self) -> tuple[int, ...]:
        return self.kept.shape

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        left, total = at.score[0], 0.0
        for i in range(left.size):
            left[i] = self.roots[i] * (self.y[0, i] - eta[0, i])
        _project(self, left, at.sums)
        for k in range(self.axes.shape[0]):
            for i in range(left.size):
                left[i] -= self.axes[k, i] * at.sums[k, self.groups[i]]
            for g in range(self.kept.shape[1]):
                total += self.kept[k, g] * at.sums[k, g] ** 2
                at.sums[k, g] *= self.kept[k, g]
        total += dot(left, left)
        for i in range(left.size):
            for k in range(self.axes.shape[0]):
                left[i] += self.axes[k, i] * at.sums[k, self.groups[i]]
            left[i] *= self.roots[i]
        assign(at.curvature[0], self.weights)
        assign(at.fitted[0], eta[0])
        return total / 2

    def couple(self, at: Derivatives, product: Array) -> None:
        for i in range(at.scratch.size):
            at.scratch[i] = product[0, i] / self.roots[i]
        _project(self, at.scratch, at.sums)
        for k in range(self.axes.shape[0]):
            for i in range(at.scratch.size):
                g = self.groups[i]
                lost = (1 - self.kept[k, g]) * at.sums[k, g]
                product[0, i] -= self.roots[i] * self.axes[k, i] * lost


@helper
def _project(loss: MixedLoss, values: Array, sums: Array) -> None:
    for k in range(loss.axes.shape[0]):
        clear(sums[k])
        for i in range(values.size):
            sums[k, loss.groups[i]] += loss.axes[k, i] * values[i]


class Summaries(NamedTuple):
    """All that the likelihood needs of some columns, the last of which is the response."""

    within: Array  # by column: a factor of what no group's own regression explains
    between: Array  # by axis, column and group: coordinates on the group's axes
    design: Array  # the same, of the random effects' columns
    copies: Array
    df: float  # the observations, less the fixed effects under REML
    floor: float  # a sum of squares that is zero to rounding
    reml: bool


class Point(NamedTuple):
    """The generalized least-squares fit at one ``psi``, and the deviance's derivatives there."""

    between: Array  # whitened, with the residuals in the response's place
    design: Array  # whitened
    information: Array
    factor: Array  # of the information
    coef: Array
    squares: Array  # the residual sum of squares, alone
    gradient: Array  # by the entries of ``psi``, flat
    hessian: Array


@allocating_helper
def new_point(data: Summaries) -> Point:
    q, p = data.design.shape[0], data.between.shape[1] - 1
    whitened = np.empty(data.between.shape), np.empty(data.design.shape)
    fit = np.empty((p, p)), np.empty((p, p)), np.empty(p), np.empty(1)
    return Point(*whitened, *fit, np.empty(q * q), np.empty((q * q, q * q)))


@helper
def _add_product(target: Array, scale: float, first: Array, second: Array) -> None:
    for g in range(target.size):
        target[g] += scale * first[g] * second[g]


@helper
def _eliminate(source: Array, factor: Array, i: int, target: Array) -> None:
    """Row i of each group's forward substitution. ``factor`` has its diagonal inverted."""
    for j in range(source.shape[1]):
        row = target[i, j]
        assign(row, source[i, j])
        for k in range(i):
            _add_product(row, -1.0, factor[i, k], target[k, j])
        for g in range(row.size):
            row[g] *= factor[i, i, g]


@allocating_helper
def _whiten(data: Summaries, psi: Array, at: Point) -> float:
    """Divide by the Cholesky factor of each group's covariance. Returns the log-determinant."""
    q, count = psi.shape[0], data.copies.size
    factor, total = np.zeros((q, q, count)), 0.0
    for i in range(q):
        for j in range(i + 1):
            entry = factor[i, j]
            for a in range(q):
                for b in range(q):
                    _add_product(entry, psi[a, b], data.design[i, a], data.design[j, b])
            for k in range(j):
                _add_product(entry, -1.0, factor[i, k], factor[j, k])
            for g in range(count):
                if j < i:
                    entry[g] *= factor[j, j, g]
                else:
                    total += data.copies[g] * math.log(1 + entry[g])
                    entry[g] = 1 / math.sqrt(1 + entry[g])
        _eliminate(data.between, factor, i, at.between)
        _eliminate(data.design, factor, i, at.design)
    return total


@allocating_helper
def deviance(data: Summaries, psi: Array, at: Point) -> float:
    """Minus twice the profiled log-likelihood, but for a constant."""
    total, q, p = _whiten(data, psi, at), psi.shape[0], at.coef.size
    for j in range(p + 1):
        for k in range(min(j + 1, p)):
            product = dot(data.within[j], data.within[k])
            for i in range(q):
                product += dot(at.between[i, j], at.between[i, k])
            if j < p:
                at.information[j, k] = at.information[k, j] = product
            else:
                at.coef[k] = product
    cholesky.factorize(at.information, at.factor, np.empty(p))
    cholesky.solve(at.factor, at.coef)
    left = np.empty(data.within.shape[1])
    assign(left, data.within[p])
    for j in range(p):  # Residuals keep the digits that cross-products would cancel.
        add_scaled(left, -at.coef[j], data.within[j])
        for i in range(q):
            add_scaled(at.between[i, p], -at.coef[j], at.between[i, j])
        total += 2 * math.log(at.factor[j, j]) if data.reml else 0.0
    at.squares[0] = dot(left, left)
    for i in range(q):
        at.squares[0] += dot(at.between[i, p], at.between[i, p])
    return total + data.df * math.log(max(at.squares[0], data.floor))


@allocating_helper
def _by_effect(design: Array, columns: Array) -> Array:
    """Each group's products of its whitened design with some whitened columns."""
    products = np.zeros(columns.shape)
    for a in range(columns.shape[0]):
        for j in range(columns.shape[1]):
            for i in range(columns.shape[0]):
                _add_product(products[a, j], 1.0, design[i, a], columns[i, j])
    return products


@allocating_helper
def differentiate(data: Summaries, at: Point) -> None:
    """Fill in the derivatives, after `deviance`. They hold for symmetric changes of ``psi``."""
    q, p, count = data.design.shape[0], at.coef.size, data.copies.size
    own, mixed = _by_effect(at.design, at.design), _by_effect(at.design, at.between)
    precision = data.df / at.squares[0] if at.squares[0] > data.floor else 0.0
    for a in range(q if data.reml else 0):  # On to columns whose information is the identity.
        for j in range(p):
            for k in range(j):
                add_scaled(mixed[a, j], -at.factor[k, j], mixed[a, k])
            for g in range(count):
                mixed[a, j, g] /= at.factor[j, j]
    bends, falls = np.zeros((q * q, count)), np.empty(q * q)
    pulls, losses = np.empty((q * q, p)), np.empty((q * q, p * p if data.reml else 0))
    for e in range(q * q):
        a, b = e // q, e % q
        _add_product(bends[e], precision, mixed[a, p], mixed[b, p])
        falls[e] = precision * dot(mixed[a, p], mixed[b, p])
        for j in range(p):
            pulls[e, j] = dot(mixed[a, j], mixed[b, p])
        for j in range(p):
            if data.reml:
                _add_product(bends[e], 1.0, mixed[a, j], mixed[b, j])
                for k in range(p):
                    losses[e, j * p + k] = dot(mixed[a, j], mixed[b, k])
            elif j % 4 == 0:
                cholesky.eliminate_four(at.factor, j, pulls[e])
        at.gradient[e] = 0.0
        for g in range(count):
            at.gradient[e] += data.copies[g] * own[a, b, g] - bends[e, g]
            bends[e, g] = 2 * bends[e, g] - data.copies[g] * own[a, b, g]
    for e in range(q * q):
        for f in range(q * q):
            direct = dot(own[e % q, f // q], bends[e // q * q + f % q]) - dot(losses[e], losses[f])
            profiled = 2 * precision * dot(pulls[e], pulls[f]) + falls[e] * falls[f] / data.df
            at.hessian[e, f] = direct - profiled
