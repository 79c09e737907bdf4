"""Newton steps on the active set, where the penalized quadratic model is smooth.

The direction comes from preconditioned conjugate gradients (Hestenes and Stiefel 1952). The step
along it holds each block that reaches zero or a bound.
"""

import math

from regselect._kernels import tolerances as tol
from regselect._kernels.columns import Columns
from regselect._kernels.compiler import helper, inner
from regselect._kernels.losses import Loss
from regselect._kernels.preconditioner import precondition, update_factor
from regselect._kernels.quadratic import (
    DIAGONAL,
    DIRECTION,
    GRADIENT,
    GRADIENTS,
    PACKED,
    PRODUCT,
    RADIAL,
    RESIDUAL,
    SEARCH,
    SOLVED,
    SPARE,
    STEP,
    TRIAL,
    add_product,
    block_size,
    combine,
    end_product,
    get_product,
    multiply_triangle,
    penalty_change,
    strengths,
    whole_row,
)
from regselect._kernels.thresholds import penalty_at
from regselect._kernels.vectors import assign, clear, dot
from regselect._kernels.workspace import Groups, Workspace

#: A curvature below this share of its terms has lost digits that matter.
CANCELLED = 1e-4
#: The most iterations of conjugate gradients: with a Cholesky factor, and without one.
MAX_FACTORED, MAX_UNFACTORED = 20, 200
#: The most lengths of a step that are tried.
MAX_LENGTHS = 12


@helper
def _linearize(matrix: Columns, groups: Groups, w: Workspace) -> None:
    """Mark the active set, where the objective is smooth, and take its derivatives."""
    v = w.vectors
    for block in range(w.state.blocks):
        first, end = w.start[block], w.start[block + 1]
        l1, l2 = strengths(groups, w, block)
        size = block_size(w, block, w.coef)
        shrink = bend = damping = 0.0
        if size:
            _, rise, bend = penalty_at(groups.kind, groups.gamma, l1, size)
            shrink = rise / size
        # Near separation, a curvature is a small difference of large terms. Damping keeps their
        # rounding from bending a flat direction, such as that of all the classes' intercepts.
        terms = w.state.max_curvature * groups.norm[w.group[block]] ** 2
        if l1 == 0 and w.curvature[block] < CANCELLED * terms:
            damping = tol.CURVATURE_FLOOR * terms
        for i in range(first, end):
            coef, coordinate = w.coef[i], w.coordinate[i]
            free = groups.lower[coordinate] < coef < groups.upper[coordinate]
            w.active[i] = free and (size > 0 or l1 == 0)
            v[GRADIENTS, i] = get_product(matrix, w, GRADIENT, i) if w.active[i] else 0.0
            v[RESIDUAL, i] = v[GRADIENTS, i] - (l2 + shrink) * coef if w.active[i] else 0.0
            alone = end - first == 1 or size == 0
            v[DIAGONAL, i] = l2 + damping + (bend if alone else shrink)
            v[RADIAL, i] = 0.0 if alone else math.sqrt(shrink - bend) * coef / size


@helper
def _hessian_product(matrix: Columns, loss: Loss, w: Workspace, first: bool) -> None:
    """Multiply the search direction by the Hessian of the whole objective."""
    v = w.vectors
    combine(w, SPARE, 0.0, 0.0, SPARE)
    mostly_factored = w.state.stored and 2 * w.state.factored > w.state.n_coefs
    # The first direction came from a solve with the factor, which gives most of the product.
    if mostly_factored and first and w.state.unshifted:
        for i in range(w.state.n_coefs):
            if w.active[i]:
                w.products[SPARE, i] = v[RESIDUAL, i]
            else:
                row = w.hessian[whole_row(w, i), : w.state.n_coefs]
                w.products[SPARE, i] = dot(row, v[SEARCH])
    elif mostly_factored or w.state.triangular:
        multiply_triangle(w, v[SEARCH], w.products[SPARE])
    else:
        for i in range(w.state.n_coefs):
            if w.active[i]:
                add_product(matrix, w, SPARE, i, v[SEARCH, i])
    end_product(loss, w, SPARE)
    for block in range(w.state.blocks):
        along = 0.0
        for i in range(w.start[block], w.start[block + 1]):
            along += v[RADIAL, i] * v[SEARCH, i]
        for i in range(w.start[block], w.start[block + 1]):
            bent = v[DIAGONAL, i] * v[SEARCH, i] - along * v[RADIAL, i]
            v[PRODUCT, i] = get_product(matrix, w, SPARE, i) + bent if w.active[i] else 0.0


@helper
def _largest_residual(groups: Groups, w: Workspace) -> float:
    largest = 0.0
    for i in range(w.state.n_coefs):
        largest = max(largest, abs(w.vectors[RESIDUAL, i]) / groups.norm[w.group[w.block[i]]])
    return largest


@helper
def find_direction(
    matrix: Columns, loss: Loss, groups: Groups, w: Workspace, tolerance: float, settled: bool
) -> bool:
    """Solve for Newton's direction and its Hessian product. Says if there is a step to take."""
    _linearize(matrix, groups, w)
    largest = _largest_residual(groups, w)
    if largest <= tolerance / 2:
        return False
    goal = max(tolerance / 4, 0.0 if settled else largest / 20)
    if w.state.stored:
        update_factor(w)
    v, n_coefs = w.vectors, w.state.n_coefs
    residual, search, direction = v[RESIDUAL, :n_coefs], v[SEARCH, :n_coefs], v[DIRECTION, :n_coefs]
    clear(search)
    clear(direction)
    combine(w, STEP, 0.0, 0.0, STEP)
    previous = 1.0
    for iteration in range(MAX_FACTORED if w.state.stored else MAX_UNFACTORED):
        precondition(w)
        energy = dot(residual, v[SOLVED])
        for i in range(n_coefs):
            search[i] = v[SOLVED, i] + energy / previous * search[i]
        _hessian_product(matrix, loss, w, iteration == 0)
        curvature = dot(search, v[PRODUCT])
        length = energy / max(abs(curvature), tol.CURVATURE_FLOOR * energy, tol.TINY)
        for i in range(n_coefs):
            direction[i] += length * search[i]
            residual[i] -= length * v[PRODUCT, i]
        combine(w, STEP, 1.0, length, SPARE)
        previous = energy
        w.state.wasted += iteration > 0
        if curvature <= 0 or w.stop[0] or _largest_residual(groups, w) <= goal:
            break
    return True


@inner
def _step_to_bound(groups: Groups, w: Workspace, block: int) -> tuple[float, float]:
    """How far a block can follow the direction before it hits zero or a bound, and which."""
    first, direction = w.start[block], w.vectors[DIRECTION]
    along = squares = 0.0
    for i in range(first, w.start[block + 1]):
        along += w.coef[i] * direction[i]
        squares += w.coef[i] * w.coef[i]
    if along < 0 and strengths(groups, w, block)[0] > 0:
        return -squares / along, 0.0
    limit = (groups.upper if direction[first] > 0 else groups.lower)[w.coordinate[first]]
    return ((limit - w.coef[first]) / direction[first] if direction[first] else math.inf), limit


@helper
def projected_search(matrix: Columns, loss: Loss, groups: Groups, w: Workspace) -> bool:
    """Move along the direction, only if the objective falls. Says whether a block was stopped.

    The full step comes first, with blocks held at zero or at their bounds. Then comes the
    step to the first such stop, and then halves of it.
    """
    v, n_coefs = w.vectors, w.state.n_coefs
    nearest, rooms, limits = math.inf, v[SOLVED], v[PACKED]
    for block in range(w.state.blocks):
        rooms[block], limits[block] = _step_to_bound(groups, w, block)
        nearest = min(nearest, rooms[block])
    length = 1.0 if nearest > tol.FLAT_DIRECTION else nearest
    for _ in range(MAX_LENGTHS):
        combine(w, SPARE, 0.0, 0.0, SPARE)
        for block in range(w.state.blocks):
            room, limit = rooms[block], limits[block]
            for i in range(w.start[block], w.start[block + 1]):
                v[TRIAL, i] = w.coef[i] + length * v[DIRECTION, i]
                if room <= length:
                    add_product(matrix, w, SPARE, i, limit - v[TRIAL, i])
                    v[TRIAL, i] = limit
        end_product(loss, w, SPARE)
        combine(w, SPARE, 1.0, length, STEP)
        change = penalty_change(groups, w, w.coef, v[TRIAL])
        for i in range(n_coefs):
            if w.active[i]:
                change += (v[TRIAL, i] - w.coef[i]) * (
                    get_product(matrix, w, SPARE, i) / 2 - v[GRADIENTS, i]
                )
        if change <= 0:
            assign(w.coef[:n_coefs], v[TRIAL])
            combine(w, GRADIENT, 1.0, -1.0, SPARE)
            return nearest <= length
        length = nearest if nearest < length else length / 2
    return False
