"""Predicted classes, and predicted means with their intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regselect._typing import Array
from regselect.families.base import Family
from regselect.results.inference import critical_value


def likeliest(classes: tuple[Any, ...], probabilities: Array, index: pd.Index | None) -> Any:
    """Each row's likeliest class, from probabilities by class and row. Unknown ones give NaN."""
    labels = pd.Series(classes).take(probabilities.argmax(axis=0))
    if (unknown := np.isnan(probabilities).any(axis=0)).any():
        labels = labels.astype(object).mask(unknown)
    return labels.to_numpy() if index is None else labels.set_axis(index)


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
    classes: tuple[Any, ...] = ()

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
        return pd.concat(
            {k: pd.DataFrame(v, self.index, self.classes) for k, v in columns.items()}, axis=1
        )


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
    odds = (special.logit(p), se / (p * (1 - p)), special.expit)
    return Prediction(p, se, *odds, df, None, index, family.classes)
