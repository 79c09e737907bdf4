"""A QR factorization that follows a search as columns come and go."""

from copy import copy

import numpy as np
from scipy.linalg import blas

from regselect._kernels.tolerances import TINY
from regselect._typing import Array
from regselect.solvers.linalg import (
    Aliasing,
    drop_aliased,
    invert_upper,
    solve_upper,
    triangle,
    upper,
)

#: A step that leaves less than this share of the residual has lost digits, and is redone by QR.
NEAR_PERFECT = 1e-4


class Projection:
    """Columns and responses, rotated so that the leading rows span the ``members``.

    The rows below hold what the members leave unexplained, of every column at once.
    """

    def __init__(self, stacked: Array, aliasing: Aliasing) -> None:
        """``stacked`` has a row for each column, and then for each response."""
        self.width, self.aliasing = len(aliasing.own), aliasing
        #: The columns as they were at first. It is never edited.
        self.factor = triangle(stacked) if stacked.shape[1] > 2 * len(stacked) else stacked.T
        self._reset()

    def _reset(self) -> None:
        self.rotated = np.array(self.factor, order="C")
        self.members: list[int] = []
        self.aliased: list[int] = []

    def fresh(self) -> "Projection":
        """One with no members, which shares nothing that can change with this one."""
        other = copy(self)
        other._reset()
        return other

    def move_to(self, columns: Array) -> None:
        """Make some columns the current ones."""
        wanted = set(columns.tolist())
        if leaving := [k for k, column in enumerate(self.members) if column not in wanted]:
            first, end = leaving[0], len(self.members)
            self.members = [column for column in self.members if column in wanted]
            block = self.rotated[first:end]
            block[:] = np.linalg.qr(block[:, self.members[first:]], mode="complete")[0].T @ block
        self.aliased = [j for j in sorted(wanted.difference(self.members)) if not self._add(j)]

    def explains(self, column: int, length: float) -> bool:
        """Whether a column is aliased, when the members leave this length of it."""
        if length > self.aliasing.doubt[column]:
            return False
        if length <= self.aliasing.own[column]:
            return True
        if length > self._borderline(np.array([column]))[0]:
            return False
        return self.fit(np.sort([*self.members, column]))[1] <= len(self.members)

    def _borderline(self, columns: Array) -> Array:
        """Well above the rounding that each of some columns takes on from the members."""
        rows = self.rotated[: len(self.members)]
        coef = solve_upper(rows[:, self.members], rows[:, columns])
        return 10 * (self.aliasing.rounding[self.members] @ np.abs(coef))

    def _add(self, column: int) -> bool:
        """Reflect a column onto the next row, unless it is aliased."""
        rest = self.rotated[len(self.members) :]
        mirror = rest[:, column].copy()
        length = np.sqrt(mirror @ mirror)
        if self.explains(column, length):
            return False
        mirror[0] += np.copysign(length, mirror[0])
        blas.dger(-1 / (length * abs(mirror[0])), mirror @ rest, mirror, a=rest.T, overwrite_a=True)
        rest[1:, column] = 0.0
        self.members.append(column)
        return True

    def fit(self, columns: Array) -> tuple[Array, int]:
        """The residual cross-products and the rank of any columns, from a QR of their own."""
        chosen = np.concatenate([columns, np.arange(self.width, self.factor.shape[1])])
        root, kept = drop_aliased(triangle(self.factor.T[chosen]), self.aliasing[columns])
        rest = root[len(kept) :, len(kept) :]
        return rest.T @ rest, len(kept)

    def after_adding(self, blocks: Array) -> tuple[Array, Array]:
        """The residual cross-products and the rank after adding each row of ``blocks``."""
        rest = self.rotated[len(self.members) :]
        basis: list[Array] = []
        y = rest[:, self.width :]
        after, ranks = y.T @ y, np.full(len(blocks), len(self.members))
        least, doubtful = NEAR_PERFECT * after.trace(), np.zeros(len(blocks), dtype=bool)
        for place, columns in enumerate(blocks.T, 1):
            vectors = rest.take(columns, axis=1)
            for earlier in 2 * basis:
                vectors -= earlier * np.einsum("ij,ij->j", earlier, vectors)
            lengths = np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
            alive = lengths > self.aliasing.own[columns]
            short = alive & (lengths <= self.aliasing.doubt[columns])
            if not basis and np.count_nonzero(short):
                short &= lengths <= self._borderline(columns)
            doubtful |= short
            units = alive / np.maximum(lengths, TINY)
            along = vectors.T @ y * units[:, None]
            after = after - along[:, :, None] * along[:, None, :]
            ranks += alive
            if place < blocks.shape[1]:
                basis.append(vectors * units)
        doubtful |= after.trace(axis1=1, axis2=2) < least
        for k in doubtful.nonzero()[0]:
            after[k], ranks[k] = self.fit(np.sort([*self.members, *blocks[k]]))
        return after, ranks

    def after_dropping(self, blocks: Array) -> tuple[Array, Array]:
        """The same after dropping each row of ``blocks``."""
        if self.aliased:  # An aliased column may take the place of the one that leaves.
            current = np.sort(self.members + self.aliased)
            fits = [self.fit(np.setdiff1d(current, block)) for block in blocks]
            return np.array([fit[0] for fit in fits]), np.array([fit[1] for fit in fits])
        count, places = len(self.members), np.zeros(self.width, dtype=int)
        places[self.members] = np.arange(count)
        freed = invert_upper(upper(self.rotated[:count, self.members]))[places[blocks]]
        if blocks.shape[1] == 1:
            freed /= np.sqrt((freed**2).sum(axis=2, keepdims=True))
        else:
            freed = np.linalg.qr(freed.transpose(0, 2, 1))[0].transpose(0, 2, 1)
        lost, rest = freed @ self.rotated[:count, self.width :], self.rotated[count:, self.width :]
        ranks = np.full(len(blocks), count - blocks.shape[1])
        return rest.T @ rest + lost.transpose(0, 2, 1) @ lost, ranks
