"""The quadratic model of the loss on the working set, and the optimality conditions.

While the working set is small the Hessian is stored. Past that, and for sparse columns, it
is applied through the columns. ``push`` and ``pull`` hide the difference from the solver.
"""

import math
from typing import Any

from regselect._kernels.columns import column_add_weighted, column_dot
from regselect._kernels.compiler import helper, inner
from regselect._kernels.losses import couple
from regselect._kernels.thresholds import LASSO, enters, penalty_at, threshold
from regselect._kernels.vectors import add_scaled, dot
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array

# The images: minus the model's gradient, the image of a step, and one for passing use.
SLOPE, STEP, SPARE = range(3)


@helper
def mix(w: Workspace, target: int, keep: float, scale: float, source: int) -> None:
    """Set one image to ``keep`` times itself plus ``scale`` times another."""
    for k in range(1 if w.state.explicit else w.eta.shape[0]):
        if w.state.explicit:
            into, other = w.place_images[target, : w.state.places], w.place_images[source]
        else:
            into, other = w.row_images[target, k], w.row_images[source, k]
        for i in range(into.size):
            into[i] = (keep * into[i] if keep else 0.0) + (scale * other[i] if scale else 0.0)


@inner
def push(matrix: Any, w: Workspace, image: int, place: int, move: float) -> None:
    """Add the image of a move in one place. ``finish`` completes a series of these."""
    if w.state.explicit:
        add_scaled(w.place_images[image, : w.state.places], move, w.hessian[place])
    else:
        output = w.output[place]
        target = w.row_images[image, output]
        column_add_weighted(matrix, w.column[place], move, w.frozen.curvature[output], target)


@helper
def finish(loss: Any, w: Workspace, image: int) -> None:
    if not w.state.explicit:
        couple(loss, w.frozen, w.row_images[image])


@inner
def pull(matrix: Any, w: Workspace, image: int, place: int) -> float:
    """Read an image at one place."""
    if w.state.explicit:
        return w.place_images[image, place]
    return column_dot(matrix, w.column[place], w.row_images[image, w.output[place]])


@inner
def levels(groups: Groups, w: Workspace, block: int) -> tuple[float, float]:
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
            l1, l2 = levels(groups, w, block)
            was, now = l2 * before * before / 2, l2 * after * after / 2
            was += penalty_at(groups.kind, groups.gamma, l1, before)[0] if before else 0.0
            now += penalty_at(groups.kind, groups.gamma, l1, after)[0] if after else 0.0
            change += now - was * (1 + 1e-15)
    return change


@inner
def feasible(groups: Groups, coordinate: int, coef: float, slope: float) -> float:
    """A slope, or zero if it presses a coefficient against its bound."""
    highest = 0.0 if coef >= groups.upper[coordinate] else math.inf
    lowest = 0.0 if coef <= groups.lower[coordinate] else -math.inf
    return min(max(slope, lowest), highest)


@inner
def propose(groups: Groups, w: Workspace, block: int, slope: Array, out: Array) -> float:
    """Minimize over one block, given its slopes. Returns the block's new size."""
    first, end = w.start[block], w.start[block + 1]
    l1, l2 = levels(groups, w, block)
    curvature = w.curvature[block] * w.state.caution
    for i in range(first, end):
        out[i] = curvature * w.coef[i] + slope[i]
    strength = block_size(w, block, out)
    coordinate = w.coordinate[first]
    cap = groups.upper[coordinate] if out[first] > 0 else -groups.lower[coordinate]
    size = threshold(groups.kind, groups.gamma, l1, strength, curvature + l2, cap)
    for i in range(first, end):
        out[i] = size * (out[i] / strength) if size else 0.0
    return size


@inner
def violation(groups: Groups, w: Workspace, block: int, slope: Array, scratch: Array) -> float:
    """How far a block is from optimal, in units of the gradient of a standardized column.

    That is the distance of the slope from the subdifferential. Under a concave penalty a
    block must also be a fixed point: its exact update may not jump to or from zero.
    """
    l1, l2 = levels(groups, w, block)
    size, norm = block_size(w, block, w.coef), groups.norm[w.group[block]]
    shrink = l2 + penalty_at(groups.kind, groups.gamma, l1, size)[1] / size if size else 0.0
    squares = 0.0
    for i in range(w.start[block], w.start[block + 1]):
        squares += feasible(groups, w.coordinate[i], w.coef[i], slope[i] - shrink * w.coef[i]) ** 2
    distance = math.sqrt(squares)
    if groups.kind == LASSO or l1 == 0:
        return (distance if size else max(distance - l1, 0.0)) / norm
    curvature = w.curvature[block] * w.state.caution + l2
    if size == 0:
        # The margin keeps a tie between zero and a jump from cycling.
        if not enters(groups.kind, groups.gamma, l1, distance * (1 - 1e-9), curvature):
            return 0.0
        return curvature * propose(groups, w, block, slope, scratch) / norm
    if propose(groups, w, block, slope, scratch) == 0:
        distance = max(distance, curvature * size)
    return distance / norm
