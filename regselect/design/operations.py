"""The steps of formula code, run so that a gap stays a gap and an integer does not overflow.

In numpy ``nan > 0`` is False, and a large product wraps round. Each call and operator of a
formula comes through here, where it is judged by what it does and not by its name.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.design import frames

#: Distinct numbers of either sign and of every size, with a gap at the end.
_TRIAL = np.append(np.outer(np.logspace(-15, 15, 16), [1.1, -1.3]), np.nan)
_OBJECT_TYPES = {"boolean": "boolean", "integer": "Int64", "floating": "float64"}


def gaps_of(values: Any) -> Array:
    """The rows of a vector or a matrix that lack a value."""
    gaps = np.asarray(pd.isna(values.array if isinstance(values, pd.Series) else values))
    return np.asarray(gaps.any(axis=1)) if gaps.ndim == 2 else gaps


def _any_gap(inputs: list[Any], rows: int) -> Array:
    return reduce(operator.or_, map(gaps_of, inputs), np.zeros(max(rows, 0), dtype=bool))


def settled(value: Any) -> Any:
    """A column in numpy's widest dtypes, but for integers and booleans that have gaps."""
    if not isinstance(value, pd.Series):
        return value
    unboxed = value.dtype == object and _OBJECT_TYPES.get(pd.api.types.infer_dtype(value))
    if unboxed and value.count():
        try:
            value = value.astype(unboxed)
        except (OverflowError, TypeError):
            value = value.astype(float)
    if value.dtype in (np.float64, np.int64, bool, object):
        return value
    kind = value.dtype.kind
    if kind in "iub" and value.hasnans:
        return _nullable(value)
    plain = frames.plain(value).set_axis(value.index)
    return plain.astype(np.int64) if kind == "u" and (plain < 2**63).all() else plain


def _nullable(column: pd.Series) -> pd.Series:
    """A column in a dtype that can have gaps and stay integer or boolean."""
    if column.dtype.kind == "b":
        return column.astype("boolean")
    return column.astype("Int64") if _is_integer(column) else column


def as_integers(column: pd.Series) -> pd.Series:
    """A float column as integers, if that changes no value."""
    present = column.dropna()
    whole = ((present % 1 == 0) & (present.abs() < 2**53)).all()
    return settled(column.astype("Int64")) if whole else column


def _kind(value: object) -> str:
    return getattr(getattr(value, "dtype", None), "kind", "")


def _is_integer(value: object) -> bool:
    return _kind(value) in ("i", "u")


def as_float(value: Any) -> Any:
    return value.astype(float) if _is_integer(value) else value


def rows_of(values: Any, rows: Array) -> Any:
    if isinstance(values, np.ndarray):
        return values[rows]
    return settled(values.iloc[rows].reset_index(drop=True))


@dataclass
class Step:
    """A function with its arguments, some of which have a value for each of ``rows``."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    rows: int

    def is_rowwise(self, value: Any) -> bool:
        kinds = pd.Series | pd.DataFrame | np.ndarray
        return isinstance(value, kinds) and value.shape[:1] == (self.rows,) and value.ndim < 3

    def inputs(self) -> list[Any]:
        given = [*self.args, *self.kwargs.values()]
        flat = (v for value in given for v in (value if type(value) in (list, tuple) else [value]))
        return [value for value in flat if self.is_rowwise(value)]

    def changed(self, change: Callable[[Any], Any], rows: int | None = None) -> "Step":
        """The step with a change made to each of its `inputs`."""

        def visit(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            return change(value) if self.is_rowwise(value) else value

        kwargs = {name: visit(value) for name, value in self.kwargs.items()}
        return Step(self.function, visit(self.args), kwargs, self.rows if rows is None else rows)

    def run(self) -> Any:
        result = self.function(*self.args, **self.kwargs)
        is_column = isinstance(result, list | pd.Categorical) and len(result) == self.rows
        return pd.Series(result) if is_column else result

    def without_overflow(self) -> Any:
        """The result, from floats where integers would wrap round or refuse a negative power."""
        integers = [value for value in self.inputs() if _is_integer(value)]
        if not integers:
            return self.run()
        try:
            result = self.run()
        except (ValueError, OverflowError):
            return self.changed(as_float).run()
        # A ufunc that gives floats has worked in floats. Any other function may not have.
        suspect = _kind(result) == "f" and not isinstance(self.function, np.ufunc)
        if _is_integer(result) or suspect:
            with suppress(Exception):  # Some code, such as x & 1, takes integers only.
                floats = self.changed(as_float).run()
                if (np.abs(np.asarray(floats, dtype=float)) >= 2.0**63).any():
                    return floats
                if suspect and all(np.abs(value).max() < 2**53 for value in integers):
                    return floats
        return result

    def without_gaps(self, inputs: list[Any] | None = None) -> Any:
        """The result on the rows where some inputs (by default all) have values, with gaps."""
        kept = np.flatnonzero(~_any_gap(inputs or self.inputs(), self.rows))
        if len(kept) >= self.rows:
            return self.without_overflow()
        if not len(kept):
            return pd.Series(np.full(self.rows, np.nan))
        step = self.changed(lambda values: rows_of(values, kept), len(kept))
        result = step.without_overflow()
        if not step.is_rowwise(result):
            return result
        if result.ndim == 2:
            return pd.DataFrame(result).set_axis(kept).reindex(range(self.rows)).to_numpy()
        return _nullable(settled(pd.Series(result))).set_axis(kept).reindex(range(self.rows))

    def call(self) -> Any:
        """The result, which is missing where an input is, unless the function sees to gaps."""
        gappy = [value for value in self.inputs() if gaps_of(value).any()]
        if not gappy:
            return settled(self.without_overflow())
        try:  # Few functions know pandas' NA, so gaps among integers are passed as NaN.
            step = self.changed(lambda v: as_float(v) if gaps_of(v).any() else v)
            result = settled(step.without_overflow())
        except Exception:
            return self.without_gaps([v for v in gappy if not self.sees_to(v)] or gappy)
        return self.mended(result, gappy)

    def mended(self, result: Any, gappy: list[Any]) -> Any:
        """A result from inputs with gaps, computed again if the gaps have misled the function."""
        if not self.is_rowwise(result):
            is_summary = isinstance(result, float | np.number | np.ndarray)
            return self.without_gaps() if is_summary else result
        lost, were_whole = gaps_of(result), all(map(_is_integer, gappy))
        if lost.all() and not self.keeps_gaps_apart():  # One gap has spoilt every row.
            return self.without_gaps()
        ignored = [v for v in gappy if (gaps_of(v) & ~lost).any() and not self.sees_to(v)]
        if ignored:  # Gaps have passed for values, as in np.where(x > 0, 1, 0).
            return self.without_gaps(ignored)
        if were_whole and isinstance(result, pd.Series):
            if result.dtype.kind == "f":
                return as_integers(result)
            if np.array_equal(lost, _any_gap(gappy, self.rows)):  # Text of 7 is not text of 7.0.
                return self.without_gaps()
        return result

    def trial(self, change: Callable[[Any], Any]) -> Any:
        """The result on made-up inputs, or NaN if the function refuses them."""
        try:
            return self.changed(change).run()
        except Exception:
            return np.nan

    def keeps_gaps_apart(self) -> bool:
        """Whether one gap leaves other rows with a value, as in a lag but not in a z-score."""
        return not np.all(np.asarray(pd.isna(self.trial(lambda _: pd.Series(_TRIAL)))))

    def sees_to(self, target: Any) -> bool:
        """Whether the function deals with the gaps of one input on purpose.

        It does if it tells gaps from all numbers, as ``isna`` does, or if it passes numbers on,
        as ``fillna`` and ``shift`` do, so that NaN would have come through by itself.
        """

        def made_up(values: Any, flag: bool) -> Any:
            if values is target:
                numeric = np.ndim(values) == 2 or values.dtype.kind in "fiu"
                column = pd.Series(_TRIAL, dtype=float if numeric else object)
                return column.to_numpy() if isinstance(values, np.ndarray) else column
            if values.ndim == 1 and values.dtype.kind == "b":
                return pd.Series(np.full(len(_TRIAL), flag))
            return pd.Series(np.full(len(_TRIAL), np.nan if flag else 1.0))

        for flag in (True, False):
            result = self.trial(partial(made_up, flag=flag))
            if np.ndim(result) != 1 or len(result) != len(_TRIAL):
                continue
            numbers = pd.Series(result).iloc[:-1].dropna()
            if numbers.nunique() == 1 and pd.Series(result).nunique() == 2:
                return True
            floats = [value for value in numbers if isinstance(value, float)]
            if len(set(floats)) > max(0.75 * len(numbers), 8):
                return True
        return False


def operate(rows: int, name: str, left: Any, right: Any) -> Any:
    """A binary operator or a comparison, by its name in `operator`."""
    step = Step(getattr(operator, name), (left, right), {}, rows)
    if name == "xor" and not all(isinstance(v, bool) or _kind(v) == "b" for v in step.args):
        raise ValueError("'^' is not a power in Python. Write '**', as in I(x**2).")
    if name in ("eq", "ne", "lt", "le", "gt", "ge"):
        if rows > 0 and _any_gap(step.inputs(), rows).all():
            return pd.Series(pd.NA, range(rows), "boolean")
        return settled(step.without_gaps())
    try:
        return settled(step.without_overflow())
    except TypeError:  # Arithmetic keeps gaps by itself, but text cannot always be added to one.
        return settled(step.without_gaps())
