"""Pictures of the observed response against the predicted."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.families.observations import Observations
from regselect.plots import canvas, groups
from regselect.plots.canvas import GUIDE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The most groups, and the rows that each should have.
GROUPS, ROWS = 10, 15
_APPARENT = "Apparent calibration, on the training rows"
#: The predicted and the observed values of each line of a panel; and those of each panel.
_Lines = dict[Hashable, tuple[Array, Array]]
_Curves = dict[str, _Lines]


def calibration(results: Any, ax: Axes) -> None:
    """Of a bootstrap validation, of held-out predictions, or of a fit on its own rows."""
    if hasattr(results, "calibration"):
        _corrected(results.calibration, results.time, ax)
    elif hasattr(results, "predictions"):
        _draw(_held_out(results.predictions), ax, "Held-out calibration")
    else:
        results._need_data()
        if hasattr(results, "predict_survival"):
            _of_survival(results, ax)
        else:
            _draw(_apparent(results), ax, _APPARENT)


def _corrected(table: pd.DataFrame, time: float | None, ax: Axes) -> None:
    predicted = table["predicted"].to_numpy()
    lines: _Lines = {k: (predicted, table[k].to_numpy()) for k in ("apparent", "corrected")}
    _draw({"": lines}, ax, "Calibration, corrected for optimism", time, marker="")


def _apparent(results: Any) -> _Curves:
    family, obs = results.family, results.model.dataset.obs
    table = pd.DataFrame(family.prediction_table(obs, family.row_means(obs, results.estimate.eta)))
    return {name: {"": _grouped(*pair, obs.weights)} for name, pair in _pairs(table).items()}


def _held_out(predictions: pd.DataFrame) -> _Curves:
    if predictions.empty:
        raise ValueError("This needs the held-out predictions, which remove_data() has removed.")
    if "status" in predictions:
        raise ValueError(
            "A Cox model's held-out predictions are relative hazards, and not risks. For the "
            "calibration of its risks at a given time, use validate."
        )
    curves: _Curves = {}
    for procedure, rows in predictions.groupby("procedure", sort=False, observed=True):
        weights = rows["weight"].to_numpy() if "weight" in rows else np.ones(len(rows))
        for name, pair in _pairs(rows).items():
            curves.setdefault(name, {})[procedure] = _grouped(*pair, weights)
    return curves


def _pairs(table: pd.DataFrame) -> dict[str, tuple[pd.Series, pd.Series]]:
    """The predicted and the observed values of each class or response in a prediction table."""
    if "observed" not in table:
        names = [name.removeprefix("observed ") for name in table if name.startswith("observed ")]
        return {name: (table[f"predicted {name}"], table[f"observed {name}"]) for name in names}
    if classes := [name for name in table if name.startswith("P(")]:
        observed = table["observed"].astype(object).map("P({})".format)
        return {name: (table[name], observed == name) for name in classes}
    return {"": (table["predicted"], table["observed"])}


def _groups(predicted: Array, weights: Array) -> Array:
    count = np.clip(max(len(weights), weights.sum()) // ROWS, 4, GROUPS)
    return groups.by_rank(predicted, weights, int(count))


def _grouped(predicted: pd.Series, observed: pd.Series, weights: Array) -> tuple[Array, Array]:
    x, y = predicted.to_numpy(float), observed.to_numpy(float)
    known = np.isfinite(x)
    x, y, weights = x[known], y[known], weights[known]
    codes = _groups(x, weights)
    return groups.means(codes, x, weights), groups.means(codes, y, weights)


def _of_survival(results: Any, ax: Axes) -> None:
    """Survival past the median time of the events, against Kaplan and Meier's."""
    obs = results.model.dataset.obs
    time = results.family.horizon(obs, None)
    chances = results.predict_survival(times=[time]).to_numpy()[:, 0]
    codes = _groups(chances, obs.weights)
    observed = np.array([_survival(obs, codes == k, time) for k in range(codes.max() + 1)])
    curve = groups.means(codes, chances, obs.weights), observed
    _draw({"": {"": curve}}, ax, _APPARENT, time)


def _survival(obs: Observations, rows: Array, time: float) -> float:
    """The product-limit estimate of survival, in some rows."""
    ends, entries, weights = obs.extra["time"][rows], obs.extra["entry"][rows], obs.weights[rows]
    events = (obs.y[0, rows] > 0) & (ends <= time)
    times, slots = np.unique(ends[events], return_inverse=True)

    def before(moments: Array) -> Array:
        return np.bincount(times.searchsorted(moments, "right"), weights, len(times) + 1).cumsum()

    at_risk = (before(entries) - before(ends))[:-1]
    return float(np.prod(1 - np.bincount(slots, weights[events]) / at_risk))


def _draw(curves: _Curves, ax: Axes, title: str, time: float | None = None, **style: Any) -> None:
    what = "mean" if time is None else f"survival past {time:g}"
    for own, (name, lines) in zip(canvas.panels(ax, len(curves)), curves.items()):
        entries = [
            (own.plot(*points, ms=5, **canvas.style(k) | style)[0], label)
            for k, (label, points) in enumerate(lines.items())
        ]
        low, high = np.percentile([*own.get_xlim(), *own.get_ylim()], [0, 100])
        own.plot([low, high], [low, high], color=GUIDE, ls=":", lw=1, zorder=0)
        own.set(xlim=(low, high), ylim=(low, high))
        if own is ax and list(lines) != [""]:
            canvas.legend(own, entries, loc="upper left")
        canvas.label(own, canvas.short(name), f"Predicted {what}", f"Observed {what}")
    canvas.heading(ax, title)
