"""The penalized least-squares solver, which serves every family.

Coordinate descent decides which coefficients are zero. Between its sweeps, Newton steps
solve for all the others at once, by conjugate gradients. Where the Hessian is stored, an
updated Cholesky factor preconditions them, and for the lasso it makes one iteration exact.
See Friedman, Hastie, Hoefling and Tibshirani (2007), and Hestenes and Stiefel (1952).
"""

import math

from regselect._kernels import cholesky
from regselect._kernels import tolerances as tol
from regselect._kernels.columns import Columns
from regselect._kernels.compiler import helper, inner
from regselect._kernels.losses import Loss
from regselect._kernels.quadratic import (
    GRADIENT,
    SPARE,
    STEP,
    add_product,
    block_size,
    block_update,
    combine,
    end_product,
    get_product,
    multiply_triangle,
    penalty_change,
    strengths,
    violation,
    whole_row,
)
from regselect._kernels.thresholds import LASSO, penalty_at
from regselect._kernels.vectors import assign, clear, dot
from regselect._kernels.workspace import Groups, Workspace

MAX_SWEEPS = 500
#: A sweep leaves to the next Newton step a block that is off by under this share of the worst.
MINOR = 0.1
#: A curvature below this share of its terms has lost digits that matter.
CANCELLED = 1e-4

# The rows of ``Workspace.vectors``, by coefficient. On a block, the penalty's Hessian is
# ``diag(DIAGONAL) - outer(RADIAL, RADIAL)``. From SEARCH on, the rows also serve as scratch.
GRADIENTS, TRIAL, DIAGONAL, RADIAL, RESIDUAL, SEARCH, PRODUCT, DIRECTION, SOLVED, PACKED = range(10)


@helper
def inner_solve(
    matrix: Columns, loss: Loss, groups: Groups, w: Workspace, tolerance: float
) -> None:
    """Minimize the quadratic model plus the penalty over the working set."""
    assign(w.old_coef[: w.state.n_coefs], w.coef)
    if w.state.stored:
        assign(w.products[GRADIENT, : w.state.n_coefs], w.gradient)
    else:
        for k in range(w.eta.shape[0]):
            assign(w.row_products[GRADIENT, k], w.current.score[k])
    # Without a stored Hessian, Newton steps pay only once the sweeps have slowed down.
    settled, newton, previous = False, w.state.stored, math.inf
    # A concave model's far minimum need not lie downhill. The end of a single round does.
    for _ in range(1 if w.state.stalled else MAX_SWEEPS):
        # Solve roughly while the support still changes. Each blocked step shrinks it.
        for _ in range(w.state.n_coefs * newton):
            if w.stop[0] or not _conjugate_gradients(matrix, loss, groups, w, tolerance, settled):
                break
            if not _projected_search(matrix, loss, groups, w):
                break
        worst, settled = _sweep(matrix, loss, groups, w, tolerance)
        if worst <= (tolerance if newton else 2 * tolerance) or w.stop[0]:
            return
        newton, previous = newton or worst > 0.7 * previous, worst


@helper
def _sweep(
    matrix: Columns, loss: Loss, groups: Groups, w: Workspace, tolerance: float
) -> tuple[float, bool]:
    """Update each block that is not optimal. Returns the worst, and if the support held."""
    gradient, trial = w.vectors[GRADIENTS], w.vectors[TRIAL]
    worst, settled, defers = 0.0, True, w.state.stored and groups.kind == LASSO
    combine(w, SPARE, 0.0, 1.0, GRADIENT)
    for block in range(w.state.blocks):
        first, end = w.start[block], w.start[block + 1]
        for i in range(first, end):
            gradient[i] = get_product(matrix, w, SPARE, i)
        distance = violation(groups, w, block, gradient, trial)
        worst = max(worst, distance)
        minor = defers and w.coef[first] != 0 and distance < MINOR * worst
        if distance > tolerance and not minor:
            block_update(groups, w, block, gradient, trial)
            settled = settled and (w.coef[first] == 0) == (trial[first] == 0)
            for i in range(first, end):
                add_product(matrix, w, SPARE, i, w.coef[i] - trial[i])
                w.coef[i] = trial[i]
    if worst > tolerance:
        combine(w, SPARE, 1.0, -1.0, GRADIENT)
        end_product(loss, w, SPARE)
        combine(w, GRADIENT, 1.0, 1.0, SPARE)
    return worst, settled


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
def _update_factor(w: Workspace) -> None:
    """Make the factor's columns the active set. Start afresh once its age has cost enough."""
    state, v = w.state, w.vectors
    if state.wasted > 2 + state.factored // 16:
        state.factored = state.wasted = 0
    for k in range(state.factored - 1, -1, -1):
        if not w.active[w.support[k]]:
            cholesky.remove(w.factor, w.support[: state.factored], k)
            state.factored -= 1
    known, end = v[SOLVED, : state.n_coefs], state.factored
    clear(known)
    for k in range(state.factored):
        known[w.support[k]] = 1.0
    for i in range(state.n_coefs):
        if w.active[i] and not known[i]:
            w.support[end], end = i, end + 1
    state.unshifted = state.unshifted or state.factored == 0
    while state.factored < end:
        _append_columns(w, min(end - state.factored, 4))


@helper
def _append_columns(w: Workspace, count: int) -> None:
    """Add up to four more members of the support to the factor, in one pass over it."""
    v, old = w.vectors, w.state.factored
    for new in range(count):
        # Only the convex part of the penalty goes in, so that the factor exists.
        i, products = w.support[old + new], v[SEARCH + new]
        radial = v[RADIAL, w.start[w.block[i]] : w.start[w.block[i] + 1]]
        diagonal = max(v[DIAGONAL, i], 0.0)
        share = v[RADIAL, i] * diagonal / max(dot(radial, radial), diagonal, tol.TINY)
        row = w.hessian[whole_row(w, i)]
        for k in range(old + new + 1):
            j = w.support[k]
            products[k] = row[j] - (w.block[j] == w.block[i]) * share * v[RADIAL, j]
        products[old + new] += diagonal
        w.state.unshifted = w.state.unshifted and diagonal == 0
    for k in range(0, old, 4):
        if count == 4:
            cholesky.eliminate_tile(w.factor, k, v[SEARCH:], old)
        else:
            for new in range(count):
                cholesky.eliminate_four(w.factor, k, v[SEARCH + new, :old])
    for new in range(count):
        products = v[SEARCH + new, : old + new]
        for other in range(new):
            products[old + other] -= dot(products[:old], v[SEARCH + other])
        pivot = cholesky.append(w.factor, products, v[SEARCH + new, old + new], old)
        w.state.unshifted = w.state.unshifted and pivot > tol.WEAK_PIVOT
    w.state.factored += count


@helper
def _precondition(w: Workspace) -> None:
    """Solve with the factor or, without one, by blocks. A norm does not bend along its radius."""
    v = w.vectors
    if w.state.stored:
        packed = v[PACKED, : w.state.factored]
        for k in range(packed.size):
            packed[k] = v[RESIDUAL, w.support[k]]
        cholesky.solve(w.factor, packed)
        clear(v[SOLVED, : w.state.n_coefs])
        for k in range(packed.size):
            v[SOLVED, w.support[k]] = packed[k]
        return
    for block in range(w.state.blocks):
        first, end = w.start[block], w.start[block + 1]
        across, along, squares = w.curvature[block] + max(v[DIAGONAL, first], 0.0), 0.0, 0.0
        for i in range(first, end):
            along += v[RADIAL, i] * v[RESIDUAL, i]
            squares += v[RADIAL, i] * v[RADIAL, i]
        if along:
            along /= max(across - squares, w.curvature[block])
        for i in range(first, end):
            v[SOLVED, i] = (v[RESIDUAL, i] + along * v[RADIAL, i]) / across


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
def _conjugate_gradients(
    matrix: Columns, loss: Loss, groups: Groups, w: Workspace, tolerance: float, settled: bool
) -> bool:
    """Solve for Newton's direction and its Hessian product. Says if there is a step to take."""
    _linearize(matrix, groups, w)
    largest = _largest_residual(groups, w)
    if largest <= tolerance / 2:
        return False
    goal = max(tolerance / 4, 0.0 if settled else largest / 20)
    if w.state.stored:
        _update_factor(w)
    v, n_coefs = w.vectors, w.state.n_coefs
    residual, search, direction = v[RESIDUAL, :n_coefs], v[SEARCH, :n_coefs], v[DIRECTION, :n_coefs]
    clear(search)
    clear(direction)
    combine(w, STEP, 0.0, 0.0, STEP)
    previous = 1.0
    for iteration in range(20 if w.state.stored else 200):
        _precondition(w)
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
def _projected_search(matrix: Columns, loss: Loss, groups: Groups, w: Workspace) -> bool:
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
    for _ in range(12):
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
