"""Pictures of one fitted model."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.plots import canvas
from regselect.plots.canvas import GUIDE, MOST_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.patches import StepPatch

#: An interval is drawn as open beyond this log ratio, or it would flatten the others.
FARTHEST = 30


def coefficients(results: Any, ax: Axes) -> None:
    """The selected columns' coefficients, with intervals if they have standard errors."""
    params = pd.DataFrame(results.params)
    values, bounds = params.to_numpy(), _bounds(results, params)
    # Only whole models have an intercept to leave out.
    whole = hasattr(results, "params_full")
    candidates = np.flatnonzero(
        params.index.isin(results.selected) if whole else values.any(axis=1)
    )
    rows = candidates[_strongest(values[candidates], bounds[:, candidates])]
    _forest(ax, params.iloc[rows], bounds[:, rows], 0)
    title = canvas.cut_title("Coefficients", len(rows), len(candidates))
    what = "Log hazard ratio" if hasattr(results, "hazard_ratios") else "Estimate"
    if getattr(results, "tests_withheld", False):
        what += " (for intervals, see split_inference)"
    elif hasattr(results, "selection") and results.selection.title and not np.isnan(bounds).all():
        title += f"\n{canvas.UNADJUSTED}"
    canvas.label(ax, title, what if np.isnan(bounds).all() else f"{what} and 95% interval")


def ratios(results: Any, ax: Axes) -> None:
    """A forest plot of the selected columns' ratios, on a log axis."""
    table = results._ratios_within_budget()
    outcomes = table.index.unique(0) if table.index.nlevels > 1 and len(table) else [""]
    figures = table[["ratio", "lower", "upper"]].to_numpy(copy=True).reshape(len(outcomes), -1, 3).T
    with np.errstate(divide="ignore"):
        logs = np.log(figures)
    rows = _strongest(logs[0], logs[1:])
    figures[1:][logs[1:] > FARTHEST], figures[1:][logs[1:] < -FARTHEST] = np.inf, -np.inf
    columns = table.index.get_level_values(-1)[rows]
    runaway = columns.isin(results._runaway)
    names = [f"{name} †" if marked else name for name, marked in zip(columns, runaway)]
    ax.set_xscale("log")
    _forest(ax, pd.DataFrame(figures[0, rows], names, outcomes), figures[1:, rows], 1)
    canvas.ratio_axis(ax.xaxis)
    what = canvas.short(results.family.ratio_name, 50)
    plural = re.sub("[Rr]atio", r"\g<0>s", what, count=1)
    title = f"Shrunken {plural[0].lower()}{plural[1:]}" if results.shrunken else plural
    lines = [canvas.cut_title(title, len(rows), logs.shape[1]), canvas.unadjusted(results)]
    what += "" if np.isnan(logs[1:]).all() else " and 95% interval"
    what += "\n† Separated: finite only through a penalty" if runaway.any() else ""
    canvas.label(ax, "\n".join(filter(None, lines)), what)


def _forest(ax: Axes, values: pd.DataFrame, bounds: Array, neutral: float) -> None:
    """A row for each estimate, with a dot and an interval for each outcome."""
    ax.axvline(neutral, color=GUIDE, lw=0.8)
    entries, count = [], values.shape[1]
    for k, outcome in enumerate(values.columns):
        heights = np.arange(len(values)) + canvas.dodge(k, count)
        ax.hlines(heights, *canvas.finite(bounds[:, :, k]), color=f"C{k}")
        entries.append((canvas.dots(ax, values.to_numpy()[:, k], k, count), outcome))
    if np.isinf(bounds).any():
        _open_intervals(ax, bounds)
    if len(entries) > 1:
        canvas.side_legend(ax, entries)
    canvas.name_rows(ax, values.index)
    ax.grid(axis="y", alpha=0.3)


def _bounds(results: Any, params: pd.DataFrame) -> Array:
    """The lower and the upper limits, each in the shape of ``params``."""
    untested = getattr(results, "shrunken", False) or getattr(results, "tests_withheld", False)
    if untested or hasattr(results, "confusion"):
        return np.full((2, *params.shape), np.nan)
    limits = results.conf_int().to_numpy()
    return limits.T.reshape(2, *params.shape[::-1]).transpose(0, 2, 1)


def _open_intervals(ax: Axes, bounds: Array) -> None:
    """Run the intervals that lack an end to the edge of the picture, as dotted lines."""
    ends = bounds[np.isfinite(bounds)]
    ax.update_datalim(np.column_stack([ends, np.zeros(len(ends))]))
    ax.autoscale_view()
    limits = ax.set_xlim(ax.get_xlim())
    rows, outputs = np.nonzero(np.isinf(bounds).any(axis=0))
    heights = rows + np.array([canvas.dodge(int(k), bounds.shape[2]) for k in outputs])
    ax.hlines(heights, *np.clip(bounds[:, rows, outputs], *limits), color=GUIDE, ls=":", zorder=1)


def _strongest(values: Array, bounds: Array) -> Array:
    """As many rows as fit, in their own order: the most significant, or else the largest."""
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = np.abs(values) / (1.0 if np.isnan(bounds).all() else bounds[1] - bounds[0])
    order = np.argsort(-np.nan_to_num(strength).max(axis=1), kind="stable")
    return np.sort(order[:MOST_NAMES])


def scores(results: Any, ax: Axes) -> None:
    """The training rows on the first two discriminants, or a histogram if there is one."""
    table, codes = pd.DataFrame(results.scores()), results.model.endog
    classes, values = results.family.classes, table.to_numpy()
    groups = [values[codes == k] for k in range(len(classes))]
    names = [str(name) for name in table.columns[:2][values[:, :2].any(axis=0)]]
    if not names:
        canvas.say_empty(ax)
    elif len(names) == 1:
        canvas.legend(ax, list(zip(_histograms(ax, [g[:, 0] for g in groups]), classes)))
        names.append("Rows")
    else:
        dots = [
            ax.scatter(group[:, 0], group[:, 1], s=18, alpha=0.75, lw=0, **canvas.style(k))
            for k, group in enumerate(groups)
        ]
        canvas.side_legend(ax, list(zip(dots, classes)))
    canvas.label(ax, "Discriminant scores", *names)


def _histograms(ax: Axes, groups: list[Array]) -> list[StepPatch]:
    edges = np.histogram_bin_edges(np.concatenate(groups), bins=40)
    return [
        ax.stairs(np.histogram(group, edges)[0], edges, fill=True, alpha=0.6, color=f"C{k}")
        for k, group in enumerate(groups)
    ]
