"""The first layer of `Results`: its parts, its coefficients and its figures of fit."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from regselect._cached import cached_property
from regselect._typing import Array, Labelled
from regselect.design.layout import Layout
from regselect.families.base import Family
from regselect.results.context import Context
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.evidence import Evidence
from regselect.results.inference.term_tests import TermTests
from regselect.results.inference.wald import NoInference, Wald
from regselect.results.selection import ModelLike, Selection
from regselect.solvers.effective import effective_parameters
from regselect.solvers.estimate import Estimate
from regselect.solvers.factored import to_user


@dataclass(eq=False, repr=False)
class Fitted:
    """A fit's coefficients, and how well they fit."""

    model: ModelLike
    estimate: Estimate
    covariance: Covariance | None
    context: Context
    selection: Selection
    #: What a kind of results keeps of the training rows, even after `remove_data`.
    training: dict[str, Any] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)

    #: Whether an unpenalized fit of this kind has standard errors.
    has_tests: ClassVar[bool] = True
    #: What tests the terms.
    term_tests: ClassVar[type[TermTests]] = TermTests

    # Read from the estimate and the context
    family: Family = field(init=False)
    nobs: float = field(init=False)
    llf: float = field(init=False)
    deviance: float = field(init=False)
    scale: float = field(init=False)
    kkt_residual: float = field(init=False)
    converged: bool = field(init=False)
    shrunken: bool = field(init=False)
    separated: bool = field(init=False)

    def __post_init__(self) -> None:
        fit = self.estimate
        self.family, self.scale = fit.family, fit.scale
        self.nobs, self.llf, self.deviance = self.context.nobs, fit.llf, 2 * fit.loss
        self.converged, self.kkt_residual = fit.converged, fit.residual
        self.shrunken, self.separated = fit.shrunken, fit.separated

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [type(self.model).__name__, self.selection.title]))

    # Coefficients

    @cached_property
    def layout(self) -> Layout:
        return self.family.layout(self.model.schema, self.shrunken)

    @property
    def _candidates(self) -> int:
        """The number of columns that the selector chose among."""
        return len(self.context.labels) - self.layout.first

    @cached_property
    def _columns(self) -> Array:
        """The selected columns of ``model``."""
        slopes = self.layout.split(self.estimate.coef)[1]
        return np.flatnonzero(slopes.any(axis=1)) if self.shrunken else np.arange(len(slopes))

    @cached_property
    def selected(self) -> list[str]:
        """The names of the selected columns, without the intercept."""
        return [self.layout.columns[j] for j in self._columns]

    @cached_property
    def selected_terms(self) -> list[str]:
        """The terms that have a selected column."""
        return self.model.schema.terms_of(self._columns)

    @cached_property
    def formula(self) -> str | None:
        """The selected model's formula, or None if no formula gives just its columns."""
        return self.model.schema.formula(self._columns)

    @property
    def _runaway(self) -> list[str]:
        """The columns whose estimates would be infinite, as the data are separated."""
        return self.layout.names_of(self.estimate.runaway) if self.separated else []

    @cached_property
    def _vector(self) -> Array:
        """The values of ``params``, flat."""
        coef = self.estimate.coef[:, -len(self.layout.outputs) :]
        extras = [self.family.extras[name] for name in self.layout.extras]
        return self.layout.to_user(np.append(coef, extras))

    @property
    def params(self) -> Labelled:
        """The coefficients. With several classes, a column for each."""
        return self.layout.labelled(self._vector)

    @property
    def params_full(self) -> Labelled:
        """The coefficients of every candidate column, with zero for those dropped."""
        return self.params[: len(self.layout.labels)].reindex(self.context.labels, fill_value=0.0)

    @property
    def dispersion(self) -> float:
        """A negative binomial's ``alpha``, which is 1 / theta. Zero is the Poisson limit."""
        return float(self.family.dispersion)  # type: ignore[attr-defined]

    @cached_property
    def _wald(self) -> Wald:
        known = self._need_covariance()
        params = pd.Series(self._vector, self.layout.index)
        df = known.df if known.use_t else None
        return Wald(params, to_user(known.matrix, self.layout), df)

    # Fit

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with no columns."""
        return self.context.llnull

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with no columns."""
        return self.context.null_deviance

    @property
    def k_params(self) -> float:
        """The number of parameters that AIC counts: the effective number, if that differs."""
        return self._effective + self.family.counts_scale

    @property
    def _effective(self) -> float:
        fit, dataset = self.estimate, self.model.dataset
        if fit.effective is None and dataset.design_based:
            fit.effective = effective_parameters(dataset, fit.family, fit.eta, fit.df)
        return fit.df if fit.effective is None else fit.effective

    @property
    def k_constant(self) -> int:
        return int(self.estimate.spans_constant)

    @property
    def df_model(self) -> float:
        constants = self.estimate.spans_constant * len(self.family.free_outputs)
        return self.estimate.df - constants - len(self.family.extras)

    @property
    def df_resid(self) -> float:
        return self.nobs - self.family.per_response(self.estimate.df) + len(self.family.extras)

    @property
    def llf_ml(self) -> float:
        """The log-likelihood that the criteria use. It is ``llf``, unless that is REML's."""
        return self.llf

    def _criterion(self, name: str) -> float:
        return self.context.criterion(name, self.estimate, self._effective, self.llf_ml)

    @property
    def aic(self) -> float:
        return self._criterion("aic")

    @property
    def aicc(self) -> float:
        return self._criterion("aicc")

    @property
    def bic(self) -> float:
        return self._criterion("bic")

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared."""
        return (self.llf_ml - self.llnull) / abs(self.llnull)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return 2 * (self.llf_ml - self.llnull)

    # What a figure may need

    def _need_covariance(self) -> Covariance:
        if self.covariance is None:
            raise NoInference(
                "A shrunken fit has no standard errors or p-values. Pass refit=True for those "
                "of the selected columns, or see split_inference."
            )
        return self.covariance

    def _need_data(self) -> None:
        if not self.context.has_data:
            raise ValueError("This needs the training rows, which remove_data() has removed.")

    def _refuse_effects(self, need: str) -> None:
        if self.model.schema.effects:
            raise ValueError(f"{need}. Fit them as factors, as in 'y ~ x + C(g)'.")
