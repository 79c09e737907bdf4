"""The results of every fit and every selector."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import stats

from regselect import plots
from regselect._cached import cached_property
from regselect._checks import check_choice, listing
from regselect._threads import interruptible, with_serial_blas
from regselect._typing import Array, Axes, Data, Figure, Labelled
from regselect.design import frames
from regselect.design.layout import Layout
from regselect.design.predictors import Predictors
from regselect.families.absorbed import Absorbing
from regselect.families.base import Family
from regselect.results import prediction
from regselect.results.context import Context
from regselect.results.display import summaries
from regselect.results.display.tables import Displayed, Summary, Table, facts_table, frame_table
from regselect.results.fixed_effects import FixedEffects
from regselect.results.idioms import Idioms, refuse_labels
from regselect.results.inference import covariance
from regselect.results.inference.adjusted import Adjusted
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.evidence import Evidence
from regselect.results.inference.term_tests import TermTests
from regselect.results.inference.wald import NoInference, Wald
from regselect.results.interop import bridge
from regselect.results.prediction import NewRows
from regselect.results.profiles import Profiles
from regselect.results.ratios import ratio_table
from regselect.results.selection import BUDGET, FINDINGS, Findings, ModelLike, Selection
from regselect.results.storage import Saveable
from regselect.solvers.effective import effective_parameters
from regselect.solvers.estimate import Estimate, unpenalized
from regselect.solvers.factored import to_user


@dataclass(eq=False, repr=False)
class Results(Findings, Saveable, Displayed, Idioms):
    """A fitted model, however it was chosen. Its figures are labelled as statsmodels' are.

    An unpenalized fit has ``params`` for its own columns, with standard errors and tests.
    A shrunken fit has ``params`` for every column, and no standard errors. The findings of
    the selector, such as ``history`` or ``cv_table``, are attributes too: those that it
    did not make are absent.

    Attributes
    ----------
    model : Model
        The model whose columns ``params`` has.
    selection : Selection
    nobs, llf, deviance, scale : float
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
        fit, context = self.estimate, self.context
        self.family, self.scale = fit.family, fit.scale
        self.nobs, self.llf, self.deviance = context.nobs, fit.llf, 2 * fit.loss
        self.converged, self.kkt_residual = fit.converged, fit.residual
        self.shrunken, self.separated = fit.shrunken, fit.separated

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in FINDINGS and (finding := getattr(self.selection, name)) is not None:
                return finding
            return super().__getattr__(name)

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with no columns."""
        return self.context.llnull

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with no columns."""
        return self.context.null_deviance

    @property
    def by_size(self) -> pd.DataFrame:
        """The best model of each size. It is searched for when it is first read."""
        if (table := self.selection.finding("by_size")) is None:
            raise AttributeError(f"The results of {self.title} have no 'by_size'.")
        return table

    def __dir__(self) -> list[str]:
        return list(set(super().__dir__()) - {"by_size"} | set(self.selection.findings()))

    def _why_absent(self, name: str) -> str:
        if name in FINDINGS:
            return f"It is a finding of other selectors, and this fit is {self.title}."
        return super()._why_absent(name)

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

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed effect, its value at each level. The first holds the constant."""
        effects = self.model.schema.effects
        return self._effects().labelled(effects) if effects else {}

    def _effects(self) -> FixedEffects:
        if "effects" not in self.training:
            assert isinstance(self.family, Absorbing)
            rows, obs = (
                NewRows.of(self.model, self._columns, None, None, None),
                self.model.dataset.obs,
            )
            eta = self._linear(rows.exog) + rows.offset
            self.training["effects"] = FixedEffects.of(
                self.model.schema.effects, self.family, obs, eta
            )
        return self.training["effects"]

    # Fit

    @property
    def k_params(self) -> float:
        """The number of parameters that AIC counts: the effective number, if that differs."""
        return self._effective + self.family.counts_scale

    @property
    def _effective(self) -> float:
        if self.estimate.effective is None and self.model.dataset.design_based:
            self.estimate.effective = effective_parameters(
                self.model.dataset,
                self.estimate.family,
                self.estimate.eta,
                self.estimate.df,
            )
        return self.estimate.df if self.estimate.effective is None else self.estimate.effective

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
        known = self._need_covariance()
        params = pd.Series(self._vector, self.layout.index)
        df = known.df if known.use_t else None
        return Wald(params, to_user(known.matrix, self.layout), df)

    def _errors_and_df(self, places: Array) -> tuple[Array, Array | float]:
        """The errors of some parameters, and the degrees of freedom of their best t tests."""
        return self._wald.errors[places], self._wald.df or np.inf

    @property
    def cov_type(self) -> str:
        return self.covariance.kind if self.covariance else "nonrobust"

    @property
    def use_t(self) -> bool:
        """Whether tests use Student's t."""
        return bool(self.covariance and self.covariance.use_t)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients. Aliased columns have NaN."""
        return pd.DataFrame(np.array(self._wald.cov), self.layout.index, self.layout.index)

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

    def anova(self) -> pd.DataFrame:
        """Type II tests: each term beside all the others, but for interactions that contain it.

        Returns
        -------
        DataFrame
            By term, ``df``, ``statistic`` and ``pvalue``. The test is F where a scale is
            estimated and otherwise the likelihood ratio, or under robust errors `wald_test`'s.
            After a selection there is also ``pvalue_adjusted``.
        """
        self._need_covariance()
        return self.evidence.table(self)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Odds, rate or hazard ratios: the exponentials of the selected columns' coefficients.

        Parameters
        ----------
        alpha : float
            The Wald intervals have the level ``1 - alpha``.

        Returns
        -------
        DataFrame
            ``ratio``, ``lower``, ``upper`` and ``pvalue``, and after a selection
            ``pvalue_adjusted``. The intercept and any extra parameters are no ratios, and have
            no row. Several classes are each set against the first. A shrunken fit has NaN for
            its intervals and ``pvalue``, and so has one whose tests are withheld.
        """
        tested = self._was_selected and self.family.ratio_name
        return ratio_table(self, alpha, self.evidence.find_adjusted(self) if tested else None)

    def _ratios_within_budget(self) -> pd.DataFrame:
        return ratio_table(self, 0.05, self._adjusted())

    def _profiles(self) -> Profiles:
        self._need_data()
        return Profiles(self)

    @property
    def pvalues_adjusted(self) -> pd.Series:
        """By selected term, a p-value that holds whatever the selector did.

        It is the term's test among all the candidates, with Holm's correction, or NaN where
        their model cannot support one. It is computed when it is first read.
        """
        if not self.has_tests:
            self._need_covariance()
        return self.evidence.pvalues(self, self.selected_terms)

    @property
    def _was_selected(self) -> bool:
        """Whether a selection, or filled gaps, keep the usual tests from holding."""
        return self.has_tests and bool(self.selection.title or self.model.schema.filled)

    def _adjusted(self) -> Adjusted | None:
        """After a selection, the full model's tests, if they can be had within the budget."""
        return self.evidence.find_adjusted(self, BUDGET) if self._was_selected else None

    @property
    def tests_withheld(self) -> bool:
        """Whether tables and plots show no tests, as none could allow for the selection."""
        return bool((adjusted := self._adjusted()) and adjusted.obstacle)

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
        asked = covariance.read_options(
            cov_type or self.cov_type, cov_kwds or {}, dataset, self.model.rows
        )
        found = interruptible(
            lambda: covariance.covariance(dataset, estimate, *asked, self.model.uses_t),
            dataset.exog.entries,
        )
        return replace(self, covariance=found, evidence=Evidence(self.evidence.candidates))

    @with_serial_blas
    def to_statsmodels(self) -> Any:
        """statsmodels' own results for the selected model, for its tests and diagnostics."""
        covariance = self._need_counterpart()
        return bridge.refit(self.model, self.estimate, self._wald, covariance)

    def _need_counterpart(self) -> Covariance:
        self._need_data()
        self._refuse_effects("statsmodels needs a dummy for each fixed effect")
        if self.shrunken or self.separated:
            reason = "shrunken; pass refit=True" if self.shrunken else "separated"
            raise ValueError(f"There is no counterpart in statsmodels: this fit is {reason}.")
        return self._need_covariance()

    # Prediction

    @property
    def fittedvalues(self) -> Labelled:
        """The fitted means. Under a link they are on the scale of the response."""
        return self.predict(which="mean")

    @property
    def mu(self) -> Array:
        """`fittedvalues`, without labels."""
        self._need_data()
        return np.asarray(self.fittedvalues)

    @property
    def resid_response(self) -> Labelled:
        """Another name for `resid`."""
        return self.resid

    def _need_data(self) -> None:
        if not self.context.has_data:
            raise ValueError("This needs the training rows, which remove_data() has removed.")

    def _refuse_effects(self, need: str) -> None:
        if self.model.schema.effects:
            raise ValueError(f"{need}. Fit them as factors, as in 'y ~ x + C(g)'.")

    def _as_rows(self, exog: Data) -> Data:
        return frames.as_rows(exog, self._candidates + len(self.model.schema.effects))

    def _new_rows(self, exog: Data, offset: Data = None, exposure: Data = None) -> NewRows:
        if exog is None:
            self._need_data()
        else:
            exog = self._as_rows(exog)
        return NewRows.of(self.model, self._columns, exog, offset, exposure)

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
            A Dask frame gives a lazy Dask series.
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
        if frames.is_dask(exog):
            if np.ndim(offset) or np.ndim(exposure):
                raise ValueError("On a Dask frame, offset and exposure are columns' names.")
            light = self.for_prediction()
            each = partial(light.predict, which=which, offset=offset, exposure=exposure)
            return exog.map_partitions(each, meta=each(exog._meta))
        rows = self._new_rows(exog, offset, exposure)
        eta = self._linear(rows.exog) + rows.offset
        if (effects := self.model.schema.effects) and exog is None:
            eta = self.estimate.eta.copy()  # It has the digits that a column's large mean cancels.
        elif effects:
            eta += self._effects().of_new_rows(effects, self._as_rows(exog))
        return prediction.predict(self.family, eta, which, rows.index)

    def for_prediction(self) -> Self:
        """A copy that holds only what `predict` needs for new rows, to send to workers."""
        fit = self.estimate
        return replace(
            self,
            model=self.model.without_rows(),
            estimate=replace(fit, eta=fit.eta[:, :0], root=None, effective=fit.df),
            covariance=None,
            context=replace(self.context, has_data=False),
            selection=Selection(None, self.selection.columns, ""),
            evidence=Evidence(),
        )

    def get_prediction(
        self,
        exog: Data = None,
        *,
        offset: Data = None,
        exposure: Data = None,
        var_weights: Data = None,
    ) -> prediction.Prediction:
        """Predicted means with standard errors and intervals.

        The arguments are `predict`'s. ``var_weights`` are read as ``offset`` is, and set the
        width of the intervals for new observations.
        """
        self._refuse_effects("get_prediction needs the errors of the fixed effects")
        rows = self._new_rows(exog, offset, exposure)
        precision = partial(prediction.precision, self.model, exog, var_weights, rows.exog.rows)
        return replace(self._means(rows), precision=precision)

    def _means(self, rows: NewRows) -> prediction.Prediction:
        """The means of some coded rows, with their errors."""
        cov, eta = self._need_covariance().matrix, self._linear(rows.exog) + rows.offset
        columns = rows.exog.suited().design(self.model.dataset.intercept)
        means = prediction.delta_method(self.family, eta, columns, cov, self.scale)
        return replace(means, df=self._wald.df, index=rows.index)

    # Output

    def summary(self, alpha: float = 0.05, **labels: Data) -> Summary:
        """How the model was chosen, how it fits, and its coefficients, at the level ``alpha``."""
        refuse_labels("summary", labels)
        chosen = f"{len(self.selected)} of {self._candidates}"
        left = summaries.model_facts(self.model, self.selection, chosen, self.nobs)
        left |= {"Covariance Type": self.cov_type} if self.has_tests and self.covariance else {}
        left |= {} if self.converged else {"Converged": "NO"}
        right = self._fit_facts() | {"AIC": self.aic, "BIC": self.bic}
        right |= summaries.degrees_of_freedom(self.df_model, self.df_resid, self.shrunken)
        tables = [facts_table(self.title, left, right), *self._tables(alpha)]
        tables += [frame_table(table, name) for name, table in self.selection.tables.items()]
        return Summary(tables, self._notes())

    def _fit_facts(self) -> dict[str, object]:
        """The figures of the summary's right-hand column."""
        likelihoods = {"Log-Likelihood": self.llf, "LL-Null": self.llnull}
        own = self.family.facts(self.deviance, self.scale)
        return {"Pseudo R-squ.": self.prsquared, **likelihoods, **own}

    def _tables(self, alpha: float) -> list[Table]:
        table = self._estimates(alpha)
        return [frame_table(table)] if self.shrunken else self._by_output(table)

    def _estimates(self, alpha: float) -> pd.DataFrame:
        table = self._coefficient_table(alpha)
        if (adjusted := self._adjusted()) and not adjusted.obstacle:
            return summaries.with_adjusted(table, self.model.schema, adjusted.pvalues)
        return table

    def _by_output(self, table: pd.DataFrame) -> list[Table]:
        return summaries.by_output(table, f"{self.model.schema.response}=")

    def _coefficient_table(self, alpha: float) -> pd.DataFrame:
        if self.shrunken or not self.has_tests:
            return summaries.non_zero(self.params)
        table = self._wald.table(alpha)
        return table[["coef"]].copy() if self.tests_withheld else table

    def _notes(self) -> list[str]:
        said = self.family.notes(self.model.schema.response, self.shrunken)
        said += summaries.not_selected(self.context.terms, self.selected_terms)
        said += self._caveats() + summaries.troubles(self.estimate, self.layout)
        said += self.covariance.notes if self.covariance else []
        return said + self.selection.notes + self.model.rows.notes() + self.model.schema.notes()

    def _caveats(self) -> list[str]:
        said = [summaries.SHRUNKEN] if self.shrunken else []
        if not self._was_selected:
            return said
        if not (self.tests_withheld or self.shrunken):
            said.append(summaries.SELECTED)
        return said + self.evidence.notes(self, self.selected_terms)

    def plot(self, kind: str | None = None, ax: Axes = None) -> Figure:
        """Draw these results, and return the Figure.

        Parameters
        ----------
        kind : str, optional
            By default the most useful picture. ``regselect.plots.KINDS`` lists them all.
        ax : matplotlib Axes, optional
        """
        return plots.draw(self, kind or self.selection.picture, ax)

    def settle(self) -> None:
        self.selection.settle()
        self._adjusted()
        _ = self.k_params, self.fixed_effects

    def remove_data(self) -> None:
        """Forget the training rows. Summaries and predictions of new rows still work."""
        self.settle()
        self.evidence = replace(self.evidence)  # A copy of these results may share it.
        if self.has_tests:
            self.evidence.find_anova(self, BUDGET)
        self.selection = replace(self.selection, model=None, shrunken=None)
        self.covariance = self.covariance and replace(self.covariance, options={})
        self.estimate = replace(self.estimate, eta=self.estimate.eta[:, :0].copy())
        self.model, self.context = self.model.without_rows(), replace(self.context, has_data=False)
