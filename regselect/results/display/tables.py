"""Summaries as text, HTML and LaTeX, in which the user's names stay text."""

import html
import textwrap
from collections.abc import Iterable, Mapping
from itertools import cycle, islice, zip_longest

import numpy as np
import pandas as pd
from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 78
#: A longer table is cut short.
MAX_ROWS = 100

Facts = Mapping[str, object]
Row = list[str]

_SIDES = {"l": "left", "r": "right"}
_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_LATEX_WORDS |= {"<": "less", ">": "greater", "|": "bar"}
_LATEX = {ord(char): rf"\text{word}{{}}" for char, word in _LATEX_WORDS.items()}
_LATEX |= {ord(char): "\\" + char for char in "&%$#_{}"} | {ord("["): "{[}", ord("]"): "{]}"}


def escape_latex(text: str) -> str:
    return text.translate(_LATEX)


def number(value: object, digits: int = 4) -> str:
    """A figure in fixed notation, or in scientific notation where that would hide its digits."""
    if isinstance(value, tuple):
        return textwrap.shorten(", ".join(value), 200, placeholder=" ...") or "(none)"
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    if np.isnan(value):
        return ""
    plain = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e7
    return f"{value:.{digits}f}" if plain else f"{value:.3e}"


class Table(SimpleTable):
    """A table of text, which each format escapes in its own way."""

    def __init__(self, rows: list[Row], header: Row, aligns: str, title: str = "") -> None:
        self.rows, self.header, self.aligns = rows, header, aligns
        super().__init__(rows, header or None, title=title)

    def __reduce__(self) -> tuple[object, ...]:
        return Table, (self.rows, self.header, self.aligns, self.title)

    def as_text(self, **formats: object) -> str:
        if formats:
            return str(super().as_text(**formats))
        rows = [self.header, *self.rows] if self.header else self.rows
        widths = [max(map(len, column)) for column in zip(*rows)]
        spare = WIDTH - sum(widths) - 2 * (len(widths) - 1)
        if spare < 0 and self.aligns[-1] == "l":
            widths[-1] = max(widths[-1] + spare, 20)
            rows = [wrapped for row in rows for wrapped in _wrap_last(row, widths[-1])]
        if self.aligns[-1] == "r":  # The columns of numbers share the spare room.
            for j in islice(cycle(j for j, a in enumerate(self.aligns) if a == "r"), max(spare, 0)):
                widths[j] += 1
        specs = [f"{'<' if a == 'l' else '>'}{size}" for a, size in zip(self.aligns, widths)]
        lines = ["  ".join(map(format, row, specs)).rstrip() for row in rows]
        width = max(WIDTH, *map(len, lines))
        lines[1:1] = ["-" * width] if self.header else []
        title = [self.title.center(width).rstrip()] if self.title else []
        return "\n".join([*title, "=" * width, *lines, "=" * width])

    def as_html(self, **formats: object) -> str:
        def line(row: Row, tag: str) -> str:
            cell = '<{0} style="text-align:{1}">{2}</{0}>'.format
            cells = (cell(tag, _SIDES[a], html.escape(text)) for a, text in zip(self.aligns, row))
            return f"<tr>{''.join(cells)}</tr>"

        parts = ['<table class="simpletable tex2jax_ignore mathjax_ignore">']
        parts += [f"<caption>{html.escape(self.title)}</caption>"] if self.title else []
        parts += [f"<thead>{line(self.header, 'th')}</thead>"] if self.header else []
        parts += ["<tbody>", *(line(row, "td") for row in self.rows), "</tbody></table>"]
        return "\n".join(parts)

    def as_latex_tabular(self, center: bool = True, **formats: object) -> str:
        def line(row: Row) -> str:
            return "{}" + " & ".join(map(escape_latex, row)) + r" \\"

        parts = [rf"\textbf{{{escape_latex(self.title)}}}\par"] if self.title else []
        parts += [rf"\begin{{tabular}}{{{self.aligns}}}", r"\toprule"]
        parts += [line(self.header), r"\midrule"] if self.header else []
        parts += [*map(line, self.rows), r"\bottomrule", r"\end{tabular}"]
        return "\n".join([r"\begin{center}", *parts, r"\end{center}"] if center else parts)


def _wrap_last(row: Row, width: int) -> list[Row]:
    lines = textwrap.wrap(row[-1], width, break_long_words=False, break_on_hyphens=False)
    first, *rest = lines or [""]
    return [[*row[:-1], first], *([""] * (len(row) - 1) + [line] for line in rest)]


def facts_table(title: str, left: Facts, right: Facts) -> Table:
    """Two columns of labelled figures."""
    sides = ([[f"{k}:", number(v, 3)] for k, v in side.items()] for side in (left, right))
    return Table([a + b for a, b in zip_longest(*sides, fillvalue=["", ""])], [], "lrlr", title)


def frame_table(frame: pd.DataFrame, title: str = "", most: int = MAX_ROWS) -> Table:
    """A frame as a table. Numbers are set right, and text left."""
    keys = frame.index[:most].tolist()
    columns = [[": ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in keys]]
    names, cells = frame.columns.tolist(), frame.to_numpy(object)[:most]
    for name, values in zip(names, cells.T):
        is_p = str(name).startswith(("P>", "P adj."))
        columns.append([f"{v:.3f}" if is_p and v == v else number(v) for v in values])
    rows = [list(row) for row in zip(*columns)]
    if len(frame) > most:
        rows.append([f"({len(frame) - most} more)"] + [""] * frame.shape[1])
    aligns = "l" + "".join("r" if dtype.kind in "fiu" else "l" for dtype in frame.dtypes)
    header = [str(frame.index.name or ""), *map(str, names)]
    return Table(rows or [["(none)"] + [""] * frame.shape[1]], header, aligns, title)


class Summary(summary.Summary):
    """statsmodels' summary, with escaping."""

    def __init__(self, tables: Iterable[Table], notes: list[str]) -> None:
        super().__init__()
        self.tables = list(tables)
        numbered = (f"[{k}] {note}" for k, note in enumerate(notes, 1))
        self.extra_txt = "\n".join(["Notes:", *numbered]) if notes else None

    def _notes(self) -> list[str]:
        return self.extra_txt.split("\n") if self.extra_txt else []

    def __repr__(self) -> str:
        return self.as_text()

    def as_text(self) -> str:
        lines: list[str] = []
        for table in self.tables:
            text = table.as_text().split("\n")
            lines = [*lines, "", *text] if lines and table.title else lines[:-1] + text
        notes = [textwrap.fill(note, WIDTH, subsequent_indent="    ") for note in self._notes()]
        return "\n".join(lines + ([""] if notes else []) + notes)

    def as_html(self) -> str:
        notes = "<br/>".join(map(html.escape, self._notes()))
        tables = "\n".join(table.as_html() for table in self.tables)
        return f'{tables}\n<p class="tex2jax_ignore mathjax_ignore">{notes}</p>'

    def as_latex(self) -> str:
        tables = (table.as_latex_tabular() for table in self.tables)
        return "\n\n".join([*tables, *map(escape_latex, self._notes())])


class Displayed:
    """Shows its summary when it is the last line of a notebook's cell."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.summary().as_html()
