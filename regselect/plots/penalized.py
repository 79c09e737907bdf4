"""Pictures whose horizontal axis is alpha."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from regselect._typing import Array
from regselect.plots import canvas
from regselect.plots.canvas import ACCENT, FAINT, GUIDE, MAIN, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MOST_LABELS, MOST_LINES, MOST_FOLDS = 10, 300, 100


class Tuning(Protocol):
    """What the pictures read. `draw` checks that the results have the table in question."""

    alpha: float
    L1_wt: float
    blend: float
    cv_table: pd.DataFrame
    cv_score: float
    fold_scores: Array
    scoring: str
    alpha_min: float
    alpha_1se: float
    ic_table: pd.DataFrame
    criterion: str


class _AlphaAxis:
    """A log axis on which alpha falls, and so the model grows, to the right."""

    def __init__(self, ax: Axes, alphas: ArrayLike) -> None:
        self.ax, self.alphas = ax, np.asarray(alphas, dtype=float)
        positive = self.alphas[self.alphas > 0]
        # A log axis has no zero, so the unpenalized fit stands just beyond the last alpha.
        self.zero = positive.min() / 1.5 if positive.size else 1.0
        self.x = self.place(self.alphas)
        self.title = "alpha" if positive.size == self.alphas.size else "alpha (the last point is 0)"
        ax.set_xscale("log")
        ax.set_xlim(self.x.max() * 1.1, self.x.min() / 1.1)

    def place(self, alpha: float | Array) -> Array:
        return np.where(np.asarray(alpha) > 0, alpha, self.zero)

    def rule(self, alpha: float, color: str = ACCENT, dashes: str = "--") -> Line2D:
        return self.ax.axvline(float(self.place(alpha)), color=color, ls=dashes, lw=1.2)

    def count_columns(self, sizes: ArrayLike) -> None:
        """Write the model's size along the top, unless it never changes."""
        if np.ptp(np.asarray(sizes)) == 0:
            return
        marks = np.geomspace(self.x.max(), self.x.min(), 8)
        places = np.unique(np.abs(np.log(self.x / marks[:, None])).argmin(axis=1))
        top = self.ax.secondary_xaxis("top")
        top.set_xticks(self.x[places], [str(size) for size in np.asarray(sizes)[places]])
        top.tick_params(labelsize="small")
        top.tick_params(which="minor", top=False, labeltop=False)
        top.set_xlabel("Columns selected", fontsize="small")


def path(results: Any, ax: Axes) -> None:
    """The coefficients against alpha. The largest, at the chosen alpha if any, are named."""
    fits, chosen = getattr(results, "path", results), getattr(results, "alpha", None)
    axis = _AlphaAxis(ax, fits.alphas)
    lines = (fits.slopes * fits.scale[:, None]).reshape(len(fits.alphas), -1)
    reach = np.abs(lines).max(axis=0)
    there = np.abs(lines[-1 if chosen is None else np.abs(fits.alphas - chosen).argmin()])
    order = np.lexsort((-reach, -there))[: np.count_nonzero(reach)]
    named, rest = order[:MOST_LABELS], order[MOST_LABELS:MOST_LINES]
    ax.axhline(0, color=GUIDE, lw=0.6)
    if rest.size:
        ax.plot(axis.x, lines[:, rest], color=FAINT, lw=0.7)
    marker = "o" if len(lines) == 1 else ""
    drawn = [
        ax.plot(axis.x, lines[:, j], color=f"C{k}", marker=marker, label=_line_name(fits, j))[0]
        for k, j in enumerate(named)
    ]
    if chosen is not None:
        canvas.legend(ax, [(axis.rule(chosen), f"chosen: {chosen:.3g}")], loc="upper left")
    if drawn:
        _name_ends(ax, drawn)
    else:
        canvas.say_empty(ax)
    title = canvas.cut_title(f"{fits.title} path", len(named) + len(rest), len(order))
    units = "Coefficient" if (fits.scale == 1).all() else "Standardized coefficient"
    canvas.label(ax, title, axis.title, units)
    axis.count_columns(fits.sizes)


def _line_name(fits: Any, line: int) -> str:
    column, output = divmod(line, fits.slopes.shape[2])
    name = fits.names[fits.columns[column]]
    return str(name) if fits.slopes.shape[2] == 1 else f"{name} ({fits.classes[output]})"


def _name_ends(ax: Axes, lines: list[Any]) -> None:
    """Write each line's label in the right margin, clear of the others."""
    lines = sorted(lines, key=lambda line: line.get_ydata()[-1])
    low, high = ax.get_ylim()
    ends = np.array([line.get_ydata()[-1] for line in lines])
    for line, height in zip(lines, _spread((ends - low) / (high - low), gap=0.055)):
        leader = {"arrowstyle": "-", "color": line.get_color(), "lw": 0.5, "relpos": (0, 0.5)}
        ax.annotate(
            canvas.short(line.get_label(), 28),
            line.get_xydata()[-1],
            (1.04, height),
            textcoords="axes fraction",
            arrowprops=leader,
            color=line.get_color(),
            fontsize="small",
            va="center",
            **PLAIN,
        )


def _spread(heights: Array, gap: float) -> Array:
    """The nearest heights within 0 and 1 that keep their order and are a gap apart."""
    steps = gap * np.arange(len(heights))
    return np.clip(isotonic_regression(heights - steps).x, 0, 1 - steps[-1]) + steps


def _chosen_rows(results: Tuning, table: pd.DataFrame) -> Array:
    """Which rows of a table have the chosen ``L1_wt``."""
    return table["L1_wt"].to_numpy() == results.L1_wt


def _chosen_blend(results: Tuning, table: pd.DataFrame) -> Array:
    """Which rows of a table have the chosen blend. Unless the fit is relaxed, all have."""
    if "blend" not in table:
        return np.ones(len(table), dtype=bool)
    return table["blend"].to_numpy() == results.blend


def _other_blends(axis: _AlphaAxis, table: pd.DataFrame) -> list[tuple[Line2D, str]]:
    """Draw the mean score of each blend in a table. Returns the entries of the legend."""
    entries = []
    for k, (blend, own) in enumerate(table.groupby("blend") if len(table) else ()):
        (line,) = axis.ax.plot(axis.x, canvas.finite(own["score"]), color=f"C{2 * k + 2}", lw=1.2)
        entries.append((line, f"blend {blend:g}"))
    return entries


def _tuning_title(title: str, results: Tuning, table: pd.DataFrame) -> str:
    return title if table["L1_wt"].nunique() == 1 else f"{title} at L1_wt = {results.L1_wt:g}"


def cv(results: Tuning, ax: Axes) -> None:
    """Each fold's score, the mean with its standard error, and the two rules' choices."""
    blends = results.cv_table[_chosen_rows(results, results.cv_table)]
    rows = _chosen_rows(results, results.cv_table) & _chosen_blend(results, results.cv_table)
    table, folds = results.cv_table[rows], canvas.finite(results.fold_scores)[rows]
    axis = _AlphaAxis(ax, table["alpha"])
    mean, se = canvas.finite(table["score"]), canvas.finite(table["se"])
    thin = ax.plot(axis.x, folds[:, :MOST_FOLDS], color=FAINT, lw=0.7, zorder=1)
    band = ax.fill_between(axis.x, mean - se, mean + se, color=MAIN, alpha=0.2, lw=0)
    (thick,) = ax.plot(axis.x, mean, color=MAIN, lw=3, marker="o" if len(mean) == 1 else "")
    _focus(ax, mean, se, folds, results.cv_score)
    entries = [
        (thin[0], "each fold" if len(thin) == folds.shape[1] else f"first {len(thin)} folds"),
        ((band, thick), "mean ± SE" + (f", blend {results.blend:g}" if "blend" in table else "")),
        *_other_blends(axis, blends[~_chosen_blend(results, blends)]),
        (axis.rule(results.alpha_min), f"min: {results.alpha_min:.3g}"),
        (axis.rule(results.alpha_1se, GUIDE, ":"), f"1se: {results.alpha_1se:.3g}"),
    ]
    canvas.side_legend(ax, entries)
    title = _tuning_title("Cross-validation", results, results.cv_table)
    canvas.label(ax, title, axis.title, f"Held-out {results.scoring}")
    axis.count_columns(table["size"])


def _focus(ax: Axes, mean: Array, se: Array, folds: Array, chosen: float) -> None:
    """Leave out stray folds, and scores that explode near saturation: they flatten the rest."""
    first = mean[~np.isnan(mean)][0]
    shown = mean <= 2 * max(abs(first), abs(chosen))
    low = min(np.nanmin((mean - se)[shown]), np.nanquantile(folds[shown], 0.02))
    high = max(np.nanmax((mean + se)[shown]), np.nanquantile(folds[shown], 0.98))
    high = min(high, 2 * np.abs(mean[shown]).max())
    if high > low:
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def ic(results: Tuning, ax: Axes) -> None:
    """The criterion at each alpha that was considered."""
    table = results.ic_table[_chosen_rows(results, results.ic_table)]
    table = table[np.isfinite(table[results.criterion])]
    axis, title = _AlphaAxis(ax, table["alpha"]), canvas.criterion_title(results.criterion)
    ax.plot(axis.x, table[results.criterion].to_numpy(), ".-", color=MAIN, lw=2, ms=4)
    canvas.legend(ax, [(axis.rule(results.alpha), f"chosen: {results.alpha:.3g}")])
    heading = _tuning_title(f"{title} along the path", results, results.ic_table)
    canvas.label(ax, heading, axis.title, title)
    axis.count_columns(table["size"])


def surface(results: Tuning, ax: Axes) -> None:
    """A strip of colour for each ``L1_wt``, because each has its own grid of alphas."""
    if hasattr(results, "cv_table"):
        table, column, title = results.cv_table, "score", f"Held-out {results.scoring}"
    else:
        table, column = results.ic_table, results.criterion
        title = canvas.criterion_title(column)
    table = table[_chosen_blend(results, table)]
    axis, values = _AlphaAxis(ax, table["alpha"]), canvas.finite(table[column])
    ax.set_xlim(right=axis.x[~np.isnan(values)].min() / 1.1)
    ratios, strips = np.unique(table["L1_wt"], return_inverse=True)
    chosen = _chosen_rows(results, table) & (axis.alphas == results.alpha)
    colours = _colours(values, values[chosen][0])
    for k in range(len(ratios)):
        edges, strip = _edges(axis.x[strips == k]), values[None, strips == k]
        mesh = ax.pcolormesh(edges, [k - 0.5, k + 0.5], strip, **colours)
    ring = canvas.mark(ax, float(axis.place(results.alpha)), strips[chosen][0])
    canvas.legend(ax, [(ring, "chosen")])
    ax.set_yticks(range(len(ratios)), [f"{ratio:.3g}" for ratio in ratios])
    ax.figure.colorbar(mesh, ax=ax, extend="both").set_label(title, **PLAIN)
    heading = "Tuning surface" + (f" at blend {results.blend:g}" if "blend" in table else "")
    canvas.label(ax, heading, axis.title, "L1_wt")


def _colours(values: Array, chosen: float) -> dict[str, Any]:
    """Spend the colours on the values near the chosen one, where the choice is made."""
    known = values[~np.isnan(values)]
    near = known[np.abs(known - chosen) <= np.quantile(np.abs(known - chosen), 0.75)]
    return {"vmin": near.min(), "vmax": near.max(), "cmap": "viridis_r"}


def _edges(centres: Array) -> Array:
    """The borders of cells on a log axis."""
    middles = np.sqrt(centres[1:] * centres[:-1])
    return np.concatenate([centres[:1] * 1.1, middles, centres[-1:] / 1.1])
