"""R's functions and spellings in formula code, and what to write for those that it lacks."""

import re
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd
from patsy.categorical import C

from regselect._typing import Data
from regselect.design import frames
from regselect.design.splines import ns


def factor(x: Data, levels: Data = None, labels: Data = None) -> Data:
    """``C(x)``. The first of ``levels`` is the reference, and ``labels`` rename them."""
    if labels is None:
        return C(x, levels=levels)
    if levels is None or len(levels) != len(labels):
        raise ValueError("labels needs as many levels, as in factor(x, [1, 2], ['m', 'f']).")
    codes, found = pd.factorize(pd.Series(x))
    places = frames.recode(codes, found.tolist(), list(levels), getattr(x, "name", "x"))
    return C(pd.Series(places).map(dict(enumerate(labels))), levels=list(dict.fromkeys(labels)))


def combine(*values: Data) -> list[Hashable]:
    if any(np.ndim(value) for value in values):
        raise ValueError("c() lists single values. For a factor, write C(x) or factor(x).")
    return list(values)


def log(x: Data, base: float | None = None) -> Data:
    """numpy's own would take a base for the array to write to."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


#: These names count only where they are called, and the caller has no function of the name.
FUNCTIONS: dict[str, Callable[..., Data]] = {
    "factor": factor, "_as_factor": factor, "c": combine, "ns": ns, "log": log,
    "exp": np.exp, "sqrt": np.sqrt, "log2": np.log2, "log10": np.log10, "log1p": np.log1p,
}  # fmt: skip
CONSTANTS = {"TRUE": True, "FALSE": False}

_SPELLINGS = {"as.factor": "_as_factor", "Boundary.knots": "boundary_knots"}
_SPELT = re.compile(
    r"""'(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*"
    | (?<![\w.]) (?: as\.factor(?=\s*\() | Boundary\.knots(?=\s*=[^=]) )""",
    re.VERBOSE,
)
_PANEL = "Sort the rows by time, and compute the column first: df.groupby(id)[x].{}."
_INSTEAD = {
    "Surv": "Surv(time, status) can only be the whole response of PHReg.",
    "strata": "strata(g) can only be added to the terms of PHReg or ConditionalLogit.",
    "cbind": "cbind(a, b) can only be the whole response.",
    "cluster": "For cluster(id), pass groups='id'.",
    "frailty": "There are no frailties. Write strata(id), or pass groups='id' for robust errors.",
    "tt": "Split each row at the times of change, and write Surv(start, stop, status).",
    "relevel": "Write C(g, Treatment('b')), or factor(g, levels=['b', 'a']).",
    "ordered": "Write C(g, Poly) for polynomial contrasts, or factor(g).",
    "interaction": "Write C(a):C(b).",
    "ifelse": "Write np.where(test, yes, no).",
    "cut": "Write pd.cut(x, [0, 10, 20]), with pandas imported as pd.",
    "pmin": "Write np.minimum.",
    "pmax": "Write np.maximum.",
    "rcs": "Write ns(x, df=3) for rcs(x, 4): k knots give k - 1 df. ns places its knots otherwise.",
    **dict.fromkeys(["pspline", "s"], "Write ns(x, df=4)."),
    **dict.fromkeys(["lag", "l"], _PANEL.format("shift(1)")),
    **dict.fromkeys(["diff", "d"], _PANEL.format("diff(), which is x less its shift(1)")),
    "lead": _PANEL.format("shift(-1)"),
}
_SYNTAX = {
    "%in%": "For a %in% b, write b:a to nest terms, or I(a.isin([1, 2])) to test values.",
    "as.numeric": "For as.numeric(x), write x.astype(float).",
    "is.na": "For is.na(x), write x.isna().",
    "$": "For data$x, write x.",
    "!": "For !x, write I(~x).",
    ":": "For 1:3, write [1, 2, 3].",
}


def as_python(code: str) -> str:
    """Code in which R's names that Python cannot parse are respelt. Quoted text stays."""
    return _SPELT.sub(lambda found: _SPELLINGS.get(found[0], found[0]), code)


def instead_of_function(name: str) -> str:
    return _INSTEAD.get(name, f"Write np.{name}." if hasattr(np, name) else "")


def instead_of_syntax(code: str) -> str:
    return next((advice for sign, advice in _SYNTAX.items() if sign in code), "")
