"""What the pictures share: their axes, and the drawing of users' names."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from regselect._typing import Array
from regselect.criteria import TITLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.lines import Line2D

#: Options under which matplotlib draws "$" and "_" as they are.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
#: The most names that an axis lists.
MOST_NAMES = 25
MAIN, ACCENT, FAINT, GUIDE = "C0", "C3", "0.78", "0.45"
UNADJUSTED = "The intervals ignore the selection"
_MARKERS = "osD^vP<X>"


@contextmanager
def axes(ax: Axes | None) -> Iterator[Axes]:
    """The given Axes, or those of a new figure, which is closed if the drawing fails."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install the plot extra: pip install 'regselect[plot]'."
        ) from error
    if ax is not None:
        if not isinstance(ax, pyplot.Axes):
            raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
        yield ax
        return
    figure, ax = pyplot.subplots(layout="constrained")
    try:
        yield ax
    except BaseException:
        pyplot.close(figure)
        raise


def panels(ax: Axes, count: int, columns: int = 0) -> list[Axes]:
    """Divide the place of some Axes into a grid. They become its first panel."""
    if count <= 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError(f"This picture has {count} panels, so ax must be a subplot, or None.")
    columns = columns or (count if count <= 3 else min(math.ceil(math.sqrt(count)), 4))
    grid = place.subgridspec(math.ceil(count / columns), columns)
    ax.set_subplotspec(grid[0])
    return [ax, *(ax.figure.add_subplot(grid[k]) for k in range(1, count))]


def make_room(ax: Axes) -> None:
    """Enlarge a new figure to suit the panels that its Axes were divided into."""
    place = ax.get_subplotspec()
    if place and (shape := place.get_geometry()[:2]) != (1, 1):
        ax.figure.figure.set_size_inches(0.6 + 3.6 * shape[1], 0.6 + 3.1 * shape[0])


def heading(ax: Axes, text: str) -> None:
    """Title a whole picture: above all its panels, if it has the figure to itself."""
    place = ax.get_subplotspec()
    if place is None or (whole := place.get_topmost_subplotspec()) == place:
        ax.set_title(text, **PLAIN)
    elif whole.get_geometry()[:2] == (1, 1) and not ax.figure.get_suptitle():
        ax.figure.suptitle(text, **PLAIN)
    else:
        ax.set_title(f"{text}\n{ax.get_title()}".strip(), fontsize="small", **PLAIN)


def ratio_axis(axis: Axis) -> None:
    """Plain numbers on a log axis whose limits are set, as many as its range has room for."""
    from matplotlib import ticker

    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1, 2, 5) if decades < 2.3 else (1,)
    wide = ticker.LogLocator(subs=steps, numticks=7)
    axis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5]) if decades < 0.9 else wide)
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def unadjusted(results: Any) -> str:
    """What a title has to say of the intervals after a selection."""
    if results.tests_withheld and not results.shrunken:
        return "For intervals, see split_inference"
    has_intervals = results.selection.title and results.covariance
    return UNADJUSTED if has_intervals else ""


def short(name: object, most: int = 36) -> str:
    """A name, without its middle if it is long: the end is what tells levels apart."""
    text = str(name)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def criterion_title(name: str) -> str:
    return TITLES.get(name, "Criterion")


def finite(values: ArrayLike) -> Array:
    """Floats, with a gap for each infinity."""
    values = np.asarray(values, dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def style(k: int) -> dict[str, Any]:
    """The colour and the marker of the k-th series."""
    return {"color": f"C{k}", "marker": _MARKERS[k % len(_MARKERS)]}


def dodge(k: int, count: int) -> float:
    """The shift that keeps the k-th of several series apart within one row."""
    return (k - (count - 1) / 2) * min(0.6 / count, 0.2)


def dots(ax: Axes, values: Array, k: int, count: int) -> Line2D:
    """The k-th of several series, with a dot in each row."""
    return ax.plot(values, np.arange(len(values)) + dodge(k, count), ls="", ms=5, **style(k))[0]


def label(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    ax.set_title(title, **PLAIN)
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)


def cut_title(title: str, shown: int, total: int) -> str:
    """A title that admits to what was left out."""
    return title if shown == total else f"{title} (top {shown} of {total:,})"


def name_rows(ax: Axes, names: Iterable[object]) -> None:
    """Name the rows 0, 1, ... from the top down."""
    texts = [short(name) for name in names]
    size: dict[str, Any] = {"fontsize": "small"} if len(texts) > 15 else {}
    ax.set_yticks(range(len(texts)), texts, **PLAIN, **size)
    ax.set_ylim(max(len(texts), 1) - 0.5, -0.5)
    if not texts:
        say_empty(ax)


def say_empty(ax: Axes) -> None:
    """Explain an empty picture."""
    text = "No column was selected"
    box = {"facecolor": ax.get_facecolor(), "edgecolor": "none"}
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", bbox=box)


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], **options: Any) -> None:
    """A legend of artists and their names."""
    handles = [handle for handle, _ in entries]
    # The names go in afterwards, because matplotlib hides those that start with "_".
    box = ax.legend(handles, ["-"] * len(entries), fontsize="small", **options)
    for text, (_, name) in zip(box.get_texts(), entries):
        text.set(text=short(name, 60), **PLAIN)


def side_legend(ax: Axes, entries: Sequence[tuple[Any, object]]) -> None:
    """A legend beside the axes, for pictures that have no free corner."""
    legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def mark(ax: Axes, x: float, y: float) -> Line2D:
    """Ring the chosen point."""
    return ax.plot(x, y, "o", ms=11, mfc="none", mec=ACCENT, mew=2, zorder=5)[0]
