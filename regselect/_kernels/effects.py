"""Fixed effects: sums over their levels, and the links between those.

``codes`` has a row for each effect, and numbers the levels of all effects together.
"""

import numpy as np

from regselect._kernels.compiler import helper, kernel
from regselect._kernels.vectors import clear
from regselect._typing import Array


@helper
def fill_level_sums(codes: Array, values: Array, out: Array) -> None:
    clear(out)
    for k in range(codes.shape[0]):
        for i in range(values.size):
            out[codes[k, i]] += values[i]


@kernel
def sum_levels(codes: Array, values: Array, out: Array) -> None:
    fill_level_sums(codes, values, out)


@kernel
def add_level_sums(codes: Array, weights: Array, values: Array, origin: float, out: Array) -> None:
    for k in range(codes.shape[0]):
        for i in range(values.size):
            out[codes[k, i]] += weights[i] * (values[i] - origin)


@kernel
def add_effects(codes: Array, effects: Array, values: Array) -> None:
    for k in range(codes.shape[0]):
        for i in range(values.size):
            values[i] += effects[codes[k, i]]


@kernel
def fill_residuals(
    codes: Array, effects: Array, columns: Array, origin: Array, start: int, out: Array
) -> None:
    """Some adjacent rows of each column, less its origin and then its effects."""
    end = start + out.shape[1]
    for j in range(out.shape[0]):
        source, target, own, shift = columns[j, start:end], out[j], effects[j], origin[j]
        for i in range(target.size):
            target[i] = source[i] - shift
        for k in range(codes.shape[0]):
            levels = codes[k, start:end]
            for i in range(target.size):
                target[i] -= own[levels[i]]


@kernel
def add_residual_sums(
    codes: Array,
    effects: Array,
    values: Array,
    origin: float,
    units: Array,
    weights: Array,
    out: Array,
) -> None:
    """Sum by ``units`` the weighted values, less their origin and then their effects."""
    left = np.empty(1024)
    for start in range(0, values.size, left.size):
        rows = slice(start, start + left.size)
        source, own, scales = values[rows], units[rows], weights[rows]
        for i in range(source.size):
            left[i] = source[i] - origin
        for k in range(codes.shape[0]):
            levels = codes[k, rows]
            for i in range(source.size):
                left[i] -= effects[levels[i]]
        for i in range(source.size):
            out[np.uint64(own[i])] += scales[i] * left[i]


@kernel
def look_up(table: Array, labels: Array, out: Array) -> None:
    """numpy's ``take``, without its widened copy of the labels."""
    for i in range(labels.size):
        out[i] = table[labels[i]]


@kernel
def is_nested(labels: Array, clusters: Array, cluster_of: Array) -> bool:
    """Whether no label is in two clusters. ``cluster_of`` begins as -1 for each label."""
    for i in range(labels.size):
        if cluster_of[labels[i]] != clusters[i]:
            if cluster_of[labels[i]] >= 0:
                return False
            cluster_of[labels[i]] = clusters[i]
    return True


@helper
def _head(parents: Array, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@kernel
def join_levels(codes: Array, parents: Array) -> None:
    """Give each level, which starts as its own parent, the lowest one that rows link it to."""
    for k in range(1, codes.shape[0]):
        for i in range(codes.shape[1]):
            if parents[codes[0, i]] != parents[codes[k, i]]:
                a, b = _head(parents, codes[0, i]), _head(parents, codes[k, i])
                parents[max(a, b)] = min(a, b)
    for level in range(parents.size):
        parents[level] = parents[parents[level]]


@kernel
def link_levels(
    codes: Array, weights: Array, places: Array, starts: Array, columns: Array, values: Array
) -> None:
    """Sum the weights by the first effect's level and each other level, as unsorted sparse rows.

    ``starts`` begins as zeros, and ``places``, which has an entry for each other level, as -1.
    """
    first = starts.size - 1
    for i in range(weights.size):
        starts[codes[0, i]] += codes.shape[0] - 1
    for row in range(first):
        starts[row + 1] += starts[row]
    for k in range(1, codes.shape[0]):
        for i in range(weights.size):
            starts[codes[0, i]] -= 1
            place = np.uint32(starts[codes[0, i]])
            columns[place], values[place] = codes[k, i] - first, weights[i]
    count = 0
    for row in range(first):  # Merge the entries of each pair of levels.
        begin, starts[row] = starts[row], count
        for entry in range(begin, starts[row + 1]):
            column, value = np.uint32(columns[entry]), values[entry]
            if places[column] < starts[row]:
                places[column], columns[count], values[count] = count, column, value
                count += 1
            else:
                values[places[column]] += value
    starts[first] = count


@kernel
def subtract_products(
    starts: Array, columns: Array, values: Array, scales: Array, out: Array
) -> None:
    """Subtract ``C' diag(scales) C`` for sparse rows C, each pair on one side of the diagonal."""
    for row in range(scales.size):
        for a in range(starts[row], starts[row + 1]):
            scaled, target = scales[row] * values[a], out[columns[a]]
            for b in range(starts[row], a + np.uint32(1)):
                target[columns[b]] -= scaled * values[b]
