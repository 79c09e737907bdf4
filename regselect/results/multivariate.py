"""The results of least squares with several responses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.families.multivariate import Multivariate
from regselect.results import prediction
from regselect.results.display import summaries
from regselect.results.display.tables import Table, frame_table
from regselect.results.results import Results
from regselect.solvers.factored import quadratic_forms


class MultivariateResults(Results):
    """`Results` whose coefficients, errors and predictions have a column for each response.

    ``df_resid`` is that of each response, and ``scale`` the mean of their residual variances.
    `anova` and ``P adj.`` test a term in all the responses at once.
    """

    family: Multivariate

    def __post_init__(self) -> None:
        super().__post_init__()
        if "totals" not in self.training:
            obs = self.model.dataset.obs
            centred = obs.net - obs.centre * self.estimate.spans_constant
            varies = np.ptp(obs.net, axis=1) > 0
            self.training["totals"] = np.where(varies, centred**2 @ obs.weights, np.nan)

    def _by_response(self, values: Array) -> pd.Series:
        return pd.Series(values, list(self.family.responses), copy=True)

    @property
    def cov_resid(self) -> pd.DataFrame:
        """The covariance of the responses' errors, with the divisor ``df_resid``."""
        names = list(self.family.responses)
        return pd.DataFrame(self.family.residual_covariance(self.scale), names, names)

    @property
    def ssr(self) -> pd.Series:
        """Each response's weighted residual sum of squares."""
        assert self.family.products is not None
        return self._by_response(self.family.products.diagonal())

    @property
    def mse_resid(self) -> pd.Series:
        return self._by_response(self.family.residual_covariance(self.scale).diagonal())

    @property
    def rsquared(self) -> pd.Series:
        return 1 - self.ssr / self.training["totals"]

    @property
    def rsquared_adj(self) -> pd.Series:
        total = self.nobs - self.estimate.spans_constant
        return 1 - total * self.mse_resid / self.training["totals"]

    def get_prediction(
        self,
        exog: Data = None,
        *,
        offset: Data = None,
        exposure: Data = None,
        var_weights: Data = None,
    ) -> prediction.Prediction:
        """Predicted means with standard errors and intervals, for each response."""
        found = super().get_prediction(
            exog, offset=offset, exposure=exposure, var_weights=var_weights
        )
        return replace(found, precision=lambda: np.reshape(found.precision(), (-1, 1)))

    def _means(self, rows: prediction.NewRows) -> prediction.Prediction:
        cov = self._need_covariance().matrix
        means, count = self._eta(rows).T, self.family.outputs
        columns = rows.exog.suited().design(self.model.dataset.intercept)
        blocks = (np.asarray(cov)[k::count, k::count] for k in range(count))
        se = np.sqrt(np.maximum([quadratic_forms(columns, block) for block in blocks], 0)).T
        return prediction.Prediction.unlinked(
            means,
            se,
            self.family,
            scale=self.mse_resid.to_numpy(),
            classes=self.family.responses,
            df=self._wald.df,
            index=rows.index,
        )

    def _fit_facts(self) -> dict[str, object]:
        return {
            "Responses": self.family.outputs,
            "Log-Likelihood": self.llf,
            "LL-Null": self.llnull,
        }

    def _by_output(self, table: pd.DataFrame) -> list[Table]:
        return summaries.by_output(table, "")

    def _tables(self, alpha: float) -> list[Table]:
        fits = {"R-squared": self.rsquared, "Adj. R-squared": self.rsquared_adj}
        table = pd.DataFrame(fits | {"Residual SD": self.mse_resid**0.5})
        return [*super()._tables(alpha), frame_table(table, "Fit of each response")]

    def _caveats(self) -> list[str]:
        said, adjusted = super()._caveats(), self._adjusted()
        if adjusted and not adjusted.obstacle:
            said.append("P adj. tests a term in all the responses at once.")
        if not self.family.redundant and self._is_singular():
            said.append(
                "A combination of the responses is fitted perfectly. The log-likelihood and the "
                "criteria reflect rounding alone."
            )
        return said

    def _is_singular(self) -> bool:
        lengths = np.sqrt(self.training["totals"])
        shares = np.linalg.eigvalsh(self.family.products / np.outer(lengths, lengths))
        return bool(shares[0] <= max(1e-14 * shares[-1], 1e-22))
