"""Lower bounds, or *floors*, on the least loss of a GLM, from points of its dual problem.

Let the rows have scores s and curvatures w at the coefficients b, and let a move d of their
linear predictors satisfy X'(w d - s) = m. Then no coefficients c have a loss below

    loss(b) + m'(c - b) - gap(d),

where the gap sums the Kullback-Leibler divergences of the rows with the scores s - w d from those
with s. Newton's step has m = 0, and so bounds the fit. A step whose m is zero outside of one
block of columns bounds the fit without that block. Neither needs b to be an optimum.
"""

import math
from typing import NamedTuple

import numpy as np

from regselect._kernels import cholesky
from regselect._kernels.chain_rule import fill_gradient
from regselect._kernels.columns import Dense
from regselect._kernels.compiler import by_reference, helper, inner, kernel
from regselect._kernels.links import BINOMIAL, POISSON
from regselect._kernels.losses import Derivatives, GlmLoss, Loss
from regselect._kernels.vectors import add_combination, add_scaled, assign, clear, dot
from regselect._typing import Array

#: How a row's curvature changes with its predictor: in no known way, as the variance of a
#: logistic model does, as the exponential does, or in either direction but no faster than that.
UNKNOWN, LOGISTIC, EXPONENTIAL, CONCORDANT = range(4)
#: How often a move is repaired, and the shares of a step that are tried if that fails.
REPAIRS, SHARES = 3, (1.0, 0.4, 0.15, 0.05)
#: A floor is lowered by this share of its terms, which is far more than their rounding.
SLACK = 1e-7


class Expansion(NamedTuple):
    """The quadratic model of a loss. Only as many entries count as there are ``columns``."""

    values: Array
    columns: Array
    coef: Array
    step: Array  # Newton's
    move: Array  # what that adds to the linear predictor
    factor: Array  # of the Hessian
    curvature: Array
    fitted: Array
    shape: int
    no_gain: float  # the change in loss that counts as none
    # Scratch.
    by_row: Array  # two vectors
    by_column: Array  # three vectors
    squares: Array  # three matrices, of which the first is the covariance


@inner
def _tilt(e: Expansion, i: int, move: float) -> float:
    """The probability at which a logistic row's curvature would change as this one's can."""
    return e.fitted[i] if e.shape == LOGISTIC else 1.0 * ((e.shape == CONCORDANT) & (move > 0))


@helper
def _gap(e: Expansion, move: Array) -> tuple[float, float]:
    """At least the gap of a move, and the change in the scores that it takes out of range.

    A mean that grows by the share u diverges by (1 + u) log(1 + u) - u times itself. From u = -1
    on, that is at most u^2 (3 + u) / (6 + 4u).
    """
    gap = stray = 0.0
    for i in range(move.size):
        p, change = _tilt(e, i, move[i]), e.curvature[i] * move[i]
        up, down = (1 - p) * move[i], -p * move[i]
        stray += abs(change) if (up < -1) | (down < -1) else 0.0
        up, down = up if up > -1 else -1.0, down if down > -1 else -1.0
        both = (1 - p) * (3 + up) * (6 + 4 * down) + p * (3 + down) * (6 + 4 * up)
        gap += change * move[i] * both / ((6 + 4 * up) * (6 + 4 * down))
    return gap, stray


@helper
def _repair(e: Expansion, move: Array) -> None:
    """Bring the rows that are out of range halfway back, and let all the rows make up for it."""
    lost = e.by_column[0, : e.columns.size]
    clear(lost)
    for i in range(move.size):
        p = _tilt(e, i, move[i])
        fall = max((p - 1) * move[i], p * move[i])
        if fall > 1:
            excess = move[i] * (1 - 0.5 / fall)
            move[i] -= excess
            for j in range(lost.size):
                lost[j] += e.curvature[i] * excess * e.values[e.columns[j], i]
    cholesky.solve(e.factor, lost)
    add_combination(move, lost, e.values, e.columns)


@helper
def _rise(e: Expansion, move: Array, linear: float, wanted: float) -> float:
    """A floor less the present loss, or minus infinity if the move gives none above ``wanted``."""
    for repairs in range(REPAIRS + 1):
        gap, stray = _gap(e, move)
        rise = linear - gap - SLACK * (1 + abs(linear) + gap)
        if stray <= e.no_gain and rise > -math.inf:  # Separated rows count as the fit counts them.
            return rise
        if repairs == REPAIRS or not rise > wanted:
            break
        _repair(e, move)
    return -math.inf


@helper
def take_newton_step(e: Expansion, hessian: Array, gradient: Array) -> float:
    """Fill in the factor, the step and its move. Returns the gain that the step promises."""
    cholesky.factorize(hessian, e.factor, e.step)
    assign(e.step, gradient)
    cholesky.solve(e.factor, e.step)
    clear(e.move)
    add_combination(e.move, e.step, e.values, e.columns)
    return dot(e.step, gradient) / 2


@helper
def least_rise(e: Expansion, wanted: float) -> float:
    """The floor of the fit itself, less the present loss."""
    assign(e.by_row[0], e.move)
    return _rise(e, e.by_row[0], 0.0, wanted)


@helper
def fill_covariance(e: Expansion, j: int) -> float:
    """Find one row of the inverse of the Hessian. Returns its variance."""
    row = e.squares[0, j, : e.coef.size]
    clear(row)
    row[j] = 1.0
    cholesky.solve(e.factor, row)
    return row[j]


@helper
def pull_to_zero(e: Expansion, block: Array) -> tuple[float, float]:
    """Find the m that takes a block of coefficients to zero, from their `fill_covariance`.

    Returns the block's Wald statistic, and the term m'(c - b) of its floor.
    """
    covariance, own, pull = e.squares[0], e.squares[1], e.by_column[1, : block.size]
    for j in range(block.size):
        for k in range(j + 1):
            own[j, k] = covariance[block[j], block[k]]
    cholesky.factorize(own, e.squares[2], pull)
    for j in range(block.size):
        pull[j] = -e.coef[block[j]] - e.step[block[j]]
    cholesky.solve(e.squares[2], pull)
    wald = linear = 0.0
    for j in range(block.size):
        linear -= pull[j] * e.coef[block[j]]
        wald -= pull[j] * (e.coef[block[j]] + e.step[block[j]])
    return wald, linear


@helper
def step_without(e: Expansion, block: Array, out: Array) -> None:
    """What the last `pull_to_zero` adds to Newton's step."""
    clear(out)
    for j in range(block.size):
        out[block[j]] = e.by_column[1, j]
    cholesky.solve(e.factor, out)


@helper
def least_rise_without(e: Expansion, block: Array, wanted: float) -> float:
    """The floor of the fit without a block, less the present loss."""
    move, further, step = e.by_row[0], e.by_row[1], e.by_column[2, : e.coef.size]
    linear = pull_to_zero(e, block)[1]
    step_without(e, block, step)
    clear(further)
    add_combination(further, step, e.values, e.columns)
    for share in SHARES:
        if share < 1 and linear * share * (1 - share / 2) < wanted:
            break
        assign(move, e.move)
        add_scaled(move, share, further)
        rise = _rise(e, move, share * linear, wanted)
        if rise > -math.inf:
            return rise
    return -math.inf


def shape_of(loss: Loss) -> int:
    """The shape of a loss whose curvatures change no faster than the exponential."""
    if not isinstance(loss, GlmLoss):
        return CONCORDANT
    if loss.kind == BINOMIAL:
        return LOGISTIC
    return EXPONENTIAL if loss.kind == POISSON and loss.dispersion == 0 else CONCORDANT


def new_expansion(
    values: Array, columns: Array, at: Derivatives, shape: int, no_gain: float
) -> Expansion:
    """An expansion that is still to be filled in."""
    size, rows = len(columns), values.shape[1]
    (coef, step), factor, move = np.zeros((2, size)), np.empty((size, size)), np.empty(rows)
    scratch = np.empty((2, rows)), np.empty((3, size)), np.empty((3, size, size))
    model = coef, step, move, factor, at.curvature[0], at.fitted[0]
    return Expansion(values, columns, *model, shape, no_gain, *scratch)


@kernel
def bound_drops(
    expansion: Expansion, coef: Array, score: Array, hessian: Array, blocks: Array, out: Array
) -> None:
    """The least rise in a fit's loss without each block of its columns.

    The derivatives are those from which Newton's last step, to ``coef``, was taken.
    """
    e = by_reference(expansion)
    gradient = e.by_column[2]
    fill_gradient(Dense(e.values), e.columns, np.zeros(coef.size, np.int64), score, gradient)
    gain = take_newton_step(e, hessian, gradient)
    assign(e.coef, coef)
    add_scaled(e.coef, -1.0, e.step)
    for k in range(out.size):
        for j in range(blocks.shape[1]):
            fill_covariance(e, blocks[k, j])
        out[k] = gain + least_rise_without(e, blocks[k], 0.0)
