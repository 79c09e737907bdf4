"""What a fit reports: its coefficients, how well it fits, and its tests."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from regselect._cached import cached_property
from regselect._checks import listing
from regselect._typing import Array
from regselect.results import inference
from regselect.results.report import Report
from regselect.results.tables import Displayed
from regselect.solvers.estimate import Estimate

if TYPE_CHECKING:
    from regselect.models.base import Model


@dataclass
class Context:
    """What results know of the data and of the candidates, even once the rows are removed."""

    labels: list[str]  # of every candidate column, with the intercept
    terms: list[str]
    nobs: float
    sample_size: float
    llnull: float
    null_deviance: float
    response_digest: str
    rows_given: int
    rows_digest: str
    has_data: bool = True


class Figures(Displayed):
    """The part of `Results` that follows from the estimate alone."""

    def __init__(
        self, model: "Model", estimate: Estimate, context: Context, report: Report
    ) -> None:
        self.model, self.estimate, self.context, self.report = model, estimate, context, report
        self.design, self.family = model.design, estimate.family
        self.nobs, self.llf, self.llnull = context.nobs, estimate.llf, context.llnull
        self.deviance, self.null_deviance = 2 * estimate.loss, context.null_deviance
        self.scale, self.separated = estimate.scale, estimate.separated
        self.converged, self.kkt_residual = bool(estimate.converged), estimate.residual

    def __getattr__(self, name: str) -> Any:
        report = vars(self).get("report")
        if report and (name in report.attributes or name in report.deferred):
            return report.get(name)
        return object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.report.attributes, *self.report.deferred]

    def __repr__(self) -> str:
        chosen = f"{len(self.selected)} of {self._candidates} columns"
        return f"<{self.title}: {chosen} ({listing(self.selected, 6)}), AIC {self.aic:.2f}>"

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [type(self.model).__name__, self.report.title]))

    # Coefficients

    @property
    def shrunken(self) -> bool:
        """Whether the coefficients are penalized."""
        return self.estimate.cov is None

    @property
    def _skip(self) -> int:
        return int(self.design.intercept is not None)

    @property
    def _candidates(self) -> int:
        return len(self.context.labels) - self._skip

    @cached_property
    def _columns(self) -> Array:
        """The selected columns of ``design``."""
        slopes = self.estimate.coef[self._skip :]
        return np.flatnonzero(slopes.any(axis=1)) if self.shrunken else np.arange(len(slopes))

    @cached_property
    def selected(self) -> list[str]:
        """The names of the selected columns, without the intercept."""
        return [self.design.names[j] for j in self._columns]

    @cached_property
    def selected_terms(self) -> list[str]:
        """The terms that have a selected column."""
        return self.design.terms_of(self._columns)

    @cached_property
    def formula(self) -> str | None:
        """The selected model's formula, or None if no formula gives just its columns."""
        return self.design.formula(self._columns)

    @cached_property
    def _coefficients(self) -> pd.Series | pd.DataFrame:
        coef, labels = self.design.arrange(self.estimate.coef), self.design.labels
        if self.family.outputs == 1:
            return pd.Series(coef[:, 0], index=labels)
        first = 0 if self.shrunken else self.family.free_outputs.start
        return pd.DataFrame(coef[:, first:], index=labels, columns=self.family.classes[first:])

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The coefficients. With several classes, a column for each."""
        params = self._coefficients.copy()
        if self.family.nuisances and not self.shrunken:
            params["alpha_" if "alpha" in params.index else "alpha"] = self.dispersion
        return params

    @property
    def params_full(self) -> pd.Series | pd.DataFrame:
        """The coefficients of every candidate column, with zero for those dropped."""
        return self._coefficients.reindex(self.context.labels, fill_value=0.0)

    @property
    def dispersion(self) -> float:
        """A negative binomial's ``alpha``, which is 1 / theta. Zero is the Poisson limit."""
        return float(self.family.dispersion)  # type: ignore[attr-defined]

    # Fit

    @property
    def k_params(self) -> float:
        """The number of parameters that AIC counts. For a shrunken fit, the effective number."""
        return self.estimate.df

    @property
    def df_model(self) -> float:
        constants = self.estimate.spans_constant * len(self.family.free_outputs)
        return self.k_params - constants - self.family.nuisances

    @property
    def df_resid(self) -> float:
        return self.nobs - self.k_params + self.family.nuisances

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.k_params

    @property
    def aicc(self) -> float:
        spare = self.context.sample_size - self.k_params - 1
        return self.aic + 2 * self.k_params * (self.k_params + 1) / spare if spare > 0 else np.inf

    @property
    def bic(self) -> float:
        return float(-2 * self.llf + np.log(self.context.sample_size) * self.k_params)

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared."""
        return (self.llf - self.llnull) / abs(self.llnull)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        self._covariance()
        return float(stats.chi2.sf(self.llr, self.df_model))

    def _fit_facts(self) -> dict[str, Any]:
        """The figures of the summary's right-hand column."""
        facts = {
            "Pseudo R-squ.": self.prsquared,
            "Log-Likelihood": self.llf,
            "LL-Null": self.llnull,
        }
        if self.family.likelihood == "conditional":
            facts["Deviance"] = self.deviance
        if self.family.estimates_scale:
            facts["Scale"] = self.scale
        if self.family.nuisances:
            facts["Dispersion"] = self.dispersion
        return facts

    # Inference

    def _covariance(self) -> Array:
        """The covariance of the flattened ``params``, a class after another."""
        if self.estimate.cov is None:
            raise inference.NoInference(
                "A shrunken fit has no standard errors or p-values. Pass refit=True for those "
                "of the selected columns, or see split_inference."
            )
        order, units = self._layout()
        return self.estimate.cov[np.ix_(order, order)] / np.outer(units, units)

    def _layout(self) -> tuple[Array, Array]:
        """The place in ``Estimate.cov`` of each flattened parameter, and its column's unit."""
        rows, free = len(self.estimate.coef), len(self.family.free_outputs)
        places = self.design.arrange(np.arange(rows * free, dtype=float).reshape(rows, free), 0)
        order = np.append(places.T, rows * free + np.arange(self.family.nuisances)).astype(int)
        units = np.ones(len(order))
        if self.design.intercept:
            units[order < free] = self.design.intercept.value
        return order, units

    @property
    def _flat_params(self) -> pd.Series:
        return inference.flattened(self.params)

    def _like_params(self, flat: Array) -> pd.Series | pd.DataFrame:
        params = self.params
        params.iloc[:] = flat.reshape(params.shape, order="F")
        return params

    @property
    def cov_type(self) -> str:
        return str(self.report.attributes.get("cov_type", "nonrobust"))

    @property
    def use_t(self) -> bool:
        """Whether tests use Student's t. As in statsmodels, robust ones do not."""
        return self.model.uses_t and self.cov_type == "nonrobust"

    @property
    def _df_tests(self) -> float | None:
        return self.df_resid if self.use_t else None

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients. Aliased columns have NaN."""
        cov, index = self._covariance(), self._flat_params.index
        return pd.DataFrame(cov, index=index, columns=index)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        return self._like_params(np.sqrt(self._covariance().diagonal()))

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        statistics = self.tvalues.to_numpy().ravel(order="F")
        return self._like_params(inference.two_sided(statistics, self._df_tests))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals at the level ``1 - alpha``."""
        errors = np.sqrt(self._covariance().diagonal())
        return inference.intervals(self._flat_params, errors, alpha, self._df_tests)

    def t_test(self, r_matrix: Any) -> Any:
        """Test each of some linear hypotheses, given as text or as a matrix."""
        return inference.t_test(r_matrix, self._flat_params, self._covariance(), self._df_tests)

    def wald_test(self, r_matrix: Any) -> Any:
        """Test some linear hypotheses together."""
        return inference.wald_test(r_matrix, self._flat_params, self._covariance(), self._df_tests)

    def f_test(self, r_matrix: Any) -> Any:
        """Test some linear hypotheses together, by an F statistic."""
        df = self.report.attributes.get("df_resid_inference", self.df_resid)
        return inference.wald_test(r_matrix, self._flat_params, self._covariance(), df)
