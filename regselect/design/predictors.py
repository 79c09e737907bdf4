"""The matrix of a model, dense or sparse, behind the few operations that its users need."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from regselect._kernels.columns import Dense, Sparse
from regselect._kernels.packed import Packed, add_columns
from regselect._kernels.scaling import sparse_moments, standardize
from regselect._threads import LONG_JOB, thread_map
from regselect._typing import Array, Matrix, dense
from regselect.design.compressed import combination, packed, unpacked

#: The most entries (8 GB) that a matrix may store.
MAX_ENTRIES = 10**9
#: A matrix with more entries than this (8 MB) is held sparse, unless too many are not zero.
SMALL_ENTRIES, SPARSE_SHARE = 10**6, 0.25


def is_better_sparse(rows: int, columns: int, stored: float) -> bool:
    return rows * columns > SMALL_ENTRIES and stored < SPARSE_SHARE * rows * columns


def check_entries(rows: int, columns: float) -> None:
    if rows * columns > MAX_ENTRIES:
        raise ValueError(
            f"This needs a matrix of {rows:,} rows that each store {columns:,.0f} values, and the "
            f"limit is {MAX_ENTRIES:,} entries. Use fewer terms or levels."
        )


@dataclass(frozen=True)
class Predictors:
    """A dense matrix, with a row for each observation and no column for the intercept."""

    #: Whether most entries are zero and not stored, so that columns cannot be centred or rotated.
    compact: ClassVar[bool] = False

    values: Matrix
    #: Of aliased columns, those with the lowest of these are set aside, and then the last.
    precedence: Array | None = None

    @staticmethod
    def of(values: "Matrix | Predictors", precedence: Array | None = None) -> "Predictors":
        if isinstance(values, Predictors):
            return values
        compact = sparse.issparse(values) or isinstance(values, Packed)
        return (SparsePredictors if compact else Predictors)(values, precedence)

    @property
    def rows(self) -> int:
        return int(self.values.shape[0])

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def entries(self) -> int:
        return int(self.values.size)

    @property
    def packed(self) -> Packed:
        """The columns of a `compact` matrix, where they lie."""
        return packed(self.values)

    def part(self, rows: Array | None = None, columns: Array | None = None) -> Self:
        """Some rows, and some columns in increasing order, gathered as copies least."""
        values, precedence = self.values, self.precedence
        if rows is not None and (columns is None or 2 * len(columns) > self.width):
            values, rows = values[rows], None
        if columns is not None and len(columns) < self.width:
            values = values[:, columns]
            precedence = None if precedence is None else precedence[columns]
        return type(self)(values if rows is None else values[rows], precedence)

    def dense(self) -> "Predictors":
        return Predictors(dense(self.values), self.precedence)

    def suited(self) -> "Predictors":
        """The same matrix, made dense if it is small or has few zeros."""
        return self

    def moments(self, shares: Array) -> tuple[Array, Array]:
        """The weighted mean and deviation of each column."""
        return self.scaled(None, shares, 0, True, False)[1:]

    def times(self, intercepts: Array, slopes: Array) -> Array:
        """The linear predictor, by output and row."""
        eta = np.asarray(slopes.T @ self.values.T)
        eta += intercepts[:, None]
        return eta

    def combination(self, slopes: Array) -> Array:
        """The product with some slopes, by row and output. Columns without any are not read."""
        return combination(self.values.T, slopes)

    def with_constant(self, place: int = 0, value: float = 1.0) -> Matrix:
        ones = np.full((self.rows, 1), value)
        return self._stack([self.values[:, :place], ones, self.values[:, place:]])

    def design(self, intercept: bool) -> Matrix:
        """The matrix in the solvers' order, after a column of ones if there is an intercept."""
        return self.with_constant() if intercept else self.values

    def _stack(self, blocks: list[Matrix]) -> Matrix:
        return np.hstack(blocks)

    def extremes(self) -> Array:
        """Some rows that have an infinity in each column that has one."""
        return self.values

    def sums_of_squares(self, weights: Array, centre: Array) -> Array:
        return weights @ (self.values - centre) ** 2

    def scaled(
        self, rows: Array | None, shares: Array, ones: int, centred: bool, unit_scale: bool
    ) -> tuple[Dense | Sparse, Array, Array]:
        """Some rows as the solvers' columns, after any of ones, with their means and deviations."""
        exog = self.values.view()
        exog.flags.writeable = False  # One type, so that one compiled version serves.
        values = np.empty((self.width + ones, len(shares)))
        mean, sd = np.empty((2, self.width))
        rows = np.arange(len(shares)) if rows is None else rows
        values[:ones] = 1.0
        rows, out = rows.astype(np.uint64), values[ones:]

        def fill(some: slice) -> None:
            standardize(exog[:, some], rows, shares, centred, out[some], mean[some], sd[some])

        # Columns that are stored whole can be shared among threads.
        is_long = exog.flags.f_contiguous and len(rows) > LONG_JOB / 5
        count = max(self.width // 2, 1) if is_long else 1
        ends = [self.width * k // count for k in range(count + 1)]
        thread_map(fill, starmap(slice, pairwise(ends)), len(rows) / 10)
        if not unit_scale:
            values[ones:] *= np.where(sd > 0, sd, 1.0)[:, None]
        return Dense(values), mean, sd


class SparsePredictors(Predictors):
    """Compressed sparse columns. They are scaled but not centred: the intercept takes that up.

    Those of a formula are `Packed`, until a caller asks for ``values``. They are held that way
    from then on.
    """

    compact: ClassVar[bool] = True

    def __init__(self, values: Matrix | Packed, precedence: Array | None = None) -> None:
        self._held = values
        object.__setattr__(self, "precedence", precedence)

    @property
    def values(self) -> Matrix:
        if isinstance(held := self._held, Packed):
            self._held = unpacked(held)
        return self._held

    @property
    def packed(self) -> Packed:
        return held if isinstance(held := self._held, Packed) else packed(held)

    @property
    def rows(self) -> int:
        return held.height if isinstance(held := self._held, Packed) else super().rows

    @property
    def width(self) -> int:
        return len(held.spans) if isinstance(held := self._held, Packed) else super().width

    @property
    def entries(self) -> int:
        return int(held.counts.sum() if isinstance(held := self._held, Packed) else held.size)

    def part(self, rows: Array | None = None, columns: Array | None = None) -> Self:
        if not (isinstance(self._held, Packed) if rows is None else _increase(rows)):
            return super().part(rows, columns)
        held, precedence = self.packed, self.precedence
        if columns is not None:
            held = held.some(columns)
            precedence = None if precedence is None else precedence[columns]
        return type(self)(held if rows is None else unpacked(held, rows), precedence)

    def times(self, intercepts: Array, slopes: Array) -> Array:
        if not isinstance(held := self._held, Packed):
            return super().times(intercepts, slopes)
        eta = np.zeros((slopes.shape[1], held.height)) + intercepts[:, None]
        for coef, own in zip(np.array(slopes.T, float, order="C"), eta):
            add_columns(held, coef, own)
        return eta

    def combination(self, slopes: Array) -> Array:
        if not isinstance(self._held, Packed):
            return super().combination(slopes)
        return self.times(np.zeros(1), slopes).T

    def moments(self, shares: Array) -> tuple[Array, Array]:
        mean, sd = np.empty((2, self.width))
        sparse_moments(self.packed, shares, False, mean, sd)
        return mean, sd

    def dense(self) -> Predictors:
        check_entries(self.rows, self.width)
        return super().dense()

    def suited(self) -> Predictors:
        return self if is_better_sparse(self.rows, self.width, self.entries) else self.dense()

    def _stack(self, blocks: list[Matrix]) -> Matrix:
        return sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc")

    def extremes(self) -> Array:
        values, _, spans, _ = self.packed
        before = np.searchsorted(np.flatnonzero(np.isinf(values)), spans[:, :2])
        return np.where(before[:, 0] < before[:, 1], np.inf, 0.0)[None]

    def sums_of_squares(self, weights: Array, centre: Array) -> Array:
        sums, squares = weights @ self.values, weights @ self.values**2
        return np.maximum(squares - centre * (2 * sums - centre * weights.sum()), 0.0)

    def scaled(
        self, rows: Array | None, shares: Array, ones: int, centred: bool, unit_scale: bool
    ) -> tuple[Dense | Sparse, Array, Array]:
        exog, first = sparse.csc_array(self.part(rows).values), len(shares) * ones
        matrix = Sparse(
            np.concatenate([np.ones(first), exog.data]),
            np.concatenate([np.arange(first), exog.indices], dtype=np.uint32, casting="unsafe"),
            np.concatenate([[0] * ones, exog.indptr + first], dtype=np.uint32, casting="unsafe"),
        )
        mean, sd = np.empty((2, self.width))
        own = Packed.of(matrix.values, matrix.rows, matrix.starts[ones:], len(shares))
        sparse_moments(own, shares, bool(unit_scale), mean, sd)
        return matrix, mean, sd


def _increase(rows: Array) -> bool:
    """Whether these are positions in increasing order, as those of a fold are."""
    return rows.dtype.kind in "iu" and bool((rows[:1] >= 0).all() and (rows[1:] > rows[:-1]).all())
