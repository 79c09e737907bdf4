"""Splits of the rows into training and test parts."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from regselect._checks import check_between, check_count
from regselect._typing import Array, Data
from regselect.design.rows import Rows
from regselect.design.sampling import Part, Sampling, Split, is_partition
from regselect.models.base import Model

#: Leave-one-out and the like stop here, because the splits' row numbers alone fill memory.
MAX_SPLIT_ENTRIES = 4 * 10**8


@dataclass(frozen=True)
class Folds:
    """Shuffled folds, or repeated random train/test splits.

    Parameters
    ----------
    k : int
        The number of folds.
    stratify : bool or array_like, optional
        True spreads the classes, or the quantiles of a continuous response, evenly over the
        folds. Labels, or a column's name, do that for those labels. By default classes are
        stratified, and so are the events of a Cox model.
    groups : array_like or str, optional
        A label for each row, or a column's name. A group is never split.
    repeats : int
        How many times to shuffle and split.
    seed : int
    test_size : float, optional
        A share of the rows. With it, each repeat is one split, and ``k`` is not used.

    Examples
    --------
    >>> rs.Folds(test_size=0.3, repeats=30).repeats
    30
    """

    k: int = 10
    _: KW_ONLY
    stratify: Data = None
    groups: Data = None
    repeats: int = 1
    seed: int = 0
    test_size: float | None = None

    def __post_init__(self) -> None:
        check_count("The number of folds", self.k, 2)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed)
        if self.test_size is not None:
            check_between("test_size", self.test_size, 1e-9, 1 - 1e-9)

    def split(self, model: Model) -> list[tuple[Array, Array]]:
        """The training and test rows of each split, as positions among the model's rows."""
        return [(train.positions, test.positions) for train, test in self.draw(model)]

    def draw(self, model: Model, bootstrap: bool = False) -> list[Split]:
        """The splits or, for each repeat, a bootstrap sample and the rows that it lacks."""
        sampling, whole = self.grouped(model).dataset.obs.sampling, self.test_size is None
        if sampling.count < (self.k if whole else 2):
            what = "rows" if sampling.groups is None else "groups"
            raise ValueError(f"There are more folds ({self.k}) than {what} ({sampling.count}).")
        check_size(self.repeats * (self.k if whole else 1), model.dataset.exog.rows)
        strata, generator = self._strata(model, sampling), np.random.default_rng(self.seed)
        turns = range(self.repeats)
        if bootstrap:
            return [sampling.bootstrap(strata, generator) for _ in turns]
        if self.test_size is not None:
            return [sampling.holdout(self.test_size, strata, generator) for _ in turns]
        return [split for _ in turns for split in sampling.folds(self.k, strata, generator)]

    def grouped(self, model: Model) -> Model:
        """The model, with these groups as the units of its resamples."""
        if self.groups is None:
            return model
        obs = model.dataset.obs
        sampling = replace(obs.sampling, groups=model.rows.codes(self.groups, "groups"))
        return model.with_data(obs=replace(obs, sampling=sampling))

    def _strata(self, model: Model, sampling: Sampling) -> Array | None:
        dataset, stratify = model.dataset, self.stratify
        if stratify is None or isinstance(stratify, bool | np.bool_):
            strata = dataset.family.labels(dataset.obs) if stratify is None or stratify else None
            if strata is None and stratify:
                mean = sampling.unit_means(dataset.obs.y[0])
                block = self.k if self.test_size is None else max(sampling.count // 10, 2)
                return np.argsort(np.argsort(mean, kind="stable")) // block
        else:
            strata = model.rows.codes(stratify, "stratify")
        return None if strata is None else sampling.unit_means(strata)


def check_size(splits: int, rows: int) -> None:
    if splits * rows > MAX_SPLIT_ENTRIES:
        raise ValueError(
            f"{splits:,} folds of {rows:,} rows are too many: the limit on their product is "
            f"{MAX_SPLIT_ENTRIES:,}. Use fewer folds or repeats."
        )


def _by_label(labels: Array, count: int) -> list[Split]:
    check_size(count, len(labels))
    return [Split.testing(labels == k) for k in range(count)]


def are_pairs(cv: Data) -> bool:
    first = cv[0] if isinstance(cv, list | tuple) and cv else None
    return np.iterable(first) and not isinstance(first, str)


def read_cv(cv: Data) -> Data:
    """Check ``cv``. Fixed splits, which may come from a generator, become a tuple of pairs."""
    if hasattr(cv, "test_fold"):  # scikit-learn's PredefinedSplit
        cv = cv.split()
    cv = tuple(cv) if isinstance(cv, Iterator) else cv
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
    elif are_pairs(cv):
        if any(len(pair) != 2 or np.ndim(pair[0]) != 1 or np.ndim(pair[1]) != 1 for pair in cv):
            raise ValueError("Each split of cv must be a pair: training rows and test rows.")
    elif (cv != "loo") if isinstance(cv, str) else not (hasattr(cv, "split") or np.ndim(cv) == 1):
        raise ValueError(
            "cv must be a number of folds, 'loo', Folds, a fold label for each row, a list of "
            f"(train, test) pairs, or an object with scikit-learn's split, not {cv!r}."
        )
    return cv


def make_splits(cv: Data, model: Model) -> list[Split]:
    """The splits that ``cv`` stands for, as positions among the model's rows."""
    cv, rows = read_cv(cv), model.dataset.exog.rows
    cv = Folds(int(cv)) if isinstance(cv, Integral) else cv
    if isinstance(cv, Folds):
        splits = cv.draw(model)
    elif isinstance(cv, str):
        splits = _by_label(np.arange(rows), rows)
    elif are_pairs(cv):
        splits = [Split(*map(Part.of, pair)) for pair in positions_of(cv, model.rows)]
    elif hasattr(cv, "split") and not isinstance(cv, pd.Series):
        splits = list(_from_splitter(cv, model))
    else:
        codes = model.rows.codes(cv, "cv")
        splits = _by_label(codes, codes.max() + 1)
    if not splits or any(len(train.rows) < 2 or not len(test.rows) for train, test in splits):
        raise ValueError("Each fold of cv needs a row to test on, and at least two to train on.")
    return splits


def _from_splitter(splitter: Data, model: Model) -> Iterator[Split]:
    dataset, rows = model.dataset, model.dataset.exog.rows
    labels = dataset.family.labels(dataset.obs)
    try:
        pairs = splitter.split(dataset.exog.values, dataset.obs.y[0] if labels is None else labels)
        for count, (train, test) in enumerate(pairs, 1):
            check_size(count, rows)
            yield Split(Part.of(_positions(train, rows)), Part.of(_positions(test, rows)))
    except (TypeError, ValueError) as error:
        if "'groups'" not in str(error):
            raise
        raise ValueError(
            f"{type(splitter).__name__} needs groups. Pass cv=rs.Folds(groups=...), or the list "
            "of its splits."
        ) from error


def _positions(part: Data, rows: int) -> Array:
    """Row numbers, from such numbers or from a mask."""
    part = np.asarray(part)
    if part.dtype == bool and len(part) == rows:
        return np.flatnonzero(part)
    if part.size and (part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= rows):
        raise ValueError(
            f"A split of cv must hold positions from 0 to {rows - 1}, or be a mask of {rows} rows."
        )
    return part.astype(np.int64)


def positions_of(pairs: Iterable[Data], rows: Rows) -> list[tuple[Array, Array]]:
    """Pairs count the rows of the user's data or, if they cover just those, the rows in use."""
    parts = [np.asarray(part) for pair in pairs for part in pair]
    given, used = len(rows.given), len(rows.positions)
    reach = max(len(part) if part.dtype == bool else np.max(part, initial=0) + 1 for part in parts)
    parts = [_positions(part, given if reach > used else used) for part in parts]
    if reach > used:
        places = np.full(given, -1)
        places[rows.positions] = np.arange(used)
        parts = [places[part][places[part] >= 0] for part in parts]
    elif not rows.are_all and len(np.unique(np.concatenate(parts))) < used:
        raise ValueError(
            f"The model uses {used} of the data's {given} rows, since some were dropped, so it is "
            "unclear which rows cv counts. Drop them before you make the splits."
        )
    return list(zip(parts[::2], parts[1::2]))


def splits_per_round(splits: list[Split], rows: int) -> int:
    """How many of the splits it takes to test each row about once."""
    tested = sum(len(test.rows) for _, test in splits)
    return max(min(round(len(splits) * rows / tested), len(splits)), 1)


def describe_splits(splits: list[Split], rows: int) -> str:
    parts = [[test for _, test in splits], *map(list, splits)]
    if all(is_partition(own, rows) for own in parts):
        return f"{len(splits)}-fold CV"
    return f"{len(splits)} split{'s' * (len(splits) > 1)}"
