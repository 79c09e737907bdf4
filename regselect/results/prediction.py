"""New rows, their predictions, and predicted means with their intervals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from regselect._typing import Array, Data, Labelled
from regselect.design import frames
from regselect.design.predictors import Predictors
from regselect.families.base import Family
from regselect.results.inference import critical_value
from regselect.results.selection import ModelLike


class NewRows(NamedTuple):
    exog: Predictors
    offset: Array
    index: pd.Index | None  # type: ignore[assignment]

    @classmethod
    def of(
        cls,
        model: ModelLike,
        columns: Array,
        candidates: int,
        data: Data,
        offset: Data,
        exposure: Data,
    ) -> "NewRows":
        """Some columns of new data or, without any, of the training rows."""
        if data is None:
            if offset is not None or exposure is not None:
                raise ValueError("offset and exposure belong to new rows. Pass those rows too.")
            return cls(
                model.dataset.exog.part(columns=columns), model.dataset.obs.offset, model.rows.index
            )
        data = frames.as_rows(data, candidates)
        exog = Predictors.of(model.schema.encode(data, columns))
        index = data.index if isinstance(data, pd.DataFrame) else None
        return cls(exog, model.schema.offset_for(data, exog.rows, offset, exposure), index)


def labelled(values: Array, index: pd.Index | None, family: Family) -> Labelled | Array:
    """Values by output and row, with the rows' labels if they have any."""
    if len(values) == 1:
        return values[0] if index is None else pd.Series(values[0], index=index)
    return values.T if index is None else pd.DataFrame(values.T, index, family.classes)


def predict(family: Family, eta: Array, which: str, index: pd.Index | None) -> Labelled | Array:
    if which == "linear":
        return labelled(eta, index, family)
    values = family.mean(eta) if which == "mean" else family.probabilities(eta)
    return (
        likeliest(family.classes, values, index)
        if which == "class"
        else labelled(values, index, family)
    )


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


def with_errors(
    family: Family, eta: Array, rows: Array, cov: Array, df: float | None, scale: float, index: Any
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
