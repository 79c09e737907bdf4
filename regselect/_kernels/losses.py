"""Losses as functions of the linear predictor, which has a row for each output.

Deviances follow McCullagh and Nelder (1989). The longer losses, such as those in `cox` and
`ordinal`, have a module each.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numba import types

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import boxer, boxing, helper, inner, kernel, method
from regselect._kernels.links import (
    BINOMIAL,
    FAR_TAIL,
    LOG,
    LOGIT,
    POISSON,
    half_deviance,
    inverse_link,
    variance,
)
from regselect._kernels.vectors import assign, clear, exponentiate, log_one_plus
from regselect._typing import Array

#: Which curvature a GLM reports. Newton steps use the observed one wherever it is positive.
POSITIVE, OBSERVED, EXPECTED = range(3)

#: So many rows stay in the cache from one pass over them to the next.
CACHED_ROWS = 512

_LOG_COUNTS = np.log(np.maximum(np.arange(32), 1))

evaluate = method("evaluate")
couple = method("couple")


class Derivatives(NamedTuple):
    """What a loss knows at one linear predictor."""

    score: Array  # minus the gradient
    curvature: Array
    fitted: Array  # means, class probabilities or relative risks
    sums: Array  # the loss's own, of its ``sums_shape`` if it has one
    scratch: Array


class Loss(Protocol):
    """A named tuple whose methods are compiled. Its Hessian is a diagonal less a coupling."""

    @property
    def y(self) -> Array: ...

    @property
    def weights(self) -> Array: ...

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        """Return half the deviance, and fill in its derivatives."""

    def couple(self, at: Derivatives, product: Array) -> None:
        """Subtract the coupling, which turns ``curvature * v`` into ``Hessian @ v``."""


class AnyLoss(NamedTuple):
    """A `Loss` as the solvers see it, which are compiled once for them all."""

    box: Array
    y: Array
    weights: Array


VECTOR, TABLE = types.float64[::1], types.float64[:, ::1]
DERIVATIVES = types.NamedTuple([TABLE, TABLE, TABLE, TABLE, VECTOR], Derivatives)
ANY_LOSS = types.NamedTuple([types.intp[::1], TABLE, VECTOR], AnyLoss)
any_loss = boxer(
    AnyLoss, {evaluate: types.float64(TABLE, DERIVATIVES), couple: types.none(DERIVATIVES, TABLE)}
)


def new_derivatives(loss: Loss) -> Derivatives:
    score, curvature, fitted = np.zeros((3, *loss.y.shape))
    sums = np.zeros(getattr(loss, "sums_shape", (0, 0)))
    scratch = np.empty(0 if is_diagonal(loss) else score.shape[1])
    return Derivatives(score, curvature, fitted, sums, scratch)


def is_diagonal(loss: Loss) -> bool:
    """Whether a loss has no coupling."""
    return isinstance(loss, GlmLoss | SquaredLoss)


@helper
def copy_derivatives(target: Derivatives, source: Derivatives) -> None:
    for k in range(source.score.shape[0]):
        assign(target.curvature[k], source.curvature[k])
        assign(target.fitted[k], source.fitted[k])
    for k in range(source.sums.shape[0]):
        assign(target.sums[k], source.sums[k])


class SquaredLoss(NamedTuple):
    """Weighted least squares, for one response or several."""

    y: Array
    weights: Array

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        total = 0.0
        for k in range(eta.shape[0]):
            for i in range(eta.shape[1]):
                residual = self.y[k, i] - eta[k, i]
                at.score[k, i] = self.weights[i] * residual
                total += self.weights[i] * residual * residual
            assign(at.curvature[k], self.weights)
            assign(at.fitted[k], eta[k])
        return total / 2

    def couple(self, at: Derivatives, product: Array) -> None:
        pass


class GlmLoss(NamedTuple):
    """An exponential family with a link."""

    y: Array
    weights: Array
    kind: int
    link: int
    power: float
    dispersion: float
    information: int

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        total = 0.0
        if self.kind == POISSON and self.link == LOG and self.dispersion == 0:
            for top in range(0, eta.shape[1], CACHED_ROWS):
                total += _evaluate_poisson(self, eta[0, top : top + CACHED_ROWS], at, top)
            return total
        if self.kind == BINOMIAL and self.link == LOGIT:
            for top in range(0, eta.shape[1], CACHED_ROWS):
                total += _evaluate_logistic(self, eta[0, top : top + CACHED_ROWS], at, top)
            return total
        for i in range(eta.shape[1]):
            y, weight = self.y[0, i], self.weights[i]
            mean, rest, slope, bend = inverse_link(self.link, self.power, eta[0, i])
            spread, spread_slope = variance(self.kind, self.dispersion, mean, rest)
            residual = y * rest - (1 - y) * mean if self.kind == BINOMIAL else y - mean
            ratio = slope / spread
            curvature = ratio * slope
            observed = curvature - residual * (bend / spread - ratio * ratio * spread_slope)
            if self.information == OBSERVED or (self.information == POSITIVE and observed > 0):
                curvature = observed
            at.score[0, i] = weight * residual * ratio
            at.curvature[0, i] = weight * curvature
            at.fitted[0, i] = mean
            total += weight * half_deviance(self.kind, self.dispersion, y, mean, rest)
        return total

    def couple(self, at: Derivatives, product: Array) -> None:
        pass


@helper
def _evaluate_logistic(loss: GlmLoss, eta: Array, at: Derivatives, top: int) -> float:
    """The rows from ``top``, from the odds of their less likely class. Its main loops vectorize."""
    y, weights, means = loss.y[0, top:], loss.weights[top:], at.fitted[0, top : top + eta.size]
    score, curvature, total, plain = at.score[0, top:], at.curvature[0, top:], 0.0, 0
    for i in range(eta.size):
        score[i] = -FAR_TAIL if abs(eta[i]) > FAR_TAIL else -abs(eta[i])
    exponentiate(means, score, math.inf)
    for i in range(eta.size):
        binary, missed = y[i] * (1 - y[i]) == 0, 1 - y[i] if eta[i] > 0 else y[i]
        term = weights[i] * (log_one_plus(means[i]) - missed * score[i])
        total, plain = total + term * binary, plain + binary
    for i in range(eta.size):  # For now, ``curvature`` holds one minus the mean.
        odds, large = means[i], 1 / (1 + means[i])
        mean, rest = (large, odds * large) if eta[i] > 0 else (odds * large, large)
        means[i], curvature[i] = mean, rest
    for i in range(eta.size if plain < eta.size else 0):
        if y[i] * (1 - y[i]) != 0:
            total += weights[i] * half_deviance(BINOMIAL, 0.0, y[i], means[i], curvature[i])
    for i in range(eta.size):
        score[i] = weights[i] * (y[i] * curvature[i] - (1 - y[i]) * means[i])
    for i in range(eta.size):
        curvature[i] *= weights[i] * means[i]
    return total


@helper
def _evaluate_poisson(loss: GlmLoss, eta: Array, at: Derivatives, top: int) -> float:
    """The rows from ``top``. The log link needs no division, and small counts no logarithm."""
    y, weights, means = loss.y[0, top:], loss.weights[top:], at.fitted[0, top : top + eta.size]
    score, curvature, total, plain = at.score[0, top:], at.curvature[0, top:], 0.0, 0
    exponentiate(means, eta, tol.PLAIN_PREDICTOR)
    for i in range(eta.size):  # It has no branch and no store, so it vectorizes.
        count, is_plain = _small_count(y[i], eta[i])
        term = weights[i] * (y[i] * (_LOG_COUNTS[count] - eta[i] - 1) + means[i])
        total, plain = total + (term if is_plain else 0.0), plain + is_plain
    for i in range(eta.size if plain < eta.size else 0):
        if not abs(eta[i]) < tol.PLAIN_PREDICTOR:
            means[i] = inverse_link(LOG, 0.0, eta[i])[0]
        if not _small_count(y[i], eta[i])[1]:
            total += weights[i] * half_deviance(POISSON, 0.0, y[i], means[i], 0.0)
    for i in range(eta.size):
        score[i], curvature[i] = weights[i] * (y[i] - means[i]), weights[i] * means[i]
    return total


@inner
def _small_count(y: float, eta: float) -> tuple[np.uint32, bool]:
    """A response's place in the table of logarithms, and whether that serves its row."""
    count = np.int32(y if 0 <= y < _LOG_COUNTS.size else 0.0)
    return np.uint32(count), (count == y) & (abs(eta) < tol.PLAIN_PREDICTOR)


class MultinomialLoss(NamedTuple):
    """Softmax over one output for each class. ``y`` holds the class indicators."""

    y: Array
    weights: Array

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        classes, total = eta.shape[0], 0.0
        for i in range(eta.shape[1]):
            top, mass, own = -math.inf, 0.0, 0.0
            for k in range(classes):
                top = max(top, eta[k, i])
            for k in range(classes):
                at.fitted[k, i] = math.exp(eta[k, i] - top)
                mass += at.fitted[k, i]
                own += self.y[k, i] * (eta[k, i] - top)
            total += self.weights[i] * (math.log(mass) - own)
            for k in range(classes):
                at.fitted[k, i] /= mass
                at.score[k, i] = self.weights[i] * (self.y[k, i] - at.fitted[k, i])
                at.curvature[k, i] = self.weights[i] * at.fitted[k, i]
        return total

    def couple(self, at: Derivatives, product: Array) -> None:
        total = at.scratch
        clear(total)
        for k in range(product.shape[0]):
            for i in range(total.size):
                total[i] += product[k, i]
        for k in range(product.shape[0]):
            for i in range(total.size):
                product[k, i] -= at.fitted[k, i] * total[i]


@kernel
def evaluate_loss(loss: Loss, eta: Array, at: Derivatives) -> float:
    return evaluate(loss, eta, at)


@boxing(any_loss)
@kernel
def evaluate_each(loss: Loss, etas: Array, at: Derivatives, out: Array) -> None:
    """The loss at each of several linear predictors."""
    for i in range(out.size):
        out[i] = evaluate(loss, etas[i], at)


@kernel
def glm_means(link: int, power: float, eta: Array, out: Array) -> None:
    for i in range(eta.size):
        out[i] = inverse_link(link, power, eta[i])[0]
