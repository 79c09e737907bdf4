"""Wald tests and intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.stats.contrast import ContrastResults

from regselect._checks import check_between
from regselect._typing import Array, Labelled
from regselect.design.coding import linear_constraint
from regselect.solvers.factored import Factored

#: Text such as ``"a = 2 * b"``, a matrix, or a matrix with its right-hand side.
Hypothesis = str | Array | list | tuple


class NoInference(AttributeError, ValueError):
    """A shrunken fit was asked for standard errors. So ``hasattr`` is False for them."""


def critical_value(alpha: float, df: float | None) -> float:
    check_between("alpha", alpha, 0, 1)
    return -float(special.ndtri(alpha / 2) if df is None else special.stdtrit(df, alpha / 2))


def flattened(values: Labelled) -> pd.Series:
    """Figures by column and class as one series, a class after another."""
    return values if values.ndim == 1 else values.T.stack()


@dataclass
class Wald:
    """Estimates with their covariance. Tests use the normal law where ``df`` is None."""

    params: pd.Series
    cov: Array | Factored
    df: float | None

    @property
    def errors(self) -> Array:
        return np.sqrt(self.cov.diagonal())

    @property
    def statistics(self) -> Array:
        with np.errstate(all="ignore"):
            return self.params.to_numpy() / self.errors

    @property
    def pvalues(self) -> Array:
        low = -np.abs(self.statistics)
        return 2 * (special.ndtr(low) if self.df is None else special.stdtr(self.df, low))

    def intervals(self, alpha: float) -> pd.DataFrame:
        return pd.DataFrame(self._limits(alpha), self.params.index)

    def _limits(self, alpha: float) -> Array:
        reach = np.outer(self.errors, [-1, 1]) * critical_value(alpha, self.df)
        return self.params.to_numpy()[:, None] + reach

    def table(self, alpha: float) -> pd.DataFrame:
        """The usual table of estimates, with statsmodels' headings."""
        letter = "z" if self.df is None else "t"
        figures = [self.params, self.errors, self.statistics, self.pvalues, self._limits(alpha)]
        names = ["coef", "std err", letter, f"P>|{letter}|", *interval_headings(alpha)]
        return pd.DataFrame(np.column_stack(figures), self.params.index, names)

    def _constraint(self, hypothesis: Hypothesis) -> tuple[Array, Array]:
        """A hypothesis as a matrix and its right-hand side."""
        names = ["_".join(map(str, k)) if isinstance(k, tuple) else k for k in self.params.index]
        return linear_constraint(hypothesis, names)

    def _contrast(self, hypothesis: Hypothesis) -> tuple[Array, Array, Array]:
        """Some linear combinations: their estimates, hypothesized values and covariance."""
        matrix, values = self._constraint(hypothesis)
        known = ~np.isnan(self.cov.diagonal())
        used = known & matrix.any(axis=0)
        cov = matrix[:, used] @ self.cov[np.ix_(used, used)] @ matrix[:, used].T
        cov[matrix[:, ~known].any(axis=1)] = np.nan
        return matrix @ self.params.to_numpy(), values, cov

    def test_each(self, hypothesis: Hypothesis) -> ContrastResults:
        effect, values, cov = self._contrast(hypothesis)
        sd = np.sqrt(cov.diagonal())
        if self.df is None:
            law = {"statistic": (effect - values) / sd, "distribution": "norm"}
            return ContrastResults(effect=effect, sd=sd, df_denom=np.inf, **law)
        return ContrastResults(effect=effect, t=(effect - values) / sd, sd=sd, df_denom=self.df)

    def test_all(self, hypothesis: Hypothesis) -> ContrastResults:
        effect, values, cov = self._contrast(hypothesis)
        statistic, rank = chi_square(effect - values, cov)
        if self.df is None:
            law = {"distribution": "chi2", "distargs": (rank,)}
            return ContrastResults(chi2=statistic, statistic=statistic, df_denom=rank, **law)
        return ContrastResults(F=statistic / rank, df_num=rank, df_denom=self.df)


def chi_square(effect: Array, cov: Array) -> tuple[float, int]:
    """The Wald statistic of some effects, and the rank of their covariance."""
    sd = np.sqrt(cov.diagonal())
    if not (sd > 0).all():
        return np.nan, len(sd)
    sizes, axes = np.linalg.eigh(cov / np.outer(sd, sd))
    real = sizes > 1e-14 * len(sizes) * sizes.max(initial=0.0)
    return float(((effect / sd) @ axes[:, real]) ** 2 @ (1 / sizes[real])), int(real.sum())


def interval_headings(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
