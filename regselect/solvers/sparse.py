"""Linear algebra on sparse columns, some of which may be full. Each is a row of its array."""

import numpy as np
from scipy import sparse

from regselect._kernels.columns import Sparse
from regselect._typing import Array

#: Columns that alias the constant leave it no more than this share of its squared length.
LEAST_SHARE = 1e-11


def suits_products(width: int, entries: int) -> bool:
    """Whether a pass over the cross-products costs no more than a few over the columns."""
    return width**2 <= 4 * entries


def centre_full(matrix: Sparse, rows: int, shifts: Array) -> Array:
    """Put the full ones of the last columns in order, and shift them. Returns which they are."""
    starts = matrix.starts[-len(shifts) - 1 :]
    full = np.diff(starts) == rows
    for j in np.flatnonzero(full):
        values, places = (part[starts[j] : starts[j + 1]] for part in matrix[:2])
        if (places[1:] < places[:-1]).any():
            values[places], places[:] = values.copy(), np.arange(rows)
        values -= shifts[j]
    return full


def cross_products(columns: sparse.csr_array, weights: Array) -> Array:
    """The weighted cross-products, as a dense matrix. Columns that are half full go to BLAS."""
    filled = 2 * np.diff(columns.indptr) > len(weights)
    thick, thin = columns[filled].toarray(), columns[~filled]
    weighted, products = thick * weights, np.empty((len(filled),) * 2)
    products[np.ix_(filled, filled)] = weighted @ thick.T
    products[np.ix_(~filled, filled)] = mixed = thin @ weighted.T
    products[np.ix_(filled, ~filled)] = mixed.T
    products[np.ix_(~filled, ~filled)] = (thin @ sparse.diags_array(weights) @ thin.T).toarray()
    return products


def wavelets(squares: Array, means: Array) -> Array:
    """Weights that make columns with no row in common orthonormal, once they are centred.

    These are unbalanced Haar wavelets (Girardi and Sweldens 1997): a row is in about log2 of
    them. Only the first has a mean to be taken out. Directions that are missing get zeros.
    """
    weights, used = np.zeros((len(squares),) * 2), np.flatnonzero(squares)
    weights[used, used] = squares[used] ** -0.5
    along = means * weights.diagonal()
    while len(used) > 1:
        for left, right in zip(used[::2], used[1::2]):
            if length := np.hypot(along[left], along[right]):
                cos, sin = along[left] / length, along[right] / length
                weights[[left, right]] = [[cos, sin], [-sin, cos]] @ weights[[left, right]]
                along[left] = length
        used = used[::2]
    for first in used:
        spare = 1 - along[first] ** 2
        weights[first] *= spare**-0.5 if spare > LEAST_SHARE else 0.0
        weights[[0, first]] = weights[[first, 0]]
    return weights.T
