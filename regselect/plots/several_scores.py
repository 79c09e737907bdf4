"""The comparison of some procedures by several scores."""

from collections.abc import Sequence

from regselect._typing import Axes, Data, Figure
from regselect.plots import canvas, validation


def comparisons(parts: Sequence[Data], ax: Axes) -> Figure:
    """A panel for each score, one above the other, in the place of the Axes."""
    with canvas.axes(ax) as first:
        for k, (part, panel) in enumerate(zip(parts, canvas.panels(first, len(parts), 1))):
            validation.comparison(part, panel)
            if k and (legend := panel.get_legend()):
                panel.set_title("")
                legend.remove()
        if ax is None:
            first.figure.figure.set_figheight(len(parts) * (1.4 + 0.35 * len(parts[0].table)))
    return first.figure.figure
