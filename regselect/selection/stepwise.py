"""Stepwise search."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from regselect._checks import as_tuple, check_between, check_choice, check_count
from regselect._progress import Progress
from regselect._typing import Array
from regselect.criteria import check_criterion
from regselect.models.base import Model
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.selection.base import Selector
from regselect.selection.scorers import Scorer, make_scorer
from regselect.selection.term_space import TermSpace
from regselect.selection.walk import Rules, Walk


@dataclass(frozen=True, repr=False)
class Stepwise(Selector):
    """Add or drop one term at a time, for as long as that helps.

    Parameters
    ----------
    criterion : str or callable
        Any criterion of `Bruteforce`, or ``"pvalue"``: F tests for least squares, and
        likelihood-ratio tests otherwise.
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

    criterion: Any = "aic"
    _: KW_ONLY
    direction: str = "both"
    start: Any = None
    keep: Any = ()
    max_size: int | None = None
    by: str = "term"
    hierarchy: bool = True
    p_enter: float = 0.05
    p_remove: float = 0.10

    def __post_init__(self) -> None:
        check_criterion(self.criterion, "pvalue")
        check_choice("direction", self.direction, ("both", "forward", "backward"))
        check_choice("by", self.by, ("term", "column"))
        check_choice("hierarchy", self.hierarchy, (True, False))
        check_between("p_enter", self.p_enter, 0, 1)
        check_between("p_remove", self.p_remove, 0, 1)
        if self.direction == "both" and self.p_enter > self.p_remove:
            raise ValueError(
                "p_enter cannot be above p_remove, or a term would come and go forever."
            )
        if self.max_size is not None:
            check_count("max_size", self.max_size)
        object.__setattr__(self, "keep", as_tuple(self.keep))
        if not isinstance(self.start, str | None):
            object.__setattr__(self, "start", as_tuple(self.start))

    def _select(self, model: Model) -> Results:
        space = TermSpace.of(model.design, self.by, self.hierarchy, self.keep, 0, self.max_size)
        scorer = make_scorer(model.dataset, space)
        criterion = scorer.criterion("aic" if self.criterion == "pvalue" else self.criterion)
        tested = self.criterion == "pvalue"
        levels = (self.p_enter, self.p_remove) if tested else None
        rules = Rules(self.direction, levels, scorer.saturated and self.max_size is None)
        walk = Walk(rules, scorer, criterion, self._first_subset(scorer))
        with Progress("Stepwise", None, unit=" steps") as bar:
            while walk.step():
                bar.update()
        history = walk.history()
        name = "pvalue" if tested else criterion.name
        report = Report("Stepwise selection", "steps", {"history": history, "criterion": name})
        report.facts = {
            "Criterion": f"p in {self.p_enter:g}, out {self.p_remove:g}"
            if tested
            else criterion.title,
            "Candidates": f"{len(space.names)} {self.by}s",
            "Direction": self.direction,
        }
        report.show("Steps", history, ["action", "term", "size", *["statistic"] * tested, name])
        if criterion.favours_largest:
            report.notes.append(f"{criterion.title} always favours the largest size allowed.")
        if scorer.failures:
            report.notes.append(f"Candidates whose fits did not converge: {scorer.failures}.")
        return model.refit(space.columns(walk.fit.subset), report)

    def _first_subset(self, scorer: Scorer) -> Array:
        space, start = scorer.space, self.start
        if start is None:
            start = "full" if self.direction == "backward" else "null"
        if scorer.saturated and (
            start == "full" or (self.max_size is None and self.criterion != "ebic")
        ):
            raise ValueError(
                f"With {len(space.unit_of)} columns and {scorer.problem.nobs:g} rows the full "
                "model is saturated, and AIC and BIC favour fits that interpolate noise. Start "
                "from a smaller model, and give a max_size or use criterion='ebic'."
            )
        if start == "full":
            subset = np.ones(len(space.names), dtype=bool)
        else:
            subset = space.forced | space.named(() if start == "null" else start, "start")
        if self.direction == "forward" and subset.sum() > space.max_size:
            raise ValueError(
                f"start has {subset.sum()} {self.by}s, and max_size is {space.max_size}."
            )
        return subset
