"""Cross-validation of whole procedures."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import stats

from regselect import plots
from regselect._checks import check_count
from regselect._typing import Array, Axes, Data, Figure
from regselect.assessment import procedures, resampling
from regselect.assessment.procedures import Procedure, name_index
from regselect.assessment.resampling import Resample
from regselect.design.sampling import Part, Sampling, Split
from regselect.families.observations import Holdout
from regselect.models.base import Model
from regselect.results.storage import Saveable
from regselect.results.tables import Displayed, Summary, frame_table
from regselect.selection.base import check_model
from regselect.selection.folds import Folds, Tally, check_size, folds_for, make_splits, read_cv
from regselect.selection.scoring import Score, Scoring


@dataclass(repr=False, eq=False)
class ValidationResults(Saveable, Displayed):
    """The out-of-sample figures of some procedures.

    Attributes
    ----------
    table : DataFrame
        For each procedure the mean ``score`` with its ``se``, the mean ``size`` in columns, the
        mean ``time`` of a fit in seconds and, with permutations, the ``pvalue``.
    scores : DataFrame
        By split and procedure. A failure is NaN.
    frequencies : DataFrame
        The share of the splits in which each procedure chose each column.
    predictions : DataFrame
        ``procedure``, ``split``, ``row``, ``observed`` and ``predicted`` of each held-out row.
        Two classes give 0 or 1 and the event's probability. More give labels, and a column
        ``P(label)`` for each. A Cox model gives the time, ``status``, and the hazard relative
        to the mean of the split's training rows. A conditional logit gives the probability of
        being a case, given the set's number of cases. Unequal weights add a column ``weight``.
    comparisons : DataFrame
        For each pair, the first's mean score less the second's, with Nadeau and Bengio's
        standard error, which allows for overlapping training sets, and its t test.
    failures : DataFrame
        The ``procedure``, ``split`` and ``error`` of each fit that failed. With permutations,
        ``permutation`` says which one it was in, and 0 is the real response.
    permutation_scores : DataFrame
        The mean score of each procedure under each shuffled response.
    scoring : str
        The name of the score.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    frequencies: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame
    failures: pd.DataFrame
    permutation_scores: pd.DataFrame
    scoring: str
    notes: list[str]

    @property
    def title(self) -> str:
        return f"Out-of-sample {self.scoring} over {len(self.scores)} splits"

    def summary(self) -> Summary:
        """The scores, the paired comparisons, and the columns chosen most often."""
        tables = [frame_table(self.table, self.title)]
        if len(self.comparisons):
            tables.append(frame_table(self.comparisons, "Paired differences"))
        often = self.frequencies.mean(axis=1).sort_values(ascending=False, kind="stable")
        chosen = self.frequencies.loc[often.index[often > 0]]
        return Summary([*tables, frame_table(chosen, "Selection frequencies", 15)], self.notes)

    def plot(self, kind: str = "comparison", ax: Axes = None) -> Figure:
        """Draw the ``"comparison"``, ``"roc"`` or ``"calibration"``, and return the Figure."""
        return plots.draw(self, kind, ax)

    def remove_data(self) -> None:
        """Forget the held-out rows' predictions."""
        self.predictions = self.predictions.head(0).copy()

    def __repr__(self) -> str:
        return frame_table(self.table, self.title).as_text()


def cross_validate(
    model: Model,
    selectors: Data,
    cv: Data = 10,
    scoring: Scoring | None = None,
    *,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> ValidationResults:
    """Score whole procedures out of sample. Selection and tuning are redone in every fold.

    Parameters
    ----------
    model : Model
    selectors : Selector, list or dict
        The procedures, which all get the same folds. None or ``"full"`` among them stands for
        ``model.fit()``.
    cv : int, "loo", Folds, array_like or splitter
        The outer folds, as in `PenalizedCV`.
    scoring : str or callable, optional
        As in `PenalizedCV`. By default the deviance, or a discriminant's error rate.
    permutations : int
        How many times to redo everything with the response shuffled, for a p-value against
        no relation. Groups are swapped whole, and so need equal sizes. Matched sets are
        shuffled within.
    seed : int
        For the permutations, and for the folds where ``cv`` is a number.
    n_jobs : int, optional
        The number of workers: by default as many as BLAS may use, and -1 for all cores. They
        are threads, unless ``joblib.parallel_config`` names another backend, such as Dask.

    Returns
    -------
    ValidationResults

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> checked = rs.cross_validate(model, {"full": None, "bic": rs.Bruteforce("bic")}, cv=5)
    >>> float(checked.table.loc["full", "size"])
    10.0
    """
    check_model(model, "cross_validate")
    check_count("permutations", permutations)
    check_count("seed", seed)
    if own := type(model).own_validation:
        return own(model, selectors, read_cv(cv), scoring, permutations, seed, n_jobs)
    named = procedures.read_procedures(["full"] if selectors is None else selectors)
    scoring = model.family.assessment_score if scoring is None else scoring
    score = Score.of(scoring, model.dataset, ranked=permutations > 0)
    cv = folds_for(int(cv), model, seed) if isinstance(cv, Integral) else read_cv(cv)
    model = cv.grouped(model) if isinstance(cv, Folds) else model
    splits, sampling = make_splits(cv, model), model.dataset.obs.sampling
    check_size(permutations * len(splits), model.dataset.exog.rows)
    tally = Tally.of(splits, sampling)
    null, failed, said = _permute(score, model, named, cv, permutations, seed, n_jobs)
    task, names = partial(_validate, score), name_index(named, "procedure")
    outcomes = resampling.run(task, model, named, map(Resample, splits), n_jobs, "Validation")
    fits, failures, notes = outcomes.successes, outcomes.failures, outcomes.notes("are left out")
    scores = _by_split(fits, "score", len(splits), names)
    values = scores.to_numpy()
    table = pd.DataFrame({"score": tally.mean(values), "se": tally.standard_error(values)}, names)
    for figure in ("size", "time"):
        table[figure] = _by_split(fits, figure, len(splits), names).mean()
    if permutations:
        failures = pd.concat([failures.assign(permutation=0), failed], ignore_index=True)
        table["pvalue"] = _permutation_pvalues(score.sign * table["score"], score.sign * null)
        notes += said
    notes += model.family.held_out_notes(model.dataset.obs, splits)
    if unconverged := sum(not fit.converged for own in fits for fit in own.values()):
        notes.append(f"Fits that did not converge, and are scored as they stand: {unconverged}.")
    return ValidationResults(
        table=table,
        scores=scores,
        frequencies=_frequencies(model, fits, names),
        predictions=_predictions(model, fits, names, splits),
        comparisons=_comparisons(scores, splits, sampling),
        failures=failures,
        permutation_scores=null,
        scoring=score.title,
        notes=notes,
    )


@dataclass
class _Fit:
    """One procedure on one split."""

    score: float
    columns: Array
    means: Array  # by output and test row
    time: float
    converged: bool

    @property
    def size(self) -> int:
        return len(self.columns)


#: For each procedure, its fit on each split where it did not fail.
_Fits = list[dict[int, _Fit]]


def _validate(score: Score, model: Model, procedure: Procedure, split: Split) -> _Fit:
    training, started = model.take(split.train), time.perf_counter()
    results = procedures.fit(procedure, training)
    seconds, columns = time.perf_counter() - started, procedures.columns_of(results, training)

    def linear(rows: Array) -> Array:
        return results._linear(model.dataset.exog.part(rows, columns))[None]

    holdout = Holdout(model.dataset.obs, split, [results.family], linear)
    if np.isnan(value := float(score(holdout)[0])):
        raise ValueError(f"The {score.title} of the held-out rows is NaN.")
    means = model.family.held_out_means(holdout)[0]
    return _Fit(value, columns, means, seconds, results.converged)


def _score_only(score: Score, model: Model, procedure: Procedure, split: Split) -> float:
    return _validate(score, model, procedure, split).score


def _by_split(fits: _Fits, figure: str, count: int, names: pd.Index) -> pd.DataFrame:
    values = [[getattr(own.get(k), figure, np.nan) for own in fits] for k in range(count)]
    return pd.DataFrame(values, columns=names, dtype=float).rename_axis("split")


def _frequencies(model: Model, fits: _Fits, names: pd.Index) -> pd.DataFrame:
    columns, chosen = model.schema.names, ([fit.columns for fit in own.values()] for own in fits)
    shares = [resampling.shares_chosen(own, len(columns)) for own in chosen]
    return pd.DataFrame(np.column_stack(shares), index=columns, columns=names)


def _predictions(model: Model, fits: _Fits, names: pd.Index, splits: list[Split]) -> pd.DataFrame:
    places = [(j, k) for j, own in enumerate(fits) for k in own]
    tests = [splits[k].test.rows for _, k in places]
    procedure, split = np.repeat(places, list(map(len, tests)), axis=0).T
    rows, predicted = np.concatenate(tests), np.hstack([fits[j][k].means for j, k in places])
    index = model.rows.index.to_flat_index()
    keys = {"procedure": names[procedure], "split": split, "row": index[rows]}
    held_out = model.dataset.obs.take(Part(rows))
    if np.ptp(model.dataset.obs.weights):
        keys["weight"] = held_out.weights
    return pd.DataFrame(keys | model.family.prediction_table(held_out, predicted))


def _comparisons(scores: pd.DataFrame, splits: list[Split], sampling: Sampling) -> pd.DataFrame:
    """Nadeau and Bengio's corrected t test of each pair, on the splits where both worked."""
    overlap = np.divide(
        *np.sum([[sampling.size(test), sampling.size(train)] for train, test in splits], 0)
    )
    pairs, values = list(combinations(range(scores.shape[1]), 2)), scores.to_numpy()
    first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
    with np.errstate(all="ignore"):
        differences = pd.DataFrame(values[:, first] - values[:, second])
        mean, count = differences.mean(), differences.count()
        se = np.sqrt((1 / count + overlap) * differences.var())
        statistic = (mean / se).mask((mean == 0) & (se == 0), 0.0)
    pvalue = 2 * stats.t.sf(statistic.abs(), count - 1)
    table = pd.DataFrame({"difference": mean, "se": se, "t": statistic, "pvalue": pvalue})
    sides = [scores.columns[first], scores.columns[second]]
    return table.set_axis(pd.MultiIndex.from_arrays(sides, names=["first", "second"]))


def _permute(
    score: Score,
    model: Model,
    named: dict[Hashable, Procedure],
    cv: Data,
    permutations: int,
    seed: int,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The mean scores under shuffled responses, the failures, and the notes on them."""
    if not permutations:
        return pd.DataFrame(columns=name_index(named, "procedure"), dtype=float), pd.DataFrame(), []
    # A stream apart from that of folds with the same seed.
    generator, resamples, places = np.random.default_rng([seed, 1]), [], []
    for permutation in range(1, permutations + 1):
        shuffle = model.family.permutation(model.dataset.obs, generator)
        for k, split in enumerate(make_splits(cv, resampling.shuffled(model, shuffle))):
            resamples.append(Resample(split, shuffle))
            places.append((permutation, k))
    task = partial(_score_only, score)
    outcomes = resampling.run(task, model, named, resamples, n_jobs, "Permutations")
    values = [[own.get(k, np.nan) for k in range(len(places))] for own in outcomes.successes]
    permutation_of, split_of = np.array(places).T
    scores = pd.DataFrame(np.transpose(values), columns=name_index(named, "procedure"))
    failures, notes = outcomes.failures, outcomes.notes("are left out of the permutations")
    failed = failures["split"].to_numpy(dtype=int)
    failures = failures.assign(split=split_of[failed], permutation=permutation_of[failed])
    return scores.groupby(permutation_of).mean().rename_axis("permutation"), failures, notes


def _permutation_pvalues(costs: pd.Series, null: pd.DataFrame) -> pd.Series:
    """Ties within rounding, and permutations that failed altogether, count against a finding."""
    worse = (null > costs + 1e-12 * costs.abs()).sum()
    return (1 - worse / (len(null) + 1)).where(costs.notna())
