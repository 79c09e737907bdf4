"""Formula code on partitions. What it learns from the rows comes from their merged moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.design import splines, transforms
from regselect.design.binding import BUILTINS
from regselect.design.evaluation import Columns, Run
from regselect.design.expressions import Expression
from regselect.design.operations import settled
from regselect.partitioned.passes import refusal

Learned = dict[str, Data]
_STATISTICS = ("mean", "std", "var", "sum", "min", "max")
_SPLINES = (BUILTINS["bs"], BUILTINS["cr"], BUILTINS["cc"], splines.ns)


@dataclass(frozen=True)
class Moments:
    """The statistics of a column that can be merged."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    min: float = np.inf
    max: float = -np.inf

    @classmethod
    def of(cls, values: Array) -> "Moments":
        if not len(values):
            return cls()
        squares = values.var() * len(values)
        return cls(len(values), values.mean(), squares, values.min(), values.max())

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        ends = min(self.min, other.min), max(self.max, other.max)
        return Moments(count, self.mean + gap * share, squares, *ends)

    def statistic(self, name: str, ddof: int = 0) -> float:
        var = self.squares / max(self.count - ddof, 1)
        derived = {"var": var, "std": np.sqrt(var), "sum": self.mean * self.count}
        return float((vars(self) | derived)[name])


@dataclass(frozen=True)
class Lesson:
    """What one step of some code has yet to learn, and how it follows from the moments."""

    key: str
    moments: Moments
    learn: Callable[[Moments], Learned]

    def __add__(self, other: "Lesson") -> "Lesson":
        return replace(self, moments=self.moments + other.moments)


class Unlearnt(Exception):
    """Stops code at the first step that needs all the rows. It holds that step's `Lesson`."""


class _PartialRun(Run):
    """A run on some of the rows, which never takes their statistics for those of all."""

    key = ""

    def remembered(self, key: str, compute: Callable[[], Data]) -> Data:
        outer, self.key = self.key, key
        value = super().remembered(key, compute)
        self.key = outer
        return value

    def method(self, owner: Data, name: str, /, *args: Data, **kwargs: Data) -> Data:
        column, *rest = args if owner is np and args else (owner, *args)
        plain = not rest and kwargs.keys() <= {"ddof"}
        if name in _STATISTICS and plain and _is_numeric(column) and len(column) == self.rows:
            ddof = kwargs.get("ddof", int(isinstance(owner, pd.Series)))
            moments = Moments.of(pd.Series(column).dropna().to_numpy(dtype=float))
            raise Unlearnt(Lesson(self.key, moments, partial(_statistic, name, ddof)))
        return super().method(owner, name, *args, **kwargs)

    def transform(
        self, key: str, function: Callable[..., Data], /, *args: Data, **kwargs: Data
    ) -> Data:
        if key in self.learned:
            return super().transform(key, function, *args, **kwargs)
        if not args or not _is_numeric(args[0]):
            raise refusal("A transform of anything but one numeric column")
        values = pd.Series(args[0]).to_numpy(dtype=float, na_value=np.nan)
        learn = _teacher(function, args[1:], kwargs)
        raise Unlearnt(Lesson(key, Moments.of(values[np.isfinite(values)]), learn))


def _is_numeric(column: Data) -> bool:
    is_array = isinstance(column, pd.Series | np.ndarray)
    return is_array and column.ndim == 1 and column.dtype.kind in "fiub"


def _statistic(name: str, ddof: int, moments: Moments) -> Learned:
    return {"value": moments.statistic(name, ddof)}


def _teacher(
    function: Callable[..., Data], args: tuple[Data, ...], kwargs: Learned
) -> Callable[[Moments], Learned]:
    """How a transform's state follows from the moments of its column."""
    if function is BUILTINS["center"]:
        return lambda moments: _standardization(moments, rescale=False)
    if function is BUILTINS["standardize"]:
        return lambda moments: _standardization(moments, *args, **kwargs)
    has_knots = kwargs.get("knots") is not None and kwargs.get("constraints") is None
    is_raw = function is transforms.poly and (kwargs.get("raw") or any(args[1:]))
    if is_raw or (function in _SPLINES and has_knots):  # These need only the range.
        return lambda m: transforms.learn(function, np.array([m.min, m.max]), *args, **kwargs)
    raise refusal(
        "A transform that learns more than a mean, a deviation or a range",
        "Give a spline knots= and no constraints, or write poly(center(x), k, raw=True).",
    )


def _standardization(
    moments: Moments, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Learned:
    scale = moments.statistic("std", ddof) if rescale else 1.0
    return {"shift": moments.mean if center else 0.0, "scale": scale}


class Taught(Expression):
    """Code that is told what the whole frame teaches, and learns only the types of its columns."""

    def learn(self, columns: Columns) -> Data:
        return self.evaluate(self._learn_types(columns))

    def try_on(self, columns: Columns) -> Data:
        """The values on one partition, or else the next `Lesson`. Lags and the like are refused."""
        columns = {name: settled(columns[name]) for name in self.variables}
        code, run = self._compiled(), _PartialRun(columns, self.learned, learn=False)
        try:
            result = self._result(code, run)
        except ValueError as error:
            if isinstance(error.__cause__, Unlearnt):
                return error.__cause__.args[0]
            raise
        if self._looks_across_rows(code, run, result):
            raise refusal(
                f"{self.code!r}, which depends on other rows as a lag, a rank or a median does,",
                "Compute the column with Dask first, and name it in the formula.",
            )
        return result
