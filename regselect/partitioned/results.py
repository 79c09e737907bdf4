"""The results of a partitioned model. They hold no rows, and go back to the frame when asked."""

import copy
import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.partitioned import errors
from regselect.partitioned.base import Reduced
from regselect.partitioned.newton import Point
from regselect.partitioned.passes import refusal
from regselect.partitioned.source import Coder
from regselect.results.inference import adjusted, covariance
from regselect.results.inference.adjusted import Adjusted
from regselect.results.inference.evidence import Evidence, Fit
from regselect.results.inference.term_tests import TermTests, Test
from regselect.results.least_squares import LeastSquaresResults
from regselect.results.results import Results


class PartitionedResults(Results):
    def _need_data(self) -> None:
        if isinstance(self.model, Reduced):
            raise refusal(
                "What needs every training row in memory, as to_statsmodels and get_prediction do,",
                "Pass new rows as a pandas frame, or fit to frame.compute().",
            )
        super()._need_data()

    def with_covariance(self, cov_type: str | None, cov_kwds: Data = None) -> Self:
        model, options = self.model, cov_kwds or {}
        if not isinstance(model, Reduced):
            return super().with_covariance(cov_type, cov_kwds)
        if not options and cov_type in (None, self.cov_type):
            return self
        self._need_covariance()
        kind = covariance.read_kind(cov_type or self.cov_type, options, model.dataset)
        fit = model.dataset, self.estimate, kind, options
        if kind == "nonrobust":
            found = covariance.covariance(*fit, model.uses_t)
        else:
            found = errors.robust(model.source, model.columns, *fit)
        evidence = PartitionedEvidence(self.evidence.candidates)
        return replace(self, covariance=found, evidence=evidence)

    def predict(
        self, exog: Data = None, which: str = "mean", *, offset: Data = None, exposure: Data = None
    ) -> Data:
        if exog is None and offset is None and exposure is None and isinstance(self.model, Reduced):
            return self._on_training_rows(partial(_predictions, which))
        return super().predict(exog, which, offset=offset, exposure=exposure)

    @property
    def resid(self) -> Data:
        if isinstance(self.model, Reduced):
            return self._on_training_rows(_residuals)
        return super().resid

    def _on_training_rows(self, compute: Data) -> Data:
        assert isinstance(self.model, Reduced)
        source = self.model.source
        frame = source.frame[source.coder.screen.variables]
        task = partial(_on_usable, compute, self.for_prediction(), source.coder)
        return frame.map_partitions(task, meta=task(frame._meta))

    def save(self, path: str | os.PathLike[str], remove_data: bool = False) -> None:
        super().save(path, remove_data=True)

    def __reduce__(self) -> tuple[object, ...]:
        return Results.__reduce__(self._bare() if isinstance(self.model, Reduced) else self)


class PartitionedLeastSquares(PartitionedResults, LeastSquaresResults):
    pass


def _on_usable(compute: Data, results: Results, coder: Coder, part: pd.DataFrame) -> Data:
    return compute(results, coder, part[coder.screen.mask(part)])


def _predictions(which: str, results: Results, coder: Coder, rows: pd.DataFrame) -> Data:
    return results.predict(rows, which)


def _residuals(results: Results, coder: Coder, rows: pd.DataFrame) -> pd.Series:
    return (coder.observe(rows).y[0] if len(rows) else 0.0) - results.predict(rows)


@dataclass
class PartitionedEvidence(Evidence):
    """Tests that the stand-ins give are free. Those that take passes wait until they are read."""

    def find_anova(self, fit: Fit, seconds: float = np.inf) -> pd.DataFrame | None:
        if self.anova is None and isinstance(model := fit.model, Reduced) and fit.covariance:
            if model.family.quadratic:
                return super().find_anova(_with_stand_ins(fit), seconds)
            if fit.covariance.kind != "nonrobust" or seconds == np.inf:
                self.anova = _likelihood_tests(model, fit)
        return self.anova

    def find_adjusted(self, fit: Fit, seconds: float = np.inf) -> Adjusted | None:
        if self.adjusted is None and isinstance(model := fit.model, Reduced):
            kind, options = _errors(fit, model)
            if model.family.quadratic and not (kind.startswith("HC") or "groups" in options):
                return super().find_adjusted(_with_stand_ins(fit), seconds)
            if kind != "cluster" and seconds == np.inf:
                self.adjusted = _adjust(model, fit.selection.keep, kind, options)
        return self.adjusted

    def _absence(self, fit: Fit) -> str:
        if not isinstance(fit.model, Reduced):
            return super()._absence(fit)
        if _errors(fit, fit.model)[0] == "cluster":
            return "On a Dask frame, P adj. under clusters needs least squares with groups=."
        return "P adj. would take more passes. Read pvalues_adjusted, and the summary will have it."


def _errors(fit: Fit, model: Reduced) -> tuple[str, dict[str, Data]]:
    if fit.covariance:
        return fit.covariance.kind, fit.covariance.options
    return "cluster" if model.source.groups else "nonrobust", {}


def _with_stand_ins(fit: Fit) -> Fit:
    fit = copy.copy(fit)
    fit.context = replace(fit.context, has_data=True)
    return fit


def _term_tests(model: Reduced, fit: Fit) -> TermTests:
    """Which columns are aliased does not depend on the weights, so the prior ones serve."""
    eta = (model.dataset.columns() @ fit.estimate.coef).T
    return TermTests(model.schema, model.dataset, replace(fit.estimate, eta=eta))


def _likelihood_tests(model: Reduced, fit: Fit) -> pd.DataFrame | None:
    """Type II tests. The fits that the likelihood ratios need share their passes."""
    assert fit.covariance is not None
    tests, schema, estimate = _term_tests(model, fit), model.schema, fit.estimate
    if fit.covariance.kind != "nonrobust":
        return tests.table(partial(tests.wald, covariance=fit.covariance), np.inf)

    def without(terms: list[int]) -> Array:
        return model.columns[~np.isin(schema.term_of, terms)]

    pairs = ((above, [term, *above]) for term, above in enumerate(tests.containing))
    fits = model.maximize([Point(without(terms)) for pair in pairs for terms in pair])
    spare = model.nobs - estimate.df if model.family.estimates_scale else None

    def test(term: int) -> Test:
        large, small = fits[2 * term : 2 * term + 2]
        gain = 2 * (small.loss - large.loss) if large.converged and small.converged else np.nan
        return Test.of(int(large.df - small.df), gain / estimate.scale, spare)

    return tests.table(test, np.inf)


def _adjust(model: Reduced, keep: tuple[str, ...], kind: str, options: Data) -> Adjusted:
    full = model.with_data()
    full.schema, full.dataset = model.candidates.schema, model.candidates.beside(model.dataset)
    obstacle = adjusted.too_few(full.dataset, len(full.schema.names), [])
    if obstacle or not (fit := full.fit(kind, options)).converged:
        return Adjusted.unsupported(full.schema, obstacle or "did not converge")
    return adjusted.from_tests(_term_tests(full, fit), fit.anova(), keep, kind)
