"""Splits of the rows into training and test parts."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import check_between, check_count
from regselect._typing import Array
from regselect.design import frames
from regselect.models.base import Model
from regselect.solvers.compression import Split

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
    stratify: Any = None
    groups: Any = None
    repeats: int = 1
    seed: int = 0
    test_size: float | None = None

    def __post_init__(self) -> None:
        check_count("The number of folds", self.k, 2)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed)
        if self.test_size is not None:
            check_between("test_size", self.test_size, 1e-9, 1 - 1e-9)

    def split(self, model: Model) -> list[Split]:
        """The training and test rows of each split, as positions among the model's rows."""
        rows = len(model.dataset.obs.offset)
        units = (
            np.arange(rows) if self.groups is None else label_codes(model, self.groups, "groups")
        )
        count, what = int(units.max()) + 1, "rows" if self.groups is None else "groups"
        if count < (self.k if self.test_size is None else 2):
            raise ValueError(f"There are more folds ({self.k}) than {what} ({count}).")
        strata = self.strata_of(model, units, count)
        generator, splits = np.random.default_rng(self.seed), []
        for _ in range(self.repeats):
            # Dealing the shuffled units out in order of stratum balances every stratum.
            order = generator.permutation(count)
            order = order if strata is None else order[np.argsort(strata[order], kind="stable")]
            labels = np.empty(count, dtype=int)
            if self.test_size is None:
                labels[order] = np.arange(count) % self.k
                splits += _by_label(labels[units], self.k)
            else:
                wanted = np.clip(round(self.test_size * count), 1, count - 1)
                labels[order] = np.diff(
                    (np.arange(count + 1) * wanted + generator.integers(count)) // count
                )
                splits.append(_by_label(labels[units], 2)[1])
        return splits

    def strata_of(self, model: Model, units: Array, count: int) -> Array | None:
        dataset, stratify = model.dataset, self.stratify
        if stratify is None or isinstance(stratify, bool | np.bool_):
            strata = dataset.family.labels(dataset.obs) if stratify is None or stratify else None
            if strata is None and stratify:
                mean = np.bincount(units, dataset.obs.y[0]) / np.bincount(units)
                block = self.k if self.test_size is None else max(count // 10, 2)
                return np.argsort(np.argsort(mean, kind="stable")) // block
        else:
            strata = label_codes(model, stratify, "stratify")
        return None if strata is None else np.bincount(units, strata) / np.bincount(units)


def label_codes(model: Model, labels: Any, name: str) -> Array:
    column = model.column(labels, name)
    if column.isna().any():
        raise ValueError(f"{name} has missing values.")
    return frames.factorize(column)[0]


def _by_label(labels: Array, count: int) -> list[Split]:
    if count * len(labels) > MAX_SPLIT_ENTRIES:
        raise ValueError(f"{count:,} folds of {len(labels):,} rows are too many. Use fewer folds.")
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(count)]


def check_cv(cv: Any) -> None:
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
    elif (cv != "loo") if isinstance(cv, str) else not (hasattr(cv, "split") or np.ndim(cv) == 1):
        raise ValueError(
            "cv must be a number of folds, 'loo', Folds, a fold label for each row, or an "
            f"object with scikit-learn's split, not {cv!r}."
        )


def make_splits(cv: Any, model: Model) -> tuple[list[Split], int]:
    """The splits that ``cv`` stands for, and how many of them make one round of folds."""
    check_cv(cv)
    dataset = model.dataset
    rows = len(dataset.obs.offset)
    cv = Folds(int(cv)) if isinstance(cv, Integral) else cv
    if isinstance(cv, Folds):
        splits = cv.split(model)
    elif isinstance(cv, str):
        splits = _by_label(np.arange(rows), rows)
    elif hasattr(cv, "split") and not isinstance(cv, pd.Series):
        labels = dataset.family.labels(dataset.obs)
        pairs = cv.split(dataset.exog, dataset.obs.y[0] if labels is None else labels)
        splits = [(np.arange(rows)[train], np.arange(rows)[test]) for train, test in pairs]
    else:
        codes = label_codes(model, cv, "cv")
        splits = _by_label(codes, codes.max() + 1)
    if not splits or any(len(train) < 2 or not len(test) for train, test in splits):
        raise ValueError("Each fold of cv needs a row to test on, and at least two to train on.")
    tested = sum(len(test) for _, test in splits)
    return splits, max(min(round(len(splits) * rows / tested), len(splits)), 1)
