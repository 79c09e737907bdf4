"""How a node of the search over a likelihood's subsets is split, and which children are spared."""

import math
from typing import NamedTuple

from regselect._kernels.compiler import helper
from regselect._kernels.loss_bounds import (
    Expansion,
    fill_covariance,
    least_rise_without,
    pull_to_zero,
    step_without,
)
from regselect._kernels.losses import Derivatives, Loss
from regselect._kernels.subset_nodes import DROPPED, FREE, KEPT
from regselect._kernels.vectors import assign, clear
from regselect._typing import Array

#: A standardized coefficient of such a variance is running away, and its Wald statistic is void.
ENDLESS_VARIANCE = 1e7


class Likelihood(NamedTuple):
    """What is fitted. Coefficients here have an entry for each column of the matrix."""

    loss: Loss
    offset: Array
    live: Array  # the columns that are of any use: the intercept, and then unit after unit
    first: int  # 1 if there is an intercept
    widths: Array  # each unit's number of live columns
    cold: Array  # the coefficients of the null model
    cold_loss: float
    limits: tuple[float, float, float]  # those of `maximize_likelihood`
    stop: Array


class Stack(NamedTuple):
    """The open nodes, each with a warm start."""

    statuses: Array
    starts: Array
    floors: Array


class Work(NamedTuple):
    """Scratch, for one thread."""

    at: Derivatives
    eta: Array
    batch: Array
    hessian: Array
    outputs: Array  # zeros
    vectors: Array  # two, by column
    need: Array  # by unit: its Wald statistic,
    places: Array  # and where its columns begin in the fit
    order: Array  # the free units, the most needed first
    block: Array  # some places in the fit
    by_added: Array  # the ceiling for each number of free units that a subset has


@helper
def count_of(status: Array, wanted: int) -> int:
    count = 0
    for unit in range(status.size):
        count += status[unit] == wanted
    return count


@helper
def fill_ceilings(ceilings: Array, widths: Array, status: Array, out: Array) -> float:
    """A node's ceiling for each number of added units, over their ranks. Returns the highest."""
    size = rank = free = empty = spare = 0
    for unit in range(status.size):
        if status[unit] == KEPT:
            size, rank = size + 1, rank + widths[unit]
        elif status[unit] == FREE:
            free, empty = free + 1, empty + (widths[unit] == 0)
            spare += max(widths[unit] - 1, 0)
    highest = -math.inf
    for added in range(free + 1):
        end = (
            min(rank + added + spare + 1, ceilings.shape[1]) if size + added < len(ceilings) else 0
        )
        out[added] = -math.inf
        for total in range(rank + max(added - empty, 0), end):
            out[added] = max(out[added], ceilings[size + added, total])
        highest = max(highest, out[added])
    return highest


@helper
def fill_coefficients(e: Expansion, out: Array) -> None:
    """Where Newton's step ends, for every column of the matrix."""
    clear(out)
    for j in range(e.columns.size):
        out[e.columns[j]] = e.coef[j] + e.step[j]


@helper
def _push(stack: Stack, top: int, status: Array, floor: float, e: Expansion) -> None:
    """Put a node on the stack, to start where Newton's step ends."""
    assign(stack.statuses[top], status)
    stack.floors[top] = floor
    fill_coefficients(e, stack.starts[top])


@helper
def push_additions(
    e: Expansion, status: Array, kept: Array, floor: float, stack: Stack, top: int
) -> int:
    """Open the subset of the kept units with each free one. Returns the stack's new height."""
    for unit in range(status.size):
        if status[unit] == FREE:
            _push(stack, top, kept, floor, e)
            stack.statuses[top, unit], top = KEPT, top + 1
    return top


@helper
def _add_unit(model: Likelihood, w: Work, unit: int, size: int) -> int:
    """Put a unit's places after the first ``size`` of the block. Returns its new size."""
    for j in range(model.widths[unit]):
        w.block[size + j] = w.places[unit] + j
    return size + model.widths[unit]


@helper
def _order_units(model: Likelihood, e: Expansion, w: Work, status: Array) -> int:
    """Fill in the places, covariances and order of the free units. Returns how many there are."""
    place, count = model.first, 0
    for unit in range(status.size):
        w.places[unit] = place
        place += model.widths[unit] * (status[unit] != DROPPED)
        if status[unit] != FREE:
            continue
        variance = 0.0
        for j in range(w.places[unit], place):
            variance = max(variance, fill_covariance(e, j))
        wald = pull_to_zero(e, w.block[: _add_unit(model, w, unit, 0)])[0]
        w.need[unit], index = wald if variance < ENDLESS_VARIANCE else math.inf, count
        while index and w.need[w.order[index - 1]] < w.need[unit]:
            w.order[index], index = w.order[index - 1], index - 1
        w.order[index], count = unit, count + 1
    return count


@helper
def _is_hopeless(
    model: Likelihood, e: Expansion, w: Work, units: Array, value: float, floor: float
) -> bool:
    """Whether no subset matters that lacks the first of some units, and has any of the others.

    Deal the others into q + 1 hands. A subset with q of them lacks one hand altogether, and so
    is bounded by the fit without that hand. Wald statistics tell first if a proof is worth trying.
    """
    for proving in range(2):
        for added in range(units.size):
            wanted = w.by_added[added] - value
            for hand in range(added + 1 if floor <= w.by_added[added] > -math.inf else 0):
                size = _add_unit(model, w, units[0], 0)
                for k in range(1 + hand, units.size, added + 1):
                    size = _add_unit(model, w, units[k], size)
                block = w.block[:size]
                rise = (
                    least_rise_without(e, block, wanted)
                    if proving
                    else pull_to_zero(e, block)[1] / 2
                )
                if not rise > wanted:
                    return False
    return True


@helper
def push_drops(
    model: Likelihood,
    e: Expansion,
    w: Work,
    status: Array,
    fit: tuple[float, float, bool],
    ceilings: Array,
    stack: Stack,
    top: int,
) -> int:
    """Split a node by the first unit that it drops, with the most needed units first.

    ``fit`` holds the loss, its floor, and whether the expansion gives bounds.
    """
    (value, floor, has_bounds), step = fit, w.vectors[0, : e.coef.size]
    order = w.order[: _order_units(model, e, w, status)]
    for k in range(order.size):
        status[order[k]] = DROPPED
        is_open = floor <= fill_ceilings(ceilings, model.widths, status, w.by_added) > -math.inf
        if is_open and not (has_bounds and _is_hopeless(model, e, w, order[k:], value, floor)):
            block = w.block[: _add_unit(model, w, order[k], 0)]
            pull_to_zero(e, block)
            step_without(e, block, step)
            _push(stack, top, status, floor, e)
            for j in range(step.size):
                stack.starts[top, e.columns[j]] += step[j]
            top += 1
        status[order[k]] = KEPT
    return top
