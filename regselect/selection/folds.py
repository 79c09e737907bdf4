"""Splits of the rows into training and test parts."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd

from regselect._checks import check_between, check_count
from regselect._typing import Array, Data
from regselect.design.draws import Partitions, draws_of
from regselect.design.rows import Rows, each_way
from regselect.design.sampling import Part, Sampling, Split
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
        A label for each row, or a column's name. A group is never split. By default they are
        the model's. If those are part of its likelihood, these have to hold them whole.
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
        """The training and test rows of each split, as positions among the model's rows.

        Positions cannot part a row of a frequency table, as ``cv=Folds()`` does.
        """
        if self.grouped(model).dataset.obs.sampling.is_table:
            model = _with_blocks(model, np.arange(model.dataset.exog.rows))
        return [(train.rows, test.rows) for train, test in self.draw(model)]

    def draw(self, model: Model, bootstrap: bool = False) -> Sequence[Split]:
        """The splits or, for each repeat, a bootstrap sample and the rows that it lacks."""
        sampling, whole = self.grouped(model).dataset.obs.sampling, self.test_size is None
        if sampling.count < (self.k if whole else 2):
            what = "groups" if sampling.is_grouped else "rows"
            raise ValueError(f"There are more folds ({self.k}) than {what} ({sampling.count}).")
        check_size(self.repeats * (self.k if whole else 1), model.dataset.exog.rows)
        strata = self._strata(model, sampling, bootstrap)
        generator = np.random.default_rng(self.seed)
        draws, turns = draws_of(sampling), range(self.repeats)
        if bootstrap:
            return [draws.bootstrap(strata, generator) for _ in turns]
        if self.test_size is not None:
            return [draws.holdout(self.test_size, strata, generator) for _ in turns]
        return draws.folds(self.k, self.repeats, strata, generator)

    def grouped(self, model: Model) -> Model:
        """The model, with these groups as the units of its resamples at every depth."""
        if self.groups is None:
            return model
        blocks = group_codes(self.groups, model)
        _check_whole_groups(model, [blocks], "groups")
        return _with_blocks(model, blocks)

    def _strata(self, model: Model, sampling: Sampling, bootstrap: bool) -> Array | None:
        """A stratum for each unit. Where its rows have no one label, their mean is ranked."""
        dataset, stratify = model.dataset, self.stratify
        if stratify is None or isinstance(stratify, bool | np.bool_):
            labels = dataset.family.labels(dataset.obs) if stratify is None or stratify else None
            if labels is None and not stratify:
                return None
        else:
            labels = model.rows.codes(stratify, "stratify")
        means = sampling.unit_means(dataset.obs.y[0] if labels is None else labels)
        if labels is None:
            size = self.k if self.test_size is None else max(len(means) // 10, 2)
        elif (means[sampling.units] == labels).all():
            return means
        elif bootstrap:  # Small strata would take the variation out of its samples.
            return None
        else:
            size = max(2 * self.k if self.test_size is None else 4, len(means) // 5)
        return np.argsort(np.argsort(means, kind="stable")) // size


def group_codes(groups: Data, model: Model) -> Array:
    groups = each_way(groups)[0]
    name = groups if isinstance(groups, str) else getattr(groups, "name", None)
    if name in model.schema.dotted and name in model.schema.term_names:
        raise ValueError(
            f"groups is the column {name!r}, which '.' has made a predictor too. Pass "
            f"groups={name!r} to the model, or write '. - {name}'."
        )
    return model.rows.codes(groups, "groups")


def _check_whole_groups(model: Model, labellings: Iterable[Array], option: str) -> None:
    """A likelihood of groups can neither fit nor score a part of one."""
    if model.family.of_groups and any(map(model.dataset.obs.sampling.parts_groups, labellings)):
        raise ValueError(
            f"{option} would part the rows of a group, which {type(model).__name__} has to keep "
            "together. A number of folds, or rs.Folds(), moves the model's groups whole."
        )


def _with_blocks(model: Model, blocks: Array) -> Model:
    obs = model.dataset.obs
    return model.with_data(obs=replace(obs, sampling=replace(obs.sampling, blocks=blocks)))


def folds_for(count: int, model: Model, seed: int = 0) -> Folds:
    """So many folds or, where there are fewer groups, a fold for each."""
    sampling = model.dataset.obs.sampling
    return Folds(max(min(count, sampling.count), 2) if sampling.is_grouped else count, seed=seed)


def check_size(splits: int, rows: int) -> None:
    if splits * rows > MAX_SPLIT_ENTRIES:
        raise ValueError(
            f"{splits:,} folds of {rows:,} rows are too many: the limit on their product is "
            f"{MAX_SPLIT_ENTRIES:,}. Use fewer folds or repeats."
        )


def are_pairs(cv: Data) -> bool:
    first = cv[0] if isinstance(cv, list | tuple) and cv else None
    return np.iterable(first) and not isinstance(first, str)


def is_loo(cv: Data) -> bool:
    """Any other text names a column of fold labels."""
    return isinstance(cv, str) and cv == "loo"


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
    elif not (isinstance(cv, str) or hasattr(cv, "split") or np.ndim(cv) == 1):
        raise ValueError(
            "cv must be a number of folds, 'loo', Folds, fold labels or their column's name, "
            f"a list of (train, test) pairs, or an object with scikit-learn's split, not {cv!r}."
        )
    return cv


def make_splits(cv: Data, model: Model) -> Sequence[Split]:
    """The splits that ``cv`` stands for, as positions among the model's rows."""
    cv, sampling = read_cv(cv), model.dataset.obs.sampling
    cv = folds_for(int(cv), model) if isinstance(cv, Integral) else cv
    if isinstance(cv, Folds):
        splits = cv.draw(model)
    elif is_loo(cv):
        check_size(sampling.units.max() + 1, len(sampling.units))
        splits = draws_of(sampling).leave_one_out()
    elif are_pairs(cv):
        splits = [Split(*map(Part.of, pair)) for pair in positions_of(cv, model.rows)]
    elif hasattr(cv, "split") and not isinstance(cv, pd.Series | str):
        splits = list(_from_splitter(cv, model))
    else:
        codes = model.rows.codes(cv, "cv")
        check_size(codes.max() + 1, len(codes))
        splits = Partitions([codes], codes.max() + 1)
    if not splits or any(len(train.rows) < 2 or not len(test.rows) for train, test in splits):
        raise ValueError("Each fold of cv needs a row to test on, and at least two to train on.")
    _check_whole_groups(model, (sampling.draws(part) for split in splits for part in split), "cv")
    return splits


def _from_splitter(splitter: Data, model: Model) -> Iterator[Split]:
    dataset, rows = model.dataset, model.dataset.exog.rows
    labels = dataset.family.labels(dataset.obs)
    sampling, y = dataset.obs.sampling, dataset.obs.y[0] if labels is None else labels
    grouped = sampling.is_grouped and "groups" in inspect.signature(splitter.split).parameters
    try:
        pairs = splitter.split(
            dataset.exog.values, y, **{"groups": sampling.units} if grouped else {}
        )
        for count, (train, test) in enumerate(pairs, 1):
            check_size(count, rows)
            yield Split(Part.of(_positions(train, rows)), Part.of(_positions(test, rows)))
    except (TypeError, ValueError) as error:
        if "'groups'" not in str(error):
            raise
        raise ValueError(
            f"{type(splitter).__name__} needs groups. Pass groups= to the model or to an "
            "estimator's fit, or use cv=rs.Folds(groups=...)."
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
    given, used = len(rows.given), len(rows)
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


class Tally(NamedTuple):
    """How the scores of some splits add up."""

    #: How many splits each stands for: in a frequency table, leave-one-out repeats itself.
    weights: Array
    #: How many of them it takes to test each observation about once.
    per_round: float

    @classmethod
    def of(cls, splits: Sequence[Split], sampling: Sampling) -> "Tally":
        tests = [test for _, test in splits]
        repeated = all(test.counts is not None and test.copies is not None for test in tests)
        tested = np.array([sampling.size(test) for test in tests])
        weights = tested if repeated else np.ones(len(tests))
        rounds = tested.sum() / sampling.counts.sum()
        return cls(weights, max(min(round(weights.sum() / rounds), weights.sum()), 1))

    def mean(self, scores: Array) -> Array:
        """Over the first axis, of the scores that are not NaN."""
        known = ~np.isnan(scores)
        with np.errstate(invalid="ignore"):
            return self.weights @ np.where(known, scores, 0) / (self.weights @ known)

    def standard_error(self, scores: Array) -> Array:
        count = self.weights @ ~np.isnan(scores)
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = self.mean((scores - self.mean(scores)) ** 2) * count / (count - 1)
        return np.sqrt(variance / self.per_round)


def describe_splits(splits: Sequence[Split], sampling: Sampling) -> str:
    each_tested_once = sampling.is_partition(test for _, test in splits)
    if each_tested_once and all(map(sampling.is_partition, splits)):
        return f"{len(splits)}-fold CV"
    return f"{len(splits)} split{'s' * (len(splits) > 1)}"
