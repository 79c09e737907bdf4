"""A penalized fit at each alpha, by proximal Newton steps on a growing working set.

See Lee, Sun and Saunders (2014) for the steps, and Friedman, Hastie and Tibshirani (2010)
for the path with warm starts.
"""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.columns import (
    Columns,
    any_columns,
    column_square,
    fill_gradient,
    fill_hessian,
    loss_at,
)
from regselect._kernels.compiler import boxing, by_reference, helper, inner, kernel
from regselect._kernels.dual import dual_solve, start_dual
from regselect._kernels.least_squares import TRIAL, inner_solve
from regselect._kernels.losses import Loss, any_loss, copy_derivatives
from regselect._kernels.quadratic import GRADIENT, feasible, penalty_change, violation
from regselect._kernels.thresholds import LASSO, enters
from regselect._kernels.vectors import assign, clear, largest_gap
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array

MAX_STEPS = 300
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
            _admit(groups, w, group)
    for i in range(state.n_coefs):
        w.coef[i] = start[w.coordinate[i]]
    state.loss = _evaluate_loss(matrix, loss, offset, w)
    _update_gradient(matrix, w, state.modelled, state.n_coefs)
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
    previous, best, stalled, checked = math.inf, math.inf, 0, False
    # An old Hessian errs alike from one alpha to the next, so the first step can allow for that.
    learns = state.patient and state.stored and groups.kind == LASSO and not state.quadratic
    foresight, first = next_alpha / state.alpha if next_alpha < state.alpha else 0.0, True
    worst, known = 0.0, 0  # The blocks that have not moved since ``worst`` was found.
    for _ in range(MAX_STEPS):
        _extend_model(matrix, loss, groups, w)
        worst = max(worst if known else 0.0, _largest_violation(groups, w, known))
        best, stalled = (worst, 0) if worst < 0.9 * best else (best, stalled + 1)
        if worst <= goal or stalled > 30:
            if checked:
                return worst
            before, known = state.n_coefs, state.blocks if groups.kind == LASSO else 0
            reach = REACH if learns or _few_left(groups, w) else 1.0
            _grow_working_set(matrix, loss, groups, w, next_alpha * reach)
            _update_gradient(matrix, w, before, state.n_coefs)
            previous, checked = math.inf, True
            best, stalled = (math.inf, 0) if state.n_coefs > before else (best, stalled)
            continue
        if w.stop[0]:
            break
        # A Hessian serves across steps and alphas, for as long as the steps converge quickly.
        rate = 0.12 + state.n_coefs / 5000 if state.patient else 0.02 + state.n_coefs / 1500
        slow = worst > previous * min(rate, 0.3)
        if not state.quadratic and (slow or not (state.stored or state.dual)):
            state.modelled = 0
            _extend_model(matrix, loss, groups, w)
            for i in range(state.n_coefs * learns):  # Only the second-order error is left.
                w.missed[i] = -w.trend[i] / 2
        if learns and first:
            _foresee(w, foresight)
        accuracy = goal / 2 if state.quadratic else max(goal / 3, worst / 100)
        if state.dual and (stalled > 3 or not dual_solve(matrix, groups, w, accuracy, first)):
            state.dual, state.modelled = False, 0
            _extend_model(matrix, loss, groups, w)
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
    for attempt in range(40):
        value = _evaluate_loss(matrix, loss, offset, w)
        rise = value - state.loss + penalty_change(groups, w, w.old_coef, w.coef)
        if rise <= rounding:
            break
        if attempt == 0 and groups.kind != LASSO:
            state.damping *= 2
        for i in range(state.n_coefs):
            w.coef[i] = (w.coef[i] + w.old_coef[i]) / 2 if attempt < 38 else w.old_coef[i]
    state.loss, state.stalled = value, attempt > 6 and groups.kind != LASSO
    _update_gradient(matrix, w, w.start[0], state.n_coefs)


@helper
def _evaluate_loss(matrix: Columns, loss: Loss, offset: Array, w: Workspace) -> float:
    coefs = w.column, w.output, w.coef[: w.state.n_coefs]
    return loss_at(matrix, loss, offset, coefs, w.eta, w.current)


@helper
def _update_gradient(matrix: Columns, w: Workspace, first: int, end: int) -> None:
    columns, outputs = w.column[first:end], w.output[first:end]
    fill_gradient(matrix, columns, outputs, w.current.score, w.gradient[first:end])


@helper
def _admit(groups: Groups, w: Workspace, group: int) -> None:
    """Add a group to the working set, at zero."""
    state = w.state
    for coordinate in range(groups.first[group], groups.first[group + 1]):
        i = state.n_coefs
        w.coordinate[i], w.block[i], w.coef[i] = coordinate, state.blocks, 0.0
        w.column[i], w.output[i] = groups.column[coordinate], groups.output[coordinate]
        state.n_coefs += 1
    w.inside[group], w.bound[group], w.group[state.blocks] = True, math.inf, group
    state.blocks += 1
    w.start[state.blocks] = state.n_coefs


@helper
def _max_curvature(loss: Loss, curvature: Array) -> float:
    largest = 0.0
    for k in range(curvature.shape[0]):
        for i in range(curvature.shape[1]):
            largest = max(largest, curvature[k, i] / loss.weights[i])
    return largest


@helper
def _extend_model(matrix: Columns, loss: Loss, groups: Groups, w: Workspace) -> None:
    """Extend the quadratic model to new blocks. An empty model takes the current curvature."""
    state, n_coefs = w.state, w.state.n_coefs
    if state.modelled == 0:
        copy_derivatives(w.frozen, w.current)
        state.max_curvature = _max_curvature(loss, w.frozen.curvature)
        state.factored = state.wasted = 0
        state.dual_alpha = 0.0
    # A factor with more columns than there are observations costs more than it saves.
    roomy = n_coefs <= w.hessian.shape[0] and state.factored <= 1.2 * w.eta.size + 40
    if state.stored and not roomy:
        state.stored, state.modelled = False, 0
    if state.stored:
        columns, done = w.column[:n_coefs], w.start[state.modelled]
        fill_hessian(matrix, loss, w.frozen, columns, w.output, done, w.batch, w.hessian)
    for block in range(state.modelled, 0 if state.dual else state.blocks):
        trace = 0.0
        for i in range(w.start[block], w.start[block + 1]):
            if state.stored:
                trace += w.hessian[i, i]
            else:
                trace += column_square(matrix, w.column[i], w.frozen.curvature[w.output[i]])
        # A group's columns are orthogonal, which bounds its largest eigenvalue a second way.
        ceiling = state.max_curvature * groups.norm[w.group[block]] ** 2
        w.curvature[block] = max(min(trace, ceiling), tol.CURVATURE_FLOOR * ceiling, tol.TINY)
    state.modelled = state.blocks


@helper
def _score_drift(loss: Loss, groups: Groups, w: Workspace) -> tuple[float, float, float]:
    """Write the score as a multiple of the last one checked plus a rest.

    Returns the multiple, the norm of the rest and, for sparse columns, its largest entry.
    """
    score, old = w.current.score, w.checked
    if not old.size:
        return 1.0, math.inf, math.inf
    product = squares = drift = peak = 0.0
    for k in range(score.shape[0]):
        for i in range(score.shape[1]):
            unweighted = old[k, i] / loss.weights[i]
            product += score[k, i] * unweighted
            squares += old[k, i] * unweighted
    multiple = max(product / squares, tol.LEAST_MULTIPLE) if squares > 0 else 1.0
    for k in range(score.shape[0]):
        rest = 0.0
        for i in range(score.shape[1]):
            rest += (score[k, i] - multiple * old[k, i]) ** 2 / loss.weights[i]
        drift = drift + rest if groups.across_outputs else max(drift, rest)
        if w.mass.size:
            peak = max(peak, largest_gap(score[k], multiple, old[k]))
        assign(old[k], score[k])
    return multiple, math.sqrt(drift), peak


@helper
def _screen(loss: Loss, groups: Groups, w: Workspace, alpha: float, varying: bool) -> int:
    """List, after the working set, the groups that might enter. Returns where the list ends.

    By Cauchy and Schwarz a gradient cannot grow faster than the score drifts, so most groups
    are cleared by a running bound, without a look at their columns. A sparse column meets little
    of the drift, so Hoelder's bound is often tighter.
    """
    multiple, drift, peak = _score_drift(loss, groups, w)
    kind, gamma, bound, candidate = groups.kind, groups.gamma, w.bound, w.candidate
    for group in range(bound.size):
        growth = drift * groups.norm[group]
        growth = min(growth, peak * w.mass[group]) if w.mass.size else growth
        bound[group] = multiple * bound[group] + growth
        candidate[group] = bound[group] > alpha * groups.l1[group]
    for group in range(bound.size if kind != LASSO else 0):
        least = alpha * groups.l2[group] + (0.0 if varying else w.group_curvature[group])
        candidate[group] = enters(kind, gamma, alpha * groups.l1[group], bound[group], least)
    end = np.uint64(w.state.blocks)
    for group in range(bound.size):
        w.group[end] = group  # A branch here would be guessed wrong too often.
        end += np.uint64(candidate[group] > w.inside[group])
    return int(end)


@helper
def _grow_working_set(
    matrix: Columns, loss: Loss, groups: Groups, w: Workspace, next_alpha: float
) -> None:
    """Admit every group that would enter at this alpha or at the next."""
    kind, gamma, alpha = groups.kind, groups.gamma, min(next_alpha, w.state.alpha)
    varying = kind != LASSO and not w.state.quadratic
    largest = _max_curvature(loss, w.current.curvature) if varying else 0.0
    candidates = w.group[w.state.blocks : _screen(loss, groups, w, alpha, varying)]
    index = end = w.state.n_coefs
    for group in candidates:
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            w.column[end], w.output[end] = groups.column[coordinate], groups.output[coordinate]
            end += 1
    _update_gradient(matrix, w, index, end)
    for group in candidates:
        squares = allowed = trace = 0.0
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            squares += w.gradient[index] ** 2
            allowed += feasible(groups, coordinate, 0.0, w.gradient[index]) ** 2
            if varying:
                weights = w.current.curvature[w.output[index]]
                trace += column_square(matrix, w.column[index], weights)
            index += 1
        w.bound[group], w.gradient_norm[group] = math.sqrt(squares), math.sqrt(allowed)
        if varying:
            w.group_curvature[group] = min(trace, largest * groups.norm[group] ** 2)
        l1, l2 = alpha * groups.l1[group], alpha * groups.l2[group]
        curvature = w.group_curvature[group] + l2
        if groups.norm[group] > 0 and enters(kind, gamma, l1, w.gradient_norm[group], curvature):
            _admit(groups, w, group)


@kernel
def first_entry(groups: Groups, gradient_norm: Array, curvature: Array) -> float:
    """The least alpha at which every penalized group stays at zero."""
    alpha = 0.0
    for group in range(gradient_norm.size):
        l1, l2 = groups.l1[group], groups.l2[group]
        low, high = max(alpha, tol.ROOT_TINY), 1 / tol.ROOT_TINY
        for step in range(70 if l1 > 0 else 0):
            trial = math.sqrt(low * high) if step else low
            total = curvature[group] + trial * l2
            if enters(groups.kind, groups.gamma, trial * l1, gradient_norm[group], total):
                low, alpha = trial, high
            elif step:
                high = alpha = trial
            else:
                break
    return alpha
