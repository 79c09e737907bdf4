"""Cross-validation under shuffled responses, for a p-value against no relation."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from regselect._typing import Data
from regselect.assessment import resampling
from regselect.assessment.held_out import SplitFit, fit_and_score, list_failures, split_table
from regselect.assessment.procedures import Procedure, name_index
from regselect.assessment.resampling import Resample
from regselect.design.sampling import Split
from regselect.models.base import Model
from regselect.selection.folds import make_splits
from regselect.selection.scoring import Score


def permute(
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
    failures, (permutation_of, split_of) = list_failures(outcomes, names, notes), np.array(places).T
    failed = failures["split"].to_numpy(dtype=int)
    failures = failures.assign(split=split_of[failed], permutation=permutation_of[failed])

    def means(name: str) -> pd.DataFrame:
        own = split_table(outcomes.successes, len(places), names, lambda fit: fit.scores[name])
        return own.groupby(permutation_of).mean().rename_axis("permutation")

    return {name: means(name) for name in scores}, failures, notes


def permutation_pvalues(costs: pd.Series, null: pd.DataFrame) -> pd.Series:
    """Ties within rounding, and permutations that failed altogether, count against a finding."""
    worse = (null > costs + 1e-12 * costs.abs()).sum()
    return (1 - worse / (len(null) + 1)).where(costs.notna())


def _score_only(
    scores: dict[str, Score], model: Model, procedure: Procedure, split: Split
) -> SplitFit:
    """A fit without its predictions, which no permutation needs."""
    return replace(fit_and_score(scores, model, procedure, split), means=np.empty(0))
