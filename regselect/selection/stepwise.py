"""Stepwise search."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from regselect._checks import as_tuple, check_between, check_choice
from regselect._progress import Progress
from regselect._threads import with_serial_blas
from regselect._typing import Array, Data
from regselect.criteria import check_criterion
from regselect.models.base import Model
from regselect.results.selection import Selection, excerpt
from regselect.selection.null_model import criterion_for
from regselect.selection.scorers import Scorer
from regselect.selection.search import Search, make_scorer
from regselect.selection.walk import Walk


@dataclass(frozen=True, kw_only=True, repr=False)
class Stepwise(Search):
    """Add or drop one term at a time, for as long as that helps.

    Parameters
    ----------
    criterion : str or callable
        Any criterion of `Bruteforce`, or ``"pvalue"``: F tests for least squares, and
        likelihood-ratio tests otherwise. Under groups or sampling weights, robust Wald tests.
    direction : {"both", "forward", "backward"}
    start : {"null", "full"} or list of str, optional
        The first model. By default a backward search starts full, and the others null.
    keep : str or list of str
        Terms that are in every model.
    max_size : int, optional
        The most terms (or columns), without the intercept. A larger start is cut down first.
    by : {"term", "column"}
        Whether a factor enters whole, or one column at a time.
    hierarchy : bool
        Whether an interaction needs its main effects. It applies to whole terms.
    p_enter, p_remove : float
        With ``"pvalue"``, a term enters below ``p_enter`` and leaves above ``p_remove``.

    Notes
    -----
    The results gain ``history``, which has a row for the start and for each step.

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> rs.Stepwise("aic").fit(model).selected
    ['sex', 'bmi', 'map', 'tc', 'ldl', 'ltg']
    """

    direction: str = "both"
    start: Data = None
    p_enter: float = 0.05
    p_remove: float = 0.10

    def __post_init__(self) -> None:
        check_criterion(self.criterion, "pvalue")
        check_choice("direction", self.direction, ("both", "forward", "backward"))
        super().__post_init__()
        check_between("p_enter", self.p_enter, 0, 1)
        check_between("p_remove", self.p_remove, 0, 1)
        if self.direction == "both" and self.p_enter > self.p_remove:
            raise ValueError(
                "p_enter cannot be above p_remove, or a term would come and go forever."
            )
        if not isinstance(self.start, str | None):
            object.__setattr__(self, "start", as_tuple(self.start))

    @with_serial_blas
    def select(self, model: Model) -> Selection:
        space = self._space(model)
        scorer = make_scorer(model.dataset, space)
        tested = self.criterion == "pvalue"
        criterion = criterion_for(model.dataset, "aic" if tested else self.criterion)
        levels = (self.p_enter, self.p_remove) if tested else None
        with model.rows.blaming_gaps():
            self._check_room(scorer)
        start, open_ended = self._first_subset(scorer), scorer.saturated and self.max_size is None
        walk = Walk(scorer, criterion, start, self.direction, levels, open_ended)
        with Progress("Stepwise", None, unit=" steps") as bar:
            while walk.step():
                bar.update()
        if criterion.null.design_based and walk.cost_and_tie(walk.fit)[0] == np.inf:
            raise criterion.none_finite()
        columns = space.columns(walk.fit.subset)
        found = Selection(model, columns, "Stepwise selection", picture="steps")
        history = partial(pd.DataFrame, walk.history(), pd.RangeIndex(len(walk.steps), name="step"))
        found.history, found.criterion = history, "pvalue" if tested else criterion.name
        title = f"p in {self.p_enter:g}, out {self.p_remove:g}" if tested else criterion.title
        found.facts = self._facts(title, space) | {"Direction": self.direction}
        shown = ["action", "term", "size", *["statistic"] * tested, found.criterion]
        found.tables = partial(excerpt, "Steps", history, shown)
        if criterion.favours_largest:
            found.notes.append(f"{criterion.title} always favours the largest size allowed.")
        if scorer.failures:
            found.notes.append(f"Candidates whose fits did not converge: {scorer.failures}.")
        return found

    @property
    def _start(self) -> Data:
        default = "full" if self.direction == "backward" else "null"
        return default if self.start is None else self.start

    def _check_room(self, scorer: Scorer) -> None:
        space, start = scorer.space, self._start
        unlimited = self.max_size is None and self.criterion != "ebic"
        if scorer.saturated and (start == "full" or unlimited):
            raise ValueError(
                f"With {len(space.unit_of)} columns and {scorer.problem.nobs:g} rows the full "
                "model is saturated, and AIC and BIC favour fits that interpolate noise. Start "
                "from a smaller model, and give a max_size or use criterion='ebic'."
            )

    def _first_subset(self, scorer: Scorer) -> Array:
        space, start = scorer.space, self._start
        if start == "full":
            subset = np.ones(len(space.names), dtype=bool)
        else:
            subset = space.forced | space.named(() if start == "null" else start, "start")
        if self.direction == "forward" and (size := subset.sum()) > space.max_size:
            raise ValueError(f"start has {size} {self.by}s, and max_size is {space.max_size}.")
        return subset
