"""The quadratic model of the loss on the working set, and the optimality conditions.

While the working set is small the Hessian is stored. Past that, and for most sparse columns,
it is applied through the columns. ``add_product`` and ``get_product`` hide the difference.
"""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.chain_rule import fill_gradient, fill_hessian
from regselect._kernels.columns import Columns, column_add_weighted, column_dot, column_square
from regselect._kernels.compiler import helper, inner
from regselect._kernels.losses import Loss, copy_derivatives, couple
from regselect._kernels.thresholds import LASSO, enters, penalty_at, threshold
from regselect._kernels.vectors import add_scaled, assign, dot
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array

# The products: minus the model's gradient, the Hessian times a step, and one for passing use.
GRADIENT, STEP, SPARE = range(3)
# The rows of ``Workspace.vectors``, by coefficient. On a block, the penalty's Hessian is
# ``diag(DIAGONAL) - outer(RADIAL, RADIAL)``. From SEARCH on, the rows also serve as scratch.
GRADIENTS, TRIAL, DIAGONAL, RADIAL, RESIDUAL, SEARCH, PRODUCT, DIRECTION, SOLVED, PACKED = range(10)


@helper
def update_gradient(matrix: Columns, w: Workspace, first: int, end: int) -> None:
    """Compute minus the loss's gradient, for a run of the working set's coefficients."""
    columns, outputs = w.column[first:end], w.output[first:end]
    fill_gradient(matrix, columns, outputs, w.current.score, w.gradient[first:end])


@helper
def max_curvature(loss: Loss, curvature: Array) -> float:
    """The largest ratio of curvature to weight in any row."""
    largest = 0.0
    for k in range(curvature.shape[0]):
        for i in range(curvature.shape[1]):
            largest = max(largest, curvature[k, i] / loss.weights[i])
    return largest


@helper
def extend_model(matrix: Columns, loss: Loss, groups: Groups, w: Workspace) -> None:
    """Extend the quadratic model to new blocks. An empty model takes the current curvature."""
    state, n_coefs = w.state, w.state.n_coefs
    if state.modelled == 0:
        copy_derivatives(w.frozen, w.current)
        state.max_curvature = max_curvature(loss, w.frozen.curvature)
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
def combine(w: Workspace, target: int, keep: float, scale: float, source: int) -> None:
    """Set one product to ``keep`` times itself plus ``scale`` times another."""
    for k in range(1 if w.state.stored else w.eta.shape[0]):
        if w.state.stored:
            into, other = w.products[target, : w.state.n_coefs], w.products[source]
        else:
            into, other = w.row_products[target, k], w.row_products[source, k]
        for i in range(into.size):
            into[i] = (keep * into[i] if keep else 0.0) + (scale * other[i] if scale else 0.0)


@inner
def whole_row(w: Workspace, i: int) -> int:
    """Where in the stored Hessian all of row i is. A triangle's is gathered in a spare row."""
    if not w.state.triangular:
        return int(np.int64(i))
    assign(w.hessian[-1, :i], w.hessian[i])
    for j in range(i, w.state.n_coefs):
        w.hessian[-1, j] = w.hessian[j, i]
    return len(w.hessian) - 1


@helper
def multiply_triangle(w: Workspace, vector: Array, out: Array) -> None:
    """The stored Hessian times a vector, in one pass over its lower triangle."""
    for i in range(w.state.n_coefs):
        out[i] = dot(w.hessian[i, : i + 1], vector)
        add_scaled(out[:i], vector[i], w.hessian[i])


@inner
def add_product(matrix: Columns, w: Workspace, product: int, index: int, move: float) -> None:
    """Add the Hessian times a move of one coefficient. ``end_product`` completes a series."""
    if w.state.stored:
        add_scaled(w.products[product, : w.state.n_coefs], move, w.hessian[whole_row(w, index)])
    else:
        output = w.output[index]
        target = w.row_products[product, output]
        column_add_weighted(matrix, w.column[index], move, w.frozen.curvature[output], target)


@helper
def end_product(loss: Loss, w: Workspace, product: int) -> None:
    if not w.state.stored:
        couple(loss, w.frozen, w.row_products[product])


@inner
def get_product(matrix: Columns, w: Workspace, product: int, index: int) -> float:
    """Read one entry of a Hessian-vector product."""
    if w.state.stored:
        return w.products[product, index]
    return column_dot(matrix, w.column[index], w.row_products[product, w.output[index]])


@inner
def strengths(groups: Groups, w: Workspace, block: int) -> tuple[float, float]:
    """The strengths of a block's sparse penalty and of its ridge."""
    return w.state.alpha * groups.l1[w.group[block]], w.state.alpha * groups.l2[w.group[block]]


@inner
def block_size(w: Workspace, block: int, coef: Array) -> float:
    part = coef[w.start[block] : w.start[block + 1]]
    return abs(part[0]) if part.size == 1 else math.sqrt(dot(part, part))


@helper
def penalty_change(groups: Groups, w: Workspace, old: Array, new: Array) -> float:
    """How much the penalty rises from one set of coefficients to another, less its rounding."""
    change = 0.0
    for block in range(w.state.blocks):
        before, after = block_size(w, block, old), block_size(w, block, new)
        if before != after:
            l1, l2 = strengths(groups, w, block)
            was, now = l2 * before * before / 2, l2 * after * after / 2
            was += penalty_at(groups.kind, groups.gamma, l1, before)[0] if before else 0.0
            now += penalty_at(groups.kind, groups.gamma, l1, after)[0] if after else 0.0
            change += now - was * (1 + tol.PENALTY_ROUNDING)
    return change


@inner
def feasible(groups: Groups, coordinate: int, coef: float, gradient: float) -> float:
    """A gradient, or zero if it presses a coefficient against its bound."""
    highest = 0.0 if coef >= groups.upper[coordinate] else math.inf
    lowest = 0.0 if coef <= groups.lower[coordinate] else -math.inf
    return min(max(gradient, lowest), highest)


@inner
def block_update(groups: Groups, w: Workspace, block: int, gradient: Array, out: Array) -> float:
    """Minimize over one block, given its gradient. Returns the block's new size."""
    first, end = w.start[block], w.start[block + 1]
    l1, l2 = strengths(groups, w, block)
    curvature = w.curvature[block] * w.state.damping
    for i in range(first, end):
        out[i] = curvature * w.coef[i] + gradient[i]
    strength = block_size(w, block, out)
    coordinate = w.coordinate[first]
    cap = groups.upper[coordinate] if out[first] > 0 else -groups.lower[coordinate]
    size = threshold(groups.kind, groups.gamma, l1, strength, curvature + l2, cap)
    for i in range(first, end):
        out[i] = size * (out[i] / strength) if size else 0.0
    return size


@inner
def violation(groups: Groups, w: Workspace, block: int, gradient: Array, scratch: Array) -> float:
    """How far a block is from optimal, in units of the gradient of a standardized column.

    That is the distance of the gradient from the subdifferential. Under a concave penalty a
    block must also be a fixed point: its exact update may not jump to or from zero.
    """
    l1, l2 = strengths(groups, w, block)
    size, norm = block_size(w, block, w.coef), groups.norm[w.group[block]]
    shrink = l2 + penalty_at(groups.kind, groups.gamma, l1, size)[1] / size if size else 0.0
    squares = 0.0
    for i in range(w.start[block], w.start[block + 1]):
        squares += (
            feasible(groups, w.coordinate[i], w.coef[i], gradient[i] - shrink * w.coef[i]) ** 2
        )
    distance = math.sqrt(squares)
    if groups.kind == LASSO or l1 == 0:
        return (distance if size else max(distance - l1, 0.0)) / norm
    curvature = w.curvature[block] * w.state.damping + l2
    if size == 0:
        if not enters(groups.kind, groups.gamma, l1, distance * (1 - tol.TIE_MARGIN), curvature):
            return 0.0
        return curvature * block_update(groups, w, block, gradient, scratch) / norm
    if block_update(groups, w, block, gradient, scratch) == 0:
        distance = max(distance, curvature * size)
    return distance / norm
