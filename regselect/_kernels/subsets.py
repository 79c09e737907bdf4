"""Branch and bound over subsets, for least squares, after Furnival and Wilson (1974).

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
from regselect._kernels.subset_nodes import ALIASED as ALIASED
from regselect._kernels.subset_nodes import DROPPED as DROPPED
from regselect._kernels.subset_nodes import FREE as FREE
from regselect._kernels.subset_nodes import KEPT as KEPT
from regselect._kernels.subset_nodes import (
    Node,
    apply_bounds,
    first_of_widest,
    in_doubt,
    refresh,
    restrict,
    widest_unit,
)
from regselect._kernels.vectors import assign
from regselect._typing import Array

#: The bound is fitted afresh each time the undecided columns shrink by this factor.
REFRESH = 1.25
#: In the place of a rank: an open node, and one that needs new cross-products.
PENDING, DOUBTFUL = -1, -2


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
        size = settle(status, search.needs, slots)
        if size < 0:
            continue
        node, doubtful = restrict(parent, status, search.least_pivot)
        count = node.units.size
        budget -= 500 + count * count
        if doubtful:
            found.append((status, 0.0, DOUBTFUL))
            continue
        if count == 0 or (slots - size <= 2 and widest_unit(node.units) == 1):
            _scan_pairs(node, status, size, search, found)
            continue
        column = first_of_widest(node.units)
        is_due = not node.refreshed or count * REFRESH <= node.refreshed
        if is_due and count <= search.max_rank - node.rank:
            node, column = refresh(node, search.least_pivot)
            budget -= count**3 / 4
        if node.refreshed:
            low, high = max(low - node.rank, 0), min(high - node.rank, count)
            low, high, column = apply_bounds(node, status, size, search.ceilings, low, high, work)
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
def settle(status: Array, needs: Array, max_size: int) -> int:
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


@allocating_helper
def _scan_pairs(node: Node, status: Array, size: int, search: Search, found: list) -> None:
    """Report the kept units alone, with each free column, and with each pair of them."""
    gram, count, ceilings = node.gram, node.units.size, search.ceilings
    slots, least = ceilings.shape[0] - 1 - size, search.least_pivot
    report(status, -1, -1, gram[0, 0], size, node.rank, search, found)
    for i in range(1, count + 1):
        alive, unsure = gram[i, i] > least, in_doubt(gram[i, i], least)
        inverse = 1 / gram[i, i] if alive else 0.0
        rss, rank = gram[0, 0] - gram[0, i] ** 2 * inverse, node.rank + alive
        report(
            status, node.units[i - 1], -1, -1.0 if unsure else rss, size + 1, rank, search, found
        )
        highest = _highest(ceilings, size + 2, node.rank) if slots > 1 else 0.0
        for j in range(i + 1, count + 1 if slots > 1 else 0):
            left = gram[j, j] - gram[i, j] ** 2 * inverse
            product = gram[0, j] - gram[i, j] * gram[0, i] * inverse
            both = rss - product * product / left if left > least else rss
            both = -1.0 if unsure or in_doubt(left, least) else both
            if both <= highest:
                first, second = node.units[i - 1], node.units[j - 1]
                report(status, first, second, both, size + 2, rank + (left > least), search, found)


@allocating_helper
def report(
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
    best, index = search.best[size, rank], min(search.seen[size, rank], search.best.shape[2] - 1)
    if search.seen[size, rank] < best.size or rss < best[index]:
        while index and best[index - 1] > rss:
            best[index], index = best[index - 1], index - 1
        best[index] = rss
    search.seen[size, rank] += 1
    if search.seen[size, rank] >= best.size:
        search.ceilings[size, rank] = min(search.ceilings[size, rank], best[-1] + search.margin)
