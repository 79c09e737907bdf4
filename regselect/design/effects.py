"""The fixed effects of a formula: their levels, and how to find them in new rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.design import frames
from regselect.design.encoders import named_rows, require


@dataclass
class Effect:
    """A column whose every level has a constant, or several whose every combination has."""

    variables: list[str]
    #: For each variable, its value at each level.
    values: list[pd.Index]

    @classmethod
    def learn(cls, columns: Mapping[str, pd.Series]) -> tuple["Effect", Array]:
        """The effect of some complete columns, and each row's level."""
        (codes, first), *others = map(sorted_codes, columns.values())
        values = [first]
        for own, levels in others:
            codes, pairs = pd.factorize(codes * len(levels) + own, sort=True)
            values = [*(v[pairs // len(levels)] for v in values), levels[pairs % len(levels)]]
        return cls(list(columns), values), codes

    @property
    def name(self) -> str:
        return ":".join(self.variables)

    @property
    def levels(self) -> pd.Index:
        if len(self.values) == 1:
            return self.values[0].rename(self.name)
        return pd.MultiIndex.from_arrays(self.values, names=self.variables)

    def find(self, frame: pd.DataFrame) -> Array:
        """The level of each new row, or -1 if it has none that is known."""
        require(frame, self.variables)
        columns = [pd.Index(frames.tidy(frame[name]).astype(object)) for name in self.variables]
        wanted = columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)
        return self.levels.get_indexer(wanted)


def sorted_codes(column: pd.Series) -> tuple[Array, pd.Index]:
    """`frames.factorize`, which is quick for numbers with very many levels."""
    values = column.to_numpy() if column.dtype == int else np.arange(0)
    if values.size and 0 <= values.min() <= values.max() <= 4 * values.size:
        present = np.bincount(values) > 0
        return (np.cumsum(present) - 1)[values], pd.Index(np.flatnonzero(present))
    if column.dtype.kind in "fiu":
        return pd.factorize(column, sort=True)
    codes, levels = frames.factorize(column)
    return codes, pd.Index(levels)


def first_labels(effects: list[Effect]) -> Array:
    """The levels of all effects are numbered together. This is where each starts, and the end."""
    return np.cumsum([0, *(len(effect.values[0]) for effect in effects)])


def labels_of(effects: list[Effect], data: Data) -> Array:
    """The labels of new rows, by effect and row. An unknown level has -1."""
    frame = named_rows(data)
    found = np.array([effect.find(frame) for effect in effects])
    return np.where(found < 0, -1, found + first_labels(effects)[:-1, None])
