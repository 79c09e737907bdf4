"""One turn of a bootstrap validation: a fit to a resample, judged there and on all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from regselect._typing import Array
from regselect.assessment import procedures
from regselect.assessment.calibration import MeanCurve
from regselect.assessment.imputations import Imputations
from regselect.assessment.levels import Levels
from regselect.assessment.measures import measure
from regselect.assessment.pooling import pooled_fit
from regselect.assessment.procedures import Procedure
from regselect.design.draws import draws_of
from regselect.design.sampling import Part, Split
from regselect.families.base import Family
from regselect.families.observations import Holdout
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.selection.base import check_model

#: A bootstrap sample, or the seed that draws it when its turn comes.
Draw = Part | np.random.SeedSequence


@dataclass(frozen=True)
class Subject:
    """The data on which a procedure is validated: a model for each version of the rows."""

    models: list[Model]

    @staticmethod
    def of(given: Model | Sequence[Model]) -> "Subject":
        if isinstance(given, Sequence) and not isinstance(given, str):
            imputed = Imputations.of(given, "validate")
            return _Imputed(imputed.models, imputed.share)
        check_model(given, "validate")
        return Subject([cast(Model, given)])

    @property
    def everything(self) -> Part:
        return Part(np.arange(self.models[0].dataset.exog.rows))

    def slim(self) -> "Subject":
        return replace(self, models=list(map(procedures.slim, self.models)))

    def fit(self, procedure: Procedure, part: Part | None = None) -> Results:
        model = self.models[0]
        return procedures.fit(procedure, model if part is None else model.take(part))

    def at_maximum(self, fit: Results) -> bool:
        """Whether no other level or scale of the linear predictor is likelier on the fit's rows."""
        plain = fit.converged and not (fit.shrunken or fit.separated or fit.family.always_firth)
        return plain and (fit.estimate.spans_constant or "intercept" not in fit.family.measures)

    def holdouts(self, fit: Results, part: Part | None = None) -> list[Holdout[Family]]:
        """In each version, a fit with its own rows as the test."""
        part = self.everything if part is None else part
        return [_holdout(fit, model, Split(part, part)) for model in self.models]

    def notes(self) -> list[str]:
        return self.models[0].rows.notes()


@dataclass(frozen=True)
class _Imputed(Subject):
    """Imputations of one frame. The procedure is `pool`'s."""

    share: float

    def fit(self, procedure: Procedure, part: Part | None = None) -> Results:
        imputed = Imputations(self.models, self.share, [])
        return pooled_fit(imputed if part is None else imputed.take(part), procedure)

    def at_maximum(self, fit: Results) -> bool:
        return False

    def notes(self) -> list[str]:
        pooled = (
            f"Each resample takes the same rows of all {len(self.models)} imputations, and its "
            "pooled fit's measures are averaged over them. The imputing itself is not redone."
        )
        return [pooled, *super().notes()]


def _holdout(fit: Results, model: Model, split: Split) -> Holdout[Family]:
    eta = fit._linear(model.dataset.exog.part(columns=procedures.columns_of(fit, model)))
    return Holdout(model.dataset.obs, split, [fit.family], lambda rows: eta.take(rows, 1)[None])


class Outcome(NamedTuple):
    """One resample's fit. Its figures are the measures, and then the calibration curve."""

    training: Array
    test: Array
    columns: Array
    lacking: list[str]
    converged: bool
    separated: bool


@dataclass(frozen=True)
class Trial:
    """The task that the executor does on each resample."""

    subject: Subject
    curve: MeanCurve
    grid: Array
    levels: list[Levels]

    def __call__(self, model: Model, procedure: Procedure, draw: Draw) -> Outcome:
        if not isinstance(draw, Part):
            draws = draws_of(model.dataset.obs.sampling)
            draw = draws.bootstrap(None, np.random.default_rng(draw)).train
        fit, split = self.subject.fit(procedure, draw), Split(draw, self.subject.everything)
        own = self.subject.holdouts(fit, draw)
        return Outcome(
            training=self.figures(own, self.subject.at_maximum(fit)),
            test=self.figures([replace(holdout, split=split) for holdout in own]),
            columns=procedures.columns_of(fit, model),
            lacking=sorted({name for levels in self.levels for name in levels.lacking(draw)}),
            converged=fit.converged,
            separated=fit.separated,
        )

    def figures(self, holdouts: list[Holdout[Family]], at_maximum: bool = False) -> Array:
        """The measures and the curve, averaged over the versions of the rows."""
        each = []
        for holdout in holdouts:
            observed = self.curve.observed(holdout, self.grid) if self.grid.size else self.grid
            each.append(np.append(measure(self.curve.family, holdout, at_maximum), observed))
        return np.mean(each, axis=0)
