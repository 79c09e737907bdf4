"""How a model's rows were sampled, and so how to draw from them again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from regselect._cached import cached_property
from regselect._typing import Array

#: numpy draws without replacement from fewer observations than this. With more, it hardly matters.
MOST_HYPERGEOMETRIC = 10**9
#: A table's bootstrap draws up to so many observations one by one, and none more often than this.
MOST_DRAWS, MOST_COPIES = 10**6, 20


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


class Partitions(Sequence[Split]):
    """Splits that hold out each label in turn. They list their rows only when asked."""

    def __init__(self, labellings: list[Array], count: int) -> None:
        self.labels, kind = count, np.min_scalar_type(count)
        self.labellings = [labels.astype(kind) for labels in labellings]

    def __len__(self) -> int:
        return len(self.labellings) * self.labels

    def __getitem__(self, place: int) -> Split:  # type: ignore[override]
        turn, label = divmod(place, self.labels)
        return Split.testing(self.labellings[turn] == label)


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
        if self.weights is None or not self.weights.size:
            return self
        return replace(self, weights=self.weights * (self.repeats.sum() / self.frequency.sum()))

    def joined(self, parts: Split) -> Part:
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

    # Resampling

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

    def folds(
        self, k: int, repeats: int, strata: Array | None, generator: Generator
    ) -> Sequence[Split]:
        """The units are shuffled, put in order of stratum, and dealt out in turn."""
        if not self.is_table:
            return Partitions([self._turns(strata, generator) % k for _ in range(repeats)], k)

        def dealt(end: int) -> Array:
            return (end + k - 1 - np.arange(k)) // k

        deals = (self._deal_table(dealt, strata, generator) for _ in range(repeats))
        return [self._holding_out(counts) for deal in deals for counts in deal]

    def holdout(self, share: float, strata: Array | None, generator: Generator) -> Split:
        turns, count = None if self.is_table else self._turns(strata, generator), self.count
        wanted, start = min(max(round(share * count), 1), count - 1), int(generator.integers(count))

        def held(end: Any) -> Any:  # of the first so many units
            return (end * wanted + start) // count

        if turns is not None:
            return Split.testing(held(turns + 1) > held(turns))
        dealt = self._deal_table(
            lambda end: np.array([held(end), end - held(end)]), strata, generator
        )
        return self._holding_out(dealt[0])

    def leave_one_out(self) -> Sequence[Split]:
        """A table gets one split for each row, whose test has a copy for each observation."""
        labels = range(self.units.max() + 1)
        if not self.is_table:
            return Partitions([self.units], len(labels))
        splits = (self._holding_out((self.units == row).astype(int)) for row in labels)
        return [
            Split(train, test._replace(copies=self.counts[test.rows])) for train, test in splits
        ]

    def bootstrap(self, strata: Array | None, generator: Generator) -> Split:
        """Units drawn with replacement within their strata. Those not drawn are the test."""
        if self.is_table:
            drawn = self._bootstrap_table(strata, generator)
            rows, copies = np.nonzero(drawn[:, 1:])
            return Split(
                Part(rows, copies + 1, drawn[rows, copies + 1]), Part.counting(drawn[:, 0])
            )
        chosen = np.concatenate(
            [generator.choice(own, len(own)) for own in self._by_stratum(strata)]
        )
        copies = np.bincount(chosen, minlength=self.count)[self.units]
        train, test = Split.testing(copies == 0)
        return Split(Part(train.rows, copies[train.rows]), test)

    def permutation(self, generator: Generator) -> Shuffle:
        """The responses of the units, in a random order."""
        if self.is_table:
            return self._permuted_table(generator)
        if np.ptp(sizes := np.bincount(self.units)):
            raise ValueError(
                f"A permutation swaps whole groups, so they need equal sizes. These have from "
                f"{sizes.min()} to {sizes.max()} rows."
            )
        members = np.argsort(self.units, kind="stable").reshape(self.count, -1)
        order = np.empty(members.size, dtype=int)
        order[members] = members[generator.permutation(self.count)]
        return Shuffle(Part(order))

    def permutation_within(self, generator: Generator) -> Shuffle:
        """The responses of each group's observations, in a random order."""
        rows = self.members.rows
        dealt = rows[np.lexsort((generator.random(len(rows)), self.groups[0][rows]))]
        return self._paired(rows, dealt)

    def _paired(self, rows: Array, responses: Array) -> Shuffle:
        """The shuffle that gives each observation the response of some row."""
        size = len(self.counts)
        cells, tally = np.unique(rows * size + responses, return_counts=True)
        if len(rows) == size:
            return Shuffle(Part(cells % size))
        return Shuffle(Part(cells % size, None, tally), cells // size)

    def _by_stratum(self, strata: Array | None) -> list[Array]:
        if strata is None:
            return [np.arange(self.units.max() + 1)]
        order = np.argsort(strata, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)

    def _turns(self, strata: Array | None, generator: Generator) -> Array:
        """For each row, when its unit is dealt."""
        order = generator.permutation(self.count)
        order = order if strata is None else order[np.argsort(strata[order], kind="stable")]
        turns = np.empty_like(order)
        turns[order] = np.arange(self.count)
        return turns[self.units]

    def _deal_table(
        self, dealt: Callable[[int], Array], strata: Array | None, generator: Generator
    ) -> Array:
        """Counts by part and row. ``dealt`` says how many of the first so many each part gets."""
        left, members = self.counts.astype(np.int64), self._by_stratum(strata)
        parts = np.zeros((len(dealt(0)), len(left)), dtype=np.int64)
        ends = np.cumsum([0, *(left[rows].sum() for rows in members)]).tolist()
        for rows, (start, end) in zip(members, pairwise(ends)):
            for part, size in zip(parts, dealt(end) - dealt(start)):
                if (total := left[rows].sum()) < MOST_HYPERGEOMETRIC:
                    part[rows] = generator.multivariate_hypergeometric(left[rows], min(size, total))
                else:
                    part[rows] = generator.binomial(left[rows], min(size / total, 1))
                left[rows] -= part[rows]
        parts[-1] += left
        return parts

    def _bootstrap_table(self, strata: Array | None, generator: Generator) -> Array:
        """By row, how many of its observations are drawn no times, once, twice, and so on."""
        counts, drawn = self.counts.astype(int), np.zeros((len(self.counts), MOST_COPIES + 1), int)
        if self.count > MOST_DRAWS:  # In so large a sample, the copies are Poisson.
            return generator.multinomial(counts, stats.poisson.pmf(range(MOST_COPIES + 1), 1))
        for members in self._by_stratum(strata):
            rows = np.repeat(members, counts[members])
            copies = np.bincount(generator.integers(len(rows), size=len(rows)), None, len(rows))
            np.add.at(drawn, (rows, np.minimum(copies, MOST_COPIES)), 1)
        return drawn

    def _holding_out(self, counts: Array) -> Split:
        return Split(Part.counting(self.counts - counts), Part.counting(counts))

    def _permuted_table(self, generator: Generator) -> Shuffle:
        counts, size = self.counts.astype(int), len(self.counts)
        if self.count <= size**2:  # There are fewer observations than pairs of rows.
            rows = np.repeat(self.units, counts)
            return self._paired(rows, generator.permutation(rows))
        pairs = self._deal_table(lambda end: counts * (end > 0), None, generator).ravel()
        cells, tally = np.flatnonzero(pairs), pairs[pairs > 0]
        return Shuffle(Part(cells % size, None, tally), cells // size)


def _taken(values: Array, rows: Array) -> Array:
    """Some entries. A constant that is stored once stays so."""
    return np.broadcast_to(values[:1], len(rows)) if values.strides == (0,) else values[rows]


def renumbered(codes: Array) -> Array:
    """Codes with those that do not occur closed up."""
    present = np.bincount(codes) > 0
    return codes if present.all() else (np.cumsum(present) - 1)[codes]
