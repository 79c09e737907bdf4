"""The picture of what a fit predicts along each of its terms."""

from __future__ import annotations

from statistics import median_low
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.design.variables import Variable
from regselect.plots import canvas
from regselect.plots.canvas import GUIDE, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MOST_PANELS = 24
#: A level with a smaller share of the rows does not stretch the scale of other panels.
RARE = 0.01


class Panel(NamedTuple):
    """Some lines along one variable."""

    along: Variable
    grid: pd.Index
    values: Array  # the means, the lower and the upper limits, each by line and point
    lines: list[str]
    scale: str
    title: str = ""

    @property
    def common(self) -> Array:
        """The values, but for those of rare levels."""
        if not self.along.discrete:
            return self.values
        totals = self.along.totals
        rare = totals.loc[self.grid].to_numpy() < min(RARE * totals.sum(), totals.max())
        return self.values[:, :, ~rare]


class Effects(NamedTuple):
    panels: list[Panel]
    #: How many terms have a panel, and how many there are.
    shown: int
    total: int
    logarithmic: bool


def effects(results: Any, ax: Axes) -> None:
    """A panel for each selected term. Those that predict the same thing share their scale."""
    profiles = results._profiles()
    found: Effects = profiles.effects()
    scales = len({panel.scale for panel in found.panels})
    axes, named = canvas.panels(ax, len(found.panels), scales * (1 < scales <= 4)), [""]
    for panel, own in zip(found.panels, axes):
        if found.logarithmic:
            own.set_yscale("log")
        lines = _draw(panel, own)
        if panel.lines != named and any(panel.lines):  # One legend serves a run of panels.
            canvas.legend(own, list(zip(lines, panel.lines)), framealpha=0.6, labelspacing=0.2)
        named = panel.lines
        if profiles.relative:
            own.axhline(float(found.logarithmic), color=GUIDE, lw=0.8, zorder=0)
        alike = [other.common for other in found.panels if other.scale == panel.scale]
        _set_range(own, alike, found.logarithmic)
        low, high = own.get_ylim()
        if ((panel.values[0] < low) | (panel.values[0] > high)).any():
            _set_range(own, [*alike, panel.values], found.logarithmic)
            if len(alike) > 1:
                own.set_title("wider scale", loc="right", fontsize="small", color=canvas.ACCENT)
    if not found.panels:
        canvas.say_empty(ax)
    title = canvas.cut_title("Effects", found.shown, found.total)
    title += (
        ", relative to a typical row" if profiles.relative else ", with the rest at typical values"
    )
    aliased = "Columns are aliased, so some of these are arbitrary" * bool(results.estimate.aliased)
    canvas.heading(ax, "\n".join(filter(None, [title, canvas.unadjusted(results), aliased])))


def _draw(panel: Panel, ax: Axes) -> list[Line2D]:
    along, name = panel.along, canvas.short(panel.along.name)
    paint = _by_level if along.discrete else _curve
    lines = [paint(ax, panel, k) for k in range(len(panel.lines))]
    if along.discrete:
        _name_levels(ax, panel.grid)
        if len(panel.grid) < len(along.totals):
            name = (
                f"{canvas.short(name, 20)} (commonest {len(panel.grid)} of {len(along.totals):,})"
            )
    else:
        rug = along.quantiles(np.linspace(0, 1, 101))
        ax.plot(rug, np.full(len(rug), 0.015), "|", color=GUIDE, transform=ax.get_xaxis_transform())
        ax.locator_params(axis="x", nbins=5)
        if along.skewed:
            ax.set_xscale("log")
            canvas.ratio_axis(ax.xaxis)
    canvas.label(ax, panel.title, name, canvas.short(panel.scale))
    ax.title.set_fontsize("medium")
    return lines


def _curve(ax: Axes, panel: Panel, k: int) -> Line2D:
    mean, low, high = canvas.finite(panel.values[:, k])
    if not np.isnan(low).all():
        ax.fill_between(panel.grid, low, high, color=f"C{k}", alpha=0.18, lw=0)
    return ax.plot(panel.grid, mean, color=f"C{k}")[0]


def _by_level(ax: Axes, panel: Panel, k: int) -> Line2D:
    mean, low, high = canvas.finite(panel.values[:, k])
    places = np.arange(len(mean)) + canvas.dodge(k, len(panel.lines))
    if not np.isnan(low).all():
        ax.vlines(places, low, high, color=f"C{k}")
    return ax.plot(places, mean, ls="", ms=4, **canvas.style(k))[0]


def _name_levels(ax: Axes, levels: pd.Index) -> None:
    names = [canvas.short(f"{v:.10g}" if isinstance(v, float) else v, 18) for v in levels]
    style: dict[str, Any] = {"fontsize": "x-small" if len(names) > 12 else "small"}
    if len(names) * (max(map(len, names)) + 1) > 40:
        style |= {"rotation": 90 if len(names) > 12 else 35, "rotation_mode": "anchor"}
        style |= {"ha": "right", "va": "center" if len(names) > 12 else "top"}
    ax.set_xticks(range(len(names)), names, **style, **PLAIN)
    ax.set_xlim(-0.5, len(names) - 0.5)


def _set_range(ax: Axes, panels: list[Array], logarithmic: bool) -> None:
    """Show every mean of some panels, and as much of the intervals as does not flatten them."""
    with np.errstate(divide="ignore"):
        panels = [canvas.finite(np.log(own) if logarithmic else own) for own in panels]
    values = np.hstack([own.reshape(3, -1) for own in panels])
    low, high = np.nanmin(values[0]), np.nanmax(values[0])
    widths = [np.nanmedian(w) for _, *ends in panels if np.isfinite(w := ends[1] - ends[0]).any()]
    usual = median_low(widths or [0.0])
    if reach := max((high - low) / 4, 2 * usual):
        low, high = max(np.nanmin(values), low - reach), min(np.nanmax(values), high + reach)
        limits = np.array([low, high]) + np.array([-0.06, 0.04]) * (high - low)
        ax.set_ylim(*(np.exp(limits) if logarithmic else limits))
    if logarithmic:
        canvas.ratio_axis(ax.yaxis)
