"""Branch and bound over subsets, for least squares.

A *unit* is a term or a column. A node gives each unit a status, and stands for every subset
with the kept units and without the dropped ones. ``ceilings[size, rank]`` is the residual
sum of squares that a subset has to beat in order to matter.

Cross-products cannot tell a small pivot from none. So nothing is judged aliased here: a node or
a subset with such a pivot goes back to the caller, which has a QR factorization.
"""

import math
from typing import NamedTuple

import numpy as np

from regselect._kernels.compiler import allocating_helper, helper, kernel
from regselect._kernels.subset_bounds import (
    apply_gains,
    eliminate,
    fit_diagonal,
    invert,
    leading_copy,
    relax,
    sort_down,
)
from regselect._kernels.vectors import assign
from regselect._typing import Array

FREE, KEPT, DROPPED = range(3)
#: The bound is fitted afresh each time the undecided columns shrink by this factor.
REFRESH = 1.25
#: The diagonal entry of a column that is known to be aliased. The rest of its row is zero.
ALIASED = -1.0
#: In the place of a rank: an open node, and one that needs new cross-products.
PENDING, DOUBTFUL = -1, -2


class Node(NamedTuple):
    """The matrices of the undecided columns. Only their leading rows and columns count."""

    units: Array  # each undecided column's unit
    gram: Array
    inverse: Array  # empty where the columns are not known to be independent
    vectors: Array  # the bound's D and e
    rank: int  # of the kept columns
    refreshed: int  # the number of columns when D was last fitted


class Search(NamedTuple):
    needs: Array  # pairs of an interaction and one of its margins
    ceilings: Array
    margin: float  # the rounding error of a residual sum of squares
    least_pivot: float  # the smallest that can be trusted
    max_rank: int
    seen: Array  # by size and rank: how many subsets have been reported,
    best: Array  # and the least of their residual sums of squares, if there is room


@helper
def close(status: Array, needs: Array) -> bool:
    """Keep the margins of kept units, and drop what needs dropped ones. Says if that can be."""
    for k in range(needs.shape[0]):
        child, parent = needs[k, 0], needs[k, 1]
        if status[child] == KEPT:
            if status[parent] == DROPPED:
                return False
            status[parent] = KEPT
        elif status[parent] == DROPPED:
            status[child] = DROPPED
    return True


@kernel
def explore(
    gram: Array,
    units: Array,
    rank: int,
    start: Array,
    search: Search,
    budget: float,
    statuses: Array,
    fits: Array,
) -> int:
    """Search below one node, depth first, until the budget of arithmetic is spent.

    The subsets found and the nodes left open go in ``statuses``, and their RSS and ranks in
    ``fits``. A doubtful subset has a negative RSS. Returns how many rows that needs.

    It returns no array: making one for Python would turn a Ctrl-C into a SystemError.
    """
    root = Node(units, gram, np.empty((0, 0)), np.zeros((2, units.size)), rank, 0)
    stack = [(root, start.copy(), 0, rank + units.size)]
    found = [(start, 0.0, 0) for _ in range(0)]
    work, slots = np.empty((4, units.size + 2)), search.ceilings.shape[0] - 1
    while stack and budget > 0 and 2 * len(found) < len(fits):
        parent, status, low, high = stack.pop()
        size = _settle(status, search.needs, slots)
        if size < 0:
            continue
        node, doubtful = _restrict(parent, status, search.least_pivot)
        count = node.units.size
        budget -= 500 + count * count
        if doubtful:
            found.append((status, 0.0, DOUBTFUL))
            continue
        if count == 0 or (slots - size <= 2 and _widest(node.units) == 1):
            _scan_pairs(node, status, size, search, found)
            continue
        column = _first_of_widest(node.units)
        if count <= search.max_rank - node.rank and count * REFRESH <= (
            node.refreshed or 9 * count
        ):
            node, column = _refresh(node, search.least_pivot)
            budget -= count**3 / 4
        if node.refreshed:
            low, high = max(low - node.rank, 0), min(high - node.rank, count)
            low, high, column = _bound(node, status, size, search.ceilings, low, high, work)
            if low > high:
                continue
            low, high = low + node.rank, high + node.rank
        if column >= 0:
            without = status.copy()
            without[node.units[column]], status[node.units[column]] = DROPPED, KEPT
            stack.append((node, without, low, high))
        stack.append((node, status, low, high))
    for k in range(len(stack)):
        found.append((stack[k][1], 0.0, PENDING))
    for k in range(min(len(found), len(fits))):
        assign(statuses[k], found[k][0])
        fits[k, 0], fits[k, 1] = found[k][1], found[k][2]
    return len(found)


@helper
def _settle(status: Array, needs: Array, max_size: int) -> int:
    """Draw the consequences of a status. Returns the number of kept units, or -1."""
    size = 0
    allowed = close(status, needs)
    for unit in range(status.size):
        size += status[unit] == KEPT
    for unit in range(status.size if size == max_size else 0):
        status[unit] = KEPT if status[unit] == KEPT else DROPPED
    return size if allowed and size <= max_size else -1


@helper
def _highest(ceilings: Array, size: int, rank: int) -> float:
    highest = -math.inf
    for i in range(size, ceilings.shape[0]):
        for j in range(rank, ceilings.shape[1]):
            highest = max(highest, ceilings[i, j])
    return highest


@helper
def _first_of_widest(units: Array) -> int:
    """The first column of a unit with several, or else the first column."""
    for j in range(1, units.size):
        if units[j] == units[j - 1]:
            return j - 1
    return 0


@helper
def _widest(units: Array) -> int:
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
def _restrict(parent: Node, status: Array, least_pivot: float) -> tuple[Node, bool]:
    """The node without the columns that ``status`` has decided, and whether it is doubtful."""
    gram, rank = _reduce(parent.gram, parent.units, status, KEPT)
    inverse = parent.inverse
    if parent.refreshed:
        inverse = _reduce(inverse, parent.units, status, DROPPED)[0]
    units, vectors, count = (
        np.empty(parent.units.size, np.int64),
        np.empty((2, parent.units.size)),
        0,
    )
    for j in range(units.size):
        if status[parent.units[j]] == FREE:
            units[count] = parent.units[j]
            vectors[0, count], vectors[1, count] = parent.vectors[0, j], parent.vectors[1, j]
            count += 1
    doubtful = False
    for j in range(1, len(gram) if len(gram) > count + 1 else 0):  # Some column was kept.
        doubtful |= _in_doubt(gram[j, j], least_pivot)
    node = Node(units[:count], gram, inverse, vectors, parent.rank + rank, parent.refreshed)
    return node, doubtful


@helper
def _in_doubt(pivot: float, least_pivot: float) -> bool:
    return ALIASED / 2 < pivot <= least_pivot


@allocating_helper
def _refresh(node: Node, least_pivot: float) -> tuple[Node, int]:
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
    widest, spare = _widest(node.units), 0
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
def _bound(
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


@allocating_helper
def _scan_pairs(node: Node, status: Array, size: int, search: Search, found: list) -> None:
    """Report the kept units alone, with each free column, and with each pair of them."""
    gram, count, ceilings = node.gram, node.units.size, search.ceilings
    slots, least = ceilings.shape[0] - 1 - size, search.least_pivot
    _report(status, -1, -1, gram[0, 0], size, node.rank, search, found)
    for i in range(1, count + 1):
        alive, unsure = gram[i, i] > least, _in_doubt(gram[i, i], least)
        inverse = 1 / gram[i, i] if alive else 0.0
        rss, rank = gram[0, 0] - gram[0, i] ** 2 * inverse, node.rank + alive
        _report(
            status, node.units[i - 1], -1, -1.0 if unsure else rss, size + 1, rank, search, found
        )
        highest = _highest(ceilings, size + 2, node.rank) if slots > 1 else 0.0
        for j in range(i + 1, count + 1 if slots > 1 else 0):
            left = gram[j, j] - gram[i, j] ** 2 * inverse
            product = gram[0, j] - gram[i, j] * gram[0, i] * inverse
            both = rss - product * product / left if left > least else rss
            both = -1.0 if unsure or _in_doubt(left, least) else both
            if both <= highest:
                first, second = node.units[i - 1], node.units[j - 1]
                _report(status, first, second, both, size + 2, rank + (left > least), search, found)


@allocating_helper
def _report(
    status: Array,
    first: int,
    second: int,
    rss: float,
    size: int,
    rank: int,
    search: Search,
    found: list,
) -> None:
    """Note a subset, if it matters. Enough of one size and rank lower the ceiling there."""
    if rank >= search.ceilings.shape[1] or rss > search.ceilings[size, rank]:
        return
    subset = status.copy()
    for unit in range(subset.size):
        subset[unit] = KEPT if status[unit] == KEPT or unit in (first, second) else DROPPED
    if not close(subset, search.needs):
        return
    found.append((subset, rss, rank))
    if rss < 0 or search.best.size == 0:
        return
    best, place = search.best[size, rank], min(search.seen[size, rank], search.best.shape[2] - 1)
    if search.seen[size, rank] < best.size or rss < best[place]:
        while place and best[place - 1] > rss:
            best[place], place = best[place - 1], place - 1
        best[place] = rss
    search.seen[size, rank] += 1
    if search.seen[size, rank] >= best.size:
        search.ceilings[size, rank] = min(search.ceilings[size, rank], best[-1] + search.margin)
