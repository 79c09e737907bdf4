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
    products[np.ix_(~filled, ~filled)] = (
        thin @ sparse.diags_array(weights, dtype=float) @ thin.T
    ).toarray()
    return products


def wavelets(
    columns: sparse.csr_array, shares: Array, means: Array
) -> tuple[sparse.csr_array, Array]:
    """An orthonormal basis of columns with no row in common, less their means, and its weights.

    These are unbalanced Haar wavelets (Girardi and Sweldens 1997): a row is in about log2 of
    them. Only the first can be full. Directions that are missing get zeros.
    """
    squares = columns**2 @ shares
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
        weights[np.r_[0, first]] = weights[np.r_[first, 0]]
    basis = sparse.csr_array(weights) @ columns
    top = sparse.csr_array(basis[:1].toarray() - weights[0] @ means)
    if used.size and not weights[0].any():  # The columns sum to a constant: take the least weights.
        idle = np.divide(means, squares, out=np.zeros(len(means)), where=squares > 0)
        weights -= np.outer(weights @ idle, idle / (idle @ idle))
    return sparse.vstack([top, basis[1:]], format="csr"), weights.T
