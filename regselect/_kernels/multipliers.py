"""The group lasso for least squares, solved for one number per group.

At the optimum a group's coefficients are a *multiplier* times its gradient. So the fit is that of
a ridge whose penalties are the reciprocals of the multipliers, and its score solves a system with
one equation per row. Newton's method finds the multipliers at which each selected group's gradient
is as long as its penalty allows.
"""

import math
from typing import NamedTuple

import numpy as np

from regselect._kernels import cholesky
from regselect._kernels.compiler import allocating_helper, helper, kernel
from regselect._kernels.vectors import add_scaled
from regselect._typing import Array

#: So many steps are taken at most, and after the first few each has to gain.
MAX_STEPS, FREE_STEPS = 16, 3


class Candidates(NamedTuple):
    """The groups that may be selected, and their state."""

    columns: Array
    values: Array  # by column and row
    starts: Array  # each group's first place in ``columns``, and then the end
    l1: Array
    l2: Array
    norm: Array
    multiplier: Array
    length: Array  # of the gradient
    gradient: Array  # by column and response
    score: Array  # by response and row


class Equations(NamedTuple):
    """Newton's equations, at multipliers near the solution."""

    rows: Array  # the Cholesky factor of the system for the score
    hessian: Array  # by group, for changes in size
    factor: Array  # of its part for the support
    support: Array  # the groups that are free to move, and then room for the others
    free: Array  # by group: whether it is among them


@kernel
def refine(
    y: Array, weights: Array, own: Candidates, at: Equations, goal: float
) -> tuple[float, float]:
    """Improve the multipliers and the score, for as long as the equations serve.

    Returns the largest violation, and how far that can be off because the score is inexact.
    """
    defect, step = np.empty(y.shape), np.empty((2, own.l1.size))
    previous = math.inf
    for taken in range(MAX_STEPS + 1):
        worst, slack = _largest_violation(own), _fill_defect(y, weights, own, defect)
        if not goal < worst + slack < previous or taken == MAX_STEPS:
            break
        previous = worst + slack if taken >= FREE_STEPS else math.inf
        for k in range(y.shape[0]):
            cholesky.solve(at.rows, defect[k])
            add_scaled(own.score[k], 1.0, defect[k])
        _fill_gradient(own)
        if _largest_violation(own) > goal / 2:
            count = _admit(own, at, step[0])
            _newton_step(own, at, at.support[:count], step[0], step[1])
    return worst, slack


@allocating_helper
def _fill_defect(y: Array, weights: Array, own: Candidates, defect: Array) -> float:
    """The true residuals less those that the score stands for. Returns their norm."""
    coefs, squares = np.empty(own.gradient.shape), 0.0
    for group in range(own.l1.size):
        for j in range(own.starts[group], own.starts[group + 1]):
            for k in range(y.shape[0]):
                coefs[j, k] = own.multiplier[group] * own.gradient[j, k]
    np.dot(coefs.T, own.values, defect)
    for k in range(y.shape[0]):
        for i in range(weights.size):
            defect[k, i] = y[k, i] - defect[k, i] - own.score[k, i] / weights[i]
            squares += weights[i] * defect[k, i] * defect[k, i]
    return math.sqrt(squares)


@allocating_helper
def _fill_gradient(own: Candidates) -> None:
    np.dot(own.values, own.score.T, own.gradient)
    for group in range(own.l1.size):
        squares = 0.0
        for j in range(own.starts[group], own.starts[group + 1]):
            for k in range(own.score.shape[0]):
                squares += own.gradient[j, k] * own.gradient[j, k]
        own.length[group] = math.sqrt(squares)


@helper
def _excess(own: Candidates, group: int) -> float:
    """By how much a group's gradient outweighs its penalty."""
    return own.length[group] * (1 - own.l2[group] * own.multiplier[group]) - own.l1[group]


@helper
def _largest_violation(own: Candidates) -> float:
    worst = 0.0
    for group in range(own.l1.size):
        excess = _excess(own, group) / own.norm[group]
        worst = max(worst, abs(excess) if own.multiplier[group] > 0 else excess)
    return worst


@helper
def _admit(own: Candidates, at: Equations, scratch: Array) -> int:
    """Free the groups that are off zero or would leave it. Returns how many are free."""
    count = 0
    for group in range(own.l1.size):
        count += at.free[group]
    for group in range(own.l1.size):
        if not at.free[group] and (own.multiplier[group] > 0 or _excess(own, group) > 0):
            for k in range(count):
                scratch[k] = at.hessian[group, at.support[k]]
            cholesky.append(at.factor, scratch[:count], at.hessian[group, group], 0)
            at.support[count], at.free[group], count = group, True, count + 1
    return count


@helper
def _newton_step(
    own: Candidates, at: Equations, support: Array, wanted: Array, step: Array
) -> None:
    """Take the step, and hold each group that it brings to zero.

    The equations are for the reciprocals of the gradients' lengths, which are nearly linear.
    """
    for group in support:
        wanted[group] = _excess(own, group) * own.length[group] / own.l1[group]
    for count in range(support.size, 0, -1):
        for k in range(count):
            step[k] = wanted[support[k]]
        cholesky.solve(at.factor, step[:count])
        share, blocked = 1.0, -1
        for k in range(count):
            step[k] /= own.length[support[k]]
            if own.multiplier[support[k]] + share * step[k] < 0:
                share, blocked = -own.multiplier[support[k]] / step[k], k
        for k in range(count):
            own.multiplier[support[k]] = max(own.multiplier[support[k]] + share * step[k], 0.0)
            wanted[support[k]] *= 1 - share
        if blocked < 0:
            return
        own.multiplier[support[blocked]], at.free[support[blocked]] = 0.0, False
        cholesky.remove(at.factor, support[:count], blocked)
