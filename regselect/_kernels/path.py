"""A penalized fit at each alpha: safeguarded Newton steps round the least-squares solver."""

import math
from typing import Any

import numpy as np

from regselect._kernels.columns import add_predictor, column_square, fill_gradient, fill_hessian
from regselect._kernels.compiler import helper, kernel
from regselect._kernels.least_squares import TRIAL, minimize
from regselect._kernels.losses import copy_derivatives, evaluate
from regselect._kernels.quadratic import SLOPE, feasible, penalty_change, violation
from regselect._kernels.references import by_reference
from regselect._kernels.thresholds import LASSO, enters
from regselect._kernels.vectors import assign
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array

MAX_STEPS = 300


@kernel
def follow_path(
    matrix: Any,
    loss: Any,
    offset: Array,
    penalty: Groups,
    workspace: Workspace,
    start: Array,
    alphas: Array,
    tolerances: Array,
    coefs: Array,
    residuals: Array,
) -> None:
    """Solve at each alpha in turn, from ``start``. Fills in ``coefs`` and ``residuals``."""
    groups, w = by_reference(penalty), by_reference(workspace)
    state = w.state
    state.places = state.blocks = state.modelled = 0
    state.explicit = True
    for group in range(groups.l1.size):
        wanted = groups.l1[group] == 0 and groups.norm[group] > 0
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            wanted = wanted or start[coordinate] != 0
        w.inside[group] = False
        if wanted:
            _admit(groups, w, group)
    for i in range(state.places):
        w.coef[i] = start[w.coordinate[i]]
    state.loss = _evaluate_loss(matrix, loss, offset, w)
    _update_gradient(matrix, w, state.modelled, state.places)
    for k in range(alphas.size):
        state.alpha, state.caution, state.wary = alphas[k], 1.0, False
        ahead = alphas[min(k + 1, alphas.size - 1)]
        residuals[k] = _solve(matrix, loss, offset, groups, w, ahead, tolerances[k])
        for i in range(state.places):
            coefs[k, w.coordinate[i]] = w.coef[i]


@helper
def _solve(
    matrix: Any, loss: Any, offset: Array, groups: Groups, w: Workspace, ahead: float, goal: float
) -> float:
    """Iterate until every group is optimal. Returns the largest violation that is left."""
    state = w.state
    previous, best, stalled, checked = math.inf, math.inf, 0, False
    for _ in range(MAX_STEPS):
        _extend_model(matrix, loss, groups, w)
        worst = 0.0
        for block in range(state.blocks):
            worst = max(worst, violation(groups, w, block, w.gradient, w.vectors[TRIAL]))
        best, stalled = (worst, 0) if worst < 0.9 * best else (best, stalled + 1)
        if worst <= goal or stalled > 30:
            if checked:
                return worst
            known = state.places
            _check_outside(matrix, loss, groups, w, ahead)
            _update_gradient(matrix, w, known, state.places)
            previous, checked = math.inf, True
            best, stalled = (math.inf, 0) if state.places > known else (best, stalled)
            continue
        if w.stop[0]:
            break
        # A Hessian serves across steps and alphas, for as long as the steps converge quickly.
        slow = worst > previous * min(0.02 + state.places / 1500, 0.3)
        if not state.quadratic and (slow or not state.explicit):
            state.modelled = 0
            _extend_model(matrix, loss, groups, w)
        _newton_step(matrix, loss, offset, groups, w, worst, goal)
        previous, checked = worst, False
    return math.inf


@helper
def _newton_step(
    matrix: Any, loss: Any, offset: Array, groups: Groups, w: Workspace, worst: float, goal: float
) -> None:
    """Minimize the quadratic model, then step back until the true objective has not risen."""
    state, places = w.state, w.state.places
    assign(w.anchor[:places], w.coef)
    if state.explicit:
        assign(w.place_images[SLOPE, :places], w.gradient)
    for k in range(w.eta.shape[0]):
        assign(w.row_images[SLOPE, k], w.current.score[k])
    accuracy = goal / 2 if state.quadratic else max(goal / 3, worst / 100)
    minimize(matrix, loss, groups, w, accuracy)
    rounding = 1e-9 * state.loss + goal * goal if state.quadratic else 1e-13 * abs(state.loss)
    for attempt in range(40):
        value = _evaluate_loss(matrix, loss, offset, w)
        rise = value - state.loss + penalty_change(groups, w, w.anchor, w.coef)
        if rise <= rounding:
            break
        if attempt == 0 and groups.kind != LASSO:
            state.caution *= 2
        for i in range(places):
            w.coef[i] = (w.coef[i] + w.anchor[i]) / 2 if attempt < 38 else w.anchor[i]
    state.loss, state.wary = value, attempt > 6 and groups.kind != LASSO
    _update_gradient(matrix, w, w.start[0], places)


@helper
def _evaluate_loss(matrix: Any, loss: Any, offset: Array, w: Workspace) -> float:
    for k in range(w.eta.shape[0]):
        assign(w.eta[k], offset)
    add_predictor(matrix, w.column, w.output, w.coef[: w.state.places], w.eta)
    return evaluate(loss, w.eta, w.current)


@helper
def _update_gradient(matrix: Any, w: Workspace, first: int, end: int) -> None:
    columns, outputs = w.column[first:end], w.output[first:end]
    fill_gradient(matrix, columns, outputs, w.current.score, w.gradient[first:end])


@helper
def _admit(groups: Groups, w: Workspace, group: int) -> None:
    """Add a group to the working set, at zero."""
    state = w.state
    for coordinate in range(groups.first[group], groups.first[group + 1]):
        i = state.places
        w.coordinate[i], w.block[i], w.coef[i] = coordinate, state.blocks, 0.0
        w.column[i], w.output[i] = groups.column[coordinate], groups.output[coordinate]
        state.places += 1
    w.inside[group], w.bound[group], w.group[state.blocks] = True, math.inf, group
    state.blocks += 1
    w.start[state.blocks] = state.places


@helper
def _steepest(loss: Any, curvature: Array) -> float:
    steepest = 0.0
    for k in range(curvature.shape[0]):
        for i in range(curvature.shape[1]):
            steepest = max(steepest, curvature[k, i] / loss.weights[i])
    return steepest


@helper
def _extend_model(matrix: Any, loss: Any, groups: Groups, w: Workspace) -> None:
    """Extend the quadratic model to new blocks. An empty model takes the current curvature."""
    state, places = w.state, w.state.places
    if state.modelled == 0:
        copy_derivatives(w.frozen, w.current)
        state.steepest = _steepest(loss, w.frozen.curvature)
        state.factored = state.wasted = 0
    # A factor with more columns than there are observations costs more than it saves.
    roomy = places <= w.hessian.shape[0] and state.factored <= 1.2 * w.eta.size + 40
    if state.explicit and not roomy:
        state.explicit, state.modelled = False, 0
    if state.explicit:
        columns, done = w.column[:places], w.start[state.modelled]
        fill_hessian(matrix, loss, w.frozen, columns, w.output, done, w.batch, w.hessian)
    for block in range(state.modelled, state.blocks):
        trace = 0.0
        for i in range(w.start[block], w.start[block + 1]):
            if state.explicit:
                trace += w.hessian[i, i]
            else:
                trace += column_square(matrix, w.column[i], w.frozen.curvature[w.output[i]])
        # A group's columns are orthogonal, which bounds its largest eigenvalue a second way.
        ceiling = state.steepest * groups.norm[w.group[block]] ** 2
        w.curvature[block] = max(min(trace, ceiling), 1e-14 * ceiling, 1e-300)
    state.modelled = state.blocks


@helper
def _score_drift(loss: Any, groups: Groups, w: Workspace) -> tuple[float, float]:
    """Write the score as a multiple of the last one checked plus a rest. Returns their sizes."""
    score, old = w.current.score, w.checked
    product = squares = drift = 0.0
    for k in range(score.shape[0]):
        for i in range(score.shape[1]):
            product += score[k, i] * old[k, i] / loss.weights[i]
            squares += old[k, i] * old[k, i] / loss.weights[i]
    multiple = max(product / squares, 1e-3) if squares > 0 else 1.0
    for k in range(score.shape[0]):
        rest = 0.0
        for i in range(score.shape[1]):
            rest += (score[k, i] - multiple * old[k, i]) ** 2 / loss.weights[i]
        drift = drift + rest if groups.across_outputs else max(drift, rest)
        assign(old[k], score[k])
    return multiple, math.sqrt(drift)


@helper
def _find_suspects(loss: Any, groups: Groups, w: Workspace, alpha: float, varying: bool) -> int:
    """List, after the working set, the groups that might enter. Returns where the list ends.

    By Cauchy and Schwarz a gradient cannot grow faster than the score drifts, so most groups
    are cleared by a running bound, without a look at their columns.
    """
    multiple, drift = _score_drift(loss, groups, w)
    kind, gamma, bound, suspect = groups.kind, groups.gamma, w.bound, w.suspect
    for group in range(bound.size):
        bound[group] = multiple * bound[group] + drift * groups.norm[group]
        suspect[group] = bound[group] > alpha * groups.l1[group]
    for group in range(bound.size if kind != LASSO else 0):
        least = alpha * groups.l2[group] + (0.0 if varying else w.height[group])
        suspect[group] = enters(kind, gamma, alpha * groups.l1[group], bound[group], least)
    end = np.uint64(w.state.blocks)
    for group in range(bound.size):
        w.group[end] = group  # A branch here would be guessed wrong too often.
        end += np.uint64(suspect[group] > w.inside[group])
    return int(end)


@helper
def _check_outside(matrix: Any, loss: Any, groups: Groups, w: Workspace, ahead: float) -> None:
    """Admit every group that would enter at this alpha or at the one ahead."""
    kind, gamma, alpha = groups.kind, groups.gamma, min(ahead, w.state.alpha)
    varying = kind != LASSO and not w.state.quadratic
    steepest = _steepest(loss, w.current.curvature) if varying else 0.0
    suspects = w.group[w.state.blocks : _find_suspects(loss, groups, w, alpha, varying)]
    place = end = w.state.places
    for group in suspects:
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            w.column[end], w.output[end] = groups.column[coordinate], groups.output[coordinate]
            end += 1
    _update_gradient(matrix, w, place, end)
    for group in suspects:
        squares = allowed = trace = 0.0
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            squares += w.gradient[place] ** 2
            allowed += feasible(groups, coordinate, 0.0, w.gradient[place]) ** 2
            if varying:
                weights = w.current.curvature[w.output[place]]
                trace += column_square(matrix, w.column[place], weights)
            place += 1
        w.bound[group], w.pull[group] = math.sqrt(squares), math.sqrt(allowed)
        if varying:
            w.height[group] = min(trace, steepest * groups.norm[group] ** 2)
        l1, l2 = alpha * groups.l1[group], alpha * groups.l2[group]
        if groups.norm[group] > 0 and enters(kind, gamma, l1, w.pull[group], w.height[group] + l2):
            _admit(groups, w, group)


@kernel
def first_entry(groups: Groups, pull: Array, height: Array) -> float:
    """The least alpha at which every penalized group stays at zero."""
    alpha = 0.0
    for group in range(pull.size):
        l1, l2 = groups.l1[group], groups.l2[group]
        low, high = max(alpha, 1e-150), 1e150
        for step in range(70 if l1 > 0 else 0):
            trial = math.sqrt(low * high) if step else low
            curvature = height[group] + trial * l2
            if enters(groups.kind, groups.gamma, trial * l1, pull[group], curvature):
                low, alpha = trial, high
            elif step:
                high = alpha = trial
            else:
                break
    return alpha
