"""A square matrix with the weighted cross-products of what fixed effects leave of some columns."""

import numpy as np

from regselect._typing import Array
from regselect.effects.residuals import Residuals, SparseResiduals
from regselect.solvers.linalg import triangle
from regselect.solvers.sparse_factor import Trusted

#: So many sparse columns that are nearly collinear may be made dense together.
MOST_DOUBTFUL = 16


def swept_factor(x: Residuals, y: Residuals) -> Array:
    """The factor of some columns and then the responses, which shows aliasing as QR does."""
    if isinstance(x, SparseResiduals):
        trusted = Trusted.of(x.rough_products(), np.sqrt(x.whole_products.diagonal()))
        if len(trusted.doubtful) <= MOST_DOUBTFUL:
            left = y.block(slice(0, y.rows))
            return trusted.completed(x.shifted, left, x.sweep.weights, x.sweep.residuals)
    return _by_blocks(x, y)


def _by_blocks(x: Residuals, y: Residuals) -> Array:
    def factorize(rows: slice) -> Array:
        stacked = np.empty((x.width + y.width, rows.stop - rows.start))
        x.block(rows, stacked[: x.width])
        y.block(rows, stacked[x.width :])
        if ((weights := x.sweep.weights[rows]) != 1).any():
            stacked *= np.sqrt(weights)
        return triangle(stacked)

    return x.each_block(factorize, lambda roots: triangle(np.vstack(roots).T.copy()))
