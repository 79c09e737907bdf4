"""P-values that allow for selection, by repeated sample splitting."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from regselect import plots
from regselect._cached import cached_property
from regselect._checks import check_between, check_count, listing
from regselect._typing import Array, Axes, Data, Figure, Labelled
from regselect.assessment import procedures, resampling
from regselect.assessment.procedures import Procedure
from regselect.assessment.resampling import Resample
from regselect.design.layout import Layout
from regselect.design.sampling import Split
from regselect.models.base import Model
from regselect.results.display.tables import Displayed, Summary, frame_table
from regselect.results.inference.wald import flattened, interval_headings
from regselect.results.ratios import WHERE_RATIOS_EXIST
from regselect.results.storage import Saveable
from regselect.selection.base import Selector, check_model
from regselect.selection.folds import Folds
from regselect.solvers.jackknife import jackknife

#: The lowest quantile of the splits' p-values that is searched.
LOWEST_QUANTILE = 0.05
#: The splits disagree if more than this share of their estimates lie to one side of the interval.
DISSENT = 0.1

#: A split's columns, and their estimates, errors and degrees of freedom, by column and output.
#: An error is NaN for an aliased column, and infinite where the test is withheld.
Tests = tuple[Array, Array, Array, Array | float]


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
    tests: list[Tests]  # of each split that worked
    failures: pd.DataFrame
    notes: list[str]
    #: Whether the halves share clusters, so that every candidate counts as tested in each split.
    overlapping: bool = False
    #: Whether the exponentials of the coefficients are odds, rate or hazard ratios.
    has_ratios: bool = False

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
        coef, se, df = np.full((3, self.n_splits, len(used), len(self.layout.outputs)), np.nan)
        tested = np.full((self.n_splits, 1, 1), len(self.layout.index) if self.overlapping else 1)
        for split, (columns, estimates, errors, freedom) in enumerate(self.tests):
            places = np.searchsorted(used, columns)
            coef[split, places] = np.where(np.isnan(errors), np.nan, estimates)
            se[split, places], df[split, places] = errors, freedom
            tested[split] = np.maximum(tested[split], estimates.size)
        return coef, se, df, tested

    @cached_property
    def _medians(self) -> Array:
        return np.ma.median(np.ma.masked_invalid(self._by_split[0]), 0).filled(0.0)

    @property
    def params(self) -> Labelled:
        return self._spread(self._medians, 0.0)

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

    def _not_rejected(self, alpha: float) -> tuple[Array, Array]:
        """The least and the greatest value that the tests allow. They can cross."""
        coef, se, df, tested = self._by_split
        ends = np.full((2, *coef.shape[1:]), np.inf)  # of minus the lower, and the upper
        for rank, factor in zip(*self._quantiles()):
            # A value is ruled out once this many of the splits' intervals lie to one side of it.
            reach = se * stats.t.isf(alpha / (2 * factor * tested), df)
            each = np.stack([reach - coef, reach + coef])
            ends = np.fmin(ends, np.sort(each, axis=1)[:, rank - 1])
        return -ends[0], ends[1]

    @cached_property
    def _disputed(self) -> Array:
        """Where the splits estimate different things, as when a column stands in for another."""
        coef, (lower, upper) = self._by_split[0], self._not_rejected(0.05)
        outside = np.maximum((coef < lower).sum(axis=0), (coef > upper).sum(axis=0))
        return outside > DISSENT * np.isfinite(coef).sum(axis=0)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Simultaneous intervals, by inverting the tests. A column seldom chosen has no bounds.

        Each holds its estimate and, where the splits disagree, the estimates of them all.
        """
        check_between("alpha", alpha, 0, 1)
        held = np.where(self._disputed, self._by_split[0], self._medians)
        lower, upper = self._not_rejected(alpha)
        lower = self._spread(np.fmin(lower, np.fmin.reduce(held)), -np.inf)
        upper = self._spread(np.fmax(upper, np.fmax.reduce(held)), np.inf)
        return pd.DataFrame({0: flattened(lower), 1: flattened(upper)})

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Odds, rate or hazard ratios of the columns ever chosen, as in `Results.ratios`.

        The intervals are those of `conf_int`, and the p-values are `pvalues`.
        """
        if not self.has_ratios:
            raise ValueError(
                f"These results have no ratios: {WHERE_RATIOS_EXIST}, and if no column stands in "
                "for the intercept. Read params."
            )
        logs = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        logs.insert(0, "ratio", flattened(self.params))
        with np.errstate(over="ignore"):
            table = logs.apply(np.exp).assign(pvalue=flattened(self.pvalues))
        return table[self.frequencies[table.index.get_level_values(-1)].to_numpy() > 0]

    def summary(self, alpha: float = 0.05) -> Summary:
        """The columns that were ever chosen, the most significant first."""
        frame = pd.DataFrame({"coef": flattened(self.params)})
        frame["chosen"] = self.frequencies[frame.index.get_level_values(-1)].to_numpy()
        frame["P>|t|"] = flattened(self.pvalues)
        frame[interval_headings(alpha)] = self.conf_int(alpha).to_numpy()
        frame = frame[frame["chosen"] > 0].sort_values(["P>|t|", "chosen"], ascending=[True, False])
        note = (
            f"Columns were chosen on half of the data and tested on the rest, {self.n_splits} "
            "times. The p-values and intervals allow for the selection and for the number of "
            "columns, provided that the selector keeps those that matter."
        )
        most = max(20, int((frame["P>|t|"] <= alpha).sum()))
        return Summary([frame_table(frame, self.title, most)], [note, *self._doubts(), *self.notes])

    def _doubts(self) -> list[str]:
        names, notes = self.frequencies.index[self.frequencies > 0], []
        if (disputed := self._disputed.any(axis=1)).any():
            notes.append(
                f"The splits disagree about {listing(names[disputed])}, whose intervals are "
                "widened to hold every split's estimate. The selector may be dropping a related "
                "column that matters, which misleads the p-values too: try one that keeps more."
            )
        if withheld := sum(np.isinf(errors).any() for _, _, errors, _ in self.tests):
            notes.append(
                f"In {withheld} of the splits, the held-out half had too few clusters, or a "
                "separated fit, for some tests. Those count as p-values of 1."
            )
        return notes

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

    The model's ``groups`` go whole into one half or the other. With them, or ``prob_weights``,
    the tests use jackknife errors, and t on the effective number of clusters less one.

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
    sampling = model.dataset.obs.sampling
    if sampling.groups and sampling.independent < 4:
        raise ValueError(
            f"Each half needs at least two groups, but there are {sampling.independent:g} in all."
        )
    procedure = procedures.read_procedure(selector)
    folds = Folds(stratify=stratify, repeats=n_splits, seed=seed, test_size=0.5)
    name, resamples = procedures.describe(procedure), map(Resample, folds.draw(model))
    outcomes = resampling.run(
        _test, model, {name: procedure}, resamples, n_jobs, "Sample splitting"
    )
    layout = replace(model.family.layout(model.schema), intercept=None, extras=())
    tests, notes = list(outcomes.successes[0].values()), outcomes.notes("count as p-values of 1")
    title = f"{type(model).__name__}, sample splitting with {name}"
    notes += _design_notes(model) + model.rows.notes() + model.schema.notes()
    overlapping, family = len(sampling.groups) > 1, model.family
    has_ratios = bool(family.ratio_name and (model.schema.intercept or not family.has_intercept))
    return SplitResults(title, layout, tests, outcomes.failures, notes, overlapping, has_ratios)


def _design_notes(model: Model) -> list[str]:
    sampling, said = model.dataset.obs.sampling, []
    if len(sampling.groups) == 1:
        said.append(f"Each of the {sampling.independent:g} clusters went whole into one half.")
    elif sampling.groups:
        said.append("The halves share some clusters, so every candidate counts as tested.")
    if model.dataset.design_based:
        said.append("The tests use jackknife errors, which allow for the sampling design.")
    return [" ".join(said)] if said else []


def _test(model: Model, procedure: Procedure, split: Split) -> Tests:
    columns = procedures.choose(procedure, model.take(split.train))
    refit = model.take(split.test).refit(columns)
    if refit.df_resid <= 0:
        raise ValueError(
            f"The {len(columns)} columns chosen are too many to test on half the rows."
        )
    if not refit.converged:
        raise ValueError("The fit on the held-out half did not converge.")
    wald, own = refit._wald, refit.layout.positions(np.arange(len(columns)))
    estimates = wald.params.to_numpy()[own]
    if not model.dataset.design_based or not len(columns):
        return columns, estimates, *refit._errors_and_df(own)
    clustered = jackknife(refit.model.dataset, refit.estimate)
    first = refit.layout.first * own.shape[1]
    errors, df = (part[first : first + own.size].reshape(own.shape) for part in clustered)
    return columns, estimates, errors, df
