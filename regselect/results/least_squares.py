"""The results of least squares."""

from typing import Any

import numpy as np
from scipy import stats

from regselect.results.results import Results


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
