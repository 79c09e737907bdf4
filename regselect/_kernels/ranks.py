"""Counting concordant pairs (Harrell et al. 1982) in n log n time, by Fenwick's (1994) tree."""

import numpy as np

from regselect._kernels.compiler import helper, kernel
from regselect._typing import Array


@helper
def _add(tree: Array, rank: int, weight: float) -> None:
    """Add to a Fenwick tree of weights by rank."""
    index = rank + 1
    while index < tree.size:
        tree[index] += weight
        index += index & -index


@helper
def _below(tree: Array, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def concordant_pairs(
    time: Array, entry: Array, leaving: Array, event: Array, weights: Array, ranks: Array
) -> tuple[float, float]:
    """The weight of the concordant pairs, with ties as halves, and of all comparable pairs.

    Rows come latest first, and censored before failed. ``leaving`` orders them by latest entry.
    """
    tree = np.zeros(time.size + 1)
    concordant = comparable = 0.0
    added = removed = 0
    for i in range(time.size):
        if not event[i]:
            continue
        while time[added] > time[i] or not event[added]:
            _add(tree, ranks[added], weights[added])
            added += 1
        while entry[leaving[removed]] >= time[i]:
            _add(tree, ranks[leaving[removed]], -weights[leaving[removed]])
            removed += 1
        concordant += weights[i] * (_below(tree, ranks[i]) + _below(tree, ranks[i] + 1)) / 2
        comparable += weights[i] * _below(tree, time.size)
    return concordant, comparable
