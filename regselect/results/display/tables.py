"""Summaries as text, HTML and LaTeX, in which the user's names stay text."""

import html
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice, zip_longest

import numpy as np
import pandas as pd
from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

from regselect._typing import Array

WIDTH = 78
#: A longer table is cut short on the screen.
MAX_ROWS = 100
#: The most characters of a list of terms.
MAX_LIST = 200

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
        return textwrap.shorten(", ".join(value), MAX_LIST, placeholder=" ...") or "(none)"
    if not isinstance(value, float | np.floating):
        return str(value)
    value = float(value)
    if np.isnan(value):
        return ""
    plain = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e7
    return f"{value:.{digits}f}" if plain else f"{value:.3e}"


class Table(SimpleTable):
    """A table of text, which each format escapes in its own way."""

    #: The rows that text and notebooks show, if not all. Exports have them all.
    excerpt: list[Row] | None = None
    #: Whether columns of numbers share the spare room, or stay beside their names.
    spread = True

    def __init__(self, rows: list[Row], header: Row, aligns: str, title: str = "") -> None:
        self.rows, self.header, self.aligns = rows, header, aligns
        super().__init__(rows, header or None, title=title)

    def __reduce__(self) -> tuple[object, ...]:
        shown = {"excerpt": self.excerpt, "spread": self.spread}
        return Table, (self.rows, self.header, self.aligns, self.title), shown

    def cut(self, kept: Sequence[int], advice: str = "") -> None:
        """Show only some of the rows on the screen."""
        if hidden := len(self.rows) - len(kept):
            last = [f"({hidden} more{advice})"] + [""] * (len(self.aligns) - 1)
            self.excerpt = [*(self.rows[k] for k in kept), last]

    def as_text(self, **formats: object) -> str:
        if formats:
            return str(super().as_text(**formats))
        rows = [self.header] * bool(self.header) + (self.excerpt or self.rows)
        widths = [max(map(len, column)) for column in zip(*rows)]
        spare = WIDTH - sum(widths) - 2 * (len(widths) - 1)
        if spare < 0 and self.aligns[-1] == "l":
            widths[-1] = max(widths[-1] + spare, 20)
            rows = [wrapped for row in rows for wrapped in _wrap_last(row, widths[-1])]
        if self.aligns[-1] == "r" and self.spread:
            for j in islice(cycle(j for j, a in enumerate(self.aligns) if a == "r"), max(spare, 0)):
                widths[j] += 1
        specs = [f"{'<' if a == 'l' else '>'}{size}" for a, size in zip(self.aligns, widths)]
        lines = ["  ".join(map(format, row, specs)).rstrip() for row in rows]
        width = max(WIDTH, *map(len, lines))
        lines[1:1] = ["-" * width] if self.header else []
        title = [self.title.center(width).rstrip()] if self.title else []
        return "\n".join([*title, "=" * width, *lines, "=" * width])

    def as_html(self, **formats: object) -> str:
        return self._html(self.rows)

    def _repr_html_(self) -> str:
        return self._html(self.excerpt or self.rows)

    def _html(self, rows: list[Row]) -> str:
        def line(row: Row, tag: str) -> str:
            cell = '<{0} style="text-align:{1}">{2}</{0}>'.format
            cells = (cell(tag, _SIDES[a], html.escape(text)) for a, text in zip(self.aligns, row))
            return f"<tr>{''.join(cells)}</tr>"

        parts = ['<table class="simpletable tex2jax_ignore mathjax_ignore">']
        parts += [f"<caption>{html.escape(self.title)}</caption>"] if self.title else []
        parts += [f"<thead>{line(self.header, 'th')}</thead>"] if self.header else []
        parts += ["<tbody>", *(line(row, "td") for row in rows), "</tbody></table>"]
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
    """A frame as a table, whose ``most`` first rows are shown. Numbers are set right."""
    keys = frame.index.tolist()
    columns = [[": ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in keys]]
    names = frame.columns.tolist()
    columns += [_cells(str(name), values) for name, values in zip(names, frame.to_numpy(object).T)]
    rows = [list(row) for row in zip(*columns)] or [["(none)"] + [""] * frame.shape[1]]
    aligns = "l" + "".join("r" if dtype.kind in "fiu" else "l" for dtype in frame.dtypes)
    table = Table(rows, [str(frame.index.name or ""), *map(str, names)], aligns, title)
    if len(frame) > most:
        table.cut(range(most))
    return table


def _cells(heading: str, values: Array) -> list[str]:
    if heading.startswith(("P>", "P adj.")):
        return [f"{value:.3f}" if value == value else "" for value in values]
    if len(values) and all(isinstance(value, tuple) for value in values):
        return list(map(number, _as_differences(values)))
    return list(map(number, values))


def _as_differences(lists: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Where lists of terms are too long to show, how each differs from the first, if shorter."""
    first, *others = lists
    if all(len(", ".join(terms)) <= MAX_LIST for terms in (first, *others)):
        return [first, *others]
    found = [first]
    for terms in others:
        added = [f"+{term}" for term in terms if term not in first]
        changes = (*added, *(f"-{term}" for term in first if term not in terms))
        found.append(changes if 0 < len(changes) < len(terms) - 1 else terms)
    return found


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
        return self._html(table.as_html() for table in self.tables)

    def _repr_html_(self) -> str:
        return self._html(table._repr_html_() for table in self.tables)

    def _html(self, parts: Iterable[str]) -> str:
        notes, tables = "<br/>".join(map(html.escape, self._notes())), "\n".join(parts)
        return f'{tables}\n<p class="tex2jax_ignore mathjax_ignore">{notes}</p>'

    def as_latex(self) -> str:
        tables = (table.as_latex_tabular() for table in self.tables)
        return "\n\n".join([*tables, *map(escape_latex, self._notes())])


class Displayed:
    """Shows its summary when it is the last line of a notebook's cell."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
