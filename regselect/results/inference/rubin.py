"""Rubin's rules: one covariance, and its tests, from the fits of several imputations."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults

from regselect._typing import Array
from regselect.design.layout import Layout
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.term_tests import Test
from regselect.results.inference.wald import Hypothesis, Wald, chi_square, critical_value


@dataclass(frozen=True)
class Spread:
    """The covariance of some estimates within ``count`` imputations, and between them."""

    within: Array
    between: Array
    count: int
    #: The residual degrees of freedom that complete data would have.
    df_complete: float

    @classmethod
    def of(cls, estimates: Array, within: Array, df_complete: float) -> "Spread":
        """From a row of estimates for each imputation, and the mean of their covariances."""
        moves = estimates - estimates[0]  # So equal estimates have no spread at all.
        between = np.cov(moves, rowvar=False).reshape(within.shape) if within.size else within
        return cls(within, between, len(estimates), df_complete)

    @property
    def added(self) -> Array:
        """The covariance that is due to the missing values."""
        return (1 + 1 / self.count) * self.between

    @property
    def total(self) -> Array:
        return self.within + self.added

    @property
    def shares(self) -> Array:
        """The share of each variance that is due to the missing values."""
        with np.errstate(invalid="ignore"):
            return self.added.diagonal() / self.total.diagonal()

    @property
    def df(self) -> Array:
        """Barnard and Rubin's (1999) degrees of freedom of each estimate."""
        return self._limited(self.shares**2 / (self.count - 1), self.shares)

    def _limited(self, inverse: Array | float, share: Array | float) -> Array:
        """Degrees of freedom, from the inverse of those that endless rows would give."""
        with np.errstate(divide="ignore"):
            return 1 / (inverse + np.divide(1, self._df_observed * (1 - share)))

    @property
    def _df_observed(self) -> float:
        return self.df_complete * (1 - 2 / (self.df_complete + 3))

    def along(self, matrix: Array) -> "Spread":
        """The spread of some linear combinations, one in each row."""
        used = matrix.any(axis=0)
        own, block = matrix[:, used], np.ix_(used, used)
        within, between = (own @ part[block] @ own.T for part in (self.within, self.between))
        return replace(self, within=within, between=between)

    def to_user(self, layout: Layout) -> "Spread":
        within, between = map(layout.square_to_user, (self.within, self.between))
        return replace(self, within=within, between=between)

    def joint(self, effects: Array) -> tuple[Test, float]:
        """The F test that all the estimates are zero (D1), and its residual degrees of freedom."""
        if not len(effects):
            return Test(0), np.nan
        chi2, rank = chi_square(effects, self.within)
        if np.isnan(chi2):
            return Test(rank), np.nan
        units = np.sqrt(np.outer(self.within.diagonal(), self.within.diagonal()))
        inverse = np.linalg.pinv(self.within / units, 1e-14 * len(effects), hermitian=True)
        increase = float((inverse * self.added / units).sum()) / rank
        df = self._joint_df(rank, increase)
        return Test.of(rank, chi2 / (1 + increase), df), df

    def _joint_df(self, rank: int, increase: float) -> float:
        """Reiter's (2007). Where that fails, Li's (1991) is limited as Barnard and Rubin's is."""
        t, share = rank * (self.count - 1), increase / (1 + increase)
        if rank == 1 or t <= 4:
            return float(self._limited(2 * share**2 / (t * (1 + 1 / rank)), share))
        a = increase * t / (t - 2)
        two, four = (self._df_observed - k * (1 + a) for k in (2, 4))
        if not 0 < four < np.inf:
            return float(self._limited(a**2 / (4 * a**2 + (t - 4) * (1 + a) ** 2), share))
        terms = two / ((1 + a) ** 2 * four) + (8 * two / four + 4) / ((1 + a) * four)
        terms += 4 / (two * four) + 16 * two / four**3 + 8 / four**2
        return 4 + 1 / (1 / four + a**2 * terms / (t - 4))


@dataclass(frozen=True)
class PooledCovariance(Covariance):
    """Its ``df`` is the least of any coefficient, which serves for intervals of predictions."""

    spread: Spread = field(kw_only=True)


@dataclass
class PooledWald(Wald):
    """Tests in which each estimate, and each hypothesis, has its own degrees of freedom."""

    spread: Spread = field(kw_only=True)

    def __post_init__(self) -> None:
        if self.df is None or not np.array_equal(self.cov, self.spread.total, equal_nan=True):
            raise ValueError("Pooled tests are t and F tests, with the pooled covariance.")

    @property
    def pvalues(self) -> Array:
        return Wald(self.params, self.cov, self.spread.df).pvalues  # type: ignore[arg-type]

    def _limits(self, alpha: float) -> Array:
        reach = self.errors * [critical_value(alpha, df) for df in self.spread.df]
        return self.params.to_numpy()[:, None] + np.outer(reach, [-1, 1])

    def information(self) -> pd.DataFrame:
        shares, df = self.spread.shares, self.spread.df
        with np.errstate(divide="ignore"):
            riv, fmi = shares / (1 - shares), shares + (1 - shares) * 2 / (df + 3)
        return pd.DataFrame({"df": df, "riv": riv, "fmi": fmi}, self.params.index)

    def test_each(self, hypothesis: Hypothesis) -> ContrastResults:
        matrix, values = self._constraint(hypothesis)
        effect, spread = matrix @ self.params.to_numpy(), self.spread.along(matrix)
        sd, df = np.sqrt(spread.total.diagonal()), spread.df
        return ContrastResults(
            effect=effect, t=(effect - values) / sd, sd=sd, df_denom=df if len(df) > 1 else df[0]
        )

    def test_all(self, hypothesis: Hypothesis) -> ContrastResults:
        matrix, values = self._constraint(hypothesis)
        test, df = self.spread.along(matrix).joint(matrix @ self.params.to_numpy() - values)
        return ContrastResults(F=test.statistic, df_num=test.df, df_denom=df)
