"""The levels that some rows have, and which combinations of their effects the rows identify."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from regselect._cached import cached_property
from regselect._typing import Array, Matrix
from regselect.effects.sweep import Sweep, add_to, level_sums

#: Random effects of unit variance that add up to less than this cancel.
CANCELLED = 1e-6
#: With more rows than this, their links are sampled first.
MANY_ROWS = 10_000


@dataclass(frozen=True)
class Effects:
    """Each row's level of each effect. Methods number the levels that occur: see `present`."""

    #: By effect and row. The levels of all effects are numbered together, in the formula's order.
    labels: Array

    def take(self, rows: Array) -> "Effects":
        return Effects(np.take(self.labels, rows, axis=1))

    @cached_property
    def count(self) -> int:
        """A number above every label."""
        return int(self.labels.max()) + 1

    @cached_property
    def _numbering(self) -> tuple[list[Array], Array]:
        found = [np.flatnonzero(np.bincount(own)) for own in self.labels]
        order = np.argsort([-len(own) for own in found], kind="stable")
        present = np.concatenate([found[k] for k in order])
        places = np.zeros(present.max(initial=0) + 1, np.uint32)
        places[present] = np.arange(len(present))
        return [found[k] for k in order], np.array([places.take(self.labels[k]) for k in order])

    @cached_property
    def present(self) -> Array:
        """The labels that occur, effect by effect, from the one with most levels down."""
        return np.concatenate(self._numbering[0])

    @property
    def codes(self) -> Array:
        """By effect and row, the places in `present`."""
        return self._numbering[1]

    @property
    def sizes(self) -> list[int]:
        return [len(own) for own in self._numbering[0]]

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
        values, ones = np.require(values, float, ["C", "W"]), np.ones((1, len(values)))
        return level_sums(self.codes, len(self.present), values, ones)[0]

    def in_any(self, chosen: Array) -> Array:
        """Which rows have any of some levels."""
        if not chosen.any():
            return np.zeros(self.labels.shape[1], dtype=bool)
        return np.logical_or.reduce([chosen.take(own) for own in self.codes])

    def singletons(self, repeats: Array) -> Array:
        """The rows that have a level to themselves, once those found before them are gone."""
        lost = np.zeros(len(repeats), dtype=bool)
        while (
            alone := self.in_any((left := self.totals(repeats * ~lost)) * (left <= 1) > 0)
        ).any():
            lost |= alone
        return lost

    def blocks(self, effects: int) -> Array:
        """For each level of the largest few effects, the block of levels that rows link it to."""
        blocks = np.arange(sum(self.sizes[:effects]), dtype=np.int32)
        # A sample of the rows makes most of the links, and leaves few of the others to look at.
        for step in (8, 1) if self.labels.shape[1] > MANY_ROWS else (1,):
            for other in self.codes[1:effects, ::step]:
                ends = blocks[self.codes[0, ::step]], blocks[other]
                apart, count = np.flatnonzero(ends[0] != ends[1]), blocks.max(initial=0) + 1
                links = np.ones(len(apart)), (ends[0][apart], ends[1][apart])
                graph = sparse.coo_array(links, (count, count))
                blocks = connected_components(graph, directed=False)[1][blocks]
        return blocks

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

        def is_nested(labels: Array, way: Array) -> bool:
            cluster_of = np.zeros(labels.max() + 1, way.dtype)
            cluster_of[labels] = way
            return np.array_equal(cluster_of[labels], way)

        return np.array([any(is_nested(own, way) for way in ways) for own in self.labels])

    def nested(self, ways: list[Array]) -> int:
        """The parameters, besides a constant, of the effects that are nested in some clusters."""
        inside = self.within(ways)
        return (
            (self if inside.all() else Effects(self.labels[inside])).rank - 1 if inside.any() else 0
        )

    def crossing(self, clusters: Array | None, weights: Array, most: int) -> Array:
        """An orthonormal basis of the weighted dummies, apart from those nested in some clusters.

        It is empty if it would have more than so many entries.
        """
        inside = self.within([] if clusters is None else [clusters])
        if (
            inside.all()
            or len((others := Effects(self.labels[~inside])).present) * len(weights) > most
        ):
            return np.zeros((len(weights), 0))
        dummies = others.by_row(np.eye(len(others.present)))
        lengths = np.sqrt(dummies @ weights)[:, None]
        if inside.any():
            Effects(self.labels[inside]).sweep(weights).take_out(dummies)
        axes, sizes, _ = np.linalg.svd(
            (dummies * np.sqrt(weights) / lengths).T, full_matrices=False
        )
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
