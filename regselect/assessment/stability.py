"""Stability selection."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import check_between, check_choice, check_count
from regselect._executor import check_jobs
from regselect._typing import Array, Data
from regselect.assessment import procedures, resampling
from regselect.assessment.procedures import Procedure, name_index
from regselect.assessment.resampling import Resample
from regselect.design.sampling import Split
from regselect.models.base import Model
from regselect.results.selection import Selection
from regselect.selection.base import Selector
from regselect.selection.folds import Folds
from regselect.selection.penalized_cv import ElasticNetCV, LassoCV


@dataclass(frozen=True, repr=False)
class StabilitySelection(Selector):
    """The columns that are chosen in most resamples, refitted without penalty.

    Parameters
    ----------
    selectors : Selector, list or dict, optional
        A column is stable if any one of them chooses it often enough. By default the
        cross-validated lasso and elastic net (``L1_wt=0.5``), neither refitted.
    n_splits : int
        The number of resamples.
    threshold : float
        The share of the resamples that makes a column stable.
    max_false : float, optional
        A bound on the expected number of false selections, in place of ``selectors``. Each
        half-sample then chooses the first q of the p columns to enter the lasso's path, with
        ``q**2 <= max_false * (2 * threshold - 1) * p`` (Meinshausen and Bühlmann). The bound
        assumes that the noise columns are exchangeable, and that the lasso beats guessing.
    fraction : float
        The share of the rows in a subsample. More than half lets more noise through.
    bootstrap : bool
        Whether to draw all the rows with replacement instead, which also lets noise through.
    stratify, groups
        As in `Folds`. By default classes keep their proportions.
    seed : int
    n_jobs : int, optional
        As in `cross_validate`.

    Notes
    -----
    The results gain ``frequencies`` (by column and selector), ``threshold``, ``failures`` and,
    with ``max_false``, ``false_bound``: the bound at the q that was used.

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> stable = rs.StabilitySelection(max_false=1).fit(model)
    >>> rs.Bruteforce("bic").fit(model.restrict(stable.selected)).selected
    ['bmi', 'ltg']
    """

    selectors: Data = None
    _: KW_ONLY
    n_splits: int = 100
    threshold: float = 0.8
    max_false: float | None = None
    fraction: float = 0.5
    bootstrap: bool = False
    stratify: Data = None
    groups: Data = None
    seed: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_count("n_splits", self.n_splits, 1)
        check_between("threshold", self.threshold, 1e-9, 1)
        check_between("fraction", self.fraction, 0.01, 0.99)
        check_choice("bootstrap", self.bootstrap, (True, False))
        check_count("seed", self.seed)
        check_jobs(self.n_jobs)
        if self.bootstrap and self.fraction != 0.5:
            raise ValueError("fraction is for subsamples. A bootstrap sample has the data's size.")
        if self.selectors is not None:
            named = procedures.read_procedures(self.selectors)
            own = named if hasattr(self.selectors, "keys") else tuple(named.values())
            object.__setattr__(self, "selectors", own)
        if self.max_false is not None:
            self._check_bound()

    def _check_bound(self) -> None:
        check_between("max_false", self.max_false, 1e-9, 1e9)
        if self.selectors is not None:
            raise ValueError("max_false uses the lasso's path. Pass it or selectors, not both.")
        if self.bootstrap or self.fraction != 0.5 or self.threshold <= 0.5:
            raise ValueError(
                "max_false needs half-samples drawn without replacement, and a threshold above 0.5."
            )

    def select(self, model: Model) -> Selection:
        named, columns = self._procedures(model), model.schema.names
        options = {"stratify": self.stratify, "groups": self.groups, "seed": self.seed}
        folds = Folds(repeats=self.n_splits, test_size=1 - self.fraction, **options)
        resamples = map(Resample, folds.draw(model, self.bootstrap))
        outcomes = resampling.run(_choose, model, named, resamples, self.n_jobs, "Stability")
        notes = outcomes.notes("are left out of the frequencies")
        shares = [
            resampling.shares_chosen(own.values(), len(columns)) for own in outcomes.successes
        ]
        found = self._stable(
            model, pd.DataFrame(np.column_stack(shares), columns, name_index(named, "selector"))
        )
        found.failures, found.notes = outcomes.failures, found.notes + notes
        if self.max_false is not None:
            found.false_bound = self._first(len(columns)) ** 2 / (
                (2 * self.threshold - 1) * len(columns)
            )
            found.facts["Expected false"] = f"at most {found.false_bound:.3g}"
        return found

    def _procedures(self, model: Model) -> dict[Any, Procedure]:
        if self.max_false is not None:
            return {"lasso": _FirstToEnter(size=self._first(len(model.schema.names)))}
        if self.selectors is None:
            return {"lasso": LassoCV(), "elastic net": ElasticNetCV(L1_wt=0.5, refit=False)}
        return procedures.read_procedures(self.selectors)

    def _first(self, width: int) -> int:
        """The most columns that a half-sample may choose under the bound."""
        assert self.max_false is not None
        spread = (2 * self.threshold - 1) * width
        size = min(int(np.sqrt(self.max_false * spread) + 1e-9), width)
        if not size:
            raise ValueError(
                f"With {width} columns, max_false={self.max_false:g} lets no column be chosen. "
                "Raise it, or the threshold."
            )
        return size

    def _stable(self, model: Model, frequencies: pd.DataFrame) -> Selection:
        highest = frequencies.max(axis=1).to_numpy()
        found = Selection(model, highest >= self.threshold - 1e-12, "Stability selection")
        found.picture, found.frequencies, found.threshold = (
            "frequencies",
            frequencies,
            self.threshold,
        )
        kind = "bootstrap" if self.bootstrap else f"of {self.fraction:.0%}"
        found.facts = {"Resamples": f"{self.n_splits} {kind}", "Threshold": f"{self.threshold:g}"}
        shown = np.argsort(-highest, kind="stable")[: len(found.columns) + 5]
        found.tables["Highest selection frequencies"] = frequencies.iloc[shown]
        if not len(found.columns):
            found.notes.append("No column reached the threshold.")
        return found


@dataclass(frozen=True, kw_only=True, repr=False)
class _FirstToEnter(Selector):
    """The columns that enter the lasso's path before more than ``size`` have."""

    size: int

    def select(self, model: Model) -> Selection:
        path = model.fit_path()
        entered = np.logical_or.accumulate(path.slopes.any(axis=2), axis=0)
        return Selection(model, path.columns[entered[entered.sum(axis=1) <= self.size].any(axis=0)])


def _choose(model: Model, procedure: Procedure, split: Split) -> Array:
    return procedures.choose(procedure, model.take(split.train))
