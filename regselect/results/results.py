"""The results of every fit and every selector."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from regselect import plots
from regselect._checks import check_choice, listing
from regselect._typing import Array, Matrix
from regselect.design import frames
from regselect.results import bridge, inference, storage, summaries
from regselect.results.report import Report
from regselect.results.tables import Displayed, Summary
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


class Results(Displayed):
    """A fitted model, however it was chosen. Its figures are labelled as statsmodels' are.

    An unpenalized fit has ``params`` for its own columns, with standard errors and tests.
    A shrunken fit has ``params`` for every column, and no standard errors. A selector adds
    attributes of its own, such as ``history`` or ``cv_table``.

    Attributes
    ----------
    model : Model
        The model whose columns ``params`` has.
    nobs, llf, llnull, deviance, null_deviance, scale : float
    converged : bool
    kkt_residual : float
        The violation of the optimality conditions, as a share of the null model's largest
        gradient.
    separated : bool
        Whether the maximum-likelihood estimate does not exist.
    """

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
        chosen = f"{len(self.selected)} of {len(self.context.labels) - self._skip} columns"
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

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted means. Under a link they are on the scale of the response."""
        return self.predict(which="mean")

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response less the fitted mean. For a Cox model, martingale residuals."""
        self._need_data()
        residuals = self.family.residuals(self.model.dataset.obs, self.estimate.eta)
        return self._labelled(residuals, self.design.rows.index)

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
        params = self.params
        return params if params.ndim == 1 else params.T.stack()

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
        reach = np.sqrt(self._covariance().diagonal()) * inference.critical_value(
            alpha, self._df_tests
        )
        params = self._flat_params
        return pd.DataFrame({0: params - reach, 1: params + reach})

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

    def with_covariance(self, cov_type: str, cov_kwds: dict[str, Any] | None = None) -> Self:
        """These results with other standard errors. See `Model.fit`."""
        if cov_type == "nonrobust" == self.cov_type and not cov_kwds:
            return self
        self._covariance()
        cov_kwds = bridge.read_covariance_options(self, cov_type, cov_kwds or {})
        cov, attributes = self._robust_covariance(cov_type, cov_kwds)
        attributes |= {"cov_type": cov_type, "cov_kwds": cov_kwds}
        report = replace(self.report, attributes=self.report.attributes | attributes)
        report.deferred = dict(report.deferred)
        return type(self)(self.model, replace(self.estimate, cov=cov), self.context, report)

    def _robust_covariance(
        self, cov_type: str, cov_kwds: dict[str, Any]
    ) -> tuple[Array, dict[str, Any]]:
        return bridge.robust_covariance(self, cov_type, cov_kwds)

    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the selected model, for its tests and diagnostics."""
        return bridge.twin(self, self.cov_type, self.report.attributes.get("cov_kwds", {}))

    # Prediction

    def _need_data(self) -> None:
        if not self.context.has_data:
            raise ValueError("This needs the training rows, which remove_data() has removed.")

    def _new_rows(
        self, exog: Any, offset: Any, exposure: Any
    ) -> tuple[Matrix, Array, pd.Index | None]:
        """The selected columns, the offset and the index of new rows, or of the training rows."""
        if exog is None:
            self._need_data()
            if offset is not None or exposure is not None:
                raise ValueError("offset and exposure belong to new rows. Pass those rows too.")
            dataset = self.model.dataset
            return dataset.block(None, self._columns), dataset.obs.offset, self.design.rows.index
        exog = frames.as_rows(exog, len(self.context.labels) - self._skip)
        matrix = self.design.encode(exog, self._columns)
        index = exog.index if isinstance(exog, pd.DataFrame) else None
        return matrix, self.design.offset_for(exog, matrix.shape[0], offset, exposure), index

    def _linear(self, matrix: Matrix) -> Array:
        """The linear predictor of the selected columns, by output and row, without the offset."""
        coef = self.estimate.coef
        return np.asarray(
            matrix @ coef[self._skip :][self._columns] + coef[: self._skip].sum(axis=0)
        ).T

    def _labelled(self, values: Array, index: pd.Index | None) -> Any:
        if len(values) == 1:
            return values[0] if index is None else pd.Series(values[0], index=index)
        return values.T if index is None else pd.DataFrame(values.T, index, self.family.classes)

    def predict(
        self, exog: Any = None, which: str = "mean", *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """Predict new rows, or the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            A frame needs only the selected variables. A row that lacks one gives NaN.
        which : {"mean", "linear", "prob", "class"}
            ``"prob"`` has a column for each class.
        offset, exposure : array_like or str, optional
            For the new rows. By default they are read from the columns that training used.

        Returns
        -------
        Series, DataFrame or ndarray
            With the index of ``exog``, if it has one.
        """
        check_choice("which", which, ("mean", "linear", "prob", "class"))
        matrix, total, index = self._new_rows(exog, offset, exposure)
        eta = self._linear(matrix) + total
        if which == "class":
            probabilities = self.family.probabilities(eta)
            labels = pd.Series(self.family.classes).take(probabilities.argmax(axis=0))
            unknown = np.isnan(probabilities).any(axis=0)
            labels = labels.astype(object).mask(unknown) if unknown.any() else labels
            return labels.to_numpy() if index is None else labels.set_axis(index)
        convert = {
            "mean": self.family.mean,
            "prob": self.family.probabilities,
            "linear": self._scores,
        }
        return self._labelled(convert[which](eta), index)

    def _scores(self, eta: Array) -> Array:
        return eta

    def get_prediction(
        self, exog: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> inference.Prediction:
        """Predicted means with standard errors and intervals. The arguments are `predict`'s."""
        self._covariance()
        matrix, total, index = self._new_rows(exog, offset, exposure)
        eta, family = self._linear(matrix) + total, self.family
        matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        rows = np.hstack([np.ones((len(matrix), self._skip)), matrix])
        return inference.predict(
            family, eta, rows, self.estimate.cov, self._df_tests, self.scale, index
        )

    # Output

    def summary(self, alpha: float = 0.05) -> Summary:
        """How the model was chosen, how it fits, and its coefficients, at the level ``alpha``."""
        return summaries.summarize(self, alpha)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw these results, and return the Figure.

        Parameters
        ----------
        kind : str, optional
            By default the most useful picture. ``regselect.plots.KINDS`` lists them all.
        ax : matplotlib Axes, optional
        """
        return plots.draw(self, kind or self.report.picture, ax)

    def remove_data(self) -> None:
        """Forget the training rows. Summaries and predictions of new rows still work."""
        self.report.settle()
        report = replace(self.report, candidates=None)
        report.attributes = {k: v for k, v in report.attributes.items() if k != "cov_kwds"}
        estimate = replace(self.estimate, eta=self.estimate.eta[:, :0].copy())
        model, context = self.model.without_rows(), replace(self.context, has_data=False)
        Results.__init__(self, model, estimate, context, report)

    def save(self, path: str | PathLike[str], remove_data: bool = False) -> None:
        """Write these results to a file, which `load` reads in this and every later release.

        Parameters
        ----------
        path : str or path
            It is replaced atomically.
        remove_data : bool
            Whether to leave the training rows out of the file.
        """
        saved = copy.copy(self)
        if remove_data:
            saved.remove_data()
        storage.save(saved, path)

    def __copy__(self) -> Self:
        return type(self)(self.model, self.estimate, self.context, self.report)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.from_bytes, (storage.to_bytes(self),)


class LeastSquaresResults(Results):
    """`Results` with the figures of least squares."""

    @property
    def ssr(self) -> float:
        """The weighted residual sum of squares."""
        return self.deviance

    @property
    def rsquared(self) -> float:
        return 1 - self.ssr / self.null_deviance

    @property
    def rsquared_adj(self) -> float:
        total = self.nobs - self.estimate.spans_constant
        return 1 - total / self.df_resid * (1 - self.rsquared) if self.df_resid > 0 else np.nan

    @property
    def mse_resid(self) -> float:
        return self.scale

    @property
    def fvalue(self) -> float:
        """The F statistic against the null model."""
        self._covariance()
        if not self.df_model or not self.df_resid:
            return np.nan
        if self.cov_type != "nonrobust":
            return float(self.report.attributes["robust_f"][0])
        return (
            (self.null_deviance - self.ssr) / self.df_model / self.scale if self.scale else np.inf
        )

    @property
    def f_pvalue(self) -> float:
        if self.cov_type != "nonrobust":
            return float(self.report.attributes["robust_f"][1])
        return float(stats.f.sf(self.fvalue, self.df_model, self.df_resid))

    def _fit_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"R-squared": self.rsquared, "Adj. R-squared": self.rsquared_adj}
        if not self.shrunken and self.df_model:
            facts |= {
                "F-statistic": f"{self.fvalue:.4g}",
                "Prob (F-statistic)": f"{self.f_pvalue:.3g}",
            }
        return facts | {"Residual SD": np.sqrt(self.scale), "Log-Likelihood": self.llf}
