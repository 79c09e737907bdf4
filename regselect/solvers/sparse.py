"""Linear algebra on sparse columns, some of which may be full. Each is a row of its array."""

import numpy as np
from scipy import sparse

from regselect._kernels.by_rows import count_rows, index_rows
from regselect._kernels.columns import Columns, Crossed, Dense, Sparse
from regselect._kernels.packed import Packed
from regselect._products import cross_products
from regselect._typing import Array, Matrix
from regselect.solvers.linalg import triangle

#: Cross-products are right to this share of their diagonal, so adding it keeps them positive.
DAMPING = 1e-14
#: Past this many products for each entry, a Hessian is not worth building row by row.
MAX_PAIRS = 50
#: Rows of one length are read quicker. They are padded to it, if that is so little more.
MAX_PADDING = 1.25
#: The index of the rows names each column in two bytes.
MAX_INDEXED = 2**16


def suits_products(width: int, entries: int) -> bool:
    """Whether a pass over the cross-products costs no more than a few over the columns."""
    return width**2 <= 4 * entries


def as_array(matrix: Columns, rows: int) -> Matrix:
    """The kernels' columns, as the rows of a dense or sparse array that shares their memory.

    `Crossed` ones have to be an index of `Sparse` ones.
    """
    if isinstance(matrix, Dense):
        return matrix.values
    if isinstance(matrix, Crossed):
        values, places, spans, _ = matrix.by_column
        matrix = Sparse(values, places, np.append(0, spans[:, 1]).astype(np.uint32))
    values, places, starts = matrix
    parts = values, places.view(np.int32), starts.view(np.int32)
    return sparse.csr_array(parts, shape=(len(starts) - 1, rows))


def borrowed(values: sparse.csc_array, empty: int) -> Sparse:
    """A model's own columns, after some empty ones. They are copied only if they are untidy."""
    values = sparse.csc_array(values)
    values = values if values.has_sorted_indices else values.sorted_indices()
    rows = values.indices.astype(np.int32, copy=False).view(np.uint32)
    starts = np.append([0] * empty, values.indptr).astype(np.uint32)
    return Sparse(np.require(values.data, float, "C"), rows, starts)


def suits_rows(matrix: Packed) -> bool:
    """Whether columns are so tall, and rows so short, that the Hessian is cheap by row."""
    width, entries = len(matrix.spans), int(matrix.counts.sum())
    if width >= min(matrix.height, MAX_INDEXED) or not suits_products(width, entries):
        return False
    count_rows(matrix.some(~matrix.full), counts := np.zeros(matrix.height, np.uint32))
    return bool(np.einsum("i,i", counts, counts, dtype=float) <= MAX_PAIRS * entries)


def indexed(matrix: Sparse, rows: int) -> Sparse | Crossed:
    """The same columns, with an index of their rows if that pays."""
    return crossed(Packed.of(*matrix, rows)) or matrix


def crossed(matrix: Packed) -> Crossed | None:
    """Columns with an index of their rows, unless that does not pay."""
    if not suits_rows(matrix):
        return None
    thin, counts = np.flatnonzero(~matrix.full), np.zeros(matrix.height + 1, np.uint32)
    ones = count_rows(matrix.some(thin), counts[1:])
    if counts.max() <= MAX_PADDING * counts.mean():
        counts[1:] = counts.max()
    starts = np.cumsum(counts, out=counts)
    spare = np.full(starts[-1], len(matrix.spans), np.uint16)
    by_row = Sparse(np.zeros(0 if ones else len(spare)), spare, starts)
    index_rows(matrix, thin, by_row._replace(starts=starts.copy()))
    return Crossed(matrix, by_row)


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


def weighted_root(columns: Matrix, weights: Array, added: Array) -> Array:
    """A triangular root of the cross-products plus a positive matrix. Dense ones get QR's."""
    if sparse.issparse(columns):
        products = cross_products(columns, weights) + added
        return np.linalg.cholesky(products + np.diag(DAMPING * products.diagonal())).T
    return triangle(np.hstack([columns * np.sqrt(weights), np.linalg.cholesky(added)]))
