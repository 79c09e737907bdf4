"""Cross-validation of whole procedures."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from numbers import Integral
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy import stats

from regselect._checks import by_name, check_count
from regselect._threads import in_worker
from regselect._typing import Array, Data
from regselect.assessment import procedures, resampling
from regselect.assessment.procedures import Procedure, name_index
from regselect.assessment.resampling import FIT_ERRORS, Outcomes, Resample, ResampleWarning
from regselect.assessment.validation_results import SHARED, ValidationResults, check_names, joined
from regselect.design.sampling import Part, Sampling, Split
from regselect.families.base import Family
from regselect.families.observations import Holdout
from regselect.models.base import Model
from regselect.selection.base import check_model
from regselect.selection.folds import Folds, Tally, check_size, folds_for, make_splits, read_cv
from regselect.selection.scoring import Score, Scoring

#: Several scores: a list, or a dict that names them.
Scorings = Collection[Scoring] | Mapping[str, Scoring]


def cross_validate(
    model: Model,
    selectors: Data,
    cv: Data = 10,
    scoring: Scoring | Scorings | None = None,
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
    scoring : str, callable, list or dict, optional
        As in `PenalizedCV`. By default the deviance, or a discriminant's error rate. A list of
        scores, or a dict that names them, scores the same fits by each.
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
    several = isinstance(scoring, Collection) and not isinstance(scoring, str)
    scores = _read_scores(scoring if several else [scoring], model, ranked=permutations > 0)
    if several:
        check_names(scores)
    cv = folds_for(int(cv), model, seed) if isinstance(cv, Integral) else read_cv(cv)
    model = cv.grouped(model) if isinstance(cv, Folds) else model
    splits, sampling = make_splits(cv, model), model.dataset.obs.sampling
    check_size(permutations * len(splits), model.dataset.exog.rows)
    null, failed, said = _permute(scores, model, named, cv, permutations, seed, n_jobs)
    task, names = partial(_validate, scores), name_index(named, "procedure")
    outcomes = resampling.run(task, model, named, map(Resample, splits), n_jobs, "Validation")
    fits, notes = outcomes.successes, outcomes.notes("are left out")
    failures = _failures(outcomes, names, notes)
    if permutations:
        failures = pd.concat([failures.assign(permutation=0), failed], ignore_index=True)
    notes += said + model.family.held_out_notes(model.dataset.obs, splits)
    if unconverged := sum(not fit.converged for own in fits for fit in own.values()):
        notes.append(f"Fits that did not converge, and are scored as they stand: {unconverged}.")
    frequencies = _frequencies(model, fits, names)
    predictions = _predictions(model, fits, names, splits)
    tally, by_split = Tally.of(splits, sampling), partial(_by_split, fits, len(splits), names)
    shared = {figure: by_split(attrgetter(figure)).mean() for figure in SHARED}

    def results_by(name: str, score: Score) -> ValidationResults:
        own = by_split(lambda fit: fit.scores[name])
        means = {"score": tally.mean(own.to_numpy()), "se": tally.standard_error(own.to_numpy())}
        table = pd.DataFrame(means, names).assign(**shared)
        if permutations:
            costs = score.sign * table["score"]
            table["pvalue"] = _permutation_pvalues(costs, score.sign * null[name])
        pairs = _comparisons(own, splits, sampling)
        return ValidationResults(
            table, own, frequencies, predictions, pairs, failures, null[name], score.title, notes
        )

    parts = {name: results_by(name, score) for name, score in scores.items()}
    return joined(parts) if several else parts.popitem()[1]


def _read_scores(scorings: Data, model: Model, ranked: bool) -> dict[str, Score]:
    """The scores by name: a dict's key, the name that was given, or else a function's."""
    read = partial(Score.of, dataset=model.dataset, ranked=ranked)
    if not isinstance(scorings, Mapping):
        items = sorted(scorings, key=str) if isinstance(scorings, set) else scorings
        scorings = by_name(
            items, lambda s: s if isinstance(s, str) else read(s, ranked=False).title
        )
    if not scorings:
        raise ValueError("scoring is empty. Pass at least one score.")
    return {str(name): read(scoring) for name, scoring in scorings.items()}


@dataclass
class _Fit:
    """One procedure on one split."""

    scores: dict[str, float]
    #: Why some of the scores are NaN.
    errors: dict[str, str]
    columns: Array
    means: Array  # by output and test row
    time: float
    converged: bool

    @property
    def size(self) -> int:
        return len(self.columns)


#: For each procedure, its fit on each split where it did not fail.
_Fits = list[dict[int, _Fit]]


def _validate(scores: dict[str, Score], model: Model, procedure: Procedure, split: Split) -> _Fit:
    training, started = model.take(split.train), time.perf_counter()
    results = procedures.fit(procedure, training)
    seconds, columns = time.perf_counter() - started, procedures.columns_of(results, training)

    def linear(rows: Array) -> Array:
        return results._linear(model.dataset.exog.part(rows, columns))[None]

    holdout = Holdout(model.dataset.obs, split, [results.family], linear)
    values, errors = _scored(scores, holdout)
    means = model.family.held_out_means(holdout)[0]
    return _Fit(values, errors, columns, means, seconds, results.converged)


def _scored(
    scores: dict[str, Score], holdout: Holdout[Family]
) -> tuple[dict[str, float], dict[str, str]]:
    """The values and the errors. A score that fails spares the others, if there are any."""
    values, errors = dict.fromkeys(scores, np.nan), {}
    for name, score in scores.items():
        try:
            values[name] = float(score(holdout)[0])
            if np.isnan(values[name]):
                raise ValueError(f"The {score.title} of the held-out rows is NaN.")
        except FIT_ERRORS as error:
            errors[name] = f"{type(error).__name__}: {error}"
            if len(errors) == len(scores):
                raise
    return values, errors


def _score_only(scores: dict[str, Score], model: Model, procedure: Procedure, split: Split) -> _Fit:
    return replace(_validate(scores, model, procedure, split), means=np.empty(0))


def _failures(outcomes: Outcomes[_Fit], names: pd.Index, notes: list[str]) -> pd.DataFrame:
    """The fits that failed, and then the single scores that did, which are added to the notes."""
    fits = [(n, k, fit) for n, own in zip(names, outcomes.successes) for k, fit in own.items()]
    unscored = [(n, k, error) for n, k, fit in fits for error in fit.errors.values()]
    for score, count in Counter(score for *_, fit in fits for score in fit.errors).items():
        first = next(fit.errors[score] for *_, fit in fits if score in fit.errors)
        if count == len(fits):
            raise ValueError(f"The score {score!r} failed on every split. The first: {first}")
        notes.append(f"{count} of {len(fits)} fits have no {score}; see failures. {first}")
        if not in_worker():
            warnings.warn(notes[-1], ResampleWarning, stacklevel=3)
    if not unscored:
        return outcomes.failures
    return pd.DataFrame(
        [*map(tuple, outcomes.failures.to_numpy()), *unscored], columns=outcomes.failures.columns
    )


def _by_split(
    fits: _Fits, count: int, names: pd.Index, figure: Callable[[_Fit], float]
) -> pd.DataFrame:
    values = [[figure(own[k]) if k in own else np.nan for own in fits] for k in range(count)]
    return pd.DataFrame(values, columns=names, dtype=float).rename_axis("split")


def _frequencies(model: Model, fits: _Fits, names: pd.Index) -> pd.DataFrame:
    columns, chosen = model.schema.names, ([fit.columns for fit in own.values()] for own in fits)
    shares = [resampling.shares_chosen(own, len(columns)) for own in chosen]
    return pd.DataFrame(np.column_stack(shares), index=columns, columns=names)


def _predictions(
    model: Model, fits: _Fits, names: pd.Index, splits: Sequence[Split]
) -> pd.DataFrame:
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


def _comparisons(scores: pd.DataFrame, splits: Sequence[Split], sampling: Sampling) -> pd.DataFrame:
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
    scores: dict[str, Score],
    model: Model,
    named: dict[Hashable, Procedure],
    cv: Data,
    permutations: int,
    seed: int,
    n_jobs: int | None,
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame, list[str]]:
    """Each score's means under shuffled responses, the failures, and the notes on them."""
    names = name_index(named, "procedure")
    if not permutations:
        return dict.fromkeys(scores, pd.DataFrame(columns=names, dtype=float)), pd.DataFrame(), []
    # A stream apart from that of folds with the same seed.
    generator, resamples, places = np.random.default_rng([seed, 1]), [], []
    for permutation in range(1, permutations + 1):
        shuffle = model.family.permutation(model.dataset.obs, generator)
        for k, split in enumerate(make_splits(cv, resampling.shuffled(model, shuffle))):
            resamples.append(Resample(split, shuffle))
            places.append((permutation, k))
    task = partial(_score_only, scores)
    outcomes = resampling.run(task, model, named, resamples, n_jobs, "Permutations")
    notes = outcomes.notes("are left out of the permutations")
    failures, (permutation_of, split_of) = _failures(outcomes, names, notes), np.array(places).T
    failed = failures["split"].to_numpy(dtype=int)
    failures = failures.assign(split=split_of[failed], permutation=permutation_of[failed])

    def means(name: str) -> pd.DataFrame:
        own = _by_split(outcomes.successes, len(places), names, lambda fit: fit.scores[name])
        return own.groupby(permutation_of).mean().rename_axis("permutation")

    return {name: means(name) for name in scores}, failures, notes


def _permutation_pvalues(costs: pd.Series, null: pd.DataFrame) -> pd.Series:
    """Ties within rounding, and permutations that failed altogether, count against a finding."""
    worse = (null > costs + 1e-12 * costs.abs()).sum()
    return (1 - worse / (len(null) + 1)).where(costs.notna())
