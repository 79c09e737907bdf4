"""Penalized paths of a family whose extra parameters are fitted in turn with the coefficients."""

import numpy as np

from regselect._kernels.thresholds import LASSO
from regselect._typing import Array
from regselect.families.base import Family
from regselect.solvers.likelihood import MAX_ALTERNATIONS
from regselect.solvers.path import Run
from regselect.solvers.problem import Problem

#: A forecast reaches no further than this many times the last gap between alphas.
FARTHEST = 10


def alternate(
    run: Run,
    problem: Problem,
    family: Family,
    alphas: Array,
    tolerances: Array,
    coef: Array,
    kind: int,
) -> tuple[Array, Array, list[Family]]:
    """The coefficients, residuals and families at each alpha.

    A fit is done when the extra parameters are the likeliest for its coefficients, and those
    need no step under them. A forecast often passes that test at once. It is made only for a
    convex ``kind`` of penalty, where the start cannot change the answer.
    """
    obs, coefs, families = problem.obs, np.empty((len(alphas), *coef.shape)), []
    residuals = np.full(len(alphas), np.inf)
    solved: list[int] = []  # A forecast that passed is too rough to forecast from.
    for k in range(len(alphas)):
        if kind == LASSO and len(solved) > 1:
            coef = _forecast(alphas[[*solved[-3:], k]], coefs[solved[-3:]])
        for turn in range(MAX_ALTERNATIONS):
            family, earlier = family.given(obs, problem.predictor(coef)), family
            loss, start = family.loss(obs, 1 / problem.nobs), coef
            (coef,), (residual,) = run(loss, alphas[k : k + 1], tolerances[k : k + 1], start)
            if np.array_equal(coef, start) or (turn and family.settled(earlier)):
                residuals[k] = residual
                break
        if turn:
            solved.append(k)
        coefs[k] = coef
        families.append(family)
    return coefs, residuals, families


def _forecast(alphas: Array, coefs: Array) -> Array:
    """The fit at the last alpha, on a line or a parabola through those before. No sign changes."""
    gaps, last = np.diff(alphas), coefs[-1]
    if not gaps.all() or gaps[-1] / gaps[-2] > FARTHEST:
        return last
    slope = (last - coefs[-2]) / gaps[-2]
    if len(coefs) == 3 and np.array_equal(np.sign(coefs[0]), np.sign(last)):
        bend = (slope - (coefs[1] - coefs[0]) / gaps[0]) / (gaps[0] + gaps[1])
        slope += bend * (gaps[1] + gaps[2])
    ahead = last + slope * gaps[-1]
    return np.where(ahead * last > 0, ahead, 0.0)
