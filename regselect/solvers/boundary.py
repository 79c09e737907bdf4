"""Maxima at which some means are on the edge of their range, such as a probability of one.

Newton's method stalls where it meets such an edge. A primal-dual barrier method moves along it
(Nocedal and Wright 2006, chapter 19).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regselect._kernels.losses import Loss
from regselect._kernels.newton import CONVERGED, FAILED, RUNAWAY
from regselect._kernels.tolerances import RUNAWAY_STEP, TINY
from regselect._threads import stop_flag
from regselect._typing import Array, Matrix
from regselect.families.base import Family
from regselect.families.observations import Edges, Observations
from regselect.families.sums import weighted_products
from regselect.solvers.linalg import solve_upper
from regselect.solvers.path import Run
from regselect.solvers.problem import Problem
from regselect.solvers.sparse import weighted_root

#: The fit stays this many units inside each edge, so that rounding cannot push a mean out.
MARGIN = 1e-11
#: The barrier's first and last weights, as shares of the loss at the start.
FIRST_BARRIER, LAST_BARRIER = 1e-2, 1e-13
MAX_STEPS = 500
#: For penalized fits, the shares of the way to their mean by which responses are moved.
NUDGES = (1e-2, 1e-4, 1e-5, 1e-6)
#: A path is checked for a stall, which is slow, after so many alphas.
STRETCH = 10


class Constrained(NamedTuple):
    coef: Array
    loss: float
    status: int
    eta: Array
    hessian: Array
    #: What the edges add to each row's score: the Lagrange multipliers.
    push: Array


def maximize_within(
    edges: Edges, family: Family, obs: Observations, values: Matrix, start: Array, ridge: Array
) -> Constrained | None:
    """Maximize the likelihood of the columns in ``values``, unless ``start`` is out of range.

    ``ridge`` is the matrix of a quadratic penalty.
    """

    def evaluate(coef: Array) -> tuple[float, Array, Array]:
        eta = (coef @ values + obs.offset)[None]
        loss, at = family.derivatives(obs, eta)
        return loss + coef @ ridge @ coef / 2, eta, at.score[0]

    def by_row(forces: Array) -> Array:
        return np.bincount(edges.rows, forces, len(obs.offset))

    coef, (loss, eta, score) = start, evaluate(start)
    slack, size = edges.slack(eta) - MARGIN * edges.unit, max(loss, TINY)
    if not np.isfinite(loss) or slack.min() <= 0:
        return None
    shares = size * obs.weights[edges.rows] / obs.weights.sum()
    damping = ridge + np.eye(len(ridge)) * 1e-18 * size / edges.unit**2
    barrier, status = FIRST_BARRIER, FAILED
    multipliers = barrier * shares / slack
    for _ in range(MAX_STEPS):
        curvature = np.maximum(family.working_weights(obs, eta, observed=True), 0.0)
        stiffness, forces = multipliers / slack, barrier * shares / slack
        root = weighted_root(values, curvature + by_row(stiffness), damping)
        gradient = values @ (score + by_row(edges.sides * forces)) - ridge @ coef
        step = solve_upper(root, solve_upper(root, gradient, transposed=True))
        move, gain = step @ values, step @ gradient
        widening = edges.sides * move[edges.rows]
        length = _longest_step(slack, widening)
        while length > 1e-14:
            trial = evaluate(coef + length * step)
            relief = barrier * shares @ np.log1p(length * widening / slack)
            if trial[0] - relief <= loss - length * gain / 100 + 1e-13 * size:
                break
            length /= 2
        else:
            break
        change = forces - stiffness * widening - multipliers
        multipliers = multipliers + _longest_step(multipliers, change) * change
        coef, slack, (loss, eta, score) = coef + length * step, slack + length * widening, trial
        if barrier == LAST_BARRIER and gain <= barrier * size / 100:
            status = RUNAWAY if np.abs(move).max() > RUNAWAY_STEP * edges.unit else CONVERGED
            break
        if gain <= barrier * size:
            barrier = max(barrier / 30, LAST_BARRIER)
        if stop_flag()[0]:
            break
    held = curvature + obs.weights * edges.reached(eta) / edges.unit**2
    hessian = weighted_products(values, held)
    return Constrained(coef, loss, status, eta, hessian, by_row(edges.sides * multipliers))


def follow_within(
    run: Run,
    problem: Problem,
    loss: Loss,
    alphas: Array,
    tolerances: Array,
    start: Array,
) -> tuple[Array, Array]:
    """The coefficients and residuals of a penalized path, behind a barrier from where it stalls.

    Responses that are moved off the edge act as a log barrier, so ``run`` needs no other.
    """
    coefs, residuals = np.empty((len(alphas), *start.shape)), np.full(len(alphas), np.inf)
    for some in (slice(k, k + STRETCH) for k in range(0, len(alphas), STRETCH)):
        last = coefs[some.start - 1] if some.start else start
        coefs[some], residuals[some] = run(loss, alphas[some], tolerances[some], last)
        if not (residuals[some] <= tolerances[some]).all():
            break
    obs, stalled = problem.obs, np.flatnonzero(~(residuals <= tolerances))
    moved = (replace(obs, y=obs.y + share * (obs.average(obs.y) - obs.y)) for share in NUDGES)
    barriers = [problem.family.loss(own, 1 / problem.nobs) for own in moved]
    for k in stalled:
        for barrier in barriers:
            (coefs[k],), (residuals[k],) = run(barrier, alphas[[k]], tolerances[[k]], start)
            start = coefs[k]
    return coefs, residuals


def _longest_step(positive: Array, change: Array) -> float:
    """The share of a change, at most all of it, that leaves some values well above zero."""
    return 0.995 / max((-change / positive).max(), 0.995)
