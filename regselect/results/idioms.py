"""The residuals, tests and tables that `Results` has under statsmodels' names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Labelled
from regselect.families.observations import Observations
from regselect.results import prediction
from regselect.results.display.framed import FramedSummary
from regselect.results.fitted import Fitted
from regselect.results.inference import nested
from regselect.results.inference.covariance import with_use_t
from regselect.results.inference.term_walds import term_walds
from regselect.results.inference.wald import Hypothesis, Wald
from regselect.results.interop import bridge, margins
from regselect.results.interop.pointers import PointsToStatsmodels

F = TypeVar("F", bound=Fitted)


class Idioms(PointsToStatsmodels):
    _counterpart_code = "results.to_statsmodels()"

    # Residuals

    @property
    def resid(self: Fitted) -> Labelled:
        """The response less the fitted mean. For a Cox model, martingale residuals."""
        return _by_row(self, self.family.residuals)

    @property
    def resid_pearson(self: Fitted) -> Labelled:
        """`resid` over its deviation at a scale of one, or in `OLS` at the estimated scale."""
        return _by_row(self, self.family.pearson_residuals)

    @property
    def resid_deviance(self: Fitted) -> Labelled:
        """The roots of each row's deviance, with the signs of `resid` if it has one column."""
        return _by_row(self, self.family.deviance_residuals)

    @property
    def pearson_chi2(self: Fitted) -> float:
        """The sum of the squared Pearson residuals, at a scale of one."""
        self._need_data()
        return self.family.pearson_chi2(self.model.dataset.obs, self.estimate.eta)

    @with_serial_blas
    def get_influence(self: Fitted, **options: bool) -> Any:
        """statsmodels' leverages, Cook's distances and the like, for each training row."""
        covariance = self._need_counterpart()
        return bridge.influence(self.model, self.estimate, self._wald, covariance, options)

    @property
    def _results(self: Fitted) -> Any:
        """What statsmodels' plots and ``OLSInfluence`` unwrap results into."""
        if self.estimate.aliased:  # They would take a column's position from our model.
            raise ValueError("This fit has aliased columns. Pass results.to_statsmodels().")
        theirs = self.to_statsmodels()
        return getattr(theirs, "_results", theirs)

    # Tests

    def t_test(
        self: Fitted, r_matrix: Hypothesis, cov_p: Data = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test each of some linear hypotheses, given as text or as a matrix."""
        return _wald(self, cov_p, use_t).test_each(r_matrix)

    def wald_test(
        self: Fitted,
        r_matrix: Hypothesis,
        cov_p: Data = None,
        *,
        use_f: bool | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test some linear hypotheses together. The figures are always scalars."""
        return _wald(self, cov_p, use_f).test_all(r_matrix)

    def f_test(self: Fitted, r_matrix: Hypothesis, cov_p: Data = None) -> ContrastResults:
        """Test some linear hypotheses together, by an F statistic."""
        return _wald(self, cov_p, True).test_all(r_matrix)

    def wald_test_terms(
        self: Fitted,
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
        return term_walds(self, skip_single, extra_constraints or (), combine_terms)

    def compare_lr_test(
        self: Fitted, restricted: Fitted, large_sample: bool = False
    ) -> nested.Comparison:
        """The likelihood ratio against a nested fit: its statistic, p-value and df."""
        if large_sample:
            raise ValueError("For large_sample=True, compare the fits' to_statsmodels().")
        return nested.likelihood_ratio(self, restricted)

    def compare_f_test(self: Fitted, restricted: Fitted) -> nested.Comparison:
        """The F test against a nested fit, where a scale is estimated: statistic, p-value, df."""
        return nested.f_ratio(self, restricted)

    def get_robustcov_results(
        self: F, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Data
    ) -> F:
        """`with_covariance`. As in statsmodels, tests that use Student's t go on doing so."""
        use_t = (self.use_t or None) if use_t is None else use_t
        return self.with_covariance(cov_type, with_use_t(cov_kwds, use_t))

    # Tables

    @with_serial_blas
    def get_margeff(
        self: Fitted,
        at: str = "overall",
        method: str = "dydx",
        atexog: Data = None,
        dummy: bool = False,
        count: bool = False,
    ) -> margins.MarginalEffects:
        """statsmodels' marginal effects, with this fit's covariance.

        Averages use the frequency or sampling weights, and any offset is zero. The keys of
        ``atexog`` may be the columns' names. Each column moves alone, even in an interaction.
        """
        return margins.marginal_effects(self, at, method, atexog, dummy, count)

    def pred_table(self: Fitted, threshold: float | None = None) -> Data:
        """The weighted counts of the training rows, by observed and by predicted class.

        Of two classes, the second is predicted above ``threshold``, which is 0.5 by default.
        """
        self._need_data()
        obs, eta = self.model.dataset.obs, self.estimate.eta
        return prediction.confusion(self.family, obs, eta, threshold)

    def summary2(
        self: Fitted, *, alpha: float = 0.05, float_format: str | None = None, **labels: Data
    ) -> FramedSummary:
        """`summary`, whose ``tables`` are frames. ``tables[1]`` has the coefficients."""
        refuse_labels("summary2", labels)
        return FramedSummary(self.summary(alpha), self._estimates(alpha), float_format)


def refuse_labels(method: str, labels: dict[str, Data]) -> None:
    for name in labels:
        raise TypeError(
            f"{method} has no option {name!r}. Labels come from the names of the data's columns. "
            f"For statsmodels' options, write results.to_statsmodels().{method}({name}=...)."
        )


def _by_row(fit: Fitted, figure: Callable[[Observations, Array], Array]) -> Labelled:
    fit._need_data()
    values = figure(fit.model.dataset.obs, fit.estimate.eta)
    return prediction.labelled(values, fit.model.rows.index, fit.family)


def _wald(fit: Fitted, cov: Data, use_t: bool | None) -> Wald:
    """The fit's tests, with another covariance or another law if one is given."""
    wald = fit._wald
    if cov is not None:
        if np.shape(cov) != (len(wald.params),) * 2:
            raise ValueError(f"cov_p must be a square matrix of {len(wald.params)} rows.")
        wald = replace(wald, cov=np.asarray(cov, dtype=float))
    return wald if use_t is None else replace(wald, df=fit._need_covariance().df if use_t else None)
