"""The candidates of a search: which units there are, and which sets of them are allowed."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from regselect._cached import cached_property
from regselect._checks import as_tuple
from regselect._typing import Array, Data
from regselect.design.schema import Schema


@dataclass(frozen=True)
class TermSpace:
    """Units are terms, or single columns. A subset is a boolean mask over them."""

    schema: Schema
    names: list[str]
    unit_of: Array  # by column
    needs: Array  # pairs of an interaction and one of its margins
    forced: Array
    min_size: int
    max_size: int

    def named(self, names: Data, option: str) -> Array:
        """The subset of some named units, with their margins."""
        subset = np.zeros(len(self.names), dtype=bool)
        subset[self.unit_of[self.schema.find(as_tuple(names), option)]] = True
        subset[self.needs[subset[self.needs[:, 0]], 1]] = True
        return subset

    @cached_property
    def widths(self) -> Array:
        return np.bincount(self.unit_of, minlength=len(self.names))

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.widths) - self.widths

    @property
    def most_columns(self) -> int:
        """The most columns that a candidate can have."""
        return int(np.sort(self.widths)[::-1][: self.max_size].sum())

    def columns(self, subset: Array) -> Array:
        return subset[self.unit_of].nonzero()[0]

    def label(self, subset: Array) -> tuple[str, ...]:
        return tuple(compress(self.names, subset.tolist()))

    def addable(self, subset: Array) -> Array:
        allowed = ~subset & (np.count_nonzero(subset) < self.max_size)
        allowed[self.needs[~subset[self.needs[:, 1]], 0]] = False
        return allowed.nonzero()[0]

    def removable(self, subset: Array) -> Array:
        allowed = subset & ~self.forced
        allowed[self.needs[subset[self.needs[:, 0]], 1]] = False
        return allowed.nonzero()[0]

    def by_width(self, units: Array) -> list[tuple[Array, Array]]:
        """Some units in batches of equal width: their places in ``units``, and their columns."""
        if len(self.unit_of) == len(self.names):
            return [(np.arange(len(units)), units[:, None])]
        widths = self.widths[units]
        batches = {width: np.flatnonzero(widths == width) for width in sorted(set(widths.tolist()))}
        return [(own, self.starts[units[own], None] + np.arange(w)) for w, own in batches.items()]


def toggled(subset: Array, unit: int) -> Array:
    changed = subset.copy()
    changed[unit] = not changed[unit]
    return changed
