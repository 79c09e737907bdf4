"""Pictures of what procedures did on resampled data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.plots import canvas
from regselect.plots.canvas import ACCENT, FAINT, GUIDE, MAIN, MOST_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Validation(Protocol):
    """What the pictures read of a cross-validation."""

    table: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    scoring: str


def frequencies(results: Any, ax: Axes) -> None:
    """How often each procedure selected the most stable columns."""
    table = pd.DataFrame(results.frequencies)
    table = table[table.max(axis=1) > 0]
    shown = table.iloc[np.argsort(-table.mean(axis=1).to_numpy(), kind="stable")[:MOST_NAMES]]
    entries = [
        (canvas.dots(ax, shares.to_numpy(), k, shown.shape[1]), name)
        for k, (name, shares) in enumerate(shown.items())
    ]
    if (threshold := getattr(results, "threshold", None)) is not None:
        entries.append((ax.axvline(threshold, color=ACCENT, ls="--", lw=1.2), "threshold"))
    if len(entries) > 1:
        canvas.legend(ax, entries)
    canvas.name_rows(ax, shown.index)
    ax.set_xlim(-0.02, 1.02)
    ax.grid(axis="y", alpha=0.3)
    title = canvas.cut_title("Selection frequencies", len(shown), len(table))
    canvas.label(ax, title, "Share of the splits")


def comparison(results: Validation, ax: Axes) -> None:
    """Each procedure's score on every split, and the mean with its standard error."""
    table = results.table
    splits, rows = canvas.finite(results.scores[table.index]), np.arange(len(table))
    heights = rows + np.linspace(-0.2, 0.2, len(splits))[:, None]
    (dots,) = ax.plot(splits.ravel(), heights.ravel(), ".", color=FAINT)
    score, se = canvas.finite(table["score"]), canvas.finite(table["se"])
    means = ax.errorbar(score, rows, xerr=se, fmt="o", color=MAIN, lw=2, capsize=4)
    canvas.name_rows(ax, table.index)
    right = ax.secondary_yaxis("right")
    right.set_yticks(rows, [f"{size:,.1f}" for size in table["size"]])
    right.set_ylabel("Mean size")
    ax.set_ylim(len(table) - 0.5, -0.5 - 0.12 * len(table))  # Room for the legend.
    canvas.legend(ax, [(dots, "each split"), (means, "mean ± SE")], loc="upper center", ncols=2)
    canvas.label(ax, "Out-of-sample comparison", f"Held-out {results.scoring}")


def comparisons(parts: Sequence[Any], ax: Axes | None) -> Figure:
    """A panel for each score, one above the other, in the place of the Axes."""
    with canvas.axes(ax) as first:
        for k, (part, panel) in enumerate(zip(parts, canvas.panels(first, len(parts), 1))):
            comparison(part, panel)
            if k and (legend := panel.get_legend()):
                panel.set_title("")
                legend.remove()
        if ax is None:
            first.figure.figure.set_figheight(len(parts) * (1.4 + 0.35 * len(parts[0].table)))
    return first.figure.figure


def roc(results: Validation, ax: Axes) -> None:
    """Each procedure's ROC curve, from its held-out predictions pooled over the splits."""
    predictions = results.predictions.dropna(subset=["observed", "predicted"])
    if not _are_probabilities(predictions):
        raise ValueError("kind='roc' needs a response with two classes.")
    ax.plot([0, 1], [0, 1], color=GUIDE, ls=":", lw=1)
    entries = []
    for name, rows in predictions.groupby("procedure", sort=False, observed=True):
        events, risks = rows["observed"].to_numpy(float), rows["predicted"].to_numpy()
        false, true = _roc_curve(events, risks, np.asarray(rows.get("weight", 1.0)))
        (line,) = ax.plot(false, true)
        entries.append((line, f"{canvas.short(name)} (pooled AUC {np.trapezoid(true, false):.3f})"))
    canvas.legend(ax, entries, loc="lower right")
    canvas.label(ax, "Held-out ROC curves", "False positive rate", "True positive rate")


def _are_probabilities(predictions: pd.DataFrame) -> bool:
    """Several classes, and survival times, bring further columns."""
    binary = set(predictions["observed"].unique()) == {0, 1}
    return binary and predictions.columns[-1] == "predicted"


def _roc_curve(events: Array, risks: Array, weights: Array) -> tuple[Array, Array]:
    """The false and the true positive rates. Tied risks make one diagonal step."""
    ranks = np.unique(-risks, return_inverse=True)[1]
    masses = (np.bincount(ranks, weights * shares) for shares in (1 - events, events))
    false, true = (np.append(0, mass.cumsum()) for mass in masses)
    return false / false[-1], true / true[-1]
