"""The response and the other values that each row has."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.design import frames
from regselect.design.effects import sorted_codes
from regselect.design.rows import Rows, each_way
from regselect.design.sampling import Sampling
from regselect.design.schema import log_exposure
from regselect.effects.levels import Effects

Columns = Mapping[str, pd.Series]

#: The names under which the one or two ways of grouping are kept.
WAYS = ("groups", "second groups")
_NUMERIC = ("freq_weights", "var_weights", "prob_weights", "offset", "exposure", "entry")
#: Weights whose mean is further from one than this factor change the evidence grossly.
HEAVY = 4


@dataclass
class Sample:
    """The response's columns, and the per-row arguments by name, on the rows in use."""

    response: list[pd.Series]
    arguments: dict[str, pd.Series]
    offset: Array  # from every source, with the log of the exposure; zeros are stored once
    rows: Rows
    #: The columns that were left out because they give the status away.
    revealing: tuple[str, ...] = ()
    effects: Effects | None = None

    @classmethod
    def gather(cls, response: list[pd.Series], given: Columns, rows: Rows, offset: Array) -> Self:
        """Check the values, and add up the offsets."""
        arguments = {name: frames.take(column, rows.chosen) for name, column in given.items()}
        for name, column in [*((c.name, c) for c in response), *arguments.items()]:
            if column.dtype.kind == "f":
                frames.check_finite(column.to_numpy(), [str(name)])
            if str(name).endswith("_weights") and name in arguments and (column < 0).any():
                raise ValueError(f"{name} cannot be negative, but it has {column.min():g}.")
        if "offset" in arguments:
            offset = offset + arguments["offset"].to_numpy()
        if "exposure" in arguments:
            offset = offset + log_exposure(arguments["exposure"].to_numpy())
        offset = offset if offset.any() else np.broadcast_to(0.0, len(offset))
        return cls(response, arguments, offset, rows)

    def numbers(self, name: str, default: float) -> Array:
        if name not in self.arguments:
            return np.full(len(self.offset), default)
        return self.arguments[name].to_numpy(dtype=float, copy=True)

    def sampling(self) -> Sampling:
        counts = np.broadcast_to(1, len(self.offset))
        if "freq_weights" in self.arguments:
            counts = self.numbers("freq_weights", 1)
        if (total := counts.sum()) < max(len(counts) / 4, 2) and (counts % 1).any():
            raise ValueError(
                f"freq_weights must be counts, but those of the {len(counts)} rows sum to "
                f"{total:g}. Pass sampling weights as prob_weights, and precisions as var_weights."
            )
        ways = [sorted_codes(self.arguments[way])[0] for way in WAYS if way in self.arguments]
        if any(not way.any() for way in ways):
            raise ValueError("groups needs at least two different labels.")
        weights = self.numbers("prob_weights", 1) if "prob_weights" in self.arguments else None
        return Sampling(counts, tuple(ways), weights, self.rows.unweighted).normalized()

    def warn_of_weights(self, unit: str) -> None:
        """For a likelihood with no scale, which would absorb the size of ``var_weights``."""
        if "var_weights" not in self.arguments:
            return
        if not 1 / HEAVY < (mean := self.arguments["var_weights"].mean()) < HEAVY:
            warnings.warn(
                f"var_weights make each row count as {mean:.4g} {unit} on average, in errors, "
                "tests and criteria. Pass sampling weights as prob_weights, and counts of "
                "identical rows as freq_weights.",
                stacklevel=5,
            )

    def refuse_exposure(self) -> None:
        if "exposure" in self.arguments:
            raise ValueError("exposure needs a log link. Pass an offset instead.")

    def numeric_response(self) -> Array:
        if len(self.response) > 1:
            raise ValueError(f"This model takes one response column, not {len(self.response)}.")
        return frames.as_numbers(self.response[0], str(self.response[0].name))

    def classes(self) -> tuple[Array, list[Hashable]]:
        """The response as codes, and its classes, of which there are at least two."""
        if len(self.response) > 1:
            raise ValueError("Pass the classes as one column of labels.")
        codes, classes = frames.factorize(self.response[0])
        if len(classes) < 2:
            raise ValueError(f"{self.response[0].name!r} has only one class, {classes[0]!r}.")
        return codes, classes


def distinct_names(names: list[str]) -> list[str]:
    """The names, with an underscore added to each that repeats an earlier one."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "_"
        found[name] = None
    return list(found)


def read_arguments(
    given: Mapping[str, Data], rows: Rows, frame: pd.DataFrame | None = None
) -> tuple[dict[str, pd.Series], dict[str, str | None]]:
    """Tidy columns for the per-row arguments, and the column of ``frame`` that each one is."""
    columns, sources = {}, {}
    ways = dict(zip(WAYS, each_way(given.get("groups"))))
    for name, value in {**given, **ways}.items():
        if value is None:
            continue
        if isinstance(value, str):
            if frame is None or value not in frame.columns:
                raise frames.lacks_column(name, value, frame)
            value = frame[value]
        value = np.full(len(rows.given), value) if np.ndim(value) == 0 else value
        column = rows.spread(value, name)
        source = None if column.name is None else str(column.name)
        namesake = None if frame is None or source is None else frame.get(source)
        same = namesake is not None and column.equals(namesake.reset_index(drop=True))
        sources[name] = source if same else None
        tidied = frames.as_numbers(column, name) if name in _NUMERIC else frames.tidy(column)
        columns[name] = tidied if isinstance(tidied, pd.Series) else pd.Series(tidied)
    return columns, sources


def gaps_in(columns: Columns, rows: Rows) -> dict[str, Array]:
    return {name: frames.missing(column)[rows.chosen] for name, column in columns.items()}


def gaps_in_matrix(matrix: Array, names: list[str], rows: Rows) -> dict[str, Array]:
    """The missing entries of a matrix, by column. Infinite entries are an error."""
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.ones(len(matrix)) @ matrix))
    if not suspects.size:
        return {}
    part, labels = matrix[np.ix_(rows.positions, suspects)], [names[j] for j in suspects]
    frames.check_finite(part, labels)
    return dict(zip(labels, np.isnan(part).T))


def constant_columns(matrix: Array) -> Array:
    """Which columns have one value. A few rows rule out most."""
    probe = matrix[:: max(len(matrix) // 8, 1)]
    constant = (probe == probe[0]).all(axis=0)
    constant[constant] = (matrix[:, constant] == matrix[0, constant]).all(axis=0)
    return constant
