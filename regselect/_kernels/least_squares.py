"""The penalized least-squares solver, which serves every family.

Coordinate descent decides which coefficients are zero. Between its sweeps, the Newton steps of
`active_set` solve for all the others at once. See Friedman, Hastie, Hoefling and Tibshirani (2007).
"""

import math

from regselect._kernels.active_set import find_direction, projected_search
from regselect._kernels.columns import Columns
from regselect._kernels.compiler import helper
from regselect._kernels.losses import Loss
from regselect._kernels.quadratic import (
    GRADIENT,
    GRADIENTS,
    SPARE,
    TRIAL,
    add_product,
    block_update,
    combine,
    end_product,
    get_product,
    violation,
)
from regselect._kernels.thresholds import LASSO
from regselect._kernels.vectors import assign
from regselect._kernels.workspace import Groups, Workspace

MAX_SWEEPS = 500
#: A sweep leaves to the next Newton step a block that is off by under this share of the worst.
MINOR = 0.1
#: Sweeps have slowed down once one leaves this share of the worst violation.
SLOW = 0.7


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
            if w.stop[0] or not find_direction(matrix, loss, groups, w, tolerance, settled):
                break
            if not projected_search(matrix, loss, groups, w):
                break
        worst, settled = _sweep(matrix, loss, groups, w, tolerance)
        if worst <= (tolerance if newton else 2 * tolerance) or w.stop[0]:
            return
        newton, previous = newton or worst > SLOW * previous, worst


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
