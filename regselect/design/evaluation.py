"""One run of formula code, and the test of whether a row's value depends on other rows."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.design import dialect, transforms
from regselect.design.binding import BUILTINS
from regselect.design.coding import is_declared
from regselect.design.operations import Step, as_float, gaps_of, operate, rows_of, settled

Columns = Mapping[str, pd.Series]
_SUMMARIES = (int, float, str, np.integer, np.floating, pd.Timestamp, pd.Timedelta)
#: These compute nothing, so gaps and overflow need no care.
_DECLARATIONS = (BUILTINS["C"], BUILTINS["I"], dialect.factor, dialect.combine)


class Run:
    """The hooks that `Binder` writes into code, on some columns."""

    def __init__(self, columns: Columns, learned: dict[str, dict[str, Any]], learn: bool) -> None:
        self.columns, self.learned, self.learn = columns, learned, learn
        self.rows = max(map(len, columns.values()), default=-1)
        #: Whether every call so far was of a kind that works on each row alone.
        self.elementwise = True

    def result(self, code: CodeType, names: Mapping[str, Any]) -> Any:
        hooks = ("column", "call", "method", "attribute", "loop", "transform", "remembered")
        scope = {**BUILTINS, **dialect.FUNCTIONS, **names}
        scope |= {f"_{hook}": getattr(self, hook) for hook in hooks}
        with np.errstate(all="ignore"):
            return settled(eval(code, scope | {"_operate": partial(operate, self.rows)}))

    def column(self, name: str) -> pd.Series:
        """A copy, since the code may change it."""
        return self.columns[name].copy()

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any(function is declaration for declaration in _DECLARATIONS):
            return function(*args, **kwargs)
        self.elementwise &= isinstance(function, np.ufunc) and function.signature is None
        return Step(function, args, kwargs, self.rows).call()

    def method(self, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(owner, pd.Series | pd.DataFrame | np.ndarray):
            return self.call(attrgetter(name)(owner), *args, **kwargs)
        return self.call(
            lambda own, /, *a, **k: attrgetter(name)(own)(*a, **k), owner, *args, **kwargs
        )

    def attribute(self, owner: Any, path: str) -> Any:
        return self.call(attrgetter(path), owner)

    def loop(self, comprehension: Callable[..., Any], *names: str) -> Any:
        """A list comprehension, as a function of the columns that it reads."""

        def over(*columns: pd.Series) -> Any:
            return comprehension(dict(zip(names, columns)).get)

        return self.call(over, *map(self.column, names))

    def transform(
        self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """A transform such as ``bs``, which keeps what it learns under ``key``."""

        def on_complete_rows(*args: Any, **kwargs: Any) -> Any:
            if self.learn:
                self.learned[key] = transforms.learn(function, *args, **kwargs)
            return transforms.apply(function, self.learned[key], *args, **kwargs)

        result = Step(on_complete_rows, args, kwargs, self.rows).changed(as_float).without_gaps()
        self.elementwise &= "state" not in self.learned.get(key, {})
        return result

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        """A summary of the training rows, such as ``x.mean()``, holds for new rows too."""
        if key in self.learned and not self.learn:
            return self.learned[key]["value"]
        value = compute()
        self.elementwise &= key.startswith("call")  # An item, as in x[::-1], can be any row's.
        if self.learn and isinstance(value, _SUMMARIES):
            self.learned[key] = {"value": value}
        return value


def digest(columns: Columns) -> str:
    """What tells these rows, in this order, from any others."""
    hashes = (pd.util.hash_pandas_object(column, index=False) for column in columns.values())
    return hashlib.sha256(b"".join(part.to_numpy().tobytes() for part in hashes)).hexdigest()


def looks_across_rows(evaluate: Callable[[Columns], Any], columns: Columns, result: Any) -> bool:
    """Whether some rows get other values when they are evaluated apart from the rest."""
    whole = _table(result)
    if any(len(column) != len(whole) for column in columns.values()):
        return False

    def table_of(part: Columns) -> Array | None:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            return _table(evaluate(part))
        return None

    for rows in _samples(whole, columns):
        apart = table_of(_part(columns, rows))
        if apart is None:
            if len(rows) > 1 and not gaps_of(whole[rows]).all():
                return True
        elif not _agree(apart, whole[rows], whole):
            return True
    # Code such as x.ffill() shows itself only at a gap, and these rows may have none.
    for row in np.flatnonzero(~gaps_of(whole[:1000]))[:1]:
        thrice = _part(columns, np.repeat(row, 3))
        for name, column in thrice.items():
            gappy = thrice | {name: settled(column.drop(1).reindex(range(3)))}
            among, alone = table_of(gappy), table_of(_part(gappy, np.array([1])))
            if among is not None and alone is not None and not _agree(alone, among[1:2], whole):
                return True
    return False


def _part(columns: Columns, rows: Array) -> dict[str, pd.Series]:
    return {name: rows_of(column, rows) for name, column in columns.items()}


def _table(result: Any) -> Array:
    values = np.asarray(result.data if is_declared(result) else result)
    return values.reshape(len(values), -1) if values.ndim and values.size else np.empty((0, 1))


def _samples(whole: Array, columns: Columns) -> Iterator[Array]:
    """Rows out of order, rows with gaps, and the extremes together and alone."""
    count = len(whole)
    if count < 2:
        return
    yield np.random.default_rng(0).choice(count, min(count // 2 + 1, 64), replace=False)
    alone = {0, count - 1}
    for values in (whole[:, 0], *(np.asarray(column) for column in columns.values())):
        if values.dtype.kind in "fiub":
            order, gaps = values, gaps_of(values)
        else:
            order = pd.factorize(values)[0]
            gaps = order < 0
        alone.update(np.flatnonzero(gaps)[-1:])
        if len(present := np.flatnonzero(~gaps)):
            order = order[present] if gaps.any() else order
            alone.update(present[[order.argmin(), order.argmax()]])
            yield present[np.argpartition(order, min(len(order) - 1, 8))[:8]]
    yield from (np.array([row]) for row in alone)


def _agree(apart: Array, expected: Array, whole: Array) -> bool:
    if len(apart) != len(expected) or not np.array_equal(gaps_of(apart), gaps_of(expected)):
        return False
    present = ~gaps_of(expected)
    apart, expected = apart[present], expected[present]
    if not present.any() or apart.shape != expected.shape:
        return not present.any()
    if apart.dtype.kind == expected.dtype.kind == "f":
        rounding = 1e-12 * np.abs(whole[:1000][np.isfinite(whole[:1000])]).max(initial=0.0)
        return np.allclose(apart, expected, rtol=1e-10, atol=rounding)
    return apart.tolist() == expected.tolist()
