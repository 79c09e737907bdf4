"""Standard errors, tests and intervals of an unpenalized fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from statsmodels.stats.contrast import ContrastResults

from regselect._checks import check_between
from regselect._typing import Array
from regselect.design.coding import linear_constraint
from regselect.families.base import Family


class NoInference(AttributeError, ValueError):
    """A shrunken fit was asked for standard errors. So ``hasattr`` is False for them."""


def critical_value(alpha: float, df: float | None) -> float:
    check_between("alpha", alpha, 0, 1)
    return float(stats.norm.isf(alpha / 2) if df is None else stats.t.isf(alpha / 2, df))


def two_sided(statistic: Any, df: float | None) -> Array:
    return 2 * (
        stats.norm.sf(np.abs(statistic)) if df is None else stats.t.sf(np.abs(statistic), df)
    )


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


@dataclass
class Prediction:
    """Predicted means with their uncertainty, labelled as statsmodels labels them.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
    """

    predicted_mean: Array
    se_mean: Array
    linear: Array
    se_linear: Array
    to_mean: Any
    df: float | None
    scale: float | None  # of a new observation, for least squares
    index: pd.Index | None

    @property
    def predicted(self) -> Array:
        return self.predicted_mean

    @property
    def se(self) -> Array:
        return self.se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Intervals for the mean or, with ``obs``, for a new observation."""
        if obs and self.scale is None:
            raise ValueError("Intervals for a new observation exist for least squares only.")
        se = (
            np.sqrt(self.se_linear**2 + self.scale)
            if obs and self.scale is not None
            else self.se_linear
        )
        reach = critical_value(alpha, self.df) * se
        return np.sort(
            self.to_mean(np.stack([self.linear - reach, self.linear + reach], axis=-1)), axis=-1
        )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The means, their standard errors and the intervals."""
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for kind in ("mean", "obs") if self.scale is not None else ("mean",):
            ends = self.conf_int(kind == "obs", alpha)
            columns |= {f"{kind}_ci_lower": ends[..., 0], f"{kind}_ci_upper": ends[..., 1]}
        if self.linear.ndim == 1:
            return pd.DataFrame(columns, index=self.index)
        return pd.concat({k: pd.DataFrame(v, index=self.index) for k, v in columns.items()}, axis=1)


def predict(
    family: Family, eta: Array, rows: Array, cov: Any, df: float | None, scale: float, index: Any
) -> Prediction:
    """The delta method, on the linear predictor or, with several classes, on their log-odds."""
    free, mean = len(family.free_outputs), family.mean(eta)
    size = rows.shape[1] * free
    cov = np.nan_to_num(cov[:size, :size])
    if free == family.outputs:
        se = np.sqrt(np.maximum(((rows @ cov) * rows).sum(axis=1), 0))
        step = 1e-5 * np.maximum(se, 1e-3 * np.abs(eta) + 1e-300)
        slope = (
            1.0
            if family.quadratic
            else (family.mean(eta + step) - family.mean(eta - step))[0] / (2 * step[0])
        )
        noise = scale if family.quadratic else None
        return Prediction(mean[0], np.abs(slope) * se, eta[0], se, family.mean, df, noise, index)
    blocks = np.einsum(
        "ia,akbl,ib->ikl", rows, cov.reshape(-1, free, rows.shape[1], free), rows, optimize=True
    )
    p = mean.T
    slopes = (p[:, :, None] * (np.eye(free + 1) - p[:, None, :]))[:, :, 1:]
    se = np.sqrt(np.einsum("ick,ikl,icl->ic", slopes, blocks, slopes))
    return Prediction(p, se, special.logit(p), se / (p * (1 - p)), special.expit, df, None, index)
