"""What some effects leave of some columns, formed a block of rows at a time and never whole."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from regselect._kernels.effects import add_residual_sums, fill_residuals
from regselect._threads import thread_map
from regselect._typing import Array
from regselect.effects.sweep import Sweep, level_sums

T = TypeVar("T")

#: A block has about this many entries, so that it stays in the cache, and at least so many rows.
BLOCK_ENTRIES, LEAST_ROWS = 2**16, 4096


class Residuals:
    """The residuals of some columns, one in each row, which are only read."""

    def __init__(self, sweep: Sweep, columns: Array) -> None:
        self.sweep, self.columns = sweep, np.ascontiguousarray(columns)
        probe = np.sort(self.columns[:, :: max(len(sweep.weights) // 15, 1)])
        #: A typical value of each column comes off first. Without that, large means would cancel.
        self.origin = probe[:, probe.shape[1] // 2].copy()
        sums = level_sums(sweep.codes, sweep.levels, sweep.weights, self.columns, self.origin)
        self.effects = sweep.solve(sums)  # of the columns less their origins
        self._totals = sums[:, : sweep.first].sum(axis=1)
        self._explained = np.einsum("jl,jl->j", self.effects, sums)

    def moments(self, squares: Array) -> tuple[Array, Array]:
        """The columns' own means and deviations, given the residuals' weighted sums of squares."""
        total = self.sweep.weights.sum()
        shift = self._totals / total
        between = np.maximum(self._explained / total - shift**2, 0.0)
        return self.origin + shift, np.sqrt(between + squares / total)

    def effects_of(self, coef: Array) -> Array:
        """The effects that best fit a combination of the columns."""
        effects = coef @ self.effects
        effects[: self.sweep.first] += (coef @ self.origin) * (self.sweep.inverse > 0)
        return effects

    def block(self, rows: slice, out: Array | None = None) -> Array:
        """The residuals on some adjacent rows."""
        out = np.empty((len(self.columns), rows.stop - rows.start)) if out is None else out
        fill_residuals(self.sweep.codes, self.effects, self.columns, self.origin, rows.start, out)
        return out

    def each_block(self, function: Callable[[slice], T]) -> list[T]:
        """Call a function on the rows of each block. A block is far taller than it is wide."""
        width, rows = self.columns.shape
        step = max(BLOCK_ENTRIES // (width + 1), LEAST_ROWS, 20 * width)
        blocks = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
        return thread_map(function, blocks, self.columns.size / 10)

    def products(self, *others: Array) -> Array:
        """The weighted cross-products, and as further columns the plain ones with other vectors."""

        def of_block(rows: slice) -> Array:
            left = self.block(rows)
            plain = [left @ other[rows] for other in others]
            left *= np.sqrt(self.sweep.weights[rows])
            return np.column_stack([left @ left.T, *plain])

        return np.sum(self.each_block(of_block), axis=0)

    def sums(self, units: Array, weights: Array) -> Array:
        """The weighted sums, by column and unit of rows."""
        codes, sums = self.sweep.codes, np.zeros((len(self.columns), units.max() + 1))

        def add_up(j: int) -> None:
            column = self.effects[j], self.columns[j], self.origin[j]
            add_residual_sums(codes, *column, units, weights, sums[j])

        thread_map(add_up, range(len(sums)), codes.size / 10)
        return sums
