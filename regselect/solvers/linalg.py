"""QR factors, and the rank that they reveal."""

import numpy as np
from scipy.linalg import lapack

from regselect._threads import LONG_JOB, interruptible
from regselect._typing import Array


def triangle(columns: Array) -> Array:
    """The R of a QR factorization. ``columns`` has one in each row, and is overwritten."""
    size = min(columns.shape)
    if size == 0:
        return np.zeros((0, len(columns)))
    work = columns.size * size / 500
    if work < LONG_JOB:  # This routine is the faster, but it holds the GIL.
        packed = lapack.dgeqrt(min(size, 32), columns.T, overwrite_a=True)[0]
    else:
        packed = interruptible(lambda: lapack.dgeqrf(columns.T, 64 * len(columns), True)[0], work)
    return np.triu(packed[:size])


def solve_upper(root: Array, right: Array, transposed: bool = False) -> Array:
    return lapack.dtrtrs(root, right, trans=transposed)[0] if root.size else np.zeros(right.shape)


def invert_upper(root: Array) -> Array:
    return lapack.dtrtri(root)[0] if root.size else root


def whitening(columns: Array, margins: int, floor: float) -> Array:
    """Weights that make some columns orthonormal, and free of the first ``margins`` of them.

    ``columns`` has one in each row, and is overwritten. Directions below ``floor`` get zeros.
    """
    root, partial = triangle(columns), np.eye(len(columns))[:, margins:]
    if margins:
        partial[:margins] = -np.linalg.lstsq(root[:, :margins], root[:, margins:], 1e-12)[0]
    _, sizes, axes = np.linalg.svd(root @ partial)
    rank, weights = np.count_nonzero(sizes > floor), np.zeros_like(partial)
    weights[:, :rank] = partial @ axes[:rank].T / sizes[:rank]
    return weights


def drop_aliased(root: Array, tolerances: Array) -> tuple[Array, Array]:
    """Take out of an R factor each column that the earlier ones explain.

    Columns past the last tolerance are responses, and stay. Returns the factor, and the
    positions of the columns that are left.
    """
    kept = np.arange(len(tolerances))
    while True:
        pivots = np.abs(root.diagonal()[: len(kept)])
        small = np.flatnonzero(pivots <= tolerances[kept[: len(pivots)]])
        if not small.size:
            break
        first = small[0]
        rest = triangle(root[first:, first + 1 :].T.copy())
        root = np.delete(root, first, axis=1)[: first + len(rest)]
        root[first:, first:] = rest
        kept = np.delete(kept, first)
    surplus = np.arange(len(root), len(kept))
    return (
        (np.delete(root, surplus, axis=1), np.delete(kept, surplus))
        if surplus.size
        else (root, kept)
    )
