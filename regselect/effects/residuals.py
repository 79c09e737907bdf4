"""What some effects leave of some columns, formed a block of rows at a time and never whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.effects import add_residual_sums, fill_residuals
from regselect._products import cross_products
from regselect._threads import thread_count, thread_map
from regselect._typing import Array, Matrix, dense
from regselect.effects.sweep import Sweep, level_sums, level_totals

T = TypeVar("T")

#: A block has about this many entries, so that it stays in the cache, and at least so many rows.
BLOCK_ENTRIES, LEAST_ROWS = 2**16, 4096
#: Sparse columns are made dense about so many entries at a time.
BAND_ENTRIES = 2**19
#: Their effects are found once, and held, if they take no more than so many bands.
HELD_BANDS = 10
#: Subtraction loses few digits of a sum of squares of which the effects leave this share.
FEW_DIGITS = 1e-3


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
        self._fit_effects()

    def _fit_effects(self) -> None:
        sweep = self.sweep
        self._sums = level_sums(sweep.codes, sweep.levels, sweep.weights, self.columns, self.origin)
        self.effects = sweep.solve(self._sums)  # of the columns less their origins

    def _explained_squares(self) -> Array:
        return np.einsum("jl,jl->j", self.effects, self._sums)

    def moments(self, squares: Array) -> tuple[Array, Array]:
        """The columns' own means and deviations, given the residuals' weighted sums of squares."""
        total = self.sweep.weights.sum()
        shift = self._sums[:, : self.sweep.first].sum(axis=1) / total
        between = np.maximum(self._explained_squares() / total - shift**2, 0.0)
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

    def each_block(self, function: Callable[[slice], T], merge: Callable[[list[T]], T]) -> T:
        """Call a function on the rows of each block, and merge what it returns as that piles up."""
        width, rows, found = self.width, self.rows, list[T]()
        step = max(BLOCK_ENTRIES // (width + 1), LEAST_ROWS, 10 * width)
        blocks = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
        count = max(BAND_ENTRIES // (width + 1) ** 2, 2 * thread_count())
        for k in range(0, len(blocks), count):
            found = [merge(found + thread_map(function, blocks[k : k + count], rows * width / 10))]
        return found[0]

    def add_combination(self, coef: Array, out: Array) -> None:
        """Add a combination of the residuals to the one row of an array."""

        def add(rows: slice) -> None:
            out[0, rows] += coef @ self.block(rows)

        self.each_block(add, lambda _: None)

    def products(self, *others: Array) -> Array:
        """The weighted cross-products, and as further columns the plain ones with other vectors."""

        def of_block(rows: slice) -> Array:
            left = self.block(rows)
            plain = [left @ other[rows] for other in others]
            left *= np.sqrt(self.sweep.weights[rows])
            return np.column_stack([left @ left.T, *plain])

        return self.each_block(of_block, partial(np.sum, axis=0))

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
    """Sums skip the zeros, and nothing has an entry for each column and level of the first effect.

    A column whose origin is not zero is mostly full already.
    """

    def _fit_effects(self) -> None:
        sweep, self.shifted = self.sweep, self.columns
        if self.origin.any():
            shifts = sparse.csr_array(self.origin[:, None])
            self.shifted = self.columns - shifts @ sparse.csr_array(np.ones((1, self.rows)))
        sums = self.shifted @ _dummies(sweep.codes, sweep.levels, sweep.weights)
        self._sums, others = sums[:, : sweep.first], sums[:, sweep.first :].T.toarray()
        self._means = sparse.csr_array(sparse.diags_array(sweep.inverse) @ self._sums.T)
        #: By level and column, the sums that the first effect leaves, and the other effects.
        self._left = others - (sweep.links.T @ self._means).toarray()
        self._others = sweep.reduced(self._left, self._sums**2 @ sweep.inverse, others)

    @cached_property
    def whole_products(self) -> Array:
        """The weighted cross-products of the shifted columns."""
        return cross_products(self.shifted, self.sweep.weights)

    @cached_property
    def explained(self) -> Array:
        """The part of those that is the effects'."""
        products = cross_products(self._sums, self.sweep.inverse) + self._left.T @ self._others
        return (products + products.T) / 2

    def _explained_squares(self) -> Array:
        return self.explained.diagonal()

    def effects_of(self, coef: Array) -> Array:
        effects, sweep = self.sweep.completed(self._others @ coef[:, None])[0], self.sweep
        effects[: sweep.first] += self._means @ coef + (coef @ self.origin) * (sweep.inverse > 0)
        return effects

    def add_combination(self, coef: Array, out: Array) -> None:
        out += self.sweep.residuals((coef @ self.shifted)[None])

    def _fill(self, rows: slice, out: Array) -> None:
        out[:] = self._plain.at(np.arange(rows.start, rows.stop)).T

    def products(self, *others: Array) -> Array:
        rough = self.rough_products(*others)
        kept = rough.diagonal() >= FEW_DIGITS * self.whole_products.diagonal()
        return rough if kept.all() else super().products(*others)

    def rough_products(self, *others: Array) -> Array:
        products = self.whole_products - self.explained
        np.fill_diagonal(products, np.maximum(products.diagonal(), 0.0))
        return np.column_stack([products, *map(self._times, others)])

    def _times(self, vector: Array) -> Array:
        sweep = self.sweep
        first, others = np.split(level_totals(sweep.codes, sweep.levels, vector), [sweep.first])
        others -= (first * sweep.inverse) @ sweep.links
        return self.shifted @ vector - first @ self._means - others @ self._others

    def sums(self, units: Array, weights: Array) -> Array:
        return np.vstack([*self._plain.sums(units, weights)]).T

    @cached_property
    def _by_row(self) -> tuple[Matrix, Matrix]:
        """The shifted columns and the dummies, with a row for each observation."""
        dummies = _dummies(self.sweep.codes, self.sweep.levels, np.ones(self.rows))
        return sparse.csr_array(self.shifted.T), dummies

    @property
    def _plain(self) -> "Combinations":
        return self.combinations(sparse.eye_array(self.width, format="csr"))

    def combinations(self, coefs: Matrix) -> "Combinations":
        """The residuals of some combinations, which are the columns of ``coefs``."""
        return Combinations(self.sweep, *self._by_row, self._means, self._others @ coefs, coefs)


@dataclass
class Combinations:
    """What effects leave of some combinations of sparse columns, formed for a few rows."""

    sweep: Sweep
    values: Matrix  # by row and column
    dummies: Matrix  # by row and level
    means: Matrix  # by level of the first effect and column
    others: Array  # by other level and combination
    coefs: Matrix  # by column and combination

    @property
    def band(self) -> int:
        """How many rows to form at once."""
        return BAND_ENTRIES // (self.coefs.shape[1] + 1) + 1

    def at(self, rows: Array) -> Array:
        """The residuals, by row and combination."""
        return self._left(self.values[rows], self.dummies[rows])

    def sums(self, units: Array, weights: Array) -> Iterator[Array]:
        """Their weighted sums over units of rows, for a band of units at a time."""
        adding = sparse.csr_array(_dummies(units[None], units.max() + 1, weights).T)
        for start in range(0, adding.shape[0], self.band):
            some = adding[start : start + self.band]
            yield self._left(some @ self.values, some @ self.dummies)

    def _left(self, values: Matrix, dummies: Matrix) -> Array:
        left, first = dense(values @ self.coefs), self.sweep.first
        if first <= HELD_BANDS * self.band:
            return np.subtract(left, dummies @ self._effects, out=left)
        left -= dummies[:, first:] @ self.others
        levels = np.unique(dummies.indices[dummies.indices < first])
        for some in np.split(levels, range(self.band, len(levels), self.band)):
            left -= dummies[:, some] @ self._first_effects(some)
        return left

    @cached_property
    def _effects(self) -> Array:
        first, effects = self.sweep.first, np.empty((self.sweep.levels, self.coefs.shape[1]))
        for some in np.split(np.arange(first), range(self.band, first, self.band)):
            effects[some] = self._first_effects(some)
        effects[first:] = self.others
        return effects

    def _first_effects(self, levels: Array) -> Array:
        linked = self.sweep.links[levels] @ self.others
        linked *= -self.sweep.inverse[levels, None]
        return np.add(linked, dense(self.means[levels] @ self.coefs), out=linked)


def _dummies(codes: Array, levels: int, weights: Array) -> Matrix:
    """By row and level, each row's weight at its levels."""
    starts = np.arange(0, codes.size + 1, len(codes))
    parts = weights.repeat(len(codes)), codes.T.ravel(), starts
    return sparse.csr_array(parts, shape=(len(weights), levels))
