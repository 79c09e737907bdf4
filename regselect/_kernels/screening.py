"""Which groups join the working set, found without reading most of their columns."""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.columns import Columns, column_square
from regselect._kernels.compiler import helper, kernel
from regselect._kernels.losses import Loss
from regselect._kernels.quadratic import feasible, max_curvature, update_gradient
from regselect._kernels.thresholds import LASSO, enters
from regselect._kernels.vectors import assign, largest_gap
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array


@helper
def admit(groups: Groups, w: Workspace, group: int) -> None:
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
def grow_working_set(
    matrix: Columns, loss: Loss, groups: Groups, w: Workspace, next_alpha: float
) -> None:
    """Admit every group that would enter at this alpha or at the next."""
    kind, gamma, alpha = groups.kind, groups.gamma, min(next_alpha, w.state.alpha)
    varying = kind != LASSO and not w.state.quadratic
    largest = max_curvature(loss, w.current.curvature) if varying else 0.0
    candidates = w.group[w.state.blocks : _screen(loss, groups, w, alpha, varying)]
    index = end = w.state.n_coefs
    for group in candidates:
        for coordinate in range(groups.first[group], groups.first[group + 1]):
            w.column[end], w.output[end] = groups.column[coordinate], groups.output[coordinate]
            end += 1
    update_gradient(matrix, w, index, end)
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
            admit(groups, w, group)


@kernel
def first_entry(groups: Groups, gradient_norm: Array, curvature: Array) -> float:
    """The least alpha at which every penalized group stays at zero.

    A group that enters at the highest alpha so far raises it, by bisection on a log scale.
    """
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
