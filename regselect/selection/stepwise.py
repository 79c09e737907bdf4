"""Stepwise search."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regselect._checks import as_tuple, check_between, check_choice, check_count
from regselect._progress import progress_bar
from regselect._typing import Array
from regselect.criteria import Criterion, check_criterion
from regselect.models.base import Model
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.selection.base import Selector
from regselect.selection.scorers import Fit, Scorer, make_scorer
from regselect.selection.term_space import TermSpace, toggled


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
        walk = _Walk(self, scorer, criterion, self._first_subset(scorer))
        with progress_bar("Stepwise", None, unit=" steps") as bar:
            while walk.step():
                bar.update()
        history, tested = walk.history(), self.criterion == "pvalue"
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


class _Walk:
    """A stepwise search in progress."""

    def __init__(
        self, options: Stepwise, scorer: Scorer, criterion: Criterion, start: Array
    ) -> None:
        self.options, self.scorer, self.criterion = options, scorer, criterion
        self.space, self.stick = scorer.space, criterion.yardstick
        self.fit = scorer.fit(start)
        self.steps: list[tuple[int, Fit]] = [(-1, self.fit)]
        self.visited = {start.tobytes()}
        # Near saturation the likelihood grows without bound, and even EBIC follows it.
        open_ended = scorer.saturated and options.max_size is None
        self.max_rank = self.stick.nobs / 2 if open_ended else self.stick.nobs - scorer.skip - 1

    def step(self) -> bool:
        """Take the best step. Says whether there was one."""
        options, fit = self.options, self.fit
        too_large = np.count_nonzero(fit.subset) > self.space.max_size
        ways = [
            way for way in (False, True) if options.direction != ("backward" if way else "forward")
        ]
        if options.criterion == "pvalue":
            bars = {
                True: np.log(max(options.p_enter, 1e-320)),
                False: -np.log(max(options.p_remove, 1e-320)),
            }
            moves = (self._best_move(way, np.inf if too_large else bars[way]) for way in ways)
            move = next((found for found in moves if found), None)
        else:
            df, move = self.stick.df(fit.rank), None
            cost, tie = self.criterion.cost(fit.llf, df), self.criterion.rounding(fit.llf, df)
            for adding in ways:  # A tie goes to the smaller model.
                bar = (move[0] if move else cost) + (-tie if adding else tie)
                move = self._best_move(adding, np.inf if too_large else float(bar)) or move
        if move:
            _, unit, self.fit = move
            self.steps.append((unit, self.fit))
            self.visited.add(self.fit.subset.tobytes())
        return move is not None

    def _best_move(self, adding: bool, bar: float) -> tuple[float, int, Fit] | None:
        """The cheapest move below a bar. A move is fitted only while its bound could win."""
        fit, scorer, best = self.fit, self.scorer, None
        units = (self.space.addable if adding else self.space.removable)(fit.subset)
        if not units.size:
            return None
        llf, ranks = scorer.neighbours(fit, units, adding)
        nudge = 1e-11 * (abs(fit.llf - self.stick.llnull) + self.stick.nobs)
        costs = np.where(adding & (ranks > self.max_rank), np.inf, self._cost(llf, ranks, adding))
        # Among ties, the first unit enters and the last one leaves.
        order = np.argsort(costs, kind="stable")
        tied = costs <= self._cost(llf[order[:1]] - nudge, ranks[order[:1]], adding)[0]
        for k in [*np.flatnonzero(tied)[:: 1 if adding else -1], *order[tied.sum() :]]:
            if not costs[k] < bar:
                break
            subset = toggled(fit.subset, units[k])
            if subset.tobytes() in self.visited:
                continue
            if scorer.exact_neighbours:
                return costs[k], units[k], Fit(subset, llf[k], ranks[k], llf[k])
            new = scorer.fit(subset, fit)
            cost, clear = self._cost(
                np.array([new.llf, new.llf + nudge]), np.full(2, new.rank), adding
            )
            if cost < bar:
                best, bar = (cost, units[k], new), clear
        return best

    def _cost(self, llf: Array, ranks: Array, adding: bool) -> Array:
        if self.options.criterion != "pvalue":
            return self.criterion.cost(llf, self.stick.df(ranks))
        statistic, log_p = self._test(self.fit.llf, self.fit.rank, llf, ranks)
        # Where a p-value underflows, the statistic still orders the candidates.
        log_p = np.where(log_p > -700, log_p, -700 - np.log1p(np.minimum(statistic, 1e300)))
        return log_p if adding else -log_p

    def _test(self, llf: Any, rank: Any, new_llf: Array, new_rank: Array) -> tuple[Array, Array]:
        """The statistic and the log of the p-value of the larger model against the smaller."""
        stick, df = self.stick, self.stick.outputs * np.abs(new_rank - rank)
        ratio = 2 * np.maximum(
            (new_llf - llf) * np.sign(new_rank - rank), 0.0, where=df > 0, out=np.zeros(df.shape)
        )
        with np.errstate(all="ignore"):
            if stick.unit_llf is None:
                statistic, p = ratio, special.chdtrc(df, ratio)
            else:
                left = stick.nobs - stick.df(np.maximum(rank, new_rank))
                statistic = np.expm1(ratio / stick.nobs) * left / df
                p = special.fdtrc(df, left, statistic)
            return np.where(df > 0, statistic, 0.0), np.log(np.where(df > 0, p, 1.0))

    def history(self) -> pd.DataFrame:
        fits = [fit for _, fit in self.steps]
        llf, ranks = np.array([fit.llf for fit in fits]), np.array([fit.rank for fit in fits])
        statistic, log_p = self._test(llf[:-1], ranks[:-1], llf[1:], ranks[1:])
        moves = self.steps[1:]
        columns = {
            "action": ["start", *("add" if fit.subset[unit] else "drop" for unit, fit in moves)],
            "term": ["", *(self.space.names[unit] for unit, _ in moves)],
            "size": [np.count_nonzero(fit.subset) for fit in fits],
            **self.criterion.columns(llf, self.stick.df(ranks)),
            "statistic": [np.nan, *statistic],
            "pvalue": [np.nan, *np.exp(log_p)],
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(fits), name="step"))
