"""Weighted cross-products of sparse columns, some of which may be full. Each is a row."""

import numpy as np
from scipy import sparse

from regselect._typing import Array


def cross_products(columns: sparse.csr_array, weights: Array) -> Array:
    """The weighted cross-products, as a dense matrix. Columns that are half full go to BLAS."""
    filled = 2 * np.diff(columns.indptr) > len(weights)
    return mixed_products(columns[filled].toarray(), columns[~filled], filled, weights)


def mixed_products(thick: Array, thin: sparse.csr_array, filled: Array, weights: Array) -> Array:
    """The cross-products of dense and sparse columns. ``filled`` marks the dense ones."""
    weighted, products = thick * weights, np.empty((len(filled),) * 2)
    products[np.ix_(filled, filled)] = weighted @ thick.T
    products[np.ix_(~filled, filled)] = mixed = thin @ weighted.T
    products[np.ix_(filled, ~filled)] = mixed.T
    parts = thin.data * weights[thin.indices], thin.indices, thin.indptr
    products[np.ix_(~filled, ~filled)] = (sparse.csr_array(parts, thin.shape) @ thin.T).toarray()
    return products
