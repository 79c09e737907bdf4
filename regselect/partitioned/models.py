"""The models that ``from_formula`` builds from a Dask frame."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Self

from regselect._threads import with_serial_blas
from regselect._typing import Data
from regselect.design.layout import Intercept
from regselect.models import classes, weighted
from regselect.models.base import PARTITIONED, Model
from regselect.partitioned import selecting
from regselect.partitioned.base import Reduced
from regselect.partitioned.newton import Point
from regselect.partitioned.passes import refusal
from regselect.partitioned.results import (
    PartitionedEvidence,
    PartitionedLeastSquares,
    PartitionedResults,
)
from regselect.partitioned.source import Coder, Source
from regselect.partitioned.survey import survey
from regselect.results.context import Context
from regselect.results.inference.covariance import covariance
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.solvers.effective import effective_parameters, sample_size
from regselect.solvers.estimate import Estimate, unpenalized


def _for_least_squares(method: Callable[..., Data]) -> Callable[..., Data]:
    """A method that the stand-ins answer exactly for least squares, and not otherwise."""

    @wraps(method)
    def checked(self: Model, *arguments: Data, **options: Data) -> Data:
        if not self.family.quadratic:
            raise refusal(f"{method.__name__} for the family {self.family.name}")
        return method(self, *arguments, **options)

    return checked


class Partitioned(Reduced):
    """A model of a Dask frame. Building it takes two passes: see `survey`, and `StandIns`."""

    results_class = PartitionedResults

    fit_regularized = _for_least_squares(Model.fit_regularized)
    fit_path = _for_least_squares(Model.fit_path)
    loglike = _for_least_squares(Model.loglike)
    score = _for_least_squares(Model.score)
    hessian = _for_least_squares(Model.hessian)
    run_selector = selecting.run_selector
    own_validation = selecting.validate

    @classmethod
    @with_serial_blas
    def read(
        cls,
        formula: str,
        frame: Data,
        subset: Data,
        missing: str,
        visible: Mapping[str, Data],
        options: dict[str, Data],
    ) -> Self:
        if subset is not None:
            raise refusal("subset", "Filter the frame instead.")
        if not all(isinstance(name, str) for name in frame.columns):
            frame = frame.rename(columns={name: str(name) for name in frame.columns})
        model = cls.__new__(cls)
        family, given = model._read_options(options)
        if not family.additive:
            raise refusal(f"The family {family.name}")
        found = survey(formula, frame, given, visible, missing)
        if family.quadratic and len(found.sample.response) > 1:
            raise refusal("More than one response", "Fit each alone.")
        family, obs = family.observe(found.sample)
        family.check(obs)
        coder = Coder(found.schema, found.screen, found.response, family)
        model._reduce(Source(frame, coder, found.rows_given), found.dropped)
        model.formula = formula
        return model

    @with_serial_blas
    def results_of(self, selection: Selection) -> Results:
        if self.family.quadratic:
            results = super().results_of(selection)
        else:
            results = self._likelihood_results(selection)
        source, digest = self.source, f"{self.source.digest:x}"
        rows = {"rows_given": source.rows_given, "rows_digest": digest, "has_data": False}
        digests = {"response_digest": digest, "groups_digest": " ".join(sorted(source.groups))}
        results.context = replace(results.context, **rows, **digests)  # type: ignore[arg-type]
        results.evidence = PartitionedEvidence(results.evidence.candidates)
        return results

    def _likelihood_results(self, selection: Selection) -> Results:
        nothing = Point(self.columns[:0])
        if selection.shrunken:
            fitted, estimate, errors = self, selection.shrunken, None
        else:
            fitted = self.with_columns(selection.columns)
            estimate = self.maximize([Point(fitted.columns), nothing])[0]
            errors = fitted._default_errors(estimate)
        if not estimate.converged:
            selection.warn("The fit did not converge.")
        null = self._null(estimate.spans_constant)
        sizes = self.nobs, sample_size(self.dataset), null.llf, 2 * null.loss
        context = Context(self.schema.labels, self.schema.term_names, *sizes, "", 0, "")
        evidence = PartitionedEvidence(len(self.candidates.schema.names))
        return self.results_class(fitted, estimate, errors, context, selection, evidence=evidence)

    def _null(self, has_constant: bool) -> Estimate:
        """The fit of no columns, with a constant wherever the columns hold one between them."""
        nothing = [Point(self.columns[:0])]
        if has_constant == self.dataset.intercept:
            return self.maximize(nothing)[0]
        other, coder = self.with_data(), self.source.coder
        schema = replace(coder.schema, intercept=Intercept("Intercept"))
        other.source = replace(self.source, coder=replace(coder, schema=schema))
        other.whole, other.fits = replace(self.whole, intercept=True), {}
        return other.maximize(nothing)[0]

    def _default_errors(self, fit: Estimate) -> Data:
        """Under groups, one pass gives the errors, and also the parameters that criteria count."""
        if not self.source.groups:
            return covariance(self.dataset, fit, None, {}, self.uses_t)
        local = self.approximation(fit, scale=fit.scale)[0].dataset
        near = unpenalized(local)
        fit.effective = effective_parameters(local, near.family, near.eta, near.df)
        return covariance(local, near, None, {}, self.uses_t)


class OLS(Partitioned, classes.OLS):
    in_memory, results_class = classes.OLS, PartitionedLeastSquares


class WLS(Partitioned, weighted.WLS):
    in_memory, results_class = weighted.WLS, PartitionedLeastSquares


class GLM(Partitioned, classes.GLM):
    in_memory = classes.GLM


class Logit(Partitioned, classes.Logit):
    in_memory = classes.Logit


class Probit(Partitioned, classes.Probit):
    in_memory = classes.Probit


class Poisson(Partitioned, classes.Poisson):
    in_memory = classes.Poisson


PARTITIONED.update({kind.in_memory: kind.read for kind in (OLS, WLS, GLM, Logit, Probit, Poisson)})
