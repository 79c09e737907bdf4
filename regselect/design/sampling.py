"""How a model's rows were sampled, and the parts that can be taken of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regselect._cached import cached_property
from regselect._typing import Array


class Part(NamedTuple):
    """Some of a model's rows, by position."""

    rows: Array
    #: How often each was drawn. Its copies stay one row, which no later fold can split.
    copies: Array | None = None
    #: How many of each row's observations are in the part, if not all.
    counts: Array | None = None

    @classmethod
    def of(cls, positions: Array) -> "Part":
        """The part with these positions, which may repeat."""
        rows, copies = np.unique(positions, return_counts=True)
        return cls(positions) if len(rows) == len(positions) else cls(rows, copies)

    @classmethod
    def counting(cls, counts: Array) -> "Part":
        return cls(np.flatnonzero(counts), None, counts[counts > 0])


class Split(NamedTuple):
    train: Part
    test: Part

    @classmethod
    def testing(cls, held_out: Array) -> "Split":
        return cls(Part(np.flatnonzero(~held_out)), Part(np.flatnonzero(held_out)))


class Shuffle(NamedTuple):
    """Responses dealt to other rows. A table's rows are split up by it, and come with counts."""

    responses: Part
    rows: Array | None = None


class Members(NamedTuple):
    """The rows of each group."""

    rows: Array  # group by group, each as often as its count
    starts: Array  # of each group among them, and then their end
    copies: Array  # of each group


@dataclass(frozen=True)
class Sampling:
    """What each row stands for, and which rows are related.

    A resample moves *units*: whole groups if there are any, and otherwise single observations,
    of which a row of a frequency table has several.
    """

    counts: Array
    #: Each row's cluster, in one way or two.
    groups: tuple[Array, ...] = ()
    #: Sampling weights, which average one.
    weights: Array | None = None
    #: The rows, or the clusters, that were left out for a sampling weight of zero.
    unweighted: int = 0
    copies: Array | None = None
    #: Groups that resamples move in the place of the clusters. They do not change any fit.
    blocks: Array | None = None

    @property
    def is_complex(self) -> bool:
        """Whether the likelihood of independent rows would misjudge the information."""
        return bool(self.groups) or self.weights is not None

    @cached_property
    def repeats(self) -> Array:
        """The observations that each row stands for."""
        return self.counts if self.copies is None else self.counts * self.copies

    @cached_property
    def frequency(self) -> Array:
        """Each row's weight in the log-likelihood."""
        if self.weights is None:
            return self.repeats
        return self.weights if (self.repeats == 1).all() else self.repeats * self.weights

    def take(self, part: Part) -> "Sampling":
        rows = part.rows
        weights, copies, blocks = (
            v if v is None else v[rows] for v in (self.weights, self.copies, self.blocks)
        )
        if part.copies is not None:
            copies = part.copies if copies is None else part.copies * copies
        counts = _taken(self.counts, rows) if part.counts is None else part.counts.astype(float)
        return Sampling(counts, tuple(way[rows] for way in self.groups), weights, 0, copies, blocks)

    def normalized(self) -> "Sampling":
        """The same, with sampling weights that average one."""
        if self.weights is None or not self.weights.size:
            return self
        return replace(self, weights=self.weights * (self.repeats.sum() / self.frequency.sum()))

    def joined(self, parts: Split) -> Part:
        """A split's training rows, followed by its test rows."""
        taken = [self.take(part._replace(copies=None)).counts for part in parts]
        copies = [np.ones(len(p.rows), int) if p.copies is None else p.copies for p in parts]
        return Part(*map(np.concatenate, ([part.rows for part in parts], copies, taken)))

    def size(self, part: Part) -> float:
        """The observations in a part."""
        counts = self.counts[part.rows] if part.counts is None else part.counts
        return float(counts.sum() if part.copies is None else counts @ part.copies)

    def is_partition(self, parts: Iterable[Part]) -> bool:
        """Whether each observation is in just one of the parts, once."""
        left = self.counts.astype(float)
        for rows, copies, counts in parts:
            if copies is not None:
                return False
            left[rows] -= self.counts[rows] if counts is None else counts
        return not left.any()

    # Independent clusters, for covariances and criteria

    @cached_property
    def clusters(self) -> list[Array]:
        """For each way of grouping, each row's cluster, numbered from zero."""
        return [renumbered(way) for way in self.groups]

    def cluster_repeats(self, clusters: Array | None) -> Array:
        """How many independent clusters each one stands for. Without any, each row is one."""
        if clusters is None:
            return self.repeats
        least = np.full(clusters.max() + 1, 1.0 if self.copies is None else np.inf)
        if self.copies is not None:
            np.minimum.at(least, clusters, self.copies)
        return least

    @cached_property
    def independent(self) -> float:
        """The number of clusters, in the way that has fewer, or else of observations."""
        counts = [self.cluster_repeats(way).sum() for way in self.clusters]
        return float(min(counts, default=self.repeats.sum()))

    # Groups that are part of the likelihood. A copy of one is a new group, and not more rows.

    @cached_property
    def members(self) -> Members:
        groups, counts = self.clusters[0], self.counts.astype(np.int64)
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups, counts).astype(int)
        starts = np.append(0, np.cumsum(sizes))
        return Members(np.repeat(order, counts[order]), starts, self.cluster_repeats(groups))

    def parts_groups(self, labels: Array) -> bool:
        """Whether the rows of some group differ in their labels."""
        groups = self.clusters[0]
        one = np.empty(groups.max() + 1, labels.dtype)
        one[groups] = labels
        return bool((one[groups] != labels).any())

    def draws(self, part: Part) -> Array:
        """How often each row is in a part."""
        return np.bincount(part.rows, part.copies, len(self.counts))

    # The units that resamples move. `draws` moves them.

    @property
    def is_grouped(self) -> bool:
        return bool(self.groups) or self.blocks is not None

    @cached_property
    def is_table(self) -> bool:
        """Whether some rows hold several observations, which a resample can part."""
        return not self.is_grouped and self.counts.max() > 1 and not (self.counts % 1).any()

    @property
    def units(self) -> Array:
        """Each row's group or, without any, its own position."""
        return self._grouping if self.is_grouped else np.arange(len(self.counts))

    @cached_property
    def _grouping(self) -> Array:
        return self.clusters[0] if self.blocks is None else renumbered(self.blocks)

    @cached_property
    def count(self) -> int:
        """The number of units."""
        return int(self.counts.sum() if self.is_table else self.units.max() + 1)

    def unit_means(self, values: Array) -> Array:
        return np.bincount(self.units, values) / np.bincount(self.units)


def _taken(values: Array, rows: Array) -> Array:
    """Some entries. A constant that is stored once stays so."""
    return np.broadcast_to(values[:1], len(rows)) if values.strides == (0,) else values[rows]


def renumbered(codes: Array) -> Array:
    """Codes with those that do not occur closed up."""
    present = np.bincount(codes) > 0
    return codes if present.all() else (np.cumsum(present) - 1)[codes]
