"""A penalized fit at each alpha, by proximal Newton steps on a growing working set.

See Lee, Sun and Saunders (2014) for the steps, and Friedman, Hastie and Tibshirani (2010)
for the path with warm starts.
"""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.chain_rule import any_columns, loss_at
from regselect._kernels.columns import Columns
from regselect._kernels.compiler import boxing, by_reference, helper, inner, kernel
from regselect._kernels.dual import dual_solve, start_dual
from regselect._kernels.least_squares import inner_solve
from regselect._kernels.losses import Loss, any_loss
from regselect._kernels.quadratic import (
    GRADIENT,
    TRIAL,
    extend_model,
    penalty_change,
    update_gradient,
    violation,
)
from regselect._kernels.screening import admit, grow_working_set
from regselect._kernels.thresholds import LASSO
from regselect._kernels.vectors import assign, clear
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array

MAX_STEPS = 300
#: A step is *idle* unless it brings the violation below this share of the least so far.
PROGRESS = 0.9
#: After so many idle steps in a row, the solver gives up: on the alpha, and on the dual form.
MAX_IDLE, MAX_IDLE_DUAL = 30, 3
#: A line search halves its step so often at most. A concave fit has stalled after the second.
MAX_HALVINGS, STALLED_HALVINGS = 40, 6
#: A group that is admitted late costs a step. Where those are dear, or few groups are left, the
#: search for groups looks ahead to this share of the next alpha.
REACH = 0.7


@boxing(any_columns, any_loss)
@kernel
def follow_path(
    matrix: Columns,
    loss: Loss,
    offset: Array,
    penalty: Groups,
    workspace: Workspace,
    start: Array,
    alphas: Array,
    tolerances: Array,
    residuals: Array,
) -> Array:
    """Solve at each alpha in turn, from ``start``, and fill in ``residuals``.

    Returns the coefficients by alpha and by place in the working set, with some places to spare.
    """
    groups, w = by_reference(penalty), by_reference(workspace)
    state = w.state
    state.n_coefs = state.blocks = state.modelled = state.factored = 0
    state.stored, state.dual = True, False
    clear(w.missed)
    clear(w.trend)
    for group in range(groups.l1.size):
        wanted = groups.l1[group] == 0 and groups.norm[group] > 0
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            wanted = wanted or start[coordinate] != 0
        w.inside[group] = False
        if wanted:
            admit(groups, w, group)
    for i in range(state.n_coefs):
        w.coef[i] = start[w.coordinate[i]]
    state.loss = _evaluate_loss(matrix, loss, offset, w)
    update_gradient(matrix, w, state.modelled, state.n_coefs)
    coefs = np.zeros((alphas.size, 0))
    for k in range(alphas.size):
        state.alpha, state.damping, state.stalled = alphas[k], 1.0, False
        state.steady = k > 1 and abs(alphas[k] * alphas[k - 2] / alphas[k - 1] ** 2 - 1) < 1e-3
        _choose_form(w)
        next_alpha = alphas[min(k + 1, alphas.size - 1)]
        residuals[k] = _solve(matrix, loss, offset, groups, w, next_alpha, tolerances[k])
        if state.n_coefs > coefs.shape[1]:
            room = min(5 * state.n_coefs // 4 + 64, start.size)
            narrow, coefs = coefs, np.zeros((alphas.size, room))
            for earlier in range(k):
                assign(coefs[earlier, : narrow.shape[1]], narrow[earlier])
        assign(coefs[k, : state.n_coefs], w.coef)
    return coefs


@helper
def _choose_form(w: Workspace) -> None:
    """Take up the dual form, if it can serve, once the active columns outnumber the rows."""
    state = w.state
    wide = state.factored > w.eta.size or not state.stored
    state.dual = wide and state.slight_ridge > 0 and state.alpha > 0
    if wide and state.slight_ridge > 0:
        if state.stored or not state.dual_alpha:
            start_dual(w)
        state.stored, state.modelled = False, 0


@helper
def _solve(
    matrix: Columns,
    loss: Loss,
    offset: Array,
    groups: Groups,
    w: Workspace,
    next_alpha: float,
    goal: float,
) -> float:
    """Iterate until every group is optimal. Returns the largest violation that is left."""
    state = w.state
    previous, best, idle, checked = math.inf, math.inf, 0, False
    # An old Hessian errs alike from one alpha to the next, so the first step can allow for that.
    learns = state.patient and state.stored and groups.kind == LASSO and not state.quadratic
    foresight, first = next_alpha / state.alpha if next_alpha < state.alpha else 0.0, True
    worst, known = 0.0, 0  # The blocks that have not moved since ``worst`` was found.
    for _ in range(MAX_STEPS):
        extend_model(matrix, loss, groups, w)
        worst = max(worst if known else 0.0, _largest_violation(groups, w, known))
        best, idle = (worst, 0) if worst < PROGRESS * best else (best, idle + 1)
        if worst <= goal or idle > MAX_IDLE:
            if checked:
                return worst
            before, known = state.n_coefs, state.blocks if groups.kind == LASSO else 0
            reach = REACH if learns or _few_left(groups, w) else 1.0
            grow_working_set(matrix, loss, groups, w, next_alpha * reach)
            update_gradient(matrix, w, before, state.n_coefs)
            previous, checked = math.inf, True
            best, idle = (math.inf, 0) if state.n_coefs > before else (best, idle)
            continue
        if w.stop[0]:
            break
        slow = worst > previous * _slowest_rate(w)
        if not state.quadratic and (slow or not (state.stored or state.dual)):
            state.modelled = 0
            extend_model(matrix, loss, groups, w)
            for i in range(state.n_coefs * learns):  # Only the second-order error is left.
                w.missed[i] = -w.trend[i] / 2
        if learns and first:
            _foresee(w, foresight)
        accuracy = goal / 2 if state.quadratic else max(goal / 3, worst / 100)
        if state.dual and (
            idle > MAX_IDLE_DUAL or not dual_solve(matrix, groups, w, accuracy, first)
        ):
            state.dual, state.modelled = False, 0
            extend_model(matrix, loss, groups, w)
        if not state.dual:
            inner_solve(matrix, loss, groups, w, accuracy)
        _line_search(matrix, loss, offset, groups, w, goal)
        if learns and state.stored:
            _learn(w)
        # What the first step leaves tells of the forecast, and not of the Hessian.
        previous = math.inf if first and (learns or state.dual) else worst
        checked, first, known = False, False, 0
    return math.inf


@inner
def _slowest_rate(w: Workspace) -> float:
    """A Hessian serves across steps and alphas while each step leaves under this share to do.

    The dearer a new one is, the more is put up with.
    """
    n_coefs = w.state.n_coefs
    return min(0.12 + n_coefs / 5000 if w.state.patient else 0.02 + n_coefs / 1500, 0.3)


@inner
def _few_left(groups: Groups, w: Workspace) -> bool:
    """Whether convex least squares has admitted most coordinates, and can store them all."""
    fits = w.state.stored and w.coef.size <= min(2 * w.state.n_coefs, len(w.hessian))
    return bool(fits and w.state.quadratic and groups.kind == LASSO)


@helper
def _foresee(w: Workspace, ratio: float) -> None:
    """Add to the gradient what the model will miss, on a step ``ratio`` times the last one."""
    for i in range(w.state.n_coefs):
        w.trend[i] *= ratio * ratio
        w.missed[i] = ratio * w.missed[i] + w.trend[i]
        w.gradient[i] += w.missed[i]


@helper
def _learn(w: Workspace) -> None:
    """Compare the gradient after a step with the one that the model foresaw."""
    for i in range(w.state.n_coefs):
        surprise = w.gradient[i] - w.products[GRADIENT, i]
        w.missed[i] += surprise
        w.trend[i] += surprise


@helper
def _largest_violation(groups: Groups, w: Workspace, first: int) -> float:
    """The convergence check: how far the blocks from ``first`` on are from being optimal."""
    worst = 0.0
    for block in range(first, w.state.blocks):
        worst = max(worst, violation(groups, w, block, w.gradient, w.vectors[TRIAL]))
    return worst


@helper
def _line_search(
    matrix: Columns, loss: Loss, offset: Array, groups: Groups, w: Workspace, goal: float
) -> None:
    """Halve the step from ``old_coef`` until the true objective has not risen."""
    state = w.state
    rounding = max(tol.LOSS_ROUNDING, tol.ROW_ROUNDING * w.eta.size) * abs(state.loss)
    if state.quadratic:
        rounding = tol.RSS_ROUNDING * state.loss + goal * goal
    for attempt in range(MAX_HALVINGS):
        value = _evaluate_loss(matrix, loss, offset, w)
        rise = value - state.loss + penalty_change(groups, w, w.old_coef, w.coef)
        if rise <= rounding:
            break
        if attempt == 0 and groups.kind != LASSO:
            state.damping *= 2
        goes_on = attempt < MAX_HALVINGS - 2  # The last attempt is no step at all.
        for i in range(state.n_coefs):
            w.coef[i] = (w.coef[i] + w.old_coef[i]) / 2 if goes_on else w.old_coef[i]
    state.loss, state.stalled = value, attempt > STALLED_HALVINGS and groups.kind != LASSO
    update_gradient(matrix, w, w.start[0], state.n_coefs)


@helper
def _evaluate_loss(matrix: Columns, loss: Loss, offset: Array, w: Workspace) -> float:
    coefs = w.column, w.output, w.coef[: w.state.n_coefs]
    return loss_at(matrix, loss, offset, coefs, w.eta, w.current)
