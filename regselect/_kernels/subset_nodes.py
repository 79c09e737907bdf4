"""A node of the search over subsets: its matrices, and what its bounds decide."""

import math
from typing import NamedTuple

import numpy as np

from regselect._kernels.compiler import allocating_helper, helper
from regselect._kernels.subset_bounds import (
    apply_gains,
    eliminate,
    fit_diagonal,
    invert,
    leading_copy,
    relax,
    sort_down,
)
from regselect._typing import Array

FREE, KEPT, DROPPED = range(3)
#: The diagonal entry of a column that is known to be aliased. The rest of its row is zero.
ALIASED = -1.0


class Node(NamedTuple):
    """The matrices of the undecided columns. Only their leading rows and columns count."""

    units: Array  # each undecided column's unit
    gram: Array
    inverse: Array  # empty where the columns are not known to be independent
    vectors: Array  # the bound's D and e
    rank: int  # of the kept columns
    refreshed: int  # the number of columns when D was last fitted


@helper
def first_of_widest(units: Array) -> int:
    """The first column of a unit with several, or else the first column."""
    for j in range(1, units.size):
        if units[j] == units[j - 1]:
            return j - 1
    return 0


@helper
def widest_unit(units: Array) -> int:
    widest = run = 1
    for j in range(1, units.size):
        run = run + 1 if units[j] == units[j - 1] else 1
        widest = max(widest, run)
    return widest


@allocating_helper
def _reduce(matrix: Array, units: Array, status: Array, going: int) -> tuple[Array, int]:
    """The matrix of the free columns, with those of one status partialled out, and their rank."""
    order, size, free, rank = np.zeros(units.size + 1, np.uint64), 1, 0, 0
    for wanted in (FREE, going):
        free = size
        for j in range(units.size):
            if status[units[j]] == wanted:
                order[size], size = j + 1, size + 1
    reduced = np.empty((size, size))
    for i in range(size):
        source = matrix[order[i]]
        for j in range(size):
            reduced[i, j] = source[order[j]]
    for pivot in range(size - 1, free - 1, -1):
        rank += eliminate(reduced, pivot)
    return reduced, rank


@allocating_helper
def restrict(parent: Node, status: Array, least_pivot: float) -> tuple[Node, bool]:
    """The node without the columns that ``status`` has decided, and whether it is doubtful."""
    gram, rank = _reduce(parent.gram, parent.units, status, KEPT)
    inverse = parent.inverse
    if parent.refreshed:
        inverse = _reduce(inverse, parent.units, status, DROPPED)[0]
    units, count = np.empty(parent.units.size, np.int64), 0
    vectors = np.empty((2, units.size))
    for j in range(units.size):
        if status[parent.units[j]] == FREE:
            units[count] = parent.units[j]
            vectors[0, count], vectors[1, count] = parent.vectors[0, j], parent.vectors[1, j]
            count += 1
    doubtful = False
    for j in range(1, len(gram) if len(gram) > count + 1 else 0):  # Some column was kept.
        doubtful |= in_doubt(gram[j, j], least_pivot)
    node = Node(units[:count], gram, inverse, vectors, parent.rank + rank, parent.refreshed)
    return node, doubtful


@helper
def in_doubt(pivot: float, least_pivot: float) -> bool:
    return ALIASED / 2 < pivot <= least_pivot


@allocating_helper
def refresh(node: Node, least_pivot: float) -> tuple[Node, int]:
    """Invert afresh and fit a tighter D. Also returns an aliased column, or -1."""
    count = node.units.size
    inverse = leading_copy(node.gram, count + 1)
    aliased = invert(inverse, least_pivot)
    if aliased < 0:
        fit_diagonal(node.gram, inverse, node.vectors[0, :count])
        for j in range(0 if node.refreshed else count):
            node.vectors[1, j] = -inverse[0, j + 1]
    refreshed = count if aliased < 0 else 0
    return Node(node.units, node.gram, inverse, node.vectors, node.rank, refreshed), aliased


@helper
def _fill_ceiling(node: Node, size: int, ceilings: Array, low: int, high: int, out: Array) -> None:
    """The highest ceiling for each count of added columns, over the sizes that it allows."""
    widest, spare = widest_unit(node.units), 0
    for j in range(1, node.units.size):
        spare += node.units[j] == node.units[j - 1]
    most = min(node.units.size - spare, ceilings.shape[0] - 1 - size)
    for count in range(low, high + 1):
        out[count] = -math.inf
        fewest = max((count + widest - 1) // widest, count - spare) if spare else count
        if node.rank + count < ceilings.shape[1]:
            for added in range(fewest, min(count, most) + 1):
                out[count] = max(out[count], ceilings[size + added, node.rank + count])


@helper
def apply_bounds(
    node: Node, status: Array, size: int, ceilings: Array, low: int, high: int, work: Array
) -> tuple[int, int, int]:
    """Narrow the range of added columns, and decide the units that the bounds force.

    Returns the range, and the column to branch on, or -1 if some unit was decided.
    """
    count, inverse = node.units.size, node.inverse
    ceiling, costs, gains, ordered = work[0], work[1, :count], work[2, :count], work[3]
    diagonal, rss = node.vectors[0, :count], -inverse[0, 0]
    _fill_ceiling(node, size, ceilings, low, high, ceiling)
    base = rss
    for j in range(count):
        costs[j] = inverse[0, j + 1] ** 2 / inverse[j + 1, j + 1]
        gains[j] = inverse[0, j + 1] ** 2 * diagonal[j]
        base += gains[j]
    # Dropping several columns costs at least as much as dropping any one of them.
    sort_down(costs, ordered)
    for added in range(low, min(high + 1, count)):
        ceiling[added] = ceiling[added] if rss + ordered[added] <= ceiling[added] else -math.inf
    decided = False
    for attempt in range(2):
        low, high, keep, drop = apply_gains(base, gains, ordered, ceiling, low, high)
        if low > high:
            break
        highest = -math.inf
        for added in range(low, high + 1):
            highest = max(highest, ceiling[added])
        for j in range(count):
            needed, useless = gains[j] > keep or rss + costs[j] > highest, gains[j] < drop
            unit = node.units[j]
            if (needed and (useless or status[unit] == DROPPED)) or (
                useless and status[unit] == KEPT
            ):
                return 1, 0, -1
            if needed or useless:
                status[unit], decided = KEPT if needed else DROPPED, True
        if attempt or decided:
            break
        price = (ceiling[low] - ceiling[high]) / (high - low) if high > low else math.nan
        if not 0 < price < math.inf:
            sort_down(costs, ordered)
            price = ordered[min((low + high) // 2, count - 1)]
        base = relax(node.gram, diagonal, price, node.vectors[1, :count], gains)
    return low, high, -1 if decided or low > high else _most_needed(node, costs)


@helper
def _most_needed(node: Node, costs: Array) -> int:
    """The column to branch on. Among collinear ones, only the relaxation tells which matter."""
    best, highest = 0, -1.0
    for j in range(costs.size):
        need = costs[j] + 3 * node.vectors[1, j] ** 2 * node.gram[j + 1, j + 1]
        if need > highest:
            best, highest = j, need
    return best
