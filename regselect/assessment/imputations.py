"""The models of several imputed frames: one coding for them all, and one stack to select on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._typing import Array
from regselect.assessment.procedures import with_row_labels
from regselect.design.rows import Rows
from regselect.design.sampling import Part, Sampling
from regselect.design.shared import Design, share_coding
from regselect.families.observations import Observations
from regselect.models.base import Model
from regselect.results.selection import Selection
from regselect.selection.base import Selector, check_model
from regselect.selection.folds import Folds, are_pairs, make_splits

#: What families keep of each row that labels a set of rows, which the likelihood ties together.
_SETS = ("stratum", "set")


@dataclass(frozen=True)
class Imputations:
    """Models with the same columns, of the same rows."""

    models: list[Model]
    #: The share of the values that differ between the frames, averaged over the variables.
    share: float
    notes: list[str]

    @classmethod
    def of(cls, given: Iterable[Model], caller: str) -> Self:
        models = _read(given, caller)
        designs = [Design(model.schema, model.dataset.exog, model.rows) for model in models]
        schema, matrices, differing, notes = share_coding(designs)
        responses = np.array([np.atleast_2d(m.family.observed(m.dataset.obs)) for m in models])
        if imputed := (responses != responses[0]).any(axis=(0, 1)).mean():
            differing = np.append(differing, imputed)
        recoded = [
            model.assemble(schema, replace(model.dataset, exog=exog), model.rows, model._origin)
            for model, exog in zip(models, matrices)
        ]
        share = float(differing.mean()) if differing.size else 0.0
        return cls(recoded, share, notes)

    def take(self, part: Part) -> Self:
        """The same original rows of each frame."""
        return replace(self, models=[model.take(part) for model in self.models])

    @property
    def weight(self) -> float:
        """What each row of the stack counts for (Wood, White and Royston 2008)."""
        return (1 - self.share) / len(self.models)

    def stack(self) -> Model:
        """One model of all the frames. Resamples move the copies of a row together."""
        first, datasets = self.models[0], [model.dataset for model in self.models]
        exog, matrices = first.dataset.exog, [dataset.exog.values for dataset in datasets]
        values = sparse.vstack(matrices, format="csc") if exog.compact else np.vstack(matrices)
        obs = _stacked([dataset.obs for dataset in datasets], self.weight)
        dataset = replace(first.dataset, exog=replace(exog, values=values), obs=obs)
        rows = Rows(pd.RangeIndex(exog.rows), np.tile(np.arange(exog.rows), len(datasets)), False)
        model = first.assemble(first.schema, dataset, rows)
        model._consult_full_model()
        return model

    def select(self, selector: Selector) -> Selection:
        """One selection for all the frames."""
        first, cv = self.models[0], getattr(selector, "cv", None)
        if first._origin:
            raise ValueError(
                "These models are restricted, so P adj. could not allow for all the candidates. "
                "Pass the whole models, or write the shorter formula."
            )
        if any(getattr(selector, bound, None) is not None for bound in ("lower", "upper")):
            raise ValueError("Pooling needs unpenalized refits, which would not keep the bounds.")
        if self.share == 1:
            raise ValueError("The frames share no value. They must be imputations of one frame.")
        selector = with_row_labels(selector, first)
        if are_pairs(cv) or (hasattr(cv, "split") and not isinstance(cv, Folds | str)):
            starts = first.dataset.exog.rows * np.arange(len(self.models))[:, None]
            splits = make_splits(cv, first)
            pairs = [tuple((starts + part.rows).ravel() for part in split) for split in splits]
            selector = replace(selector, cv=pairs)
        return selector.select(self.stack())


def _read(given: Iterable[Model], caller: str) -> list[Model]:
    models = list(given) if isinstance(given, Iterable) else [given]
    for model in models:
        check_model(model, caller)
        if not model.results_class.has_tests:
            raise ValueError(f"{type(model).__name__} has no standard errors to pool.")
        if model.schema.filled:
            raise ValueError(f"{caller} takes completed frames, and not missing='indicator'.")
    if len(models) < 2:
        raise ValueError(f"{caller} takes a list of at least two models: one for each imputation.")
    expected = _outline(models[0])
    for model in models[1:]:
        for what, own in _outline(model).items():
            if own != expected[what]:
                raise ValueError(f"The models must be of imputations of one frame, but {what}.")
    return models


def _outline(model: Model) -> dict[str, object]:
    """What all the models must share, under what is said if they do not."""
    schema, family, obs, rows = model.schema, model.family, model.dataset.obs, model.rows
    return {
        "they differ in their kind": (type(model), family.name, schema.has_formula),
        "they differ in their response or its classes": (schema.response, family.classes),
        "they differ in their intercept": schema.intercept,
        "they differ in their rows. Impute every variable, and keep the rows in order": (
            rows.positions.tolist(),
            rows.index.tolist(),
        ),
        "they differ in their weights or offsets": (set(schema.arguments), len(schema.offsets)),
        "they differ in their groups": [way.tolist() for way in obs.sampling.clusters],
        "they differ in their fixed effects": obs.effects and obs.effects.labels.tolist(),
    }


def _apart(labels: list[Array]) -> Array:
    """Each frame's labels in turn, numbered so that no two frames share one."""
    step = max(int(own.max()) for own in labels) + 1
    return np.concatenate([own.astype(np.int64) + k * step for k, own in enumerate(labels)])


def _stacked(parts: list[Observations], weight: float) -> Observations:
    """Observations whose log-likelihood is the weighted sum of the parts'."""
    first, samplings = parts[0], [part.sampling for part in parts]
    count, own = len(parts), first.sampling
    weights = [sampling.weights for sampling in samplings if sampling.weights is not None]
    copies = np.ones(len(own.counts)) if own.copies is None else own.copies
    sampling = Sampling(
        counts=np.concatenate([sampling.counts for sampling in samplings]),
        groups=tuple(_apart([way] * count) for way in own.clusters),
        weights=np.concatenate(weights) if weights else None,
        unweighted=own.unweighted,
        copies=np.tile(copies * weight, count),
        blocks=np.tile(own.units, count),
    )
    extra = {
        name: (_apart if name in _SETS else np.concatenate)([part.extra[name] for part in parts])
        for name in first.extra
    }
    return Observations(
        np.hstack([part.y for part in parts]),
        sampling,
        np.concatenate([part.precision for part in parts]),
        np.concatenate([part.offset for part in parts]),
        extra,
        first.effects and first.effects.take(np.tile(np.arange(len(copies)), count)),
    )
