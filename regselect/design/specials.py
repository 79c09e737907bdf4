"""``Surv()``, ``cbind()`` and ``strata()``: the calls that give a response or an argument."""

import ast
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._typing import Data
from regselect.design import frames
from regselect.design.binding import parse
from regselect.design.coding import is_declared, missing_rows
from regselect.design.encoders import require
from regselect.design.expressions import Expression

_TAKERS = {"Surv": "PHReg", "strata": "PHReg and ConditionalLogit"}


@dataclass
class Specials:
    """Takes these calls out of a formula. A column or a function of the user's comes first."""

    #: For each call that the model takes, the per-row argument that it gives.
    taken: Mapping[str, str]
    columns: Collection[str]
    visible: Mapping[str, Data]
    read: Callable[[str], Expression]
    #: The response as it was written, if it was one of these calls.
    response_code: str = ""
    survival: dict[str, Expression] = field(default_factory=dict)  # the status and the entry
    strata: list[Expression] = field(default_factory=list)

    @property
    def variables(self) -> list[str]:
        return [name for e in [*self.survival.values(), *self.strata] for name in e.variables]

    def response(self, left: list[str]) -> list[str]:
        """The code of each response column."""
        if len(left) > 1:
            return left
        if call := self._call("Surv", left[0]):
            parts = _read_surv(call)
            time, self.response_code = parts.pop("time"), left[0]
            self.survival = {name: self.read(code) for name, code in parts.items()}
            return [time]
        if call := self._call("cbind", left[0]):
            self.response_code = left[0]
            return _variables_of(call)
        return left

    def terms(self, tokens: list[str]) -> list[str]:
        """A right-hand side without its strata."""
        kept: list[str] = []
        depth = 0
        for before, token, after in zip(["+", *tokens], tokens, [*tokens[1:], "+"]):
            depth += (token == "(") - (token == ")")
            if not (call := self._call("strata", token)):
                kept.append(token)
            elif depth or before != "+" or after not in ("+", "-"):
                raise ValueError(
                    "strata() can only be added to a formula. For a slope in each stratum, "
                    "write x:C(g) + strata(g)."
                )
            else:
                self.strata += map(self.read, _variables_of(call))
                del kept[-1:]
        return kept or (["1"] if self.strata else [])

    def _call(self, name: str, code: str) -> ast.Call | None:
        if code.partition("(")[0].rstrip() != name or code == name:
            return None
        if code in self.columns or callable(self.visible.get(name)):
            return None
        if name in _TAKERS and name not in self.taken:
            raise ValueError(
                f"{name}() is for the formulas of {_TAKERS[name]}, on a frame in memory. "
                "Elsewhere the response is a column, and a factor is written C(g)."
            )
        call = parse(code).body
        return call if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else None

    def arguments(self, frame: pd.DataFrame, given: Collection[str]) -> dict[str, pd.Series]:
        """The per-row arguments that the calls give. None may have been ``given`` already."""

        def learn(expression: Expression) -> pd.Series:
            return _column(expression, expression.learn, frame)

        found = {name: learn(expression) for name, expression in self.survival.items()}
        if "status" in found:
            found["status"] = _events(found["status"])
        if "entry" in found:
            found["entry"] = pd.Series(frames.as_numbers(found["entry"], "entry"))
        if self.strata:
            found[self.taken["strata"]] = _crossed([*map(learn, self.strata)])
        if twice := [name for name in found if name in given]:
            raise ValueError(f"The formula gives {twice[0]} already. Leave out {twice[0]}=.")
        return found


def strata_of(strata: list[Expression], frame: pd.DataFrame) -> pd.Series:
    """The stratum of each new row."""
    require(frame, (name for expression in strata for name in expression.variables))
    return _crossed([_column(expression, expression.evaluate, frame) for expression in strata])


def _variables_of(call: ast.Call) -> list[str]:
    if call.keywords or not call.args:
        name = ast.unparse(call.func)
        raise ValueError(f"{name}() takes variables and no options, as in {name}(a, b).")
    return [*map(ast.unparse, call.args)]


def _read_surv(call: ast.Call) -> dict[str, str]:
    """The code of the time, the status and any entry, from R's ``time, time2, event``."""
    named = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
    kind, rest = named.pop("type", None), [*map(ast.unparse, call.args)]
    codes = []
    for slot in ("time", "time2", "event"):
        if slot in named or rest:
            codes.append(named.pop(slot) if slot in named else rest.pop(0))
    usual = "'counting'" if len(codes) == 3 else "'right'"
    if named or rest or not codes or kind not in (None, usual):
        raise ValueError(
            "Write Surv(time, status) or Surv(start, stop, status). Times can be censored on "
            "the right only."
        )
    if len(codes) == 1:
        codes.append("True")
    return dict(zip(("entry", "time", "status")[-len(codes) :], codes))


def _column(expression: Expression, run: Callable[..., Data], frame: pd.DataFrame) -> pd.Series:
    values = run({name: frames.tidy(frame[name]) for name in expression.variables})
    values = values.data if is_declared(values) else values
    values = np.full(len(frame), values) if np.ndim(values) == 0 else values
    if np.ndim(values) != 1 or len(values) != len(frame):
        raise ValueError(f"{expression.label!r} must give one value for each row.")
    return frames.tidy(pd.Series(values).rename(expression.label))


def _events(status: pd.Series) -> pd.Series:
    """As in R, the codes are 0 and 1 or, if there is a 2, then 1 and 2."""
    codes = frames.factorize(status)[1]
    event = 2 if 2 in codes else 1
    if not set(codes) <= {event - 1, event}:
        raise ValueError(
            "The status in Surv() must be 0/1, 1/2 or boolean, with the event last, but it has "
            f"{listing(map(repr, codes), 5)}. Name the event, as in "
            f"Surv(time, {status.name} == {codes[-1]!r})."
        )
    return status.isin([2] if event == 2 else [1, True]).astype(float).mask(frames.missing(status))


def _crossed(columns: list[pd.Series]) -> pd.Series:
    """One column as it is, or a tuple of several for each row that has them all."""
    if len(columns) == 1:
        return columns[0]
    gaps = np.any([missing_rows(column, "strata", len(column)) for column in columns], axis=0)
    return pd.Series(list(zip(*(column.tolist() for column in columns))), dtype=object).mask(gaps)
