"""How a model's rows were sampled, and so how to draw from them again."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from regselect._cached import cached_property
from regselect._typing import Array


class Part(NamedTuple):
    """Some of a model's rows, by position."""

    rows: Array
    #: How often each was drawn. Its copies stay one row, which no later fold can split.
    copies: Array | None = None

    @classmethod
    def of(cls, positions: Array) -> "Part":
        """The part with these positions, which may repeat."""
        rows, copies = np.unique(positions, return_counts=True)
        return cls(positions) if len(rows) == len(positions) else cls(rows, copies)

    @classmethod
    def joined(cls, parts: Iterable["Part"]) -> "Part":
        return cls.of(np.concatenate([part.positions for part in parts]))

    @property
    def positions(self) -> Array:
        return self.rows if self.copies is None else np.repeat(self.rows, self.copies)


class Split(NamedTuple):
    train: Part
    test: Part

    @classmethod
    def testing(cls, held_out: Array) -> "Split":
        return cls(Part(np.flatnonzero(~held_out)), Part(np.flatnonzero(held_out)))


def is_partition(parts: list[Part] | Split, rows: int) -> bool:
    """Whether each row is in just one of the parts, once."""
    if sum(len(part.rows) for part in parts) != rows or any(p.copies is not None for p in parts):
        return False
    return bool(np.bincount(np.concatenate([part.rows for part in parts]), None, rows).all())


@dataclass(frozen=True)
class Sampling:
    """The weight of each row, and the *units* that a resample moves whole: rows, or groups."""

    frequency: Array
    groups: Array | None = None

    def take(self, part: Part) -> "Sampling":
        frequency = self.frequency[part.rows] * (1 if part.copies is None else part.copies)
        return Sampling(frequency, None if self.groups is None else self.groups[part.rows])

    @cached_property
    def units(self) -> Array:
        """Each row's unit, numbered from zero."""
        if self.groups is None:
            return np.arange(len(self.frequency))
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def count(self) -> int:
        return int(self.units.max()) + 1

    def unit_means(self, values: Array) -> Array:
        return np.bincount(self.units, values) / np.bincount(self.units)

    def _deal(self, labels: Array, strata: Array | None, generator: Generator) -> Array:
        """Give the units some labels in turn: shuffled, and then in order of stratum."""
        order = generator.permutation(self.count)
        order = order if strata is None else order[np.argsort(strata[order], kind="stable")]
        return labels[np.argsort(order)][self.units]

    def folds(self, k: int, strata: Array | None, generator: Generator) -> list[Split]:
        labels = self._deal(np.arange(self.count) % k, strata, generator)
        return [Split.testing(labels == fold) for fold in range(k)]

    def holdout(self, share: float, strata: Array | None, generator: Generator) -> Split:
        turns, count = self._deal(np.arange(self.count), strata, generator), self.count
        wanted = np.clip(round(share * count), 1, count - 1)
        steps = (np.arange(count + 1) * wanted + generator.integers(count)) // count
        return Split.testing(np.diff(steps)[turns] > 0)

    def bootstrap(self, strata: Array | None, generator: Generator) -> Split:
        """Units drawn with replacement within their strata. Those not drawn are the test."""
        strata = np.zeros(self.count) if strata is None else strata
        members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
        drawn = np.concatenate([generator.choice(own, len(own)) for own in members])
        copies = np.bincount(drawn, minlength=self.count)[self.units]
        train, test = Split.testing(copies == 0)
        return Split(Part(train.rows, copies[train.rows]), test)

    def permutation(self, generator: Generator) -> Array:
        return generator.permutation(len(self.frequency))
