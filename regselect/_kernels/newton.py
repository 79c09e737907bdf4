"""Unpenalized fits of small models: maximum likelihood, Firth's estimates, and refits.

See Firth (1993), and Nocedal and Wright (2006) for Newton's method and L-BFGS.
"""

import math

import numpy as np

from regselect._kernels import cholesky
from regselect._kernels import tolerances as tol
from regselect._kernels.chain_rule import add_predictor, fill_gradient, fill_hessian, loss_at
from regselect._kernels.columns import BATCH, Coefficients, Columns, Dense
from regselect._kernels.compiler import allocating_helper, boxing, helper, kernel
from regselect._kernels.links import inverse_link, variance
from regselect._kernels.losses import Derivatives, GlmLoss, Loss, any_loss
from regselect._kernels.vectors import add_scaled, assign, clear, dot
from regselect._typing import Array

CONVERGED, RUNAWAY, FAILED = range(3)
#: Of the objective, including those of the line searches.
MAX_EVALUATIONS, MAX_FIRTH_EVALUATIONS = 3000, 10_000
#: The steps that L-BFGS remembers.
FIRTH_MEMORY = 12


@boxing(None, any_loss, unless=Dense)  # A search makes thousands of tiny dense fits.
@kernel
def maximize_likelihood(
    matrix: Columns,
    loss: Loss,
    offset: Array,
    columns: Array,
    outputs: Array,
    ridge: Array,
    limits: tuple[float, float, float],
    stop: Array,
    coef: Array,
    eta: Array,
    at: Derivatives,
    hessian: Array,
) -> tuple[float, int]:
    """Newton's method from ``coef``, with a line search. Returns the least loss and a status.

    ``ridge`` is the matrix of a quadratic penalty, or empty. ``limits`` holds the change in
    the linear predictor that counts as converged, the gain in loss that counts as none, and
    the loss that proves complete separation.

    Where a maximum exists the steps shrink quadratically. Where none does, they stay long
    while their gains vanish, and the loss approaches its infimum.
    """
    short_step, no_gain, separated = limits
    size = coef.size
    factor, step, old = np.empty((size, size)), np.empty(size), np.empty(size)
    gradient, before = np.empty(size), np.empty(eta.shape)
    batch = np.zeros((BATCH, eta.shape[0], eta.shape[1]))
    best, gain, last_gain, length, weakest = math.inf, math.inf, math.inf, 1.0, 1.0
    for iteration in range(MAX_EVALUATIONS):
        value = loss_at(matrix, loss, offset, (columns, outputs, coef), eta, at)
        for i in range(ridge.shape[0]):
            value += coef[i] * dot(ridge[i], coef) / 2
        if not value <= best + tol.LOSS_ROUNDING * abs(best) + no_gain / 100 or value == math.inf:
            length /= 2
            if iteration == 0 or length < tol.SHORTEST_STEP or stop[0]:
                return best, RUNAWAY if weakest < tol.PIVOT_FLOOR else FAILED
            assign(coef, old)
            add_scaled(coef, length, step)
            continue
        if value < separated:
            return 0.0, RUNAWAY
        fill_hessian(matrix, loss, at, columns, outputs, 0, batch, hessian)
        fill_gradient(matrix, columns, outputs, at.score, gradient)
        weakest = _newton_step(ridge, coef, gradient, hessian, factor, step)
        best, last_gain, gain, length = value, gain, dot(step, gradient) / 2, 1.0
        assign(old, coef)
        add_scaled(coef, 1.0, step)
        reach = _longest_move(matrix, (columns, outputs, step), before)
        if reach <= short_step:
            return value - gain, CONVERGED if weakest > tol.PIVOT_FLOOR else RUNAWAY
        if gain <= no_gain and gain > last_gain / 10:
            if reach > tol.RUNAWAY_STEP:
                assign(coef, old)
                return value - gain, RUNAWAY
            if gain >= last_gain:  # Rounding is all that is left.
                return value, CONVERGED
        if stop[0]:
            break
    return best, FAILED


@helper
def _newton_step(
    ridge: Array, coef: Array, gradient: Array, hessian: Array, factor: Array, step: Array
) -> float:
    """Add the ridge to the derivatives and solve for Newton's step. Returns the weakest pivot."""
    for i in range(ridge.shape[0]):
        gradient[i] -= dot(ridge[i], coef)
        add_scaled(hessian[i], 1.0, ridge[i])
    weakest = cholesky.factorize(hessian, factor, step)
    assign(step, gradient)
    cholesky.solve(factor, step)
    return weakest


@helper
def _longest_move(matrix: Columns, step: Coefficients, eta: Array) -> float:
    for k in range(eta.shape[0]):
        clear(eta[k])
    add_predictor(matrix, step, eta)
    longest = 0.0
    for k in range(eta.shape[0]):
        for i in range(eta.shape[1]):
            longest = max(longest, abs(eta[k, i]))
    return longest


@allocating_helper
def _jeffreys(
    matrix: Dense, loss: GlmLoss, eta: Array, at: Derivatives, factor: Array, gradient: Array
) -> float:
    """Half the log-determinant of the information. Also fills in Firth's adjusted score."""
    size, rows = matrix.values.shape
    information, batch = np.empty((size, size)), np.zeros((BATCH, 1, rows))
    columns, outputs = np.arange(size), np.zeros(size, np.int64)
    fill_hessian(matrix, loss, at, columns, outputs, 0, batch, information)
    cholesky.factorize(information, factor, gradient)
    whitened, leverage, half_log_determinant = np.empty((size, rows)), np.zeros(rows), 0.0
    for j in range(size):
        half_log_determinant += math.log(factor[j, j])
        assign(whitened[j], matrix.values[j])
        for k in range(j):
            add_scaled(whitened[j], -factor[k, j], whitened[k])
        for i in range(rows):
            whitened[j, i] /= factor[j, j]
            leverage[i] += at.curvature[0, i] * whitened[j, i] ** 2
    for i in range(rows):
        mean, rest, slope, bend = inverse_link(loss.link, loss.power, eta[0, i])
        spread, spread_slope = variance(loss.kind, loss.dispersion, mean, rest)
        at.score[0, i] += leverage[i] * (bend / slope - slope * spread_slope / (2 * spread))
    fill_gradient(matrix, columns, outputs, at.score, gradient)
    return half_log_determinant


@kernel
def firth(
    matrix: Dense, loss: GlmLoss, offset: Array, stop: Array, coef: Array, at: Derivatives
) -> bool:
    """Maximize the likelihood times Jeffreys' prior, from ``coef``. Says if it converged.

    Scoring steps alone converge slowly under separation, so the last few steps correct them
    as in limited-memory BFGS.
    """
    size, memory = coef.size, FIRTH_MEMORY
    columns, outputs = np.arange(size), np.zeros(size, np.int64)
    eta, factor = np.empty(loss.y.shape), np.empty((size, size))
    gradient, old, step = np.empty(size), np.empty(size), np.empty(size)
    moves, changes = np.zeros((memory, size)), np.zeros((memory, size))
    best, gain, length, taken = math.inf, math.inf, 1.0, 0
    for _ in range(MAX_FIRTH_EVALUATIONS):
        value = loss_at(matrix, loss, offset, (columns, outputs, coef), eta, at)
        value -= _jeffreys(matrix, loss, eta, at, factor, gradient)
        if stop[0]:
            break
        if not value <= best + tol.LOSS_ROUNDING * abs(best):
            length /= 2
            if length < tol.FIRTH_SHORTEST_STEP:
                assign(coef, old)
                return gain < tol.FIRTH_STALLED_DECREMENT
        else:
            if taken:
                slot = (taken - 1) % memory
                for j in range(size):
                    moves[slot, j] = coef[j] - old[j]
                    changes[slot, j] -= gradient[j]
            assign(step, gradient)
            _quasi_newton(factor, moves, changes, taken, step)
            gain = dot(step, gradient)
            if gain < tol.FIRTH_DECREMENT:
                return True
            assign(old, coef)
            assign(changes[taken % memory], gradient)
            best, length, taken = value, 1.0, taken + 1
        assign(coef, old)
        add_scaled(coef, length, step)
    return gain < tol.FIRTH_STALLED_DECREMENT


@allocating_helper
def _quasi_newton(factor: Array, moves: Array, changes: Array, taken: int, step: Array) -> None:
    """Turn a gradient into a step: the two loops of L-BFGS, round the inverse information."""
    memory = moves.shape[0]
    shares, scales = np.zeros(memory), np.zeros(memory)
    for k in range(taken - 1, max(taken - memory, 0) - 1, -1):
        slot = k % memory
        curvature = dot(moves[slot], changes[slot])
        scales[slot] = 1 / curvature if curvature > 0 else 0.0
        shares[slot] = scales[slot] * dot(moves[slot], step)
        add_scaled(step, -shares[slot], changes[slot])
    cholesky.solve(factor, step)
    for k in range(max(taken - memory, 0), taken):
        slot = k % memory
        add_scaled(step, shares[slot] - scales[slot] * dot(changes[slot], step), moves[slot])


@kernel
def solve_supports(
    gram: Array, targets: Array, supports: Array, coefs: Array, weakest: Array
) -> None:
    """Least squares on each of a series of supports, with one updated Cholesky factor.

    ``weakest`` gets each fit's smallest pivot share, which tells how many digits it has lost.
    """
    width = gram.shape[0]
    factor, packed = np.empty((width, width)), np.empty(width)
    members, inside, size = np.empty(width, np.int64), np.zeros(width, np.bool_), 0
    for k in range(supports.shape[0]):
        for index in range(size - 1, -1, -1):
            if not supports[k, members[index]] or (k > 0 and weakest[k - 1] < tol.WEAK_PIVOT):
                inside[members[index]] = False
                cholesky.remove(factor, members[:size], index)
                size -= 1
        for j in range(width):
            if supports[k, j] and not inside[j]:
                for index in range(size):
                    packed[index] = gram[j, members[index]]
                cholesky.append(factor, packed[:size], gram[j, j], 0)
                members[size], inside[j], size = j, True, size + 1
        weakest[k] = 1.0
        for index in range(size):
            diagonal = max(gram[members[index], members[index]], tol.LEAST_DIAGONAL)
            weakest[k] = min(weakest[k], factor[index, index] ** 2 / diagonal)
        for output in range(targets.shape[0]):
            for index in range(size):
                packed[index] = targets[output, members[index]]
            cholesky.solve(factor, packed[:size])
            for index in range(size):
                coefs[k, output, members[index]] = packed[index]


@boxing(None, any_loss)
@kernel
def loss_hessian(
    matrix: Columns, loss: Loss, at: Derivatives, columns: Array, outputs: Array, hessian: Array
) -> None:
    """Fill in the Hessian of a loss with respect to some coefficients."""
    batch = np.zeros((BATCH, at.score.shape[0], at.score.shape[1]))
    fill_hessian(matrix, loss, at, columns, outputs, 0, batch, hessian)
