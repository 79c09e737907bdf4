"""What some effects leave of some columns, formed a block of rows at a time and never whole."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.effects import add_residual_sums, fill_residuals
from regselect._threads import thread_map
from regselect._typing import Array, Matrix, dense
from regselect.effects.sweep import Sweep, level_sums, level_totals

T = TypeVar("T")

#: A block has about this many entries, so that it stays in the cache, and at least so many rows.
BLOCK_ENTRIES, LEAST_ROWS = 2**16, 4096


def residuals_of(sweep: Sweep, columns: Matrix) -> "Residuals":
    if sparse.issparse(columns):
        return SparseResiduals(sweep, sparse.csr_array(columns))
    return Residuals(sweep, np.ascontiguousarray(columns))


class Residuals:
    """The residuals of some columns, one in each row, which are only read."""

    def __init__(self, sweep: Sweep, columns: Matrix) -> None:
        self.sweep, self.columns, (self.width, self.rows) = sweep, columns, columns.shape
        probe = np.sort(dense(columns[:, :: max(self.rows // 15, 1)]))
        #: A typical value of each column comes off first. Without that, large means would cancel.
        self.origin = probe[:, probe.shape[1] // 2].copy()
        self._sums = self._level_sums()
        self.effects = sweep.solve(self._sums)  # of the columns less their origins

    def _level_sums(self) -> Array:
        sweep = self.sweep
        return level_sums(sweep.codes, sweep.levels, sweep.weights, self.columns, self.origin)

    def moments(self, squares: Array) -> tuple[Array, Array]:
        """The columns' own means and deviations, given the residuals' weighted sums of squares."""
        total = self.sweep.weights.sum()
        shift = self._sums[:, : self.sweep.first].sum(axis=1) / total
        between = np.maximum(
            np.einsum("jl,jl->j", self.effects, self._sums) / total - shift**2, 0.0
        )
        return self.origin + shift, np.sqrt(between + squares / total)

    def effects_of(self, coef: Array) -> Array:
        """The effects that best fit a combination of the columns."""
        effects = coef @ self.effects
        effects[: self.sweep.first] += (coef @ self.origin) * (self.sweep.inverse > 0)
        return effects

    def block(self, rows: slice, out: Array | None = None) -> Array:
        """The residuals on some adjacent rows."""
        out = np.empty((self.width, rows.stop - rows.start)) if out is None else out
        self._fill(rows, out)
        return out

    def _fill(self, rows: slice, out: Array) -> None:
        fill_residuals(self.sweep.codes, self.effects, self.columns, self.origin, rows.start, out)

    def each_block(self, function: Callable[[slice], T]) -> list[T]:
        """Call a function on the rows of each block. A block is far taller than it is wide."""
        width, rows = self.width, self.rows
        step = max(BLOCK_ENTRIES // (width + 1), LEAST_ROWS, 20 * width)
        blocks = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
        return thread_map(function, blocks, rows * width / 10)

    def products(self, *others: Array) -> Array:
        """The weighted cross-products, and as further columns the plain ones with other vectors."""

        def of_block(rows: slice) -> Array:
            left = self.block(rows)
            plain = [left @ other[rows] for other in others]
            left *= np.sqrt(self.sweep.weights[rows])
            return np.column_stack([left @ left.T, *plain])

        return np.sum(self.each_block(of_block), axis=0)

    def rough_products(self, *others: Array) -> Array:
        """The same, where rounding may be a share of the whole columns' products."""
        return self.products(*others)

    def sums(self, units: Array, weights: Array) -> Array:
        """The weighted sums, by column and unit of rows."""
        codes, sums = self.sweep.codes, np.zeros((self.width, units.max() + 1))

        def add_up(j: int) -> None:
            column = self.effects[j], self.columns[j], self.origin[j]
            add_residual_sums(codes, *column, units, weights, sums[j])

        thread_map(add_up, range(len(sums)), codes.size / 10)
        return sums


class SparseResiduals(Residuals):
    """Sums skip the zeros. A column whose origin is not zero is mostly full already."""

    @cached_property
    def _shifted(self) -> Matrix:
        """The columns less their origins, by row and column."""
        ones = sparse.csr_array(np.ones((self.rows, 1)))
        return sparse.csr_array(self.columns.T) - ones @ sparse.csr_array(self.origin[None])

    def _level_sums(self) -> Array:
        return self._summed(_dummies(self.sweep.codes, self.sweep.levels, self.sweep.weights))

    def _summed(self, weights: Matrix) -> Array:
        return (sparse.csr_array(weights.T) @ self._shifted).T.toarray(order="C")

    def _fill(self, rows: slice, out: Array) -> None:
        self._shifted[rows].T.toarray(out=out)
        codes = self.sweep.codes[:, rows].copy()
        fill_residuals(codes, self.effects, out, np.zeros(self.width), 0, out)

    def rough_products(self, *others: Array) -> Array:
        sweep, shifted = self.sweep, self._shifted
        products = self._summed(sparse.diags_array(sweep.weights) @ shifted)
        products -= self.effects @ self._sums.T
        np.fill_diagonal(products, np.maximum(products.diagonal(), 0.0))
        plain = (
            v @ shifted - self.effects @ level_totals(sweep.codes, sweep.levels, v) for v in others
        )
        return np.column_stack([(products + products.T) / 2, *plain])

    def sums(self, units: Array, weights: Array) -> Array:
        by_unit = _dummies(units[None], units.max() + 1, weights)
        levels = _dummies(self.sweep.codes, self.sweep.levels, np.ones(self.rows))
        return self._summed(by_unit) - self.effects @ (levels.T @ by_unit)


def _dummies(codes: Array, levels: int, weights: Array) -> Matrix:
    """By row and level, each row's weight at its levels."""
    starts = np.arange(0, codes.size + 1, len(codes))
    parts = weights.repeat(len(codes)), codes.T.ravel(), starts
    return sparse.csr_array(parts, shape=(len(weights), levels))
