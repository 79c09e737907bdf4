"""The scaling that a peer needs done first, and its undoing."""

from collections.abc import Callable

import numpy as np


def standardize(
    x: np.ndarray, weights: np.ndarray | None = None, size: int = 1
) -> tuple[np.ndarray, Callable[[np.ndarray, np.ndarray], np.ndarray]]:
    """Centre the columns and make each group of ``size`` orthonormal.

    Also returns a function from intercepts and slopes (a row for each alpha) to coefficients
    in the original units: by alpha, output and column, with the intercept first.
    """
    n, p = x.shape
    share = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    mean = share @ x
    z = x - mean
    if size == 1:
        inverse = np.einsum("ij,ij,i->j", z, z, share).reshape(p, 1, 1) ** -0.5
        z *= inverse.ravel()
    else:
        blocks = z.T.reshape(-1, size, n)
        inverse = np.linalg.inv(np.linalg.cholesky((blocks * share) @ blocks.transpose(0, 2, 1)))
        z = (inverse @ blocks).reshape(p, n).T

    def restore(intercepts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        slopes = np.einsum("agi,gij->agj", slopes.reshape(len(slopes), -1, size), inverse)
        slopes = slopes.reshape(-1, p)
        return np.column_stack([intercepts - slopes @ mean, slopes])[:, None]

    return z, restore
