"""Pictures of a fit's residuals. Its family says which of them suit it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from regselect._typing import Array
from regselect.plots import canvas, groups
from regselect.plots.canvas import ACCENT, FAINT, GUIDE, MAIN, PLAIN
from regselect.solvers.estimate import unpenalized
from regselect.solvers.influence import Influence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: How many extreme rows are named; and from how many points on they are drawn as an image.
NAMED, MANY = 3, 5000


@dataclass
class _Residuals:
    """The figures of each training row, for one response."""

    index: pd.Index
    counts: Array
    weights: Array
    linear: Array
    #: These two are by class, where there are more than two.
    fitted: Array
    raw: Array
    pearson: Array
    deviance: Array
    classes: tuple[object, ...]
    response: str
    leverages: Array | None

    def cloud(self, ax: Axes, x: Array, y: Array, extremity: Array | None = None) -> None:
        """A point for each row, with the names of the most extreme."""
        alpha = float(np.clip(12 / np.sqrt(len(x)), 0.1, 0.8))
        ax.plot(x, y, ".", ms=5, mew=0, color=MAIN, alpha=alpha, rasterized=len(x) > MANY)
        sizes = np.nan_to_num(canvas.finite(np.abs(y) if extremity is None else extremity))
        ax.margins(0.08)
        named = sorted(np.argsort(-sizes)[:NAMED], key=lambda row: y[row])
        for row, height in zip(named, ("top", "center", "bottom")):
            right = x[row] < np.mean(ax.get_xlim())
            place: dict[str, Any] = {"ha": "left" if right else "right", "va": height}
            text = f" {canvas.short(self.index[row], 18)} "
            ax.text(x[row], y[row], text, fontsize="x-small", clip_on=True, **place, **PLAIN)

    def trend(self, ax: Axes, x: Array, y: Array) -> None:
        codes = groups.by_rank(x, self.counts, int(np.clip(len(x) // 15, 2, 12)))
        ax.plot(*(groups.means(codes, v, self.counts) for v in (x, y)), color=ACCENT, lw=1.5)


def _residuals(rows: _Residuals, ax: Axes) -> None:
    ax.axhline(0, color=GUIDE, lw=0.8)
    rows.cloud(ax, rows.fitted[0], rows.pearson)
    rows.trend(ax, rows.fitted[0], rows.pearson)
    canvas.label(ax, "Residuals", "Fitted mean", "Pearson residual")


def _normal(rows: _Residuals, ax: Axes) -> None:
    order, expected = np.argsort(rows.deviance), np.empty(len(rows.deviance))
    counts = rows.counts[order]
    expected[order] = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())
    ax.axline((0, 0), slope=1, color=GUIDE, lw=0.8)
    rows.cloud(ax, expected, rows.deviance)
    canvas.label(ax, "Normal quantiles", "Normal quantile", "Deviance residual")


def _spread(rows: _Residuals, ax: Axes) -> None:
    roots = np.sqrt(np.abs(rows.pearson))
    rows.cloud(ax, rows.fitted[0], roots)
    rows.trend(ax, rows.fitted[0], roots)
    canvas.label(ax, "Spread", "Fitted mean", "√|Pearson residual|")


def _binned(rows: _Residuals, ax: Axes) -> None:
    """Residuals of classes tell nothing one by one (Gelman and Hill 2007)."""
    ax.axhline(0, color=GUIDE, lw=0.8)
    weights, several, entries = rows.weights, len(rows.raw) > 1, []
    count = int(np.clip(np.sqrt(rows.counts.sum()), 2, 12 if several else 40))
    for k, (fitted, raw) in enumerate(zip(rows.fitted, rows.raw)):
        codes = groups.by_rank(fitted, weights, count)
        x, y = (groups.means(codes, values, weights) for values in (fitted, raw))
        entries.append(ax.plot(x, y, ls="", ms=4, **canvas.style(k))[0])
        if not several:
            variances = groups.means(codes, fitted * (1 - fitted), weights)
            reach = 2 * np.sqrt(np.maximum(variances, 0) / np.bincount(codes, weights))
            ax.fill_between(x, -reach, reach, color=FAINT, alpha=0.5, lw=0, zorder=0)
    if several:
        canvas.legend(ax, list(zip(entries, rows.classes)), framealpha=0.6, labelspacing=0.2)
    title = "Binned residuals" + ("" if several else ", with ± 2 SE")
    canvas.label(ax, title, "Fitted probability", "Mean residual")


def _martingale(rows: _Residuals, ax: Axes) -> None:
    ax.axhline(0, color=GUIDE, lw=0.8)
    rows.cloud(ax, rows.linear, rows.raw[0])
    rows.trend(ax, rows.linear, rows.raw[0])
    canvas.label(ax, "Martingale residuals", "Linear predictor", "Events less those expected")


def _outliers(rows: _Residuals, ax: Axes) -> None:
    ax.axhline(0, color=GUIDE, lw=0.8)
    rows.cloud(ax, np.arange(len(rows.deviance)), rows.deviance)
    canvas.label(ax, "Outliers", "Position of the row", "Deviance residual")


def _leverage(rows: _Residuals, ax: Axes) -> None:
    """The rows that are named have the largest Cook's distances."""
    assert rows.leverages is not None
    ax.axhline(0, color=GUIDE, lw=0.8)
    left = np.where(rows.leverages < 1 - 1e-9, 1 - rows.leverages, np.nan)
    rows.cloud(ax, rows.leverages, rows.pearson, rows.pearson**2 * rows.leverages / left**2)
    canvas.label(ax, "Influence", "Leverage", "Pearson residual")


_CHECKS = {
    "residuals": _residuals,
    "normal": _normal,
    "spread": _spread,
    "binned": _binned,
    "martingale": _martingale,
    "outliers": _outliers,
}


def diagnostics(results: Any, ax: Axes) -> None:
    """The family's checks, for each response, and the leverages if the fit has any."""
    results._need_data()
    responses = _read(results)
    checks = [_CHECKS[name] for name in results.family.checks]
    checks += [_leverage] * (responses[0].leverages is not None)
    axes = iter(canvas.panels(ax, len(checks) * len(responses), len(checks) * (len(responses) > 1)))
    for rows in responses:
        for check, own in zip(checks, axes):
            check(rows, own)
            own.locator_params(nbins=5)
            if rows.response:
                own.set_title(f"{own.get_title()}: {canvas.short(rows.response, 20)}", **PLAIN)


def _read(results: Any) -> list[_Residuals]:
    family, obs, eta = results.family, results.model.dataset.obs, results.estimate.eta
    fitted, raw = family.row_means(obs, eta), family.residuals(obs, eta)
    pearson, deviance = family.pearson_residuals(obs, eta), family.deviance_residuals(obs, eta)
    names = ("",) if len(deviance) == 1 else family.headings
    scales = results.mse_resid if len(names) > 1 else [results.scale if results.has_tests else 1]
    shared = results.model.rows.index, obs.frequency, obs.weights, eta[0]
    leverages, found = _leverages(results), []
    for k, (name, sd) in enumerate(zip(names, np.sqrt(np.asarray(scales)))):
        own, sd = slice(k, k + 1) if name != "" else slice(None), sd if sd > 0 else 1.0
        figures = fitted[own], raw[own], pearson[k] / sd, deviance[k] / sd
        found.append(_Residuals(*shared, *figures, family.classes, str(name), leverages))
    return found


def _leverages(results: Any) -> Array | None:
    """Those of an unpenalized fit whose rows stand alone, and whose matrix is dense."""
    dataset, fit = results.model.dataset, results.estimate
    if results.covariance is None or not fit.family.by_row or dataset.exog.suited().compact:
        return None
    fit = unpenalized(dataset) if fit.root is None else fit  # A file does not hold the root.
    rows = Influence(dataset, fit.family, fit.eta, np.nan_to_num(np.asarray(fit.root))).rows()
    return (rows**2).sum(axis=(1, 2)) / np.maximum(dataset.obs.sampling.repeats, 1)
