"""The levels that some rows have, and which combinations of their effects the rows identify."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.effects import is_nested, join_levels, look_up
from regselect._typing import Array, Matrix
from regselect.effects.sweep import Sweep, add_to, level_totals

#: Random effects of unit variance that add up to less than this cancel.
CANCELLED = 1e-6


@dataclass(frozen=True)
class Effects:
    """Each row's level of each effect. Methods number the levels that occur: see `present`."""

    #: By effect and row. The levels of all effects are numbered together, in the formula's order.
    labels: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", np.require(self.labels, np.uint32, ["C", "W"]))

    def take(self, rows: Array) -> "Effects":
        return Effects(np.take(self.labels, rows, axis=1))

    @cached_property
    def count(self) -> int:
        """A number above every label."""
        return int(self.labels.max()) + 1

    @cached_property
    def _found(self) -> list[tuple[int, Array]]:
        """Each effect and its labels that occur, from the one with most levels down."""
        found = (np.flatnonzero(np.bincount(own)) for own in self.labels)
        return sorted(enumerate(found), key=lambda effect: -len(effect[1]))

    @cached_property
    def present(self) -> Array:
        """The labels that occur, effect by effect, from the one with most levels down."""
        return np.concatenate([own for _, own in self._found])

    @cached_property
    def codes(self) -> Array:
        """By effect and row, the places in `present`."""
        order = np.arange(len(self.present))
        if np.array_equal(self.present, order):
            return self.labels
        places, codes = np.zeros(self.count, np.uint32), np.empty_like(self.labels)
        places[self.present] = order
        for own, (k, _) in zip(codes, self._found):
            look_up(places, self.labels[k], own)
        return codes

    @property
    def sizes(self) -> list[int]:
        return [len(own) for _, own in self._found]

    def sweep(self, weights: Array) -> Sweep:
        return Sweep(self.codes, self.sizes[0], len(self.present), weights)

    def by_row(self, effects: Array) -> Array:
        """For each of several sets of effects, their sum in each row."""
        return add_to(np.zeros((len(effects), self.labels.shape[1])), self.codes, effects)

    def by_label(self, values: Array, count: int, fill: float = np.nan) -> Array:
        """Values by level, on the last axis, spread over all ``count`` labels."""
        spread = np.full((*values.shape[:-1], count), fill)
        spread[..., self.present] = values
        return spread

    def totals(self, values: Array) -> Array:
        """The sum of some values over each level."""
        return level_totals(self.codes, len(self.present), values)

    def never_positive(self, positive: Array) -> Array:
        """Which rows have a level in which no row is positive."""
        chosen = np.zeros(self.count, dtype=bool)
        chosen[self.present] = level_totals(self.labels, self.count, positive)[self.present] == 0
        return self._in_any(chosen)

    def _in_any(self, chosen: Array) -> Array:
        """Which rows have any of some labels."""
        found, own = np.zeros((2, self.labels.shape[1]), dtype=bool)
        for labels in self.labels if chosen.any() else ():
            look_up(chosen, labels, own)
            found |= own
        return found

    def singletons(self, repeats: Array) -> Array:
        """The rows that have a level to themselves, once those found before them are gone."""
        lost = np.zeros(len(repeats), dtype=bool)
        left = level_totals(self.labels, self.count, repeats)
        while (alone := self._in_any((left > 0) & (left <= 1))).any():
            lost |= alone
            left = level_totals(self.labels, self.count, repeats * ~lost)
        return lost

    def blocks(self, effects: int) -> Array:
        """For each level of the largest few effects, the block of levels that rows link it to."""
        heads = np.arange(sum(self.sizes[:effects]), dtype=np.uint32)
        join_levels(self.codes[:effects], heads)
        return (np.cumsum(heads == np.arange(len(heads))) - 1)[heads]

    @cached_property
    def idle(self) -> Matrix:
        """A basis of the effects that add up to zero in every row, one in each column.

        Each block of the two largest effects has one. Any others are found among random ones.
        """
        levels, pair = len(self.present), sum(self.sizes[:2])
        if len(self.sizes) == 1:
            return sparse.csr_array((levels, 0))
        blocks, signs = self.blocks(2), np.repeat([1.0, -1.0], self.sizes[:2])
        basis = sparse.csr_array((signs, (np.arange(pair), blocks)), (levels, blocks.max() + 1))
        if levels == pair:
            return basis
        sweep, count = self.sweep(np.ones(self.labels.shape[1])), 8
        while True:
            drawn = sweep.idle(count)
            axes, sizes, _ = np.linalg.svd(drawn[:, pair:], full_matrices=False)
            if (real := sizes > 100 * CANCELLED).sum() + 4 <= count:
                others = drawn.T @ (axes[:, real] / sizes[real])
                return sparse.hstack([basis, sparse.csr_array(others)], format="csr")
            count *= 2

    @cached_property
    def rank(self) -> int:
        """The number of parameters: the rank that the dummies would have."""
        return len(self.present) - int(self.idle.shape[1]) if self.labels.size else 0

    def witnesses(self, count: int) -> Array:
        """Two numbers for each label, whose sums vanish in just the rows that can be predicted."""
        drawn = np.random.default_rng(0).standard_normal((self.idle.shape[1], 2))
        return self.by_label((self.idle @ drawn).T, count)

    def within(self, ways: list[Array]) -> Array:
        """Which effects are nested in some clusters: none of their levels is in two."""

        def is_inside(labels: Array) -> bool:
            return any(is_nested(labels, way, np.full(self.count, -1)) for way in ways)

        return np.array([is_inside(labels) for labels in self.labels])

    def nested(self, ways: list[Array]) -> int:
        """The parameters, besides a constant, of the effects that are nested in some clusters."""
        if (inside := self.within(ways)).sum() == 1:  # One effect has a parameter for each level.
            return len(dict(self._found)[int(inside.argmax())]) - 1
        if not inside.any():
            return 0
        return (self if inside.all() else Effects(self.labels[inside])).rank - 1

    def crossing(self, clusters: Array | None, weights: Array, most: int) -> Array:
        """An orthonormal basis of the weighted dummies, apart from those nested in some clusters.

        It is empty if it would have more than so many entries.
        """
        inside = self.within([] if clusters is None else [clusters])
        others = Effects(self.labels[~inside])
        if inside.all() or len(others.present) * len(weights) > most:
            return np.zeros((len(weights), 0))
        dummies = others.by_row(np.eye(len(others.present)))
        lengths = np.sqrt(dummies @ weights)[:, None]
        if inside.any():
            Effects(self.labels[inside]).sweep(weights).take_out(dummies)
        scaled = dummies * np.sqrt(weights) / lengths
        axes, sizes, _ = np.linalg.svd(scaled.T, full_matrices=False)
        return axes[:, sizes > CANCELLED]

    def anchored(self, values: Array) -> Array:
        """Effects by label, shifted so that each but the first starts from zero in each block."""
        values = values.copy()
        for own in self.labels[1:]:
            pair = Effects(np.array([self.labels[0], own]))
            blocks, later = pair.blocks(2), pair.present >= own.min()
            anchors = pair.present[later][np.unique(blocks[later], return_index=True)[1]]
            values[pair.present] += np.where(later, -1, 1) * values[anchors][blocks]
        return values


def can_predict(witnesses: Array, labels: Array) -> Array:
    """Which rows have levels that were seen, and linked. See `Effects.witnesses`."""
    return (np.abs(witnesses[:, labels].sum(axis=1)) < CANCELLED).all(axis=0)
