"""Rows in groups of about equal weight, by which a cloud of points is summed up."""

import numpy as np

from regselect._typing import Array


def by_rank(values: Array, weights: Array, count: int) -> Array:
    """Each row's group, from the lowest values up. Values equal but for rounding stay together."""
    ties = np.unique(values.astype(np.float32), return_inverse=True)[1]
    totals = np.bincount(ties, weights)
    middles = (totals.cumsum() - totals / 2) / totals.sum()
    return np.unique((middles * count).astype(int), return_inverse=True)[1][ties]


def means(groups: Array, values: Array, weights: Array) -> Array:
    return np.bincount(groups, values * weights) / np.bincount(groups, weights)
