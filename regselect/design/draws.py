"""Folds, bootstrap samples and permutations of the units of a `Sampling`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from regselect._typing import Array
from regselect.design.sampling import Part, Sampling, Shuffle, Split

#: numpy draws without replacement from fewer observations than this. With more, it hardly matters.
MOST_HYPERGEOMETRIC = 10**9
#: A table's bootstrap draws up to so many observations one by one, and none more often than this.
MOST_DRAWS, MOST_COPIES = 10**6, 20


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


def draws_of(sampling: Sampling) -> "Draws":
    return TableDraws(sampling) if sampling.is_table else Draws(sampling)


class Draws:
    """Resamples that move whole rows, or whole groups. Any ``strata`` has a label for each."""

    def __init__(self, sampling: Sampling) -> None:
        self.counts, self.units, self.count = sampling.counts, sampling.units, sampling.count

    def folds(
        self, k: int, repeats: int, strata: Array | None, generator: Generator
    ) -> Sequence[Split]:
        """The units are shuffled, put in order of stratum, and dealt out in turn."""
        return Partitions([self._turns(strata, generator) % k for _ in range(repeats)], k)

    def holdout(self, share: float, strata: Array | None, generator: Generator) -> Split:
        turns = self._turns(strata, generator)
        held = self._held_among_first(share, generator)
        return Split.testing(held(turns + 1) > held(turns))

    def leave_one_out(self) -> Sequence[Split]:
        return Partitions([self.units], self.count)

    def bootstrap(self, strata: Array | None, generator: Generator) -> Split:
        """Units drawn with replacement within their strata. Those not drawn are the test."""
        chosen = [generator.choice(own, len(own)) for own in self._by_stratum(strata)]
        copies = np.bincount(np.concatenate(chosen), minlength=self.count)[self.units]
        train, test = Split.testing(copies == 0)
        return Split(Part(train.rows, copies[train.rows]), test)

    def permutation(self, generator: Generator) -> Shuffle:
        """The responses of the units, in a random order."""
        if np.ptp(sizes := np.bincount(self.units)):
            raise ValueError(
                f"A permutation swaps whole groups, so they need equal sizes. These have from "
                f"{sizes.min()} to {sizes.max()} rows."
            )
        members = np.argsort(self.units, kind="stable").reshape(self.count, -1)
        order = np.empty(members.size, dtype=int)
        order[members] = members[generator.permutation(self.count)]
        return Shuffle(Part(order))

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

    def _held_among_first(self, share: float, generator: Generator) -> Callable[[Any], Any]:
        """How many of the first so many units are held out, at even steps from a random start."""
        count = self.count
        wanted, start = min(max(round(share * count), 1), count - 1), int(generator.integers(count))
        return lambda end: (end * wanted + start) // count


class TableDraws(Draws):
    """Resamples of a frequency table, which part the observations of a row."""

    def folds(
        self, k: int, repeats: int, strata: Array | None, generator: Generator
    ) -> Sequence[Split]:
        def dealt(end: int) -> Array:
            return (end + k - 1 - np.arange(k)) // k

        deals = (self._deal(dealt, strata, generator) for _ in range(repeats))
        return [self._holding_out(counts) for deal in deals for counts in deal]

    def holdout(self, share: float, strata: Array | None, generator: Generator) -> Split:
        held = self._held_among_first(share, generator)
        test, _ = self._deal(lambda end: np.array([held(end), end - held(end)]), strata, generator)
        return self._holding_out(test)

    def leave_one_out(self) -> Sequence[Split]:
        """One split for each row, whose test has a copy for each observation."""
        splits = (self._holding_out((self.units == row).astype(int)) for row in self.units)
        return [
            Split(train, test._replace(copies=self.counts[test.rows])) for train, test in splits
        ]

    def bootstrap(self, strata: Array | None, generator: Generator) -> Split:
        drawn = self._times_drawn(strata, generator)
        rows, copies = np.nonzero(drawn[:, 1:])
        return Split(Part(rows, copies + 1, drawn[rows, copies + 1]), Part.counting(drawn[:, 0]))

    def permutation(self, generator: Generator) -> Shuffle:
        counts, size = self.counts.astype(int), len(self.counts)
        if self.count <= size**2:  # There are fewer observations than pairs of rows.
            rows = np.repeat(self.units, counts)
            return _paired(rows, generator.permutation(rows), size)
        pairs = self._deal(lambda end: counts * (end > 0), None, generator).ravel()
        cells, tally = np.flatnonzero(pairs), pairs[pairs > 0]
        return Shuffle(Part(cells % size, None, tally), cells // size)

    def _deal(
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

    def _times_drawn(self, strata: Array | None, generator: Generator) -> Array:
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


def permutation_within(sampling: Sampling, generator: Generator) -> Shuffle:
    """The responses of each group's observations, in a random order."""
    rows = sampling.members.rows
    dealt = rows[np.lexsort((generator.random(len(rows)), sampling.groups[0][rows]))]
    return _paired(rows, dealt, len(sampling.counts))


def _paired(rows: Array, responses: Array, size: int) -> Shuffle:
    """The shuffle that gives each observation the response of one of ``size`` rows."""
    cells, tally = np.unique(rows * size + responses, return_counts=True)
    if len(rows) == size:
        return Shuffle(Part(cells % size))
    return Shuffle(Part(cells % size, None, tally), cells // size)
