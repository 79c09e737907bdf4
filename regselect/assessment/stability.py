"""Stability selection."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd

from regselect._checks import as_tuple, check_between, check_choice, check_count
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

#: A path among at most so many columns has few supports, which are cheap to refit in any family.
FEW_COLUMNS = 12


@dataclass(frozen=True, repr=False)
class StabilitySelection(Selector):
    """The terms that are chosen in most resamples, refitted without penalty.

    A resample chooses a term, such as a factor or a spline, if it chooses any of its columns.

    Parameters
    ----------
    selectors : Selector, list or dict, optional
        A term is stable if any one of them chooses it often enough. By default the
        cross-validated lasso and elastic net (``L1_wt=0.5``), tuned to leave noise out. They
        penalize each term as one block.
    keep : str or list of str
        Terms that are always in the final fit. The default selectors, and the path of
        ``max_false``, do not penalize them. Your own ``selectors`` need their own ``keep``.
    n_splits : int
        The number of resamples.
    threshold : float
        The share of the resamples that makes a term stable.
    max_false : float, optional
        A bound on the expected number of false selections, in place of ``selectors``. Each
        half-sample then chooses the first q of the p free terms to enter the lasso's path, with
        ``q**2 <= max_false * (2 * threshold - 1) * p`` (Meinshausen and Bühlmann). The bound
        assumes that the noise terms are exchangeable, and that the lasso beats guessing.
    fraction : float
        The share of the rows in a subsample. More than half lets more noise through.
    bootstrap : bool
        Whether to draw all the rows with replacement instead, which also lets noise through.
    stratify, groups
        As in `Folds`. By default classes keep their proportions, and the groups are the
        model's. The folds within each resample keep the groups whole too.
    seed : int
    n_jobs : int, optional
        As in `cross_validate`.

    Notes
    -----
    The results gain ``frequencies`` (by term and selector), ``threshold``, ``failures`` and,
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
    keep: Data = ()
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
        object.__setattr__(self, "keep", as_tuple(self.keep))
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
        terms, kept = model.schema.term_names, _terms(model, model.schema.find(self.keep, "keep"))
        options = {"stratify": self.stratify, "groups": self.groups, "seed": self.seed}
        folds = Folds(repeats=self.n_splits, test_size=1 - self.fraction, **options)
        named = self._procedures(model, tuple(terms[term] for term in kept))
        resamples, grouped = map(Resample, folds.draw(model, self.bootstrap)), folds.grouped(model)
        outcomes = resampling.run(_choose, grouped, named, resamples, self.n_jobs, "Stability")
        notes = outcomes.notes("are left out of the frequencies")
        shares = [resampling.shares_chosen(own.values(), len(terms)) for own in outcomes.successes]
        frequencies = pd.DataFrame(np.column_stack(shares), terms, name_index(named, "selector"))
        found = self._stable(model, frequencies, kept)
        found.failures, found.notes = outcomes.failures, found.notes + notes
        if self.max_false is not None:
            free = len(terms) - len(kept)
            found.false_bound = self._first(free) ** 2 / ((2 * self.threshold - 1) * free)
            found.facts["Expected false"] = f"at most {found.false_bound:.3g}"
        return found

    def _procedures(self, model: Model, keep: tuple[str, ...]) -> dict[Hashable, Procedure]:
        # Column by column, a factor would have as many chances to enter as it has levels.
        grouped = len(model.schema.term_names) < len(model.schema.names)
        if self.max_false is not None:
            size = self._first(len(model.schema.term_names) - len(keep))
            return {"lasso": _FirstToEnter(size=size, keep=keep, grouped=grouped)}
        if self.selectors is not None:
            return procedures.read_procedures(self.selectors)
        tuning = _tuning(model, self.fraction * model.nobs)
        return {
            "lasso": LassoCV(keep=keep, grouped=grouped, **tuning),
            "elastic net": ElasticNetCV(L1_wt=0.5, keep=keep, grouped=grouped, **tuning),
        }

    def _first(self, free: int) -> int:
        """The most terms that a half-sample may choose under the bound, besides those kept."""
        assert self.max_false is not None
        spread = (2 * self.threshold - 1) * free
        size = min(int(np.sqrt(self.max_false * spread) + 1e-9), free)
        if not size:
            raise ValueError(
                f"With {free} terms to choose from, max_false={self.max_false:g} lets no column "
                "be chosen. Raise it, or the threshold."
            )
        return size

    def _stable(self, model: Model, frequencies: pd.DataFrame, kept: Array) -> Selection:
        highest = frequencies.max(axis=1).to_numpy()
        stable = np.union1d(np.flatnonzero(highest >= self.threshold - 1e-12), kept)
        found = Selection(model, np.isin(model.schema.term_of, stable), "Stability selection")
        found.picture, found.threshold = "frequencies", self.threshold
        kind = "bootstrap" if self.bootstrap else f"of {self.fraction:.0%}"
        found.facts = {"Resamples": f"{self.n_splits} {kind}", "Threshold": f"{self.threshold:g}"}
        found.frequencies, shown = frequencies, np.argsort(-highest, kind="stable")
        found.tables["Highest selection frequencies"] = frequencies.iloc[shown[: len(stable) + 5]]
        if len(stable) == len(kept):
            found.notes.append(f"No {'other ' * bool(len(kept))}term reached the threshold.")
        return found


def _tuning(model: Model, rows: float) -> dict[str, Data]:
    """How the default selectors are tuned on resamples of so many rows.

    To undo its shrinkage, the lasso that predicts best takes in noise, and the same noise on
    every resample. Scoring its refits cures that. Where those are dear, the one-standard-error
    rule does much of it. With more columns than rows that would lose real ones, and the noise
    differs between resamples anyway.
    """
    width = len(model.schema.names)
    if model.family.quadratic or width <= FEW_COLUMNS:
        return {"refit": True, "cv": 5}
    return {"refit": False, "rule": "1se", "cv": 5} if width < rows else {"refit": False}


@dataclass(frozen=True, kw_only=True, repr=False)
class _FirstToEnter(Selector):
    """The terms that enter the lasso's path before more than ``size`` have, and those kept."""

    size: int
    keep: tuple[str, ...]
    grouped: bool

    def select(self, model: Model) -> Selection:
        path = model.fit_path(keep=self.keep, grouped=self.grouped)
        chosen, most = model.schema.find(self.keep, "keep"), self.size + len(self.keep)
        for slopes in path.slopes:
            entered = np.union1d(chosen, path.columns[slopes.any(axis=1)])
            if len(_terms(model, entered)) > most:
                break
            chosen = entered
        return Selection(model, chosen)


def _terms(model: Model, columns: Array) -> Array:
    return np.unique(model.schema.term_of[columns])


def _choose(model: Model, procedure: Procedure, split: Split) -> Array:
    return _terms(model, procedures.choose(procedure, model.take(split.train)))
