"""Branch and bound over subsets, for a likelihood with one linear predictor.

Nodes and ceilings are those of `subsets`, with the loss in the place of the residual sum of
squares. A node's *floor* is a loss that none of its subsets can get below. It comes from the fit
of every unit that the node has not dropped, which goes only as far as it takes to settle the node.
"""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.chain_rule import begin_at, fill_gradient, fill_hessian
from regselect._kernels.columns import Dense
from regselect._kernels.compiler import allocating_helper, by_reference, helper, kernel
from regselect._kernels.loss_bounds import UNKNOWN, Expansion, least_rise, take_newton_step
from regselect._kernels.losses import evaluate
from regselect._kernels.newton import CONVERGED, FAILED, MAX_EVALUATIONS, RUNAWAY
from regselect._kernels.subset_splits import (
    Likelihood,
    Stack,
    Work,
    count_of,
    fill_ceilings,
    fill_coefficients,
    push_additions,
    push_drops,
)
from regselect._kernels.subsets import DROPPED, FREE, KEPT, Search, report, settle
from regselect._kernels.vectors import add_combination, add_scaled, assign
from regselect._typing import Array

#: The outcome of a fit that stopped because its floor said enough.
BOUNDED = FAILED + 1
#: A node is split once its loss is known to within this. Its children's bounds need no more.
ROUGH_LOSS = 1.0


@kernel
def explore(
    likelihood: Likelihood,
    expansion: Expansion,
    work: Work,
    search: Search,
    budget: int,
    stack: Stack,
    statuses: Array,
    fits: Array,
    coefs: Array,
) -> tuple[int, int]:
    """Search below the first node of the stack, depth first, for a budget of fits.

    The subsets found go in ``statuses``, and their losses and ranks in ``fits``. That of a fit
    that failed is minus infinity. Its row of ``coefs`` begins with NaN unless it converged.
    Returns the numbers of subsets and of open nodes.
    """
    model, w, ceilings = by_reference(likelihood), by_reference(work), search.ceilings
    status, subset = stack.statuses[0].copy(), stack.statuses[0].copy()
    found = [(statuses[0], 0.0, 0) for _ in range(0)]
    top = 1
    while 0 < top < len(stack.floors) - status.size and budget and len(found) < len(fits):
        top -= 1
        assign(status, stack.statuses[top])
        size, floor = settle(status, search.needs, len(ceilings) - 1), stack.floors[top]
        ceiling = fill_ceilings(ceilings, model.widths, status, w.by_added)
        if size < 0 or floor > ceiling or ceiling == -math.inf:
            continue
        # With room for just one more unit, the kept ones are the better fit to start from.
        adding = size + 2 == len(ceilings) and count_of(status, FREE) > 1
        for unit in range(status.size):
            subset[unit] = (DROPPED if adding else KEPT) if status[unit] == FREE else status[unit]
        e = by_reference(_expansion_of(model, expansion, subset))
        size, rank = count_of(subset, KEPT), e.columns.size - model.first
        own = ceilings[size, rank] if size < len(ceilings) and rank < ceilings.shape[1] else -np.inf
        goals = own, math.inf if adding else ceiling
        for start in (stack.starts[top], model.cold):
            value, least, outcome = _fit(model, e, w, start, floor, goals)
            # From a far start, a loss of unknown shape may have stalled on a plateau.
            if not (outcome == FAILED or (outcome == RUNAWAY and e.shape == UNKNOWN)):
                break
        if least <= own:
            if outcome == CONVERGED:
                fill_coefficients(e, coefs[len(found)])
            else:
                coefs[len(found), 0] = math.nan
            loss = -math.inf if outcome == FAILED else least
            report(subset, -1, -1, loss, size, rank, search, found)
        if adding:
            top = push_additions(e, status, subset, floor, stack, top)
        elif least <= ceiling:
            fit = value, least, outcome != FAILED and e.shape != UNKNOWN
            top = push_drops(model, e, w, status, fit, ceilings, stack, top)
        budget = 0 if model.stop[0] else budget - 1
    for k in range(len(found)):
        assign(statuses[k], found[k][0])
        fits[k, 0], fits[k, 1] = found[k][1], found[k][2]
    return len(found), top


@allocating_helper
def _expansion_of(model: Likelihood, room: Expansion, subset: Array) -> Expansion:
    """The leading part of an expansion, with the columns of a subset."""
    count = place = model.first
    assign(room.columns[:count], model.live)
    for unit in range(subset.size):
        for _ in range(model.widths[unit]):
            if subset[unit] == KEPT:
                room.columns[count], count = model.live[place], count + 1
            place += 1
    columns, coef, step = room.columns[:count], room.coef[:count], room.step[:count]
    rows = room.curvature, room.fitted, room.shape, room.no_gain
    scratch = room.by_row, room.by_column, room.squares
    return Expansion(room.values, columns, coef, step, room.move, room.factor, *rows, *scratch)


@helper
def _fit(
    model: Likelihood, e: Expansion, w: Work, start: Array, floor: float, goals: tuple[float, float]
) -> tuple[float, float, int]:
    """Newton's method. Returns the loss, its floor, and the outcome.

    ``goals`` are the ceilings of this subset and of its node. The fit stops once its floor is
    above both, or is above the first and close to the loss.
    """
    (own, ceiling), (short_step, no_gain, separated) = goals, model.limits
    old, gradient = w.vectors[0, : e.coef.size], w.vectors[1, : e.coef.size]
    matrix, outputs = Dense(e.values), w.outputs[: e.coef.size]
    for j in range(old.size):  # The start is a step from the null model, which it has to beat.
        old[j] = model.cold[e.columns[j]]
        e.step[j] = start[e.columns[j]] - old[j]
    best, gain, length = model.cold_loss, math.inf, 1.0
    for _ in range(MAX_EVALUATIONS):
        if length < tol.SHORTEST_STEP or model.stop[0]:
            break
        assign(e.coef, old)
        add_scaled(e.coef, length, e.step)
        begin_at(model.offset, w.eta[0])
        add_combination(w.eta[0], e.coef, e.values, e.columns)
        value = evaluate(model.loss, w.eta, w.at)
        if not value <= best + tol.LOSS_ROUNDING * abs(best) + no_gain / 100:
            length /= 2
            continue
        fill_hessian(matrix, model.loss, w.at, e.columns, outputs, 0, w.batch, w.hessian)
        fill_gradient(matrix, e.columns, outputs, w.at.score, gradient)
        best, last_gain, gain, length = value, gain, take_newton_step(e, w.hessian, gradient), 1.0
        if value < separated:
            return value, 0.0, RUNAWAY
        if _is_within(e.move, short_step):
            return value, value - gain, CONVERGED
        if last_gain / 10 < gain <= no_gain:
            return value, max(floor, value - gain), RUNAWAY
        wanted = ceiling if value - gain > ceiling else max(own, value - ROUGH_LOSS)
        if e.shape != UNKNOWN and value - gain > wanted:
            floor = max(floor, value + least_rise(e, wanted - value))
        if floor > wanted:
            return value, floor, BOUNDED
        assign(old, e.coef)
    return best, floor, FAILED


@helper
def _is_within(move: Array, limit: float) -> bool:
    within = 0
    for i in range(move.size):
        within += abs(move[i]) <= limit
    return within == move.size
