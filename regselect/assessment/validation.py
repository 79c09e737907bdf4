"""Cross-validation of whole procedures."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import combinations
from numbers import Integral
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy import stats

from regselect._checks import by_name, check_count
from regselect._typing import Data
from regselect.assessment import procedures, resampling
from regselect.assessment.held_out import SplitFits, fit_and_score, list_failures, split_table
from regselect.assessment.permutations import permutation_pvalues, permute
from regselect.assessment.procedures import name_index
from regselect.assessment.resampling import Resample
from regselect.assessment.validation_results import SHARED, ValidationResults, check_names, joined
from regselect.design.sampling import Part, Sampling, Split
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
    if isinstance(model, list | tuple):
        raise TypeError("cross_validate takes one model. rs.validate takes a list of imputed ones.")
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
    null, failed, said = permute(scores, model, named, cv, permutations, seed, n_jobs)
    task, names = partial(fit_and_score, scores), name_index(named, "procedure")
    outcomes = resampling.run(task, model, named, map(Resample, splits), n_jobs, "Validation")
    fits, notes = outcomes.successes, outcomes.notes("are left out")
    failures = list_failures(outcomes, names, notes)
    if permutations:
        failures = pd.concat([failures.assign(permutation=0), failed], ignore_index=True)
    notes += said + model.family.held_out_notes(model.dataset.obs, splits)
    weighted = model.family.quadratic and "var_weights" in model.schema.arguments
    if weighted and any(score.title == "MSE" for score in scores.values()):
        notes.append("Each squared error is weighted, so the MSE is that of a row of weight one.")
    if unconverged := sum(not fit.converged for own in fits for fit in own.values()):
        notes.append(f"Fits that did not converge, and are scored as they stand: {unconverged}.")
    frequencies = _frequencies(model, fits, names)
    predictions = _predictions(model, fits, names, splits)
    tally, by_split = Tally.of(splits, sampling), partial(split_table, fits, len(splits), names)
    shared = {figure: by_split(attrgetter(figure)).mean() for figure in SHARED}

    def results_by(name: str, score: Score) -> ValidationResults:
        own = by_split(lambda fit: fit.scores[name])
        means = {"score": tally.mean(own.to_numpy()), "se": tally.standard_error(own.to_numpy())}
        table = pd.DataFrame(means, names).assign(**shared)
        if permutations:
            costs = score.sign * table["score"]
            table["pvalue"] = permutation_pvalues(costs, score.sign * null[name])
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


def _frequencies(model: Model, fits: SplitFits, names: pd.Index) -> pd.DataFrame:
    columns, chosen = model.schema.names, ([fit.columns for fit in own.values()] for own in fits)
    shares = [resampling.shares_chosen(own, len(columns)) for own in chosen]
    return pd.DataFrame(np.column_stack(shares), index=columns, columns=names)


def _predictions(
    model: Model, fits: SplitFits, names: pd.Index, splits: Sequence[Split]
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
    tested = sum(sampling.size(split.test) for split in splits)
    overlap = tested / sum(sampling.size(split.train) for split in splits)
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
