"""One turn of a cross-validation: a fit to the training rows, scored on those held out."""

import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regselect._threads import in_worker
from regselect._typing import Array
from regselect.assessment import procedures
from regselect.assessment.procedures import Procedure
from regselect.assessment.resampling import FIT_ERRORS, Outcomes, ResampleWarning
from regselect.design.sampling import Split
from regselect.families.base import Family
from regselect.families.observations import Holdout
from regselect.models.base import Model
from regselect.selection.scoring import Score


@dataclass
class SplitFit:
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
SplitFits = list[dict[int, SplitFit]]


def fit_and_score(
    scores: dict[str, Score], model: Model, procedure: Procedure, split: Split
) -> SplitFit:
    training, started = model.take(split.train), time.perf_counter()
    results = procedures.fit(procedure, training)
    seconds, columns = time.perf_counter() - started, procedures.columns_of(results, training)

    def linear(rows: Array) -> Array:
        return results._linear(model.dataset.exog.part(rows, columns))[None]

    holdout = Holdout(model.dataset.obs, split, [results.family], linear)
    values, errors = _scored(scores, holdout)
    means = model.family.held_out_means(holdout)[0]
    return SplitFit(values, errors, columns, means, seconds, results.converged)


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


def list_failures(outcomes: Outcomes[SplitFit], names: pd.Index, notes: list[str]) -> pd.DataFrame:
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


def split_table(
    fits: SplitFits, count: int, names: pd.Index, figure: Callable[[SplitFit], float]
) -> pd.DataFrame:
    """A figure of each fit, by split and procedure. A failure is NaN."""
    values = [[figure(own[k]) if k in own else np.nan for own in fits] for k in range(count)]
    return pd.DataFrame(values, columns=names, dtype=float).rename_axis("split")
