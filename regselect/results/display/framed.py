"""``summary2``: a summary whose tables are frames."""

import pandas as pd

from regselect.results.display.tables import Summary, Table, frame_table

_HEADINGS = {"coef": "Coef.", "std err": "Std.Err."}


class FramedSummary:
    """A summary with ``tables`` as in statsmodels' ``summary2``.

    The first has the facts, as text. Then come the estimates: a frame of numbers for each class
    or response. Any others are text.
    """

    def __init__(
        self, summary: Summary, estimates: pd.DataFrame, title: str, float_format: str | None
    ) -> None:
        """The ``estimates`` replace the summary's tables that have this ``title``, or none."""
        frames = [estimates.rename(columns=_HEADINGS)]
        if estimates.index.nlevels > 1:
            names = [table.header[0] for table in summary.tables[1:]]
            keys = zip(estimates.index.unique(0), names)
            frames = [frames[0].loc[key].rename_axis(name) for key, name in keys]
        facts, *others = summary.tables
        others = [table for table in others if table.title not in ("", title)]
        self.tables = [pd.DataFrame(facts.rows), *frames, *map(_as_frame, others)]
        shown = [_as_table(frame, float_format) for frame in frames]
        self._shown = Summary([facts, *shown, *others], [])
        self._shown.extra_txt = summary.extra_txt

    def as_text(self) -> str:
        return self._shown.as_text()

    def as_html(self) -> str:
        return self._shown.as_html()

    def as_latex(self) -> str:
        return self._shown.as_latex()

    __repr__, _repr_html_ = as_text, as_html


def _as_frame(table: Table) -> pd.DataFrame:
    return pd.DataFrame(table.rows, columns=table.header).set_index(table.header[0])


def _as_table(frame: pd.DataFrame, float_format: str | None) -> Table:
    table = frame_table(frame, most=len(frame))
    if float_format is None or frame.empty:
        return table
    rows = [
        [row[0], *(float_format % value if value == value else "" for value in values)]
        for row, values in zip(table.rows, frame.to_numpy())
    ]
    return Table(rows, table.header, table.aligns)
