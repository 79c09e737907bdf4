"""The comparison of some procedures by several scores."""

from collections.abc import Sequence

from regselect._typing import Axes, Data, Figure
from regselect.plots import canvas, validation


def comparisons(parts: Sequence[Data], ax: Axes) -> Figure:
    """A panel for each score, one above the other, in the place of the Axes."""
    with canvas.axes(ax) as first:
        if (place := first.get_subplotspec()) is None:
            raise ValueError("Each score has a panel, so ax must be a subplot. Or use only(score).")
        grid, figure = place.subgridspec(len(parts), 1), first.figure
        first.set_subplotspec(grid[0])
        for k, part in enumerate(parts):
            panel = figure.add_subplot(grid[k]) if k else first
            validation.comparison(part, panel)
            if k and (legend := panel.get_legend()):
                panel.set_title("")
                legend.remove()
        if ax is None:
            figure.figure.set_figheight(len(parts) * (1.4 + 0.35 * len(parts[0].table)))
    return figure.figure
