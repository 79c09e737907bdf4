"""New rows, their predictions, and predicted means with their intervals."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from regselect._checks import check_between
from regselect._typing import Array, Data, Labelled, Matrix, dense
from regselect.design import frames
from regselect.design.predictors import Predictors
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.results.inference.wald import critical_value
from regselect.results.selection import ModelLike
from regselect.solvers.factored import Factored, quadratic_forms
from regselect.solvers.firth import DIFFERENCE


class NewRows(NamedTuple):
    exog: Predictors
    offset: Array
    index: pd.Index | None  # type: ignore[assignment]

    @classmethod
    def of(cls, model: ModelLike, columns: Array, data: Data, offset: Data, exposure: Data) -> Self:
        """Some columns of new data or, without any, of the training rows."""
        if data is None:
            if offset is not None or exposure is not None:
                raise ValueError("offset and exposure belong to new rows. Pass those rows too.")
            exog = model.dataset.exog.part(columns=columns)
            return cls(exog, model.dataset.obs.offset, model.rows.index)
        exog = Predictors.of(model.schema.encode(data, columns))
        index = data.index if isinstance(data, pd.DataFrame) else None
        return cls(exog, model.schema.offset_for(data, exog.rows, offset, exposure), index)


def precision(model: ModelLike, data: Data, given: Data, length: int) -> Array | float:
    """The variance weights of new data or, without any, of the training rows."""
    if data is None and given is None:
        return model.dataset.obs.precision
    data = frames.as_rows(data, len(model.schema.names))
    if (column := model.schema.argument_for("var_weights", data, given, length)) is None:
        return 1.0
    if ((weights := frames.as_numbers(column, "var_weights")) <= 0).any():
        raise ValueError("The var_weights of new rows must be positive.")
    return weights


def labelled(values: Array, index: pd.Index | None, family: Family) -> Labelled | Array:
    """Values by output and row, with the rows' labels if they have any."""
    if len(values) == 1:
        return values[0] if index is None else pd.Series(values[0], index=index)
    return values.T if index is None else pd.DataFrame(values.T, index, family.headings)


def predict(family: Family, eta: Array, which: str, index: pd.Index | None) -> Labelled | Array:
    if which == "linear":
        return labelled(eta, index, family)
    if which == "class":
        return likeliest(family, family.probabilities(eta), index)
    values = family.mean(eta) if which == "mean" else family.probabilities(eta)
    return labelled(values, index, family)


def likeliest(family: Family, probabilities: Array, index: pd.Index | None) -> pd.Series | Array:
    """Each row's likeliest class, from probabilities by class and row. Unknown ones give NaN."""
    labels = pd.Series(family.classes).take(probabilities.argmax(axis=0))
    if (unknown := np.isnan(probabilities).any(axis=0)).any():
        labels = labels.astype(object).mask(unknown)
    return labels.to_numpy() if index is None else labels.set_axis(index)


def confusion(family: Family, obs: Observations, eta: Array, threshold: float | None) -> Array:
    """The weight of the rows, by observed and by predicted class."""
    chances, observed = family.probabilities(eta), family.outcome(obs)
    predicted = chances.argmax(axis=0)
    if threshold is not None:
        check_between("threshold", threshold, 0, 1)
        if len(chances) != 2:
            raise ValueError("threshold is for two classes. Of more, the likeliest is predicted.")
        predicted = chances[1] > threshold
    if len(observed) == 1:
        observed = np.vstack([1 - observed, observed])
    return observed * obs.weights @ (predicted[:, None] == np.arange(len(chances)))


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
    to_mean: Callable[[Array], Array]
    scale: Array | float | None = None  # of a new observation, for least squares
    classes: tuple[Hashable, ...] = ()
    df: float | None = None
    index: pd.Index | None = None
    #: Gives the variance weights of the rows, which only intervals for an observation need.
    precision: Callable[[], Array | float] = lambda: 1.0

    @classmethod
    def unlinked(cls, means: Array, errors: Array, family: Family, **others: Any) -> Self:
        """Means that are the linear predictor itself, as in least squares."""
        return cls(means, errors, means, errors, family.mean, **others)

    @property
    def predicted(self) -> Array:
        return self.predicted_mean

    @property
    def se(self) -> Array:
        return self.se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Intervals for the mean or, with ``obs``, for a new observation."""
        se = self.se_linear
        if obs:
            if self.scale is None:
                raise ValueError("Intervals for a new observation exist for least squares only.")
            se = np.sqrt(se**2 + self.scale / self.precision())
        ends = self.linear[..., None] + se[..., None] * critical_value(alpha, self.df) * [-1, 1]
        return np.sort(self.to_mean(ends), axis=-1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The means, their standard errors and the intervals."""
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for kind in ("mean", "obs") if self.scale is not None else ("mean",):
            ends = self.conf_int(kind == "obs", alpha)
            columns |= {f"{kind}_ci_lower": ends[..., 0], f"{kind}_ci_upper": ends[..., 1]}
        if self.linear.ndim == 1:
            return pd.DataFrame(columns, index=self.index)
        by_class = {k: pd.DataFrame(v, self.index, self.classes) for k, v in columns.items()}
        return pd.concat(by_class, axis=1)


def delta_method(
    family: Family, eta: Array, rows: Matrix, cov: Array | Factored, scale: float
) -> Prediction:
    """Means with errors, by way of the linear predictor or, with several classes, the log-odds."""
    free, mean = len(family.free_outputs), family.mean(eta)
    if len(mean) > family.outputs:
        return _of_classes(family, mean.T, _errors_with_extras(family, eta, rows, cov))
    if free == family.outputs:
        se = np.sqrt(np.maximum(quadratic_forms(rows, cov), 0))
        if family.quadratic:
            return Prediction(mean[0], se, eta[0], se, family.mean, scale)
        step = 1e-5 * np.maximum(se, 1e-3 * np.abs(eta) + 1e-300)
        slope = (family.mean(eta + step) - family.mean(eta - step)) / (2 * step)
        return Prediction(mean[0], np.abs(slope[0]) * se, eta[0], se, family.mean)
    rows, size = dense(rows), rows.shape[1] * free
    cov = np.nan_to_num(cov)[:size, :size].reshape(-1, free, rows.shape[1], free)
    blocks = np.einsum("ia,akbl,ib->ikl", rows, cov, rows, optimize=True)
    p = mean.T
    slopes = (p[:, :, None] * (np.eye(free + 1) - p[:, None, :]))[:, :, 1:]
    se = np.sqrt(np.einsum("ick,ikl,icl->ic", slopes, blocks, slopes))
    return _of_classes(family, p, se)


def _of_classes(family: Family, p: Array, se: Array) -> Prediction:
    """Probabilities by row and class, whose intervals are symmetric in the log-odds."""
    se_odds = np.divide(se, p * (1 - p), out=0 * se, where=p * (1 - p) > 0)
    return Prediction(p, se, special.logit(p), se_odds, special.expit, classes=family.classes)


def _errors_with_extras(family: Family, eta: Array, rows: Matrix, cov: Array | Factored) -> Array:
    """By row and class, the errors of means that depend on one output and the extra parameters."""
    cov, width = np.nan_to_num(cov), rows.shape[1]
    extras = np.array(list(family.extras.values()))

    def mean(step: Array) -> Array:
        return family.with_extras(extras + step[1:]).mean(eta + step[0])

    steps = DIFFERENCE * np.eye(1 + len(extras))
    slopes = np.array([mean(step) - mean(-step) for step in steps]) / (2 * DIFFERENCE)
    by_eta, by_extra = slopes[0], slopes[1:]
    variances = by_eta**2 * quadratic_forms(rows, cov[:width, :width])
    variances += 2 * by_eta * np.einsum("eci,ie->ci", by_extra, rows @ cov[:width, width:])
    variances += (by_extra * np.tensordot(cov[width:, width:], by_extra, 1)).sum(axis=0)
    return np.sqrt(np.maximum(variances, 0)).T
