"""Tests and intervals of an unpenalized fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.contrast import ContrastResults

from regselect._checks import check_between
from regselect._typing import Array
from regselect.design.coding import linear_constraint


class NoInference(AttributeError, ValueError):
    """A shrunken fit was asked for standard errors. So ``hasattr`` is False for them."""


def critical_value(alpha: float, df: float | None) -> float:
    check_between("alpha", alpha, 0, 1)
    return float(stats.norm.isf(alpha / 2) if df is None else stats.t.isf(alpha / 2, df))


def two_sided(statistic: Any, df: float | None) -> Array:
    return 2 * (
        stats.norm.sf(np.abs(statistic)) if df is None else stats.t.sf(np.abs(statistic), df)
    )


def flattened(values: pd.Series | pd.DataFrame) -> pd.Series:
    """Figures by column and class as one series, a class after another."""
    return values if values.ndim == 1 else values.T.stack()


def intervals(params: pd.Series, errors: Any, alpha: float, df: float | None) -> pd.DataFrame:
    reach = errors * critical_value(alpha, df)
    return pd.DataFrame({0: params - reach, 1: params + reach})


def contrast(hypothesis: Any, params: pd.Series, cov: Array) -> tuple[Array, Array, Array]:
    """Some linear combinations: their estimates, hypothesized values and covariance."""
    names = ["_".join(map(str, key)) if isinstance(key, tuple) else key for key in params.index]
    matrix, values = linear_constraint(hypothesis, names)
    known = ~np.isnan(cov.diagonal())
    covariance = matrix[:, known] @ cov[np.ix_(known, known)] @ matrix[:, known].T
    covariance[matrix[:, ~known].any(axis=1)] = np.nan
    return matrix @ params.to_numpy(), values, covariance


def t_test(hypothesis: Any, params: pd.Series, cov: Array, df: float | None) -> ContrastResults:
    effect, values, covariance = contrast(hypothesis, params, cov)
    sd = np.sqrt(covariance.diagonal())
    if df is None:
        return ContrastResults(
            effect=effect,
            statistic=(effect - values) / sd,
            sd=sd,
            df_denom=np.inf,
            distribution="norm",
        )
    return ContrastResults(effect=effect, t=(effect - values) / sd, sd=sd, df_denom=df)


def wald_test(hypothesis: Any, params: pd.Series, cov: Array, df: float | None) -> ContrastResults:
    effect, values, covariance = contrast(hypothesis, params, cov)
    sd = np.sqrt(covariance.diagonal())
    correlation, scores = covariance / np.outer(sd, sd), (effect - values) / sd
    statistic, rank = (
        float(scores @ np.linalg.pinv(correlation) @ scores),
        np.linalg.matrix_rank(correlation),
    )
    if df is None:
        return ContrastResults(
            chi2=statistic,
            statistic=statistic,
            df_denom=rank,
            distribution="chi2",
            distargs=(rank,),
        )
    return ContrastResults(F=statistic / rank, df_num=rank, df_denom=df)
