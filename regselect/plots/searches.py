"""Pictures of searches among subsets."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.plots import canvas
from regselect.plots.canvas import ACCENT, FAINT, GUIDE, MAIN, MOST_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MODELS = 20


class Search(Protocol):
    """What the pictures read. `draw` checks that the results have the table in question."""

    criterion: str
    by_size: pd.DataFrame
    models: pd.DataFrame
    history: pd.DataFrame
    term_weights: pd.Series


def sizes(results: Search, ax: Axes) -> None:
    """The criterion of the best model of each size, and of the runners-up."""
    name, table, top = results.criterion, results.by_size, results.models
    kind = "best" if table["exact"].all() else "best found"
    (others,) = ax.plot(top["size"].to_numpy(), top[name].to_numpy(), ".", color=FAINT)
    (line,) = ax.plot(table["size"].to_numpy(), canvas.finite(table[name]), "o-", color=MAIN)
    ring = canvas.mark(ax, top["size"].iloc[0], top[name].iloc[0])
    canvas.legend(ax, [(line, f"{kind} of its size"), (others, "runners-up"), (ring, "chosen")])
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    title = canvas.criterion_title(name)
    canvas.label(ax, f"{title} by model size", "Size", title)


def subsets(results: Search, ax: Axes) -> None:
    """A column for each of the best models, which is filled at the terms that it has."""
    models = results.models.head(MOST_MODELS)
    counts = Counter(term for terms in models["terms"] for term in terms)
    ranked = sorted(counts, key=lambda term: (term not in models["terms"].iloc[0], -counts[term]))
    best, *others = map(set, models["terms"])
    differing = [term for terms in others for term in sorted(terms ^ best)]
    kept = list(dict.fromkeys(differing + ranked))[:MOST_NAMES]
    names = [term for term in ranked if term in kept]
    for k, terms in enumerate(models["terms"]):
        rows = [row for row, name in enumerate(names) if name in terms]
        ax.barh(rows, 0.9, height=0.86, left=k - 0.45, color=MAIN, alpha=0.5 if k else 1.0)
    canvas.name_rows(ax, names)
    values = models[results.criterion].to_numpy()
    ax.set_xticks(range(len(models)), _distinct(values), rotation=90 * (len(models) > 5))
    ax.set_xlim(-0.5, len(models) - 0.5)
    title = "Terms of the best models"
    if len(names) < len(ranked):
        title += f"\n({len(names)} of {len(ranked):,}, chosen to show how they differ)"
    canvas.label(ax, title, f"{canvas.criterion_title(results.criterion)}, from the best model on")


def _distinct(values: Array) -> list[str]:
    """Numbers with enough decimals to show how they differ."""
    spread = np.ptp(values) or abs(values[0]) or 1.0
    decimals = int(np.clip(np.ceil(1.5 - np.log10(spread)), 0, 8))
    return [f"{value:.{decimals}f}" for value in values]


def steps(results: Search, ax: Axes) -> None:
    """The criterion after each step. A search by p-values shows AIC."""
    history = results.history
    name = "aic" if results.criterion == "pvalue" else results.criterion
    values, rows = canvas.finite(history[name]), np.arange(len(history))
    signs = history["action"].map({"start": "start", "add": "+ ", "drop": "− "})
    ax.plot(values, rows, color=GUIDE, lw=1)
    for action, color in {"start": GUIDE, "add": MAIN, "drop": ACCENT}.items():
        taken = (history["action"] == action).to_numpy()
        ax.plot(values[taken], rows[taken], "o", color=color)
    if len(history) <= 1.5 * MOST_NAMES:
        canvas.name_rows(ax, [f"{sign}{term}" for sign, term in zip(signs, history["term"])])
    else:
        ax.set_ylim(len(history), -1)
    ax.grid(axis="y", alpha=0.3)
    canvas.label(ax, "Stepwise search", canvas.criterion_title(name), "Step")


def weights(results: Search, ax: Axes) -> None:
    """The summed weight of the models that have each term."""
    shares = results.term_weights.sort_values(ascending=False, kind="stable")
    shown = shares.head(MOST_NAMES)
    ax.barh(range(len(shown)), shown.to_numpy(), color=MAIN)
    ax.set_xlim(0, 1)
    canvas.name_rows(ax, shown.index)
    title = canvas.cut_title("Term weights", len(shown), len(shares))
    canvas.label(ax, title, "Weight of the models that have the term")
