"""The results of every fit and every selector."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contrast import ContrastResults

from regselect import plots
from regselect._cached import cached_property
from regselect._checks import check_choice, listing
from regselect._threads import interruptible, with_serial_blas
from regselect._typing import Array, Data, Figure, Labelled
from regselect.criteria import information_criterion
from regselect.design.layout import Layout
from regselect.design.predictors import Predictors
from regselect.families.base import Family
from regselect.results import bridge, covariance, prediction, summaries
from regselect.results.context import Context
from regselect.results.covariance import Covariance
from regselect.results.inference import Hypothesis, NoInference, Wald
from regselect.results.path import PathResults
from regselect.results.prediction import NewRows
from regselect.results.selection import ModelLike, Selection
from regselect.results.storage import Saveable
from regselect.results.tables import Displayed, Summary, Table, frame_table
from regselect.solvers.estimate import Estimate, unpenalized

T = TypeVar("T")


class _From(Generic[T]):
    """An attribute of one of the results' parts. Where that has None, the results lack it."""

    def __init__(self, part: str = "selection") -> None:
        self.part, self.__doc__ = part, None

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, results: "Results | None", owner: type) -> T:
        if results is None:
            return self  # type: ignore[return-value]
        part = getattr(results, self.part)
        value = part.finding(self.name) if self.part == "selection" else getattr(part, self.name)
        if value is None:
            raise AttributeError(f"The results of {results.title} have no {self.name!r}.")
        return value


@dataclass(eq=False, repr=False)
class Results(Saveable, Displayed):
    """A fitted model, however it was chosen. Its figures are labelled as statsmodels' are.

    An unpenalized fit has ``params`` for its own columns, with standard errors and tests.
    A shrunken fit has ``params`` for every column, and no standard errors. The findings of
    the selector, such as ``history`` or ``cv_table``, are attributes too.

    Attributes
    ----------
    model : Model
        The model whose columns ``params`` has.
    selection : Selection
    nobs, llf, llnull, deviance, null_deviance, scale : float
    converged, shrunken : bool
    kkt_residual : float
        The violation of the optimality conditions, as a share of the null model's largest
        gradient.
    separated : bool
        Whether the maximum-likelihood estimate does not exist.
    """

    model: ModelLike
    estimate: Estimate
    covariance: Covariance | None
    context: Context
    selection: Selection
    #: What a kind of results keeps of the training rows, even after `remove_data`.
    training: dict[str, Any] = field(default_factory=dict)

    #: Whether an unpenalized fit of this kind has standard errors.
    has_tests: ClassVar[bool] = True

    nobs, llnull, null_deviance = (_From[float]("context") for _ in range(3))
    llf, scale = (_From[float]("estimate") for _ in range(2))
    converged, shrunken, separated = (_From[bool]("estimate") for _ in range(3))
    family = _From[Family]("estimate")
    history, models, by_size, ic_table, cv_table = (_From[pd.DataFrame]() for _ in range(5))
    fold_scores, frequencies, failures = (_From[pd.DataFrame]() for _ in range(3))
    alpha, alpha_min, alpha_1se, L1_wt, cv_score = (_From[float]() for _ in range(5))
    threshold, false_bound = _From[float](), _From[float]()
    criterion, method, scoring = (_From[str]() for _ in range(3))
    exact, top_columns, path = _From[bool](), _From[list[Array]](), _From[PathResults]()

    def __post_init__(self) -> None:
        """A subclass fills in ``training`` here."""

    def __repr__(self) -> str:
        chosen = f"{len(self.selected)} of {self._candidates} columns"
        return f"<{self.title}: {chosen} ({listing(self.selected, 6)}), AIC {self.aic:.2f}>"

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [type(self.model).__name__, self.selection.title]))

    # Coefficients

    @cached_property
    def layout(self) -> Layout:
        return self.family.layout(self.model.schema, self.shrunken)

    @property
    def _candidates(self) -> int:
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

    @cached_property
    def _vector(self) -> Array:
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

    # Fit

    @property
    def deviance(self) -> float:
        return 2 * self.estimate.loss

    @property
    def kkt_residual(self) -> float:
        return self.estimate.residual

    @property
    def k_params(self) -> float:
        """The number of parameters that AIC counts. For a shrunken fit, the effective number."""
        return self.estimate.df

    @property
    def df_model(self) -> float:
        constants = self.estimate.spans_constant * len(self.family.free_outputs)
        return self.estimate.df - constants - len(self.family.extras)

    @property
    def df_resid(self) -> float:
        return self.nobs - self.estimate.df + len(self.family.extras)

    def _criterion(self, name: str) -> float:
        return float(information_criterion(name, self.llf, self.k_params, self.context.sample_size))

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
        return (self.llf - self.llnull) / abs(self.llnull)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        self._need_covariance()
        return float(stats.chi2.sf(self.llr, self.df_model))

    # Inference

    def _need_covariance(self) -> Covariance:
        if self.covariance is None:
            raise NoInference(
                "A shrunken fit has no standard errors or p-values. Pass refit=True for those "
                "of the selected columns, or see split_inference."
            )
        return self.covariance

    @cached_property
    def _wald(self) -> Wald:
        known, params = self._need_covariance(), pd.Series(self._vector, self.layout.index)
        return Wald(
            params, self.layout.square_to_user(known.matrix), known.df if known.use_t else None
        )

    @property
    def cov_type(self) -> str:
        return self.covariance.kind if self.covariance else "nonrobust"

    @property
    def use_t(self) -> bool:
        """Whether tests use Student's t."""
        return bool(self.covariance and self.covariance.use_t)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients. Aliased columns have NaN."""
        return pd.DataFrame(self._wald.cov, self.layout.index, self.layout.index, copy=True)

    @property
    def bse(self) -> Labelled:
        return self.layout.labelled(self._wald.errors)

    @property
    def tvalues(self) -> Labelled:
        return self.layout.labelled(self._wald.statistics)

    @property
    def pvalues(self) -> Labelled:
        return self.layout.labelled(self._wald.pvalues)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals at the level ``1 - alpha``."""
        return self._wald.intervals(alpha)

    def t_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """Test each of some linear hypotheses, given as text or as a matrix."""
        return self._wald.test_each(r_matrix)

    def wald_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """Test some linear hypotheses together."""
        return self._wald.test_all(r_matrix)

    def f_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """Test some linear hypotheses together, by an F statistic."""
        return replace(self._wald, df=self._need_covariance().df).test_all(r_matrix)

    @with_serial_blas
    def with_covariance(self, cov_type: str | None, cov_kwds: dict[str, Any] | None = None) -> Self:
        """These results with other standard errors. See `Model.fit`."""
        if not cov_kwds and (cov_type is None or cov_type == "nonrobust" == self.cov_type):
            return self
        self._need_covariance()
        self._need_data()
        dataset, estimate = self.model.dataset, self.estimate
        if estimate.root is None:  # A file does not hold the factorization.
            estimate = unpenalized(dataset)
        asked = covariance.read_options(cov_type or self.cov_type, cov_kwds or {}, self.model.rows)
        found = interruptible(
            lambda: covariance.covariance(dataset, estimate, *asked, self.model.uses_t),
            dataset.exog.entries,
        )
        return replace(self, covariance=found)

    @with_serial_blas
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the selected model, for its tests and diagnostics."""
        self._need_data()
        if self.shrunken or self.separated:
            reason = "shrunken; pass refit=True" if self.shrunken else "separated"
            raise ValueError(f"There is no counterpart in statsmodels: this fit is {reason}.")
        return bridge.refit(self.model, self.estimate, self._wald, self._need_covariance())

    # Prediction

    @property
    def fittedvalues(self) -> Labelled:
        """The fitted means. Under a link they are on the scale of the response."""
        return self.predict(which="mean")

    @property
    def resid(self) -> Labelled:
        """The response less the fitted mean. For a Cox model, martingale residuals."""
        self._need_data()
        residuals = self.family.residuals(self.model.dataset.obs, self.estimate.eta)
        return prediction.labelled(residuals, self.model.rows.index, self.family)

    def _need_data(self) -> None:
        if not self.context.has_data:
            raise ValueError("This needs the training rows, which remove_data() has removed.")

    def _new_rows(self, exog: Data, offset: Data = None, exposure: Data = None) -> NewRows:
        if exog is None:
            self._need_data()
        return NewRows.of(self.model, self._columns, self._candidates, exog, offset, exposure)

    def _linear(self, exog: Predictors) -> Array:
        """The linear predictor of the selected columns, by output and row, without the offset."""
        intercepts, slopes = self.layout.split(self.estimate.coef)
        return exog.times(intercepts, slopes[self._columns])

    def predict(
        self, exog: Data = None, which: str = "mean", *, offset: Data = None, exposure: Data = None
    ) -> Labelled | Array:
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
        rows = self._new_rows(exog, offset, exposure)
        return prediction.predict(
            self.family, self._linear(rows.exog) + rows.offset, which, rows.index
        )

    def get_prediction(
        self, exog: Data = None, *, offset: Data = None, exposure: Data = None
    ) -> prediction.Prediction:
        """Predicted means with standard errors and intervals. The arguments are `predict`'s."""
        cov, rows = self._need_covariance().matrix, self._new_rows(exog, offset, exposure)
        eta = self._linear(rows.exog) + rows.offset
        columns = replace(self.model.dataset, exog=rows.exog).columns()
        return prediction.with_errors(
            self.family, eta, columns, cov, self._wald.df, self.scale, rows.index
        )

    # Output

    def summary(self, alpha: float = 0.05) -> Summary:
        """How the model was chosen, how it fits, and its coefficients, at the level ``alpha``."""
        chosen = f"{len(self.selected)} of {self._candidates}"
        left = summaries.model_facts(self.model, self.selection, chosen, self.nobs)
        left |= {"Covariance Type": self.cov_type} if hasattr(self, "_wald") else {}
        left |= {} if self.converged else {"Converged": "NO"}
        right = self._fit_facts() | {"AIC": self.aic, "BIC": self.bic}
        right |= summaries.degrees_of_freedom(self.df_model, self.df_resid, self.shrunken)
        notes = (
            self._notes()
            + self.selection.notes
            + self.model.rows.notes()
            + self.model.schema.notes()
        )
        return summaries.assemble(
            self.title, left, right, self._tables(alpha), self.selection, notes
        )

    def _fit_facts(self) -> dict[str, object]:
        """The figures of the summary's right-hand column."""
        facts = {
            "Pseudo R-squ.": self.prsquared,
            "Log-Likelihood": self.llf,
            "LL-Null": self.llnull,
        }
        return {**facts, **self.family.facts(self.deviance, self.scale)}

    def _tables(self, alpha: float) -> list[Table]:
        if self.shrunken:
            return [frame_table(self._decorated(summaries.non_zero(self.params)))]
        table = self._decorated(self._wald.table(alpha))
        return summaries.by_class(table, self.model.schema.response)

    def _decorated(self, coefficients: pd.DataFrame) -> pd.DataFrame:
        return coefficients

    def _notes(self) -> list[str]:
        said = self.family.notes(self.model.schema.response, self.shrunken)
        said += summaries.not_selected(self.context.terms, self.selected_terms)
        said += self._caveats() + summaries.troubles(self.estimate, self.layout)
        return said + (self.covariance.notes if self.covariance else [])

    def _caveats(self) -> list[str]:
        return (
            [summaries.SHRUNKEN]
            if self.shrunken
            else [summaries.SELECTED] * bool(self.selection.title)
        )

    def plot(self, kind: str | None = None, ax: object = None) -> Figure:
        """Draw these results, and return the Figure.

        Parameters
        ----------
        kind : str, optional
            By default the most useful picture. ``regselect.plots.KINDS`` lists them all.
        ax : matplotlib Axes, optional
        """
        return plots.draw(self, kind or self.selection.picture, ax)

    def __dir__(self) -> list[str]:
        absent = {
            item.name for item in fields(Selection) if getattr(self.selection, item.name) is None
        }
        return [name for name in super().__dir__() if name not in absent - {"model", "shrunken"}]

    def remove_data(self) -> None:
        """Forget the training rows. Summaries and predictions of new rows still work."""
        self.selection.settle()
        self.selection = replace(self.selection, model=None, shrunken=None)
        self.covariance = self.covariance and replace(self.covariance, options={})
        self.estimate = replace(self.estimate, eta=self.estimate.eta[:, :0].copy())
        self.model, self.context = self.model.without_rows(), replace(self.context, has_data=False)
