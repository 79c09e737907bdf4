"""Where the intercept, the columns, the outputs and any extra parameters sit, and their labels."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regselect._cached import cached_property
from regselect._typing import Array, Labelled


@dataclass(frozen=True)
class Intercept:
    """How the intercept appears to the user. The matrix has no column for it."""

    name: str
    position: int = 0
    value: float = 1.0


@dataclass(frozen=True)
class Layout:
    """The map between the solvers' order of parameters and the user's.

    Solvers hold a matrix, with a row for the intercept and then for each column, and a column
    for each output. Flattened, its outputs vary fastest. The user sees one output after another,
    with the intercept where the data had it. Extra parameters come last in both.
    """

    columns: list[str]
    intercept: Intercept | None
    outputs: tuple[Hashable, ...] = (0,)
    extras: tuple[str, ...] = ()

    @property
    def first(self) -> int:
        """The solvers' row of the first column."""
        return int(self.intercept is not None)

    @property
    def labels(self) -> list[str]:
        """The names of the columns, with the intercept in its place."""
        if not self.intercept:
            return list(self.columns)
        place = self.intercept.position
        return [*self.columns[:place], self.intercept.name, *self.columns[place:]]

    @cached_property
    def index(self) -> pd.Index:
        """The labels of the user's vector."""
        if len(self.outputs) > 1:
            return pd.MultiIndex.from_product([self.outputs, self.labels])
        labels = self.labels
        return pd.Index(labels + [name + "_" * (name in labels) for name in self.extras])

    def names_of(self, rows: list[int]) -> list[str]:
        """The names of some of the solvers' rows."""
        names = [self.intercept.name, *self.columns] if self.intercept else self.columns
        return [names[row] for row in rows]

    def split(self, coef: Array) -> tuple[Array, Array]:
        """The intercept of each output, which is zero if there is none, and the slopes."""
        return coef[: self.first].sum(axis=0), coef[self.first :]

    @cached_property
    def _order(self) -> Array:
        """The solvers' position of each of the user's parameters."""
        rows, count = np.arange(self.first + len(self.columns)), len(self.outputs)
        if self.intercept and self.intercept.position:
            rows = np.insert(rows[1:], self.intercept.position, 0)
        order = (rows * count + np.arange(count)[:, None]).ravel()
        return np.append(order, len(order) + np.arange(len(self.extras)))

    @cached_property
    def _units(self) -> Array:
        """What the user's parameters are multiplied by: a constant column need not hold ones."""
        value = self.intercept.value if self.intercept else 1.0
        return np.where(self._order < len(self.outputs), value, 1.0)

    def positions(self, columns: Array) -> Array:
        """Where the coefficients of some columns are in the user's vector, by column and output."""
        count = len(self.outputs)
        return np.argsort(self._order)[(columns[:, None] + self.first) * count + np.arange(count)]

    def to_user(self, vectors: Array, power: int = -1) -> Array:
        """Reorder the last axis. Coefficients have the power -1 of a unit, and derivatives 1."""
        return vectors[..., self._order] * self._units**power

    def square_to_user(self, matrix: Array, power: int = -1) -> Array:
        return self.to_user(self.to_user(matrix, power).T, power).T

    def from_user(self, params: Array) -> tuple[Array, Array]:
        """The solvers' matrix, and the extra parameters."""
        if params.size != len(self._order):
            raise ValueError(f"params has {params.size} values, but needs {len(self._order)}.")
        flat = np.empty(params.size)
        flat[self._order] = params.ravel(order="F") * self._units
        coef, extras = np.split(flat, [params.size - len(self.extras)])
        return coef.reshape(-1, len(self.outputs)), extras

    def labelled(self, vector: Array) -> Labelled:
        """The user's vector as a Series or, with several outputs, a frame with a column each."""
        if len(self.outputs) == 1:
            return pd.Series(vector, self.index, copy=True)
        table = vector.reshape(len(self.outputs), -1).T
        return pd.DataFrame(table, self.labels, list(self.outputs), copy=True)
