"""Penalties: what the user asks for, and the same thing column by column."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from regselect._checks import as_tuple, check_between, check_choice
from regselect._kernels import thresholds
from regselect._typing import Array, Data
from regselect.design.grouping import Block, Grouping
from regselect.design.schema import Schema


@dataclass(frozen=True)
class Method:
    """One shape of sparse penalty."""

    title: str
    kind: int
    #: alpha has the units of the response to this power.
    power: float = 1.0
    gamma: float = 0.0
    least_gamma: float = 0.0


METHODS = {
    "elastic_net": Method("Lasso", thresholds.LASSO),
    "adaptive": Method("Adaptive lasso", thresholds.LASSO),
    "l1_half": Method("L1/2", thresholds.HALF, power=1.5),
    "mcp": Method("MCP", thresholds.MCP, gamma=3.0, least_gamma=1.0),
    "scad": Method("SCAD", thresholds.SCAD, gamma=3.7, least_gamma=2.0),
}


@dataclass(frozen=True)
class Penalty:
    """A penalty for the columns of one model."""

    method: str
    L1_wt: float
    gamma: float
    standardize: bool
    grouped: bool
    factor: Array  # by column: zero is unpenalized, infinity is excluded
    lower: Array
    upper: Array
    grouping: Grouping

    @property
    def blocks(self) -> list[Block]:
        return self.grouping.blocks

    @property
    def shape(self) -> Method:
        return METHODS[self.method]

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @property
    def title(self) -> str:
        title = self.shape.title if self.L1_wt == 1 else f"{self.shape.title} with ridge"
        title = {"Lasso with ridge": "Elastic net"}.get(title, title) if self.L1_wt else "Ridge"
        return f"{title}, grouped" if self.grouped else title


@dataclass(frozen=True, kw_only=True, repr=False)
class PenaltyOptions:
    """The options of every penalized fit. `Model.fit_regularized` describes them."""

    method: str = "elastic_net"
    L1_wt: Data = 1.0
    gamma: float | None = None
    standardize: bool = True
    grouped: bool | Mapping[str, Data] = False
    keep: Data = ()
    penalty_factor: Data = None
    lower: Data = None
    upper: Data = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("standardize", self.standardize, (True, False))
        if isinstance(self.grouped, Mapping) and self.grouped:
            groups = {name: as_tuple(members) for name, members in self.grouped.items()}
            object.__setattr__(self, "grouped", groups)
        elif not np.isscalar(self.grouped) or self.grouped not in (True, False):
            raise ValueError(
                "grouped must be True, False, or a dict from the names of some groups to their "
                f"columns, not {self.grouped!r}."
            )
        for ratio in as_tuple(self.L1_wt) or [None]:
            check_between("L1_wt", ratio, 0, 1)
        least = METHODS[self.method].least_gamma
        if self.gamma is not None and not least:
            raise ValueError(f"gamma belongs to 'mcp' and 'scad', not to {self.method!r}.")
        if self.gamma is not None and not least < self.gamma < np.inf:
            raise ValueError(f"gamma must be above {least:g} for {self.method}, not {self.gamma}.")
        object.__setattr__(self, "keep", as_tuple(self.keep))

    @classmethod
    def read(cls, **options: Data) -> "PenaltyOptions":
        known = [option.name for option in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise TypeError(
                f"There is no option {unknown[0]!r}. A penalty takes {', '.join(known)}."
            )
        return cls(**options)

    @property
    def _has_bounds(self) -> bool:
        return self.lower is not None or self.upper is not None

    def check_refit(self, refit: bool | str, cross_validated: bool = False) -> None:
        if isinstance(refit, str) and refit == "relaxed" and not cross_validated:
            raise ValueError(
                "refit='relaxed' needs cross-validation to choose the blend: a criterion or a "
                "fit would always favour the refit. Use LassoCV or PenalizedCV."
            )
        check_choice("refit", refit, (True, False, *["relaxed"] * cross_validated))
        if refit and self._has_bounds:
            raise ValueError("An unpenalized refit would not keep the bounds. Pass refit=False.")

    def resolve(self, schema: Schema) -> list[Penalty]:
        """The penalty on a model's columns, for each value of ``L1_wt``."""
        factor = by_column(self.penalty_factor, "penalty_factor", schema, 1.0)
        lower = by_column(self.lower, "lower", schema, -np.inf)
        upper = by_column(self.upper, "upper", schema, np.inf)
        if (factor < 0).any():
            raise ValueError(f"penalty_factor cannot be negative, but it has {factor.min():g}.")
        if (lower > 0).any() or (upper < 0).any():
            raise ValueError("Bounds must allow zero: lower at most 0, and upper at least 0.")
        factor[schema.find(self.keep, "keep")] = 0.0
        grouping = Grouping.of_units(schema)
        if self.grouped:
            named = self.grouped if isinstance(self.grouped, Mapping) else {}
            grouping = Grouping.of(schema, named, self.standardize)
        if not grouping.is_trivial:
            grouping.check_shared(factor, schema)
            if self._has_bounds:
                raise ValueError(
                    "Bounds cannot be combined with grouped factors, named groups, or marked gaps."
                )
        gamma = float(self.gamma or METHODS[self.method].gamma)
        shared = (gamma, self.standardize, bool(self.grouped), factor, lower, upper, grouping)
        return [Penalty(self.method, float(ratio), *shared) for ratio in as_tuple(self.L1_wt)]


def by_column(values: Data, option: str, schema: Schema, default: float) -> Array:
    """Spread a number, a vector, or a mapping from names over the columns.

    As in statsmodels there may be an entry for the intercept, but it has to leave that free.
    """
    width, intercept = len(schema.names), schema.intercept
    if values is None:
        return np.full(width, default)
    if isinstance(values, pd.Series) and values.index.inferred_type == "string":
        values = values.to_dict()
    spread, free = np.full(width, default), default if np.isinf(default) else 0.0
    for_intercept = free
    if isinstance(values, Mapping):
        for name, value in values.items():
            known = name in schema.names and not schema.encoder.fills
            spread[schema.names.index(name) if known else schema.find([name], option)] = value
        for_intercept = values.get(intercept.name, free) if intercept else free
    else:
        vector = np.asarray(values, dtype=float)
        if intercept and vector.shape == (width + 1,):
            for_intercept = vector[intercept.position]
            vector = np.delete(vector, intercept.position)
        if vector.shape not in ((), (width,)):
            raise ValueError(f"{option} has {vector.size} values, but there are {width} columns.")
        spread[:] = vector
    if for_intercept != free:
        raise ValueError(
            f"{option} gives the intercept {for_intercept:g}, but the intercept is never penalized "
            f"or bounded. Give it {free:g}, or leave its entry out."
        )
    if np.isnan(spread).any():
        raise ValueError(f"{option} has missing values.")
    return spread


def read_alphas(alphas: Data, option: str = "alphas") -> Array:
    """The user's alphas, as distinct numbers in decreasing order."""
    values = np.array(as_tuple(alphas), dtype=float)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(f"{option} must be finite numbers, not {alphas!r}.")
    if values.min() < 0:
        raise ValueError(f"{option} cannot be negative, but it has {values.min():g}.")
    return np.unique(values)[::-1].copy()
