"""The second layer of `Results`: its standard errors and tests."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from regselect._threads import interruptible, with_serial_blas
from regselect._typing import Array, Data, Labelled
from regselect.results.fitted import Fitted
from regselect.results.inference import covariance, nested
from regselect.results.inference.adjusted import Adjusted
from regselect.results.inference.evidence import Evidence
from regselect.results.inference.term_walds import term_walds
from regselect.results.inference.wald import Hypothesis, Wald
from regselect.results.ratios import ratio_table
from regselect.results.selection import BUDGET
from regselect.solvers.estimate import unpenalized

SHRUNKEN = "The coefficients are shrunken, and so have no standard errors. Zeros are not shown."
SELECTED = (
    "The p-values and intervals take the model as given. They do not allow for its selection, "
    "and so overstate the evidence."
)


class WithTests(Fitted):
    """A fit with its errors and tests, and what a selection does to them."""

    # Errors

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

    def _errors_and_df(self, places: Array) -> tuple[Array, Array | float]:
        """The errors of some parameters, and the degrees of freedom of their best t tests."""
        return self._wald.errors[places], self._wald.df or np.inf

    def _slopes_with_errors(self) -> Array:
        """The places in ``params`` of the slopes that can be tested."""
        slopes = self.layout.positions(self._columns).ravel()
        return slopes[~np.isnan(self._wald.errors[slopes])]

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

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Data
    ) -> Self:
        """`with_covariance`. As in statsmodels, tests that use Student's t go on doing so."""
        use_t = (self.use_t or None) if use_t is None else use_t
        return self.with_covariance(cov_type, covariance.with_use_t(cov_kwds, use_t))

    # Hypotheses

    def t_test(
        self, r_matrix: Hypothesis, cov_p: Data = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test each of some linear hypotheses, given as text or as a matrix."""
        return self._wald_with(cov_p, use_t).test_each(r_matrix)

    def wald_test(
        self,
        r_matrix: Hypothesis,
        cov_p: Data = None,
        *,
        use_f: bool | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test some linear hypotheses together. The figures are always scalars."""
        return self._wald_with(cov_p, use_f).test_all(r_matrix)

    def f_test(self, r_matrix: Hypothesis, cov_p: Data = None) -> ContrastResults:
        """Test some linear hypotheses together, by an F statistic."""
        return self._wald_with(cov_p, True).test_all(r_matrix)

    def _wald_with(self, cov: Data, use_t: bool | None) -> Wald:
        """The fit's tests, with another covariance or another law if one is given."""
        wald = self._wald
        if cov is not None:
            if np.shape(cov) != (len(wald.params),) * 2:
                raise ValueError(f"cov_p must be a square matrix of {len(wald.params)} rows.")
            wald = replace(wald, cov=np.asarray(cov, dtype=float))
        if use_t is None:
            return wald
        return replace(wald, df=self._need_covariance().df if use_t else None)

    @property
    def llr_pvalue(self) -> float:
        self._need_covariance()
        return float(stats.chi2.sf(self.llr, self.df_model))

    def compare_lr_test(self, restricted: Fitted, large_sample: bool = False) -> nested.Comparison:
        """The likelihood ratio against a nested fit: its statistic, p-value and df."""
        if large_sample:
            raise ValueError("For large_sample=True, compare the fits' to_statsmodels().")
        return nested.likelihood_ratio(self, restricted)

    def compare_f_test(self, restricted: Fitted) -> nested.Comparison:
        """The F test against a nested fit, where a scale is estimated: statistic, p-value, df."""
        return nested.f_ratio(self, restricted)

    # Terms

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

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Hypothesis]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """For each term, the Wald test that its coefficients are zero, as ``table``.

        Under an interaction this depends on the coding, and `anova` does not.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the terms of one coefficient.
        extra_constraints : list of (str, hypothesis), optional
            Further rows, each with its name.
        combine_terms : list of str, optional
            For each, a test of all the terms whose names contain it.
        """
        table = term_walds(self, skip_single, extra_constraints or (), combine_terms)
        if self.tests_withheld:
            table[["statistic", "pvalue"]] = np.nan
            table.attrs["note"] = " ".join(self._caveats())
        return WaldTestResults(None, "chi2" if self._wald.df is None else "F", None, table=table)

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

        Warns
        -----
        UserWarning
            If the tests are withheld, or some ratios rest on separated data.
        """
        tested = self._was_selected and self.family.ratio_name
        table = ratio_table(self, alpha, self.evidence.find_adjusted(self) if tested else None)
        if "note" in table.attrs:
            warnings.warn(table.attrs["note"], stacklevel=2)
        return table

    def _ratios_within_budget(self) -> pd.DataFrame:
        return ratio_table(self, 0.05, self._adjusted())

    # After a selection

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

    def _caveats(self) -> list[str]:
        said = [SHRUNKEN] if self.shrunken else []
        if not self._was_selected:
            return said
        if not (self.tests_withheld or self.shrunken):
            said.append(SELECTED)
        return said + self.evidence.notes(self, self.selected_terms)
