"""P-values that allow for selection, by repeated sample splitting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from regselect import plots
from regselect._checks import check_between, check_count
from regselect._typing import Array
from regselect.assessment import procedures, resampling
from regselect.assessment.procedures import Procedure
from regselect.assessment.resampling import Resample
from regselect.models.base import Model
from regselect.results.inference import flattened
from regselect.results.report import Report
from regselect.results.tables import Displayed, Summary, frame_table, interval_headings
from regselect.selection.folds import Folds

#: The lowest quantile of the splits' p-values that is searched.
LOWEST_QUANTILE = 0.05


@dataclass
class _Tests:
    """The coefficients of one split's selection, estimated on the other half."""

    columns: Array
    coef: Array  # by column and free output
    se: Array
    df: float  # infinite for z tests


class SplitResults(Displayed):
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

    def __init__(
        self,
        model: Model,
        title: str,
        outcomes: list[Any],
        failures: pd.DataFrame,
        notes: list[str],
    ) -> None:
        self.title, self.failures, self.notes = title, failures, notes
        self.n_splits, self._names, family = len(outcomes), model.design.names, model.family
        self._classes = family.classes[family.free_outputs.start :] if family.outputs > 1 else None
        tests = resampling.successes(outcomes)
        chosen = [test.columns for test in tests.values()]
        self.frequencies = pd.Series(
            resampling.shares_chosen(chosen, len(self._names)), self._names
        )
        self._used = np.flatnonzero(self.frequencies)
        self._gather(tests, len(family.free_outputs))
        self.params = self._spread(
            np.ma.median(np.ma.masked_invalid(self._coef), 0).filled(0.0), 0.0
        )
        self.pvalues = self._spread(self._combined_pvalues(), 1.0)
        least = pd.DataFrame(self.pvalues).min(axis=1)
        self.selected = list(least.index[least <= 0.05])

    def _gather(self, tests: dict[int, _Tests], outputs: int) -> None:
        """Lay the tests out by split, column and output, with NaN where there is none."""
        self._coef, self._se = np.full((2, self.n_splits, len(self._used), outputs), np.nan)
        self._df, self._tested = np.ones((2, self.n_splits, 1, 1))
        for split, test in tests.items():
            places = np.searchsorted(self._used, test.columns)
            self._coef[split, places] = np.where(np.isnan(test.se), np.nan, test.coef)
            self._se[split, places] = test.se
            self._df[split], self._tested[split] = test.df, max(test.coef.size, 1)

    def _quantiles(self) -> tuple[Array, Array]:
        """The ranks among the splits that are searched, and what a p-value there is scaled by."""
        ranks = np.arange(int(np.ceil(LOWEST_QUANTILE * self.n_splits - 1e-9)), self.n_splits + 1)
        search = 1 - np.log(LOWEST_QUANTILE) if self.n_splits > 1 else 1.0
        return ranks, search * self.n_splits / ranks

    def _combined_pvalues(self) -> Array:
        with np.errstate(all="ignore"):
            each = 2 * stats.t.sf(np.abs(self._coef / self._se), self._df) * self._tested
        ranks, factors = self._quantiles()
        ordered = np.sort(np.nan_to_num(each, nan=1.0), axis=0)[ranks - 1]
        return (ordered * factors[:, None, None]).min(axis=0, initial=1.0)

    def _spread(self, values: Array, fill: float) -> pd.Series | pd.DataFrame:
        """Label the figures of the columns ever chosen, and fill in the others."""
        full = np.full((len(self._names), values.shape[1]), fill)
        full[self._used] = values
        if self._classes is None:
            return pd.Series(full[:, 0], self._names)
        return pd.DataFrame(full, self._names, list(self._classes))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Simultaneous intervals, by inverting the tests. A column seldom chosen has no bounds."""
        check_between("alpha", alpha, 0, 1)
        ends = np.full((2, *self._coef.shape[1:]), np.inf)  # of minus the lower, and the upper
        for rank, factor in zip(*self._quantiles()):
            # A value is ruled out once this many of the splits' intervals lie to one side of it.
            reach = self._se * stats.t.isf(alpha / (2 * factor * self._tested), self._df)
            each = np.stack([reach - self._coef, reach + self._coef])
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

    def plot(self, kind: str = "coefficients", ax: Any = None) -> Any:
        """Draw the estimates with their intervals, and return the Figure."""
        return plots.draw(self, kind, ax)

    def __repr__(self) -> str:
        return f"<{self.title}: {len(self.selected)} of {len(self._names)} columns at 5%>"


def split_inference(
    model: Model,
    selector: Any,
    n_splits: int = 50,
    *,
    stratify: Any = None,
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
    procedures.check_model(model, "split_inference")
    check_count("n_splits", n_splits, 1)
    if model.family.learns_rule:
        raise ValueError("A discriminant's coefficients have no tests. Use Logit or MNLogit.")
    procedure = procedures.read_procedure(selector)
    folds = Folds(stratify=stratify, repeats=n_splits, seed=seed, test_size=0.5)
    resamples, name = [Resample(*s) for s in folds.split(model)], procedures.describe(procedure)
    outcomes = resampling.run(_test, model, [procedure], resamples, n_jobs, "Sample splitting")
    failures = resampling.failures_of([name], outcomes)
    notes = resampling.report_failures(failures, n_splits, "count as p-values of 1")
    title = f"{type(model).__name__}, sample splitting with {name}"
    return SplitResults(model, title, outcomes[0], failures, notes)


def _test(model: Model, procedure: Procedure, resample: Resample) -> _Tests:
    training = resample.training(model)
    columns = procedures.chosen_columns(procedures.fit(procedure, training), training)
    refit = model.take(resample.test).refit(columns, Report())
    if refit.df_resid <= 0:
        raise ValueError(
            f"The {len(columns)} columns chosen are too many to test on half the rows."
        )
    if not refit.converged:
        raise ValueError("The fit on the held-out half did not converge.")
    estimate, skip = refit.estimate, model.k_constant
    assert estimate.cov is not None
    coef = estimate.coef[:, model.family.free_outputs]
    se = np.sqrt(estimate.cov.diagonal()[: coef.size]).reshape(coef.shape)
    return _Tests(columns, coef[skip:], se[skip:], refit.df_resid if refit.use_t else np.inf)
