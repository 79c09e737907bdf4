"""Pictures of one fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.plots import canvas
from regselect.plots.canvas import GUIDE, MOST_NAMES


def coefficients(results: Any, ax: Any) -> None:
    """The selected columns' coefficients, with intervals unless the fit is shrunken."""
    params = pd.DataFrame(results.params)
    values, bounds = params.to_numpy(), _bounds(results, params)
    names = getattr(results, "selected", params.index.difference(["Intercept", "const"]))
    candidates = np.flatnonzero(params.index.isin(names))
    rows = candidates[_strongest(values[candidates], bounds[:, candidates])]
    ax.axvline(0, color=GUIDE, lw=0.8)
    entries = []
    for k, outcome in enumerate(params.columns):
        heights = np.arange(len(rows)) + canvas.dodge(k, params.shape[1])
        look = canvas.style(k)
        ax.hlines(heights, *bounds[:, rows, k], color=look["color"])
        (dots,) = ax.plot(values[rows, k], heights, ls="", ms=5, **look)
        entries.append((dots, outcome))
    if len(entries) > 1:
        canvas.side_legend(ax, entries)
    canvas.name_rows(ax, params.index[rows])
    ax.grid(axis="y", alpha=0.3)
    title = canvas.cut_title("Coefficients", len(rows), len(candidates))
    canvas.label(ax, title, "Estimate" if np.isnan(bounds).all() else "Estimate and 95% interval")


def _bounds(results: Any, params: pd.DataFrame) -> Array:
    """The lower and the upper limits, each in the shape of ``params``."""
    if getattr(results, "shrunken", False):
        return np.full((2, *params.shape), np.nan)
    limits = canvas.finite(results.conf_int())
    return limits.T.reshape(2, *params.shape[::-1]).transpose(0, 2, 1)


def _strongest(values: Array, bounds: Array) -> Array:
    """As many rows as fit, in their own order: the most significant, or else the largest."""
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = np.abs(values) / (1.0 if np.isnan(bounds).all() else bounds[1] - bounds[0])
    order = np.argsort(-np.nan_to_num(strength).max(axis=1), kind="stable")
    return np.sort(order[:MOST_NAMES])


def scores(results: Any, ax: Any) -> None:
    """The training rows on the first two discriminants, or a histogram if there is one."""
    table, codes = pd.DataFrame(results.scores()), results.model.endog
    classes, values = results.family.classes, table.to_numpy()
    groups = [values[codes == k] for k in range(len(classes))]
    names = [str(name) for name in table.columns[:2]]
    if not values.any():
        canvas.say(ax, "No column was selected")
    elif len(names) == 1:
        canvas.legend(ax, list(zip(_histograms(ax, groups), classes)))
        names.append("Rows")
    else:
        dots = [
            ax.scatter(*group.T[:2], s=18, alpha=0.75, lw=0, **canvas.style(k))
            for k, group in enumerate(groups)
        ]
        canvas.side_legend(ax, list(zip(dots, classes)))
    canvas.label(ax, "Discriminant scores", *names)


def _histograms(ax: Any, groups: list[Array]) -> list[Any]:
    edges = np.histogram_bin_edges(np.concatenate(groups), bins=40)
    return [
        ax.stairs(np.histogram(group, edges)[0], edges, fill=True, alpha=0.6, color=f"C{k}")
        for k, group in enumerate(groups)
    ]
