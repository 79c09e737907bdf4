"""Square matrices with a row for each level of a factor, held as a sparse part and a thin one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from regselect._typing import Array, Matrix, dense
from regselect.design.layout import Layout

#: Rows are made dense about this many entries (16 MB) at a time.
BATCH_ENTRIES = 2 * 10**6


def batches(rows: int, width: int) -> Iterator[slice]:
    step = BATCH_ENTRIES // max(width, 1) + 1
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    scaled = matrix * factors[:, None]
    return scaled.tocsr() if sparse.issparse(scaled) else scaled


@dataclass(frozen=True)
class Factored:
    """The symmetric matrix ``core + left @ right.T + right @ left.T``, with a sparse core.

    Its ``unknown`` rows and columns are NaN. ``np.asarray`` gives the whole of it.
    """

    core: Matrix
    left: Array
    right: Array
    unknown: Array

    def __len__(self) -> int:
        return len(self.unknown)

    def __mul__(self, factor: float) -> "Factored":
        return replace(self, core=self.core * factor, left=self.left * factor)

    def __getitem__(self, mesh: tuple[Array, ...]) -> Array:
        """The block at ``np.ix_(rows, columns)``."""
        rows, columns = (index.ravel() for index in mesh)
        block = self.left[rows] @ self.right[columns].T
        block += self.right[rows] @ self.left[columns].T
        block += dense(self.core[rows][:, columns])
        block[self.unknown[rows]] = block[:, self.unknown[columns]] = np.nan
        return block

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self[(np.arange(len(self)),) * 2]

    def diagonal(self) -> Array:
        values = self.core.diagonal() + 2 * np.einsum("jk,jk->j", self.left, self.right)
        return np.where(self.unknown, np.nan, np.maximum(values, 0.0))

    def mapped(self, change: Matrix) -> "Factored":
        """``change @ self @ change.T``, for a sparse matrix."""
        core = sparse.csc_array(change @ self.core @ change.T)
        unknown = abs(change) @ self.unknown > 0
        return Factored(core, change @ self.left, change @ self.right, unknown)

    def forms(self, rows: Matrix) -> Array:
        """x'Ax for each row, which may lack the last columns. What is unknown counts as zero."""
        known = self.mapped(sparse.diags_array(1.0 * ~self.unknown).tocsr()[: rows.shape[1]])
        rows, found = sparse.csr_array(rows), []
        width = self.left.shape[1] + np.diff(known.core.indptr).max(initial=0)
        for part in (rows[some] for some in batches(rows.shape[0], width)):
            thin = np.einsum("ik,ik->i", part @ known.left, part @ known.right)
            found.append(2 * thin + ((part @ known.core) * part).sum(axis=1))
        return np.concatenate(found)


def without(matrix: Array | Factored, unknown: Array) -> Array | Factored:
    """A covariance with NaN in some rows and columns. A dense one is overwritten."""
    if isinstance(matrix, Factored):
        return replace(matrix, unknown=unknown)
    matrix[unknown] = matrix[:, unknown] = np.nan
    return matrix


def to_user(matrix: Array | Factored, layout: Layout) -> Array | Factored:
    """A covariance in the user's order and units."""
    if not isinstance(matrix, Factored):
        return layout.square_to_user(matrix)
    places = np.arange(len(matrix))
    order, units = layout.to_user(places, 0).astype(int), layout.to_user(np.ones(len(places)))
    return matrix.mapped(sparse.csr_array((units, (places, order))))


def quadratic_forms(rows: Matrix, matrix: Array | Factored) -> Array:
    """x'Ax for each row, which may lack the last columns. NaN in A counts as zero."""
    if isinstance(matrix, Factored):
        return matrix.forms(rows)
    height, width = rows.shape
    known = np.nan_to_num(matrix[:width, :width])
    rows = rows.tocsr() if sparse.issparse(rows) else rows
    parts = (rows[some] for some in batches(height, width))
    return np.concatenate([(part * (part @ known)).sum(axis=1) for part in parts])


@dataclass(frozen=True)
class FactoredRoot:
    """An inverse information that is ``diag(diagonal) + thin @ thin.T`` in some basis.

    ``back`` takes that basis to the user's parameters. ``np.asarray`` gives a dense square
    root for those, in which what is not identified has a row of NaN.
    """

    diagonal: Array
    thin: Array
    back: Matrix

    def __len__(self) -> int:
        return int(self.back.shape[0])

    @property
    def unknown(self) -> Array:
        return abs(self.back).sum(axis=1) == 0

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        block = np.flatnonzero(self.diagonal)
        own = dense(self.back[:, block]) * np.sqrt(self.diagonal[block])
        root = np.hstack([own, self.back @ self.thin])
        root[self.unknown] = np.nan
        return root

    def solve(self, vector: Array) -> Array:
        return self.diagonal * vector + self.thin @ (vector @ self.thin)

    def widened(self, direction: Array) -> "FactoredRoot":
        """With the outer product of a vector added."""
        return replace(self, thin=np.column_stack([self.thin, direction]))

    def bordered(self, mixed: Array, own: float) -> "FactoredRoot":
        """With one more parameter, given its information. NaN leaves it unknown."""
        along = self.solve(mixed)
        spare = own - mixed @ along
        back = sparse.block_diag([self.back, [[float(spare > 0)]]], format="csc")
        thin = np.pad(self.thin, [(0, 1), (0, 0)])
        wider = FactoredRoot(np.append(self.diagonal, 0.0), thin, sparse.csc_array(back))
        return wider.widened(np.append(-along, 1.0) / np.sqrt(spare)) if spare > 0 else wider

    def inverse(self) -> Factored:
        """The inverse information, in the basis."""
        core = sparse.diags_array(self.diagonal).tocsc()
        return Factored(core, self.thin / 2, self.thin, np.zeros(len(self.thin), dtype=bool))

    def sandwich(self, meat: Matrix) -> Factored:
        """A sparse matrix between two inverse informations, all in the basis."""
        bread, half = self.inverse(), meat @ self.thin
        left = bread.core @ half + self.thin @ (self.thin.T @ half) / 2
        return replace(bread, core=bread.core @ meat @ bread.core, left=left)
