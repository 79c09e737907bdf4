"""An approximate inverse of the Hessian on the active set.

Where the Hessian is stored, it is a Cholesky factor that follows the active set, and that is exact
for the lasso. Otherwise each block is solved by itself.
"""

from regselect._kernels import cholesky
from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper
from regselect._kernels.quadratic import (
    DIAGONAL,
    PACKED,
    RADIAL,
    RESIDUAL,
    SEARCH,
    SOLVED,
    whole_row,
)
from regselect._kernels.vectors import clear, dot
from regselect._kernels.workspace import Workspace


@helper
def update_factor(w: Workspace) -> None:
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
def precondition(w: Workspace) -> None:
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
