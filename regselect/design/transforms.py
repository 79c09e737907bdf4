"""Transforms that learn from the training rows. What they learn is kept as plain keywords."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from patsy import builtins

from regselect._typing import Array
from regselect.design import splines


def poly(
    x: Any, degree: int = 1, raw: bool = False, *, centers: Any = None, norms: Any = None
) -> Array:
    """Orthonormal polynomials of degree 1 and up, as in R, or with ``raw`` the plain powers."""
    x = np.asarray(x, dtype=float)
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)
    basis = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k in range(degree):
        basis.append(((x - centers[k]) * basis[-1] - norms[k] * basis[-2]) / norms[k + 1])
    return np.column_stack(basis[2:])


def _learn_poly(x: Any, degree: int = 1, raw: bool = False) -> dict[str, Any]:
    """The coefficients of the polynomials' three-term recurrence."""
    x = np.asarray(x, dtype=float)
    if x.ndim != 1 or not isinstance(degree, int | np.integer) or degree < 1:
        raise ValueError("poly takes one variable and a whole degree, as in poly(x, 2).")
    if raw:
        return {"norms": None}
    x = x[np.isfinite(x)]
    if degree >= len(pd.unique(x)):
        raise ValueError("The degree must be less than the number of distinct values.")
    centers, norms = [], [np.sqrt(len(x))]
    before, last = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        centers.append(x.mean() + (x - x.mean()) @ last**2)
        following = (x - centers[-1]) * last - norms[-1] * before
        norms.append(np.linalg.norm(following))
        before, last = last, following / norms[-1]
    return {"centers": np.array(centers), "norms": np.array(norms)}


def is_stateful(function: Any) -> bool:
    return function is poly or hasattr(function, "__patsy_stateful_transform__")


def learn(function: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """What a transform needs in order to treat new rows as it treats these."""
    if function is poly:
        return _learn_poly(*args, **kwargs)
    if function is splines.ns:
        return splines.learn_knots(*args, **kwargs)
    if function is builtins.center:
        return {"shift": np.nanmean(_finite(args[0]), axis=0), "scale": 1.0}
    if function is builtins.standardize:
        return _learn_standardize(*args, **kwargs)
    state = function.__patsy_stateful_transform__()
    state.memorize_chunk(*args, **kwargs)
    state.memorize_finish()
    if function is builtins.te:
        return {"constraints": state._constraints}
    if function not in (builtins.bs, builtins.cr, builtins.cc):
        return {"state": state}
    knots, ends = state._all_knots, state._degree + 1 if function is builtins.bs else 1
    learned = {"knots": knots[ends:-ends], "lower_bound": knots[0], "upper_bound": knots[-1]}
    return learned if function is builtins.bs else {**learned, "constraints": state._constraints}


def _finite(x: Any) -> Array:
    """An infinite value, perhaps in a row that is not used, must not spoil the others."""
    x = np.asarray(x, dtype=float)
    return np.where(np.isfinite(x), x, np.nan)


def _learn_standardize(
    x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> dict[str, Any]:
    x = _finite(x)
    return {
        "shift": np.nanmean(x, axis=0) if center else 0.0,
        "scale": np.nanstd(x, axis=0, ddof=ddof) if rescale else 1.0,
    }


def apply(function: Callable[..., Any], learned: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
    """Run a transform with what it has learnt."""
    if function is splines.ns:
        return splines.natural_basis(args[0] if args else kwargs["x"], **learned)
    if "shift" in learned:
        return (args[0] - learned["shift"]) / learned["scale"]
    if "norms" in learned:
        return function(*args, **kwargs, **learned)
    if "state" in learned:
        return learned["state"].transform(*args, **kwargs)
    if "knots" in learned:
        order = ("x", "df", "knots", "degree", "include_intercept")
        kwargs = {**dict(zip(order if function is builtins.bs else order[:3], args)), **kwargs}
        if function is builtins.bs:
            _check_range(np.asarray(kwargs["x"]), learned["lower_bound"], learned["upper_bound"])
        return function(**{**kwargs, "df": None, **learned})
    return function(*args, **learned)


def _check_range(x: Array, lower: float, upper: float) -> None:
    if len(outside := np.extract((x < lower) | (x > upper), x)):
        raise ValueError(
            f"{outside[0]:g} is outside the spline's range, {lower:g} to {upper:g}. Fit with a "
            "wider lower_bound and upper_bound, or with cr(), which extrapolates."
        )
