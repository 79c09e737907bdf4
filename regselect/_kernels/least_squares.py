"""The penalized least-squares solver, which serves every family.

Coordinate descent decides which coefficients are zero. Between its sweeps, Newton steps
solve for all the others at once, by conjugate gradients. Where the Hessian is stored, an
updated Cholesky factor preconditions them, and for the lasso it makes one iteration exact.
"""

import math
from typing import Any

from regselect._kernels import cholesky
from regselect._kernels.compiler import helper, inner
from regselect._kernels.quadratic import (
    SLOPE,
    SPARE,
    STEP,
    block_size,
    finish,
    levels,
    mix,
    penalty_change,
    propose,
    pull,
    push,
    violation,
)
from regselect._kernels.thresholds import penalty_at
from regselect._kernels.vectors import assign, clear, dot
from regselect._kernels.workspace import Groups, Workspace

MAX_SWEEPS = 500

# The rows of ``Workspace.vectors``, by place. On a block, the penalty's Hessian is
# ``diag(DIAGONAL) - outer(RADIAL, RADIAL)``. From SEARCH on, the rows also serve as scratch.
SLOPES, TRIAL, DIAGONAL, RADIAL, RESIDUAL, SEARCH, PRODUCT, DIRECTION, SOLVED, PACKED = range(10)


@helper
def minimize(matrix: Any, loss: Any, groups: Groups, w: Workspace, tolerance: float) -> None:
    """Minimize the quadratic model plus the penalty over the working set."""
    # Without a stored Hessian, Newton steps pay only once the sweeps have slowed down.
    settled, newton, previous = False, w.state.explicit, math.inf
    # A concave model's far minimum need not lie downhill. The end of a single round does.
    for _ in range(1 if w.state.wary else MAX_SWEEPS):
        # Solve roughly while the support still changes. Each blocked step shrinks it.
        for _ in range(w.state.places * newton):
            if w.stop[0] or not _find_direction(matrix, loss, groups, w, tolerance, settled):
                break
            if not _take_step(matrix, loss, groups, w):
                break
        worst, settled = _sweep(matrix, loss, groups, w, tolerance)
        if worst <= (tolerance if newton else 2 * tolerance) or w.stop[0]:
            return
        newton, previous = newton or worst > 0.7 * previous, worst


@helper
def _sweep(
    matrix: Any, loss: Any, groups: Groups, w: Workspace, tolerance: float
) -> tuple[float, bool]:
    """Update each block that is not optimal. Returns the worst, and if the support held."""
    slopes, trial = w.vectors[SLOPES], w.vectors[TRIAL]
    worst, settled = 0.0, True
    mix(w, SPARE, 0.0, 1.0, SLOPE)
    for block in range(w.state.blocks):
        first, end = w.start[block], w.start[block + 1]
        for i in range(first, end):
            slopes[i] = pull(matrix, w, SPARE, i)
        distance = violation(groups, w, block, slopes, trial)
        worst = max(worst, distance)
        if distance > tolerance:
            propose(groups, w, block, slopes, trial)
            settled = settled and (w.coef[first] == 0) == (trial[first] == 0)
            for i in range(first, end):
                push(matrix, w, SPARE, i, w.coef[i] - trial[i])
                w.coef[i] = trial[i]
    if worst > tolerance:
        mix(w, SPARE, 1.0, -1.0, SLOPE)
        finish(loss, w, SPARE)
        mix(w, SLOPE, 1.0, 1.0, SPARE)
    return worst, settled


@helper
def _linearize(matrix: Any, groups: Groups, w: Workspace) -> None:
    """Mark the places where the objective is smooth, and take its derivatives there."""
    v = w.vectors
    for block in range(w.state.blocks):
        first, end = w.start[block], w.start[block + 1]
        l1, l2 = levels(groups, w, block)
        size = block_size(w, block, w.coef)
        shrink = bend = 0.0
        if size:
            _, rise, bend = penalty_at(groups.kind, groups.gamma, l1, size)
            shrink = rise / size
        for i in range(first, end):
            coef, coordinate = w.coef[i], w.coordinate[i]
            free = groups.lower[coordinate] < coef < groups.upper[coordinate]
            w.moving[i] = free and (size > 0 or l1 == 0)
            v[SLOPES, i] = pull(matrix, w, SLOPE, i) if w.moving[i] else 0.0
            v[RESIDUAL, i] = v[SLOPES, i] - (l2 + shrink) * coef if w.moving[i] else 0.0
            alone = end - first == 1 or size == 0
            v[DIAGONAL, i] = l2 + (bend if alone else shrink)
            v[RADIAL, i] = 0.0 if alone else math.sqrt(shrink - bend) * coef / size


@helper
def _update_factor(w: Workspace) -> None:
    """Make the factor's columns the moving places. Start afresh once its age has cost enough."""
    state, v = w.state, w.vectors
    if state.wasted > 2 + state.factored // 8:
        state.factored = state.wasted = 0
    for k in range(state.factored - 1, -1, -1):
        if not w.moving[w.support[k]]:
            cholesky.remove(w.factor, w.support[: state.factored], k)
            state.factored -= 1
    known, end = v[SOLVED, : state.places], state.factored
    clear(known)
    for k in range(state.factored):
        known[w.support[k]] = 1.0
    for i in range(state.places):
        if w.moving[i] and not known[i]:
            w.support[end], end = i, end + 1
    state.bare = state.bare or state.factored == 0
    while state.factored < end:
        _append_places(w, min(end - state.factored, PACKED + 1 - SEARCH))


@helper
def _append_places(w: Workspace, count: int) -> None:
    """Add the next few places of the support to the factor, in one pass over it."""
    v, old = w.vectors, w.state.factored
    for new in range(count):
        # Only the convex part of the penalty goes in, so that the factor exists.
        i, products = w.support[old + new], v[SEARCH + new]
        radial = v[RADIAL, w.start[w.block[i]] : w.start[w.block[i] + 1]]
        diagonal = max(v[DIAGONAL, i], 0.0)
        share = v[RADIAL, i] * diagonal / max(dot(radial, radial), diagonal, 1e-300)
        for k in range(old + new + 1):
            j = w.support[k]
            products[k] = w.hessian[i, j] - (w.block[j] == w.block[i]) * share * v[RADIAL, j]
        products[old + new] += diagonal
        w.state.bare = w.state.bare and diagonal == 0
    for k in range(0, old, 4):
        for new in range(count):
            cholesky.eliminate_four(w.factor, k, v[SEARCH + new, :old])
    for new in range(count):
        products = v[SEARCH + new, : old + new]
        for other in range(new):
            products[old + other] -= dot(products[:old], v[SEARCH + other])
        pivot = cholesky.append(w.factor, products, v[SEARCH + new, old + new], old)
        w.state.bare = w.state.bare and pivot > 1e-9
    w.state.factored += count


@helper
def _precondition(w: Workspace) -> None:
    v = w.vectors
    for i in range(w.state.places):
        v[SOLVED, i] = v[RESIDUAL, i] / (w.curvature[w.block[i]] + max(v[DIAGONAL, i], 0.0))
    if w.state.explicit:
        packed = v[PACKED, : w.state.factored]
        for k in range(packed.size):
            packed[k] = v[RESIDUAL, w.support[k]]
        cholesky.solve(w.factor, packed)
        for k in range(packed.size):
            v[SOLVED, w.support[k]] = packed[k]


@helper
def _multiply(matrix: Any, loss: Any, w: Workspace, first: bool) -> None:
    """Multiply the search direction by the Hessian of the whole objective."""
    v = w.vectors
    mix(w, SPARE, 0.0, 0.0, SPARE)
    # The first direction came from a solve with the factor, which gives most of its image.
    solved = first and w.state.explicit and w.state.bare and 2 * w.state.factored > w.state.places
    for i in range(w.state.places):
        if solved:
            row = w.hessian[i, : w.state.places]
            w.place_images[SPARE, i] = v[RESIDUAL, i] if w.moving[i] else dot(row, v[SEARCH])
        elif w.moving[i]:
            push(matrix, w, SPARE, i, v[SEARCH, i])
    finish(loss, w, SPARE)
    for block in range(w.state.blocks):
        along = 0.0
        for i in range(w.start[block], w.start[block + 1]):
            along += v[RADIAL, i] * v[SEARCH, i]
        for i in range(w.start[block], w.start[block + 1]):
            bent = v[DIAGONAL, i] * v[SEARCH, i] - along * v[RADIAL, i]
            v[PRODUCT, i] = pull(matrix, w, SPARE, i) + bent if w.moving[i] else 0.0


@helper
def _largest_residual(groups: Groups, w: Workspace) -> float:
    largest = 0.0
    for i in range(w.state.places):
        largest = max(largest, abs(w.vectors[RESIDUAL, i]) / groups.norm[w.group[w.block[i]]])
    return largest


@helper
def _find_direction(
    matrix: Any, loss: Any, groups: Groups, w: Workspace, tolerance: float, settled: bool
) -> bool:
    """Solve for Newton's direction and its image. Says whether there is a step to take."""
    _linearize(matrix, groups, w)
    largest = _largest_residual(groups, w)
    if largest <= tolerance / 2:
        return False
    goal = max(tolerance / 4, 0.0 if settled else largest / 20)
    if w.state.explicit:
        _update_factor(w)
    v, places = w.vectors, w.state.places
    residual, search, direction = v[RESIDUAL, :places], v[SEARCH, :places], v[DIRECTION, :places]
    clear(search)
    clear(direction)
    mix(w, STEP, 0.0, 0.0, STEP)
    previous = 1.0
    for iteration in range(20 if w.state.explicit else 200):
        _precondition(w)
        energy = dot(residual, v[SOLVED])
        for i in range(places):
            search[i] = v[SOLVED, i] + energy / previous * search[i]
        _multiply(matrix, loss, w, iteration == 0)
        curvature = dot(search, v[PRODUCT])
        length = energy / max(abs(curvature), 1e-14 * energy, 1e-300)
        for i in range(places):
            direction[i] += length * search[i]
            residual[i] -= length * v[PRODUCT, i]
        mix(w, STEP, 1.0, length, SPARE)
        previous = energy
        w.state.wasted += iteration > 0
        if curvature <= 0 or w.stop[0] or _largest_residual(groups, w) <= goal:
            break
    return True


@inner
def _room(groups: Groups, w: Workspace, block: int) -> tuple[float, float]:
    """How far a block can follow the direction before it hits zero or a bound, and which."""
    first, direction = w.start[block], w.vectors[DIRECTION]
    along = squares = 0.0
    for i in range(first, w.start[block + 1]):
        along += w.coef[i] * direction[i]
        squares += w.coef[i] * w.coef[i]
    if along < 0 and levels(groups, w, block)[0] > 0:
        return -squares / along, 0.0
    wall = (groups.upper if direction[first] > 0 else groups.lower)[w.coordinate[first]]
    return ((wall - w.coef[first]) / direction[first] if direction[first] else math.inf), wall


@helper
def _take_step(matrix: Any, loss: Any, groups: Groups, w: Workspace) -> bool:
    """Move along the direction, only if the objective falls. Says whether a block was stopped.

    The full step comes first, with blocks held at zero or at their bounds. Then comes the
    step to the first such stop, and then halves of it.
    """
    v, places = w.vectors, w.state.places
    nearest = math.inf
    for block in range(w.state.blocks):
        nearest = min(nearest, _room(groups, w, block)[0])
    # A direction of no curvature is so long that rounding would decide on its full step.
    length = 1.0 if nearest > 1e-5 else nearest
    for _ in range(12):
        mix(w, SPARE, 0.0, 0.0, SPARE)
        for block in range(w.state.blocks):
            room, wall = _room(groups, w, block)
            for i in range(w.start[block], w.start[block + 1]):
                v[TRIAL, i] = w.coef[i] + length * v[DIRECTION, i]
                if room <= length:
                    push(matrix, w, SPARE, i, wall - v[TRIAL, i])
                    v[TRIAL, i] = wall
        finish(loss, w, SPARE)
        mix(w, SPARE, 1.0, length, STEP)
        change = penalty_change(groups, w, w.coef, v[TRIAL])
        for i in range(places):
            if w.moving[i]:
                change += (v[TRIAL, i] - w.coef[i]) * (pull(matrix, w, SPARE, i) / 2 - v[SLOPES, i])
        if change <= 0:
            assign(w.coef[:places], v[TRIAL])
            mix(w, SLOPE, 1.0, -1.0, SPARE)
            return nearest <= length
        length = nearest if nearest < length else length / 2
    return False
