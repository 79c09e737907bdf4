"""The first pass: a few rows that witness every level, gap and extreme teach the usual schema."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._typing import Array, Data
from regselect.design import frames, parser
from regselect.design.coding import MAX_LEVELS, is_declared
from regselect.design.expressions import Expression
from regselect.design.formula import Formula, Named
from regselect.design.from_formula import Builder
from regselect.design.rows import Rows, check_gaps, each_way
from regselect.design.sample import WAYS, Sample
from regselect.design.schema import Schema
from regselect.partitioned.learning import Learned, Lesson, Taught
from regselect.partitioned.passes import one_pass, refusal
from regselect.partitioned.screening import Screen


class _Formula(Formula):
    """A formula on the witnesses. Its code is told what it would have learnt from all rows."""

    def __init__(self, learned: Learned, *arguments: Data) -> None:
        self.learned = learned
        super().__init__(*arguments)

    def read(self, code: str) -> Expression:
        found = Expression.read(code, self.available, self.visible)
        return Taught(**vars(found) | {"learned": self.learned.setdefault(found.code, {})})

    def screen(self, arguments: dict[str, str]) -> Screen:
        computed = self.computed().values()
        plain = [*self.plain.values(), *(e.label for e in computed if e.is_column)]
        code = [e for e in computed if isinstance(e, Taught) and not e.is_column]
        return Screen(plain, code, arguments)


@dataclass
class _Findings:
    """The witnesses of some partitions or, while the code has more to learn, its lessons."""

    witnesses: pd.DataFrame | None = None
    counts: Counter = field(default_factory=Counter)  # of rows: given, complete and used
    gaps: Counter = field(default_factory=Counter)
    lessons: dict[str, Lesson] = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    """What a formula makes of a Dask frame."""

    schema: Schema
    screen: Screen
    response: list[Expression]
    #: The witnesses' responses and weights, by which a family checks them and learns its classes.
    sample: Sample
    #: No rows, but the counts of those that were dropped.
    dropped: Rows
    rows_given: int


def survey(text: str, frame: Data, given: Named, visible: Named, missing: str) -> Survey:
    check_choice("missing", missing, ("drop", "raise", "none"))
    arguments, empty = _argument_columns(given), frames.as_frame(frame._meta)
    if "|" in parser.split_formula(text, empty.columns)[1]:
        raise refusal("Absorbing effects with '|'", "Write them as factors, as in C(firm).")
    learned: Learned = {}

    def parsed(table: pd.DataFrame) -> _Formula:
        return _Formula(learned, text, table, given, visible)

    formula = parsed(empty)
    screen = formula.screen(arguments)
    columns = screen.variables + formula.left_out
    while True:
        found = one_pass(frame, columns, partial(_look, screen), partial(_merge, screen))
        for code, lesson in found.lessons.items():
            learned[code][lesson.key] = lesson.learn(lesson.moments)
        if found.witnesses is not None:
            witnesses = found.witnesses.reindex(columns=empty.columns)
            formula = parsed(witnesses)
            Builder(formula, "drop").read_columns()
            # A column that turns out to be empty costs no rows, so those are looked at again.
            earlier, screen = screen, formula.screen(arguments)
            if set(earlier.variables) == set(screen.variables):
                break
    dropped = _dropped(found, missing)
    schema, _, sample = Builder(parsed(witnesses), "drop").build()
    for expression in screen.code:  # It has to see the types that the schema's own copy saw.
        expression.learn(screen.tidied(witnesses[list(expression.variables)]))
    code = {expression.code: expression for expression in screen.code}
    response = [code.get(expression.code, expression) for expression in formula.response]
    schema = replace(schema, arguments=dict(arguments))
    return Survey(schema, screen, response, sample, dropped, found.counts["given"])


def _argument_columns(given: Named) -> dict[str, str]:
    arguments = {name: value for name, value in given.items() if value is not None}
    if isinstance(arguments.get("groups"), list | tuple):
        arguments |= dict(zip(WAYS, each_way(arguments["groups"])))
    for name, value in arguments.items():
        if name == "prob_weights":
            raise refusal("prob_weights", "Pass them as var_weights, and fit with cov_type='HC1'.")
        if not isinstance(value, str):
            raise refusal(f"{name} as anything but a column's name", "Assign it to the frame.")
    return arguments


def _dropped(found: _Findings, missing: str) -> Rows:
    given, complete, used = (found.counts[name] for name in ("given", "complete", "used"))
    gaps = tuple(found.gaps.most_common())
    check_gaps(gaps, missing, in_every_row=not complete)
    return Rows(pd.RangeIndex(0), np.arange(0), False, given - complete, gaps, complete - used)


def _look(screen: Screen, part: pd.DataFrame, number: int = 0) -> _Findings:
    columns = screen.tidied(part)
    results = {expression.code: expression.try_on(columns) for expression in screen.code}
    if lessons := {code: found for code, found in results.items() if isinstance(found, Lesson)}:
        return _Findings(lessons=lessons)
    used, complete, gaps = screen.usable(columns, results)
    rows = np.flatnonzero(used)
    factors = {name: columns[name] for name in screen.plain} | results
    chosen = [row for column in columns.values() for row in _variety(column)]
    for name, values in factors.items():
        chosen += rows[_levels_or_extremes(values, rows, name)].tolist()
    for name, source in screen.arguments.items():
        column = columns[source].iloc[rows]
        own = _variety(column) if name in WAYS else _extremes(frames.as_numbers(column, name))
        chosen += rows[list(own)].tolist()
    counts = Counter(given=len(part), complete=int(complete.sum()), used=len(rows))
    return _Findings(part.iloc[np.unique(chosen)].reset_index(drop=True).copy(), counts, gaps)


def _variety(column: pd.Series) -> Iterator[int]:
    """Rows that show a gap, two different values, and that a column does not number the rows."""
    gaps = frames.missing(column)
    if gaps.any():
        yield int(gaps.argmax())
    if gaps.all():
        return
    yield (first := int(gaps.argmin()))
    values = column.cat.codes if _is_categorical(column) else column
    values = (values.mask(gaps, values.iloc[first]) if gaps.any() else values).to_numpy()
    yield int((values != values[first]).argmax())  # The gaps now hold the first value.
    if str(column.name).lower() in frames.ROW_LABELS and column.dtype.kind in "fiu":
        present, numbers = np.flatnonzero(~gaps), column[~gaps]
        yield from present[numbers == numbers.iloc[numbers.duplicated().argmax()]][:2]
        yield present[(numbers % 1).argmax()]


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _extremes(values: Array) -> list[int]:
    ends = (values.min(axis=0), values.max(axis=0)) if len(values) else ()
    return [*np.ravel([(values == end).argmax(axis=0) for end in ends])]  # argmin would copy.


def _levels_or_extremes(result: Data, rows: Array, label: str) -> list[int]:
    """Among some rows, the extremes of numbers, or two of each level: one would be a row label."""
    values = result.data if is_declared(result) else result
    values = values if np.ndim(values) == 2 else pd.Series(values, copy=False)
    values = values if len(rows) == len(values) else values.take(rows, axis=0)
    if values.ndim == 2 or (values.dtype.kind in "fiu" and not is_declared(result)):
        return _extremes(np.asarray(values, dtype=float))
    codes, levels = pd.factorize(values)
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"{label!r} has more than {MAX_LEVELS:,} levels, which is the limit.")
    first, last = np.empty((2, len(levels)), int)
    last[codes], first[codes[::-1]] = np.arange(len(codes)), np.arange(len(codes))[::-1]
    return [*first, *last]


def _merge(screen: Screen, parts: list[_Findings]) -> _Findings:
    lessons: dict[str, Lesson] = {}
    for part in parts:
        lessons |= {k: lessons[k] + new if k in lessons else new for k, new in part.lessons.items()}
    if lessons:
        return _Findings(lessons=lessons)
    witnesses = _look(screen, _stacked([part.witnesses for part in parts])).witnesses
    counts = sum((part.counts for part in parts), Counter[str]())
    return _Findings(witnesses, counts, sum((part.gaps for part in parts), Counter[str]()))


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables end to end. A categorical stays one, though each has categories of its own."""
    dtypes: Mapping[str, pd.CategoricalDtype] = {
        name: _common_categories(name, [table[name].astype("category").dtype for table in tables])
        for name in {k for table in tables for k in table.select_dtypes("category")}
    }
    stacked = pd.concat(tables, ignore_index=True)
    return stacked.assign(**{k: stacked[k].astype(object).astype(v) for k, v in dtypes.items()})


def _common_categories(name: str, dtypes: list[pd.CategoricalDtype]) -> pd.CategoricalDtype:
    """The order that the partitions agree on, and otherwise the sorted one."""
    lists = [dtype.categories.tolist() for dtype in dtypes if len(dtype.categories)]
    if all(levels == lists[0] for levels in lists):
        return max(dtypes, key=lambda dtype: len(dtype.categories))
    if any(dtype.ordered for dtype in dtypes):
        raise ValueError(f"The partitions of {name!r} are ordered differently. Give it one dtype.")
    everything = pd.Series([level for levels in lists for level in levels], dtype=object)
    return pd.CategoricalDtype(frames.factorize(everything)[1])
