"""The provably best subset."""

from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np
import pandas as pd

from regselect._checks import check_between, check_count
from regselect._threads import in_worker, with_serial_blas
from regselect._typing import Data
from regselect.criteria import Criterion, check_criterion
from regselect.models import fit_options
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.results.selection import Selection, excerpt
from regselect.selection.base import Selector
from regselect.selection.branch_and_bound import search
from regselect.selection.incumbents import ChargedIncumbents, Entry, Incumbents, entries_of, ranked
from regselect.selection.null_model import criterion_for
from regselect.selection.scorers import Scorer, figures_of
from regselect.selection.search import Search, make_scorer
from regselect.selection.term_space import TermSpace

#: Without a time limit, a search takes this many units, or else this many subsets.
MAX_UNITS, MAX_SUBSETS = 200, 10**13
MAX_COLUMNS, MAX_TOP = 10_000, 100_000
#: Under clusters or sampling weights, a search without a time limit charges at most the second
#: of these numbers of candidates. On many rows it is ROW_BUDGET / rows, but at least the first.
BUDGETS, ROW_BUDGET = (2**10, 2**15), 2**26
_INTERRUPTED = "The search was interrupted"


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped `Bruteforce`. The message names the best model so far.

    Attributes
    ----------
    results : Results
        The results of that model, with ``exact`` False. At a prompt, they are
        ``sys.last_value.results``.
    """

    results: Results


@dataclass(frozen=True, kw_only=True, repr=False)
class Bruteforce(Search):
    """The best of all subsets, proved by branch and bound.

    Parameters
    ----------
    criterion : str or callable
        ``"aic"``, ``"bic"``, ``"aicc"``, ``"ebic"`` or ``"cp"`` (lowest wins), or ``"r2"``,
        ``"r2_adj"`` or ``"llf"`` (highest wins). A function takes a `Candidate`, and its
        lowest value wins; at a given ``k_params`` it must not rise with ``llf``.
    keep : str or list of str
        Terms that are in every candidate.
    min_size, max_size : int
        The limits on the number of terms (or columns), without the intercept.
    top : int
        How many of the best models to report.
    by : {"term", "column"}
        Whether a factor enters whole, or one column at a time.
    hierarchy : bool
        Whether an interaction needs its main effects. It applies to whole terms.
    time_limit : float, optional
        The seconds after which to return the best so far, with ``exact=False``. The search
        first finishes the walk of `Stepwise`, and so is never worse than that. Under groups or
        sampling weights, a search without one stops after a fixed number of candidates.

    Raises
    ------
    SearchInterrupted
        After Ctrl-C. It carries the results of the best model so far.

    Notes
    -----
    The results gain ``models``, ``by_size`` and ``exact``. ``by_size`` needs a harder search of
    its own, which runs when it is first read.

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> rs.Bruteforce("bic").fit(model).formula
    'y ~ sex + bmi + map + hdl + ltg'
    """

    min_size: int = 0
    top: int = 10
    time_limit: float | None = None

    def __post_init__(self) -> None:
        check_criterion(self.criterion)
        check_count("min_size", self.min_size)
        check_count("top", self.top, 1)
        check_between("top", self.top, 1, MAX_TOP)
        if self.time_limit is not None:
            check_between("time_limit", self.time_limit, 0, np.inf)
        super().__post_init__()

    def fit(
        self,
        model: Model,
        cov_type: str | None = None,
        cov_kwds: dict[str, Data] | None = None,
        *,
        firth: bool = False,
        **options: Data,
    ) -> Results:
        try:
            return super().fit(model, cov_type, cov_kwds, firth=firth, **options)
        except SearchInterrupted as stop:
            errors = fit_options.read(model, cov_type, cov_kwds, options)
            stop.results = stop.results.with_covariance(*errors)
            raise

    fit.__doc__ = Selector.fit.__doc__

    @with_serial_blas
    def select(self, model: Model) -> Selection:
        space = self._space(model, self.min_size)
        with model.rows.blaming_gaps():
            self._check_size(space, model.nobs)
            scorer = make_scorer(model.dataset, space)
            if self.max_size is None and scorer.saturated:
                raise ValueError(_needs_max_size(space, model.nobs))
        criterion = criterion_for(model.dataset, self.criterion)
        incumbents = self._incumbents(scorer, criterion, self._seconds(), per_size=False)
        try:
            exact = search(scorer, incumbents, self._seconds())
            cause = None if exact else self._cause(scorer, incumbents)
            return self._selection(model, scorer, incumbents, cause)
        except KeyboardInterrupt:
            if in_worker() or not incumbents.entries():
                raise
        results = model.results_of(self._selection(model, scorer, incumbents, _INTERRUPTED))
        leader = results.models.iloc[0]
        stop = SearchInterrupted(
            f"The best model so far has {criterion.title} {leader[criterion.name]:.6g}, with "
            f"{', '.join(leader['terms']) or 'no terms'}. Its results are this exception's "
            ".results (at a prompt, sys.last_value.results)."
        )
        stop.results = results
        raise stop

    def _seconds(self) -> float:
        return np.inf if self.time_limit is None else self.time_limit

    def _budget(self, scorer: Scorer) -> float:
        if self.time_limit is not None:
            return np.inf
        return int(np.clip(ROW_BUDGET // scorer.dataset.exog.rows, *BUDGETS))

    def _incumbents(
        self, scorer: Scorer, criterion: Criterion, seconds: float, per_size: bool
    ) -> Incumbents:
        top = 1 if per_size else self.top
        if not scorer.charges:
            return Incumbents(criterion, scorer.space, top, per_size)
        return ChargedIncumbents(criterion, scorer, top, per_size, self._budget(scorer), seconds)

    def _cause(self, scorer: Scorer, incumbents: Incumbents) -> str:
        if incumbents.cut and self.time_limit is None:
            return (
                f"The design effect left more than {self._budget(scorer):,} candidates to be "
                "judged one by one (a time_limit replaces that budget)"
            )
        return "Some candidates did not converge" if scorer.failures else "The time ran out"

    def _selection(
        self, model: Model, scorer: Scorer, incumbents: Incumbents, cause: str | None
    ) -> Selection:
        """The best subset. ``cause`` is why it is not proved, if it is not."""
        space, criterion, exact = scorer.space, incumbents.criterion, cause is None
        best = _best(scorer, incumbents)
        ranks = pd.RangeIndex(1, len(best) + 1, name="rank")
        models = partial(pd.DataFrame, _figures(best, incumbents), ranks)
        columns = [space.columns(entry.subset) for entry in best]
        found = Selection(model, columns[0], "Best subset", picture="subsets", exact=exact)
        found.criterion, found.models, found.top_columns = criterion.name, models, columns
        found.facts = self._facts(criterion.title, space)
        found.facts["Search"] = "exact" if exact else "not proved"
        found.by_size, shown = partial(self._by_size, scorer, criterion), [criterion.name, "terms"]
        found.tables = partial(excerpt, "Best models", models, shown, 5)
        if criterion.favours_largest:
            found.notes.append(
                f"{criterion.title} always favours the largest size allowed. Compare the best "
                "model of each size, or choose by a criterion that charges for size."
            )
        if criterion.favours_largest and cause != _INTERRUPTED:
            found.tables["Best of each size"] = found.finding("by_size")[shown]
        if not exact:
            found.notes.append(f"{cause}, so this is the best model found, not a proven best.")
        return found

    def _check_size(self, space: TermSpace, nobs: float) -> None:
        count = int((~space.forced).sum())
        if len(space.unit_of) > MAX_COLUMNS:
            raise ValueError(
                f"Bruteforce takes at most {MAX_COLUMNS:,} columns. Screen them first."
            )
        if count <= MAX_UNITS or self.time_limit is not None:
            return
        if self.max_size is None and count >= nobs:
            raise ValueError(_needs_max_size(space, nobs))
        if comb(count, min(space.max_size - int(space.forced.sum()), count // 2)) > MAX_SUBSETS:
            raise ValueError(
                f"An exact search over {count} {self.by}s would not finish (the limit is "
                f"{MAX_UNITS}). Give a small max_size or a time_limit, or screen them first."
            )

    @with_serial_blas
    def _by_size(self, scorer: Scorer, criterion: Criterion, seconds: float) -> pd.DataFrame:
        scorer, seconds = scorer.fresh(), min(seconds, self._seconds())
        incumbents = self._incumbents(scorer, criterion, seconds, per_size=True)
        exact = search(scorer, incumbents, seconds)
        best = _best(scorer, incumbents)
        figures = _figures(best, incumbents)
        return pd.DataFrame(figures | {"exact": exact}, figures["size"], copy=False)


def _best(scorer: Scorer, incumbents: Incumbents) -> list[Entry]:
    """The best subsets, scored again with the accuracy of QR."""
    entries, criterion = incumbents.entries(), incumbents.criterion
    if not entries:
        raise criterion.none_finite()
    fits = [scorer.fit(entry.subset) if scorer.exact_neighbours else entry for entry in entries]
    (llf, ranks, _), effective = figures_of(fits), figures_of(entries)[2]
    order = ranked(entries_of(criterion, [fit.subset for fit in fits], llf, ranks, effective))
    if incumbents.per_size:
        best = {entry.size: entry for entry in reversed(order)}
        return [best[size] for size in sorted(best)]
    return order[: incumbents.top]


def _needs_max_size(space: TermSpace, nobs: float) -> str:
    return (
        f"With {len(space.unit_of)} columns and {nobs:g} rows the full model is saturated, and "
        "the criteria favour fits that interpolate noise. Give a max_size."
    )


def _figures(entries: list[Entry], incumbents: Incumbents) -> dict[str, Data]:
    criterion, (llf, ranks, effective) = incumbents.criterion, figures_of(entries)
    terms, sizes = [incumbents.space.label(e.subset) for e in entries], [e.size for e in entries]
    figures = criterion.columns(llf, criterion.null.df(ranks), effective)
    return {"terms": terms, "size": np.array(sizes), **figures}
