"""P-values that allow for selection, by repeated sample splitting."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from regselect import plots
from regselect._cached import cached_property
from regselect._checks import check_between, check_count
from regselect._typing import Array, Axes, Data, Figure, Labelled
from regselect.assessment import procedures, resampling
from regselect.assessment.procedures import Procedure
from regselect.assessment.resampling import Resample
from regselect.design.layout import Layout
from regselect.design.sampling import Split
from regselect.models.base import Model
from regselect.results.inference import flattened, interval_headings
from regselect.results.storage import Saveable
from regselect.results.tables import Displayed, Summary, frame_table
from regselect.selection.base import Selector, check_model
from regselect.selection.folds import Folds

#: The lowest quantile of the splits' p-values that is searched.
LOWEST_QUANTILE = 0.05


@dataclass(eq=False, repr=False)
class SplitResults(Saveable, Displayed):
    """Tests and intervals whose error rate holds over all columns together.

    Attributes
    ----------
    pvalues : Series or DataFrame
        For every column, already adjusted for their number. One that is never chosen has 1.
    params : Series or DataFrame
        The median estimate over the splits that chose the column, or zero if none did.
    frequencies : Series
        The share of the splits that chose each column.
    selected : list of str
        The columns with a p-value of at most 0.05.
    failures : DataFrame
        The ``split`` and ``error`` of each fit that failed.
    """

    title: str
    layout: Layout
    #: For each split that worked: its columns, and their estimates, errors and degrees of freedom.
    tests: list[tuple[Array, Array, Array, float]]
    failures: pd.DataFrame
    notes: list[str]

    @property
    def n_splits(self) -> int:
        return len(self.tests) + len(self.failures)

    @cached_property
    def frequencies(self) -> pd.Series:
        names = self.layout.columns
        return pd.Series(resampling.shares_chosen((t[0] for t in self.tests), len(names)), names)

    @cached_property
    def _by_split(self) -> tuple[Array, Array, Array, Array]:
        """Estimates, errors, degrees of freedom and numbers tested, by split, column and output."""
        used = np.flatnonzero(self.frequencies)
        coef, se = np.full((2, self.n_splits, len(used), len(self.layout.outputs)), np.nan)
        df, tested = np.ones((2, self.n_splits, 1, 1))
        for split, (columns, estimates, errors, freedom) in enumerate(self.tests):
            places = np.searchsorted(used, columns)
            coef[split, places], se[split, places] = (
                np.where(np.isnan(errors), np.nan, estimates),
                errors,
            )
            df[split], tested[split] = freedom, max(estimates.size, 1)
        return coef, se, df, tested

    @property
    def params(self) -> Labelled:
        return self._spread(
            np.ma.median(np.ma.masked_invalid(self._by_split[0]), 0).filled(0.0), 0.0
        )

    @property
    def selected(self) -> list[str]:
        least = pd.DataFrame(self.pvalues).min(axis=1)
        return list(least.index[least <= 0.05])

    def _quantiles(self) -> tuple[Array, Array]:
        """The ranks among the splits that are searched, and what a p-value there is scaled by."""
        ranks = np.arange(int(np.ceil(LOWEST_QUANTILE * self.n_splits - 1e-9)), self.n_splits + 1)
        search = 1 - np.log(LOWEST_QUANTILE) if self.n_splits > 1 else 1.0
        return ranks, search * self.n_splits / ranks

    @cached_property
    def pvalues(self) -> Labelled:
        (coef, se, df, tested), (ranks, factors) = self._by_split, self._quantiles()
        with np.errstate(all="ignore"):
            each = 2 * stats.t.sf(np.abs(coef / se), df) * tested
        ordered = np.sort(np.nan_to_num(each, nan=1.0), axis=0)[ranks - 1]
        return self._spread((ordered * factors[:, None, None]).min(axis=0, initial=1.0), 1.0)

    def _spread(self, values: Array, fill: float) -> Labelled:
        """Label the figures of the columns ever chosen, and fill in the others."""
        full = np.full((len(self.frequencies), values.shape[1]), fill)
        full[self.frequencies > 0] = values
        return self.layout.labelled(full.ravel(order="F"))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Simultaneous intervals, by inverting the tests. A column seldom chosen has no bounds."""
        check_between("alpha", alpha, 0, 1)
        coef, se, df, tested = self._by_split
        ends = np.full((2, *coef.shape[1:]), np.inf)  # of minus the lower, and the upper
        for rank, factor in zip(*self._quantiles()):
            # A value is ruled out once this many of the splits' intervals lie to one side of it.
            reach = se * stats.t.isf(alpha / (2 * factor * tested), df)
            each = np.stack([reach - coef, reach + coef])
            ends = np.fmin(ends, np.sort(each, axis=1)[:, rank - 1])
        lower, upper = (flattened(self._spread(end, np.inf)) for end in ends)
        return pd.DataFrame({0: -lower, 1: upper})

    def summary(self, alpha: float = 0.05) -> Summary:
        """The columns that were ever chosen, the most significant first."""
        frame = pd.DataFrame({"coef": flattened(self.params)})
        frame["chosen"] = self.frequencies[frame.index.get_level_values(-1)].to_numpy()
        frame["P>|t|"] = flattened(self.pvalues)
        frame[interval_headings(alpha)] = self.conf_int(alpha).to_numpy()
        frame = frame[frame["chosen"] > 0].sort_values(["P>|t|", "chosen"], ascending=[True, False])
        note = (
            f"Columns were chosen on half of the rows and tested on the rest, {self.n_splits} "
            "times. The p-values and intervals allow for the selection and for the number of "
            "columns, provided that the selector keeps those that matter."
        )
        most = max(20, int((frame["P>|t|"] <= alpha).sum()))
        return Summary([frame_table(frame, self.title, most)], [note, *self.notes])

    def plot(self, kind: str = "coefficients", ax: Axes = None) -> Figure:
        """Draw the estimates with their intervals, and return the Figure."""
        return plots.draw(self, kind, ax)

    def __repr__(self) -> str:
        return f"<{self.title}: {len(self.selected)} of {len(self.frequencies)} columns at 5%>"


def split_inference(
    model: Model,
    selector: Selector,
    n_splits: int = 50,
    *,
    stratify: Data = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> SplitResults:
    """Choose columns on half of the rows, test them on the other half, and combine many splits.

    This is the method of Meinshausen, Meier and Bühlmann. Each split's p-values are multiplied
    by the number of coefficients tested, and are 1 for the columns left out. A column's p-value
    is the least, over quantiles g from 0.05 up, of the g-quantile over g, times ``1 - log(0.05)``.

    Parameters
    ----------
    model : Model
    selector : Selector
        It should keep every column that matters, and choose far fewer than half the rows.
    n_splits : int
    stratify : bool or array_like, optional
        As in `Folds`.
    seed : int
    n_jobs : int, optional
        As in `cross_validate`.

    Returns
    -------
    SplitResults

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> tests = rs.split_inference(model, rs.Stepwise("bic"), n_splits=20)
    >>> bool(tests.pvalues["bmi"] < 0.001)
    True
    """
    check_model(model, "split_inference")
    check_count("n_splits", n_splits, 1)
    if not model.results_class.has_tests:
        raise ValueError("A discriminant's coefficients have no tests. Use Logit or MNLogit.")
    procedure = procedures.read_procedure(selector)
    folds = Folds(stratify=stratify, repeats=n_splits, seed=seed, test_size=0.5)
    name, resamples = procedures.describe(procedure), map(Resample, folds.draw(model))
    outcomes = resampling.run(
        _test, model, {name: procedure}, resamples, n_jobs, "Sample splitting"
    )
    layout = replace(model.family.layout(model.schema), intercept=None, extras=())
    tests, notes = list(outcomes.successes[0].values()), outcomes.notes("count as p-values of 1")
    title = f"{type(model).__name__}, sample splitting with {name}"
    return SplitResults(title, layout, tests, outcomes.failures, notes)


def _test(model: Model, procedure: Procedure, split: Split) -> tuple[Array, Array, Array, float]:
    columns = procedures.choose(procedure, model.take(split.train))
    refit = model.take(split.test).refit(columns)
    if refit.df_resid <= 0:
        raise ValueError(
            f"The {len(columns)} columns chosen are too many to test on half the rows."
        )
    if not refit.converged:
        raise ValueError("The fit on the held-out half did not converge.")
    wald, own = refit._wald, refit.layout.positions(np.arange(len(columns)))
    return columns, wald.params.to_numpy()[own], wald.errors[own], wald.df or np.inf
