"""Weighted sums over the rows, of dense or sparse columns. Each column is a row of its array."""

import numpy as np
from scipy import sparse

from regselect._products import cross_products
from regselect._typing import Array, Matrix


def summing(units: Array, weights: Array, count: int | None = None) -> sparse.csc_array:
    """The matrix that takes weighted sums over the rows of each unit."""
    shape = (count or int(units.max()) + 1, len(units))
    return sparse.csc_array((weights, units, np.arange(len(units) + 1)), shape=shape)


def tallied(values: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values, and the weight of each."""
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.bincount(which, weights)


def weighted_products(columns: Matrix, weights: Array) -> Array:
    """The weighted cross-products of some columns."""
    if sparse.issparse(columns):
        return cross_products(sparse.csr_array(columns), weights)
    if (weights >= 0).all():  # A matrix times its own transpose takes half the work.
        scaled = columns * np.sqrt(weights)
        return scaled @ scaled.T
    return (columns * weights) @ columns.T


def bordered(inner: Array, columns: Matrix, extras: list[tuple[Array, Array]]) -> Array:
    """The information of some columns' coefficients, and then of the extra parameters."""
    mixed, own = map(np.array, zip(*extras))
    border = columns @ mixed.T
    return np.block([[inner, border], [border.T, own]])
