"""The results of least squares."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np
from scipy import special

from regselect._typing import Array, Labelled, dense
from regselect.results.inference.wald import chi_square
from regselect.results.results import Results


def _robust(kind: str, read: Callable[[Results], Labelled], what: str) -> property:
    return property(lambda fit: read(fit.with_covariance(kind)), doc=f"The {kind} {what}.")


class LeastSquaresResults(Results):
    """`Results` with the figures of least squares."""

    HC0_se, HC1_se, HC2_se, HC3_se = (
        _robust(f"HC{k}", attrgetter("bse"), "standard errors") for k in range(4)
    )
    cov_HC0, cov_HC1, cov_HC2, cov_HC3 = (
        _robust(f"HC{k}", Results.cov_params, "covariance") for k in range(4)
    )

    @property
    def resid_pearson(self) -> Labelled:
        """The weighted residuals over their estimated deviation."""
        return super().resid_pearson / np.sqrt(self.scale)

    @property
    def effects(self) -> Array:
        """The response's coordinates along the columns in turn, which ``anova_lm`` squares."""
        self._need_counterpart()
        obs = self.model.dataset.obs
        roots, exog = np.sqrt(obs.weights), self.model.schema.with_constant(self.model.dataset.exog)
        return (obs.net[0] * roots) @ np.linalg.qr(dense(exog) * roots[:, None])[0]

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
    def rsquared_within(self) -> float:
        """The share that the columns explain of what the fixed effects leave."""
        self._need_data()
        obs = self.model.dataset.obs
        if not obs.effects:
            return self.rsquared
        return 1 - self.ssr / (2 * self.family.derivatives(obs, obs.offset[None])[0])

    @property
    def mse_resid(self) -> float:
        return self.scale

    @property
    def fvalue(self) -> float:
        """The F statistic against the null model."""
        self._need_covariance()
        if not self.df_model or not self.df_resid:
            return np.nan
        if self.cov_type == "nonrobust":
            explained = (self.null_deviance - self.ssr) / self.df_model
            return explained / self.scale if self.scale else np.inf
        slopes = self._slopes_with_errors()
        statistic, rank = chi_square(self._vector[slopes], self._wald.cov[np.ix_(slopes, slopes)])
        return statistic / rank if rank == len(slopes) == self.df_model else np.nan

    @property
    def f_pvalue(self) -> float:
        return float(special.fdtrc(self.df_model, self._need_covariance().df, max(self.fvalue, 0)))

    def _caveats(self) -> list[str]:
        perfect = "The fit is perfect. The log-likelihood and the tests reflect rounding alone."
        return super()._caveats() + [perfect] * bool(self.deviance <= 1e-22 * self.null_deviance)

    def _notes(self) -> list[str]:
        unit = "The residual SD, like any MSE, is that of a row of weight one."
        return super()._notes() + [unit] * ("var_weights" in self.model.schema.arguments)

    def _fit_facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"R-squared": self.rsquared, "Adj. R-squared": self.rsquared_adj}
        if not (self.shrunken or self.tests_withheld or np.isnan(self.fvalue)):
            facts["F-statistic"] = f"{self.fvalue:.4g}"
            facts["Prob (F-statistic)"] = f"{self.f_pvalue:.3g}"
        return facts | {"Residual SD": np.sqrt(self.scale), "Log-Likelihood": self.llf}
