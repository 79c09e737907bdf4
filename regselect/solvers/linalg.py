"""QR factors, and the rank that they reveal."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from regselect._threads import LONG_JOB, interruptible, thread_map
from regselect._typing import Array

#: The most columns that an unpenalized fit may have, beside those of its largest factor.
MAX_COLUMNS = 10_000
#: The rows in a block of a tall matrix.
BLOCK_ROWS = 4096
#: Up to this many entries, a factorization gains nothing from blocks of columns.
FEW_ENTRIES = 6000

_ABOVE = ~np.tri(128, k=-1, dtype=bool)


def triangle(columns: Array) -> Array:
    """The R of a QR factorization. ``columns`` has one in each row, and is overwritten."""
    size = min(columns.shape)
    if size == 0:
        return np.zeros((0, len(columns)))
    work = columns.size * size / 500
    slender = len(columns) <= 32 and columns.shape[1] >= BLOCK_ROWS
    if columns.size > FEW_ENTRIES and work < LONG_JOB and not slender:
        # This routine is then the faster, but it holds the GIL.
        packed = lapack.dgeqrt(min(size, 32 if size > 64 else 8), columns.T, overwrite_a=True)[0]
    else:
        packed = interruptible(lambda: lapack.dgeqrf(columns.T, 64 * len(columns), True)[0], work)
    return upper(packed[:size])


def upper(matrix: Array) -> Array:
    """``np.triu``, which on a small matrix spends most of its time on the mask."""
    if max(matrix.shape) > len(_ABOVE):
        return np.triu(matrix)
    return np.where(_ABOVE[: len(matrix), : matrix.shape[1]], matrix, 0.0)


def weighted_triangle(parts: list[Array], root_weights: Array) -> Array:
    """`triangle` of some stacks of columns, with weighted rows. It leaves them as they are.

    Very many rows are factorized in blocks that stay in the cache (Demmel and others 2012).
    """

    def factorize(start: int, count: int) -> Array:
        stacked = np.vstack([part[:, start : start + count] for part in parts])
        stacked *= root_weights[start : start + count]
        return triangle(stacked)

    rows, width = len(root_weights), sum(map(len, parts))
    if rows * width < LONG_JOB or 20 * width > BLOCK_ROWS:
        return factorize(0, rows)
    roots = thread_map(lambda at: factorize(at, BLOCK_ROWS), range(0, rows, BLOCK_ROWS), rows)
    return triangle(np.vstack(roots).T.copy())


def solve_upper(root: Array, right: Array, transposed: bool = False) -> Array:
    return lapack.dtrtrs(root, right, trans=transposed)[0] if root.size else np.zeros(right.shape)


def invert_upper(root: Array) -> Array:
    return lapack.dtrtri(root)[0] if root.size else root


@dataclass(frozen=True)
class Aliasing:
    """The rule of every fit and search: a column is aliased if only rounding is left of it.

    That is its own rounding, or what it takes on from the columns that explain it, in
    proportion to their coefficients. A column that plays no part in that changes nothing.
    """

    #: For each column, the length at which what is left of it counts as nothing.
    own: Array
    #: The length of each column's rounding error.
    rounding: Array
    #: Where less than this is left of a column, it may be the rounding of others.
    doubt: Array

    def __getitem__(self, columns: Array) -> "Aliasing":
        return Aliasing(self.own[columns], self.rounding[columns], self.doubt[columns])

    def is_rounding(self, length: float, column: int, combination: Array) -> bool:
        """Whether a column is aliased, given the combination that leaves least of it."""
        return bool(length <= max(self.own[column], np.linalg.norm(self.rounding * combination)))

    def first(self, root: Array, columns: Array) -> int | None:
        """The place of the first aliased column, in the R factor of some columns."""
        pivots = np.abs(root.diagonal()[: len(columns)])
        columns = columns[: len(pivots)]
        if not np.count_nonzero(pivots <= self.doubt[columns]):
            return None
        small = np.flatnonzero(pivots <= self.own[columns])
        end = small[0] if small.size else len(pivots)
        taken_on = self.rounding[columns[:end], None] * invert_upper(root[:end, :end])
        small = np.concatenate([np.flatnonzero((taken_on**2).sum(axis=0) >= 1), small])
        return int(small[0]) if small.size else None


def drop_aliased(root: Array, aliasing: Aliasing) -> tuple[Array, Array]:
    """Take out of an R factor each column that the earlier ones explain.

    Columns past those of ``aliasing`` are responses, and stay. Returns the factor, and the
    positions of the columns that are left.
    """
    kept = np.arange(len(aliasing.own))
    while (first := aliasing.first(root, kept)) is not None:
        rest = triangle(root[first:, first + 1 :].T.copy())
        root = np.delete(root, first, axis=1)[: first + len(rest)]
        root[first:, first:] = rest
        kept = np.delete(kept, first)
    if len(kept) > len(root):  # Columns past the number of rows have nothing left.
        return np.delete(root, np.arange(len(root), len(kept)), axis=1), kept[: len(root)]
    return root, kept
