"""The design: a matrix whose terms are blocks of columns, and the way to build it again."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._checks import listing
from regselect._typing import Array, Matrix, dense
from regselect.design import frames
from regselect.design.encoders import ArrayEncoder, FormulaEncoder, evaluate_complete
from regselect.design.expressions import Expression
from regselect.design.parser import tokenize
from regselect.design.rows import Rows, read_positions


@dataclass(frozen=True)
class Intercept:
    """How the intercept appears to the user. The matrix has no column for it."""

    name: str
    position: int = 0
    value: float = 1.0


@dataclass
class Design:
    """The predictors of a model, on the rows in use."""

    exog: Matrix
    names: list[str]
    term_names: list[str]
    term_of: Array  # each column's term; a term's columns are adjacent
    intercept: Intercept | None
    encoder: ArrayEncoder | FormulaEncoder
    rows: Rows
    response: str
    response_code: str
    offsets: list[Expression] = field(default_factory=list)  # written in the formula
    # The per-row arguments that were given, each with the column that it came from, if any.
    arguments: dict[str, str | None] = field(default_factory=dict)
    variables: dict[str, pd.Series] = field(default_factory=dict)  # those not in the matrix
    left_out: list[str] = field(default_factory=list)
    #: Whether the terms were coded for an intercept that the likelihood has no use for.
    absorbs_intercept: bool = False
    #: The user's frame, in which options may name columns. It is never saved.
    source: pd.DataFrame | None = field(default=None, metadata={"saved": False})

    def select(self, columns: Array) -> "Design":
        """The design of some columns, given by position or by a mask. They keep their order."""
        columns = np.unique(read_positions(columns, len(self.names), "columns"))
        if len(columns) == len(self.names):
            return self
        terms, term_of = np.unique(self.term_of[columns], return_inverse=True)
        term_names = [self.term_names[term] for term in terms]
        encoder, intercept = self.encoder.restricted(term_names), self.intercept
        if intercept:
            intercept = replace(intercept, position=int((columns < intercept.position).sum()))
        exog = self.exog[:, columns]
        return replace(
            self,
            exog=dense(exog),
            names=[self.names[j] for j in columns],
            term_names=term_names,
            term_of=term_of,
            intercept=intercept,
            encoder=encoder,
            variables=self._variables_of(encoder),
        )

    def _variables_of(self, encoder: ArrayEncoder | FormulaEncoder) -> dict[str, pd.Series]:
        expressions = [*getattr(encoder, "expressions", {}).values(), *self.offsets]
        needed = {name for expression in expressions for name in expression.variables}
        return {name: column for name, column in self.variables.items() if name in needed}

    def take(self, rows: Array) -> "Design":
        """The design of some rows. Its columns mean what they meant."""
        rows = read_positions(rows, len(self.rows.positions), "rows")
        variables = {k: v.iloc[rows].reset_index(drop=True) for k, v in self.variables.items()}
        return replace(self, exog=self.exog[rows], rows=self.rows.take(rows), variables=variables)

    def without_rows(self) -> "Design":
        empty = self.take(np.arange(0))
        variables = {name: column.astype(object) for name, column in empty.variables.items()}
        rows = replace(empty.rows, given=pd.RangeIndex(0))
        return replace(empty, rows=rows, variables=variables, source=None)

    @property
    def labels(self) -> list[str]:
        """The names of the columns, with the intercept in its place."""
        if not self.intercept:
            return list(self.names)
        place = self.intercept.position
        return [*self.names[:place], self.intercept.name, *self.names[place:]]

    def arrange(self, values: Array, power: int = -1) -> Array:
        """Reorder rows from the solvers' order, with the intercept first, into the user's.

        Coefficients scale with the power -1 of the constant column, and gradients with 1.
        """
        if not self.intercept:
            return values
        first = values[0] * self.intercept.value**power
        return np.insert(values[1:], self.intercept.position, first, axis=0)

    def unarrange(self, params: Array) -> Array:
        """Put the user's coefficients into the solvers' order."""
        if not self.intercept:
            return params
        place = self.intercept.position
        first = params[place : place + 1] * self.intercept.value
        return np.concatenate([first, np.delete(params, place, axis=0)])

    def with_constant(self, exog: Matrix) -> Matrix:
        """A matrix of these columns, with the intercept's column put in."""
        if not self.intercept:
            return exog
        place, ones = self.intercept.position, np.full((exog.shape[0], 1), self.intercept.value)
        stack = sparse.hstack if sparse.issparse(exog) else np.hstack
        return stack([exog[:, :place], ones, exog[:, place:]])

    def terms_of(self, columns: Array) -> list[str]:
        return [self.term_names[term] for term in np.unique(self.term_of[columns])]

    def term_starts(self) -> Array:
        """The first column of each term, and then the end."""
        return np.searchsorted(self.term_of, np.arange(len(self.term_names) + 1))

    def margins(self) -> dict[int, list[int]]:
        """For each interaction, the terms that it contains."""
        factors = self.encoder.factors(self.term_names)
        places = {frozenset(labels): term for term, labels in enumerate(factors)}
        margins = {}
        for term, labels in enumerate(factors):
            parts = (
                frozenset(c) for size in range(1, len(labels)) for c in combinations(labels, size)
            )
            if found := [places[part] for part in parts if part in places]:
                margins[term] = found
        return margins

    def find(self, names: Iterable[Any], option: str) -> Array:
        """The columns of some terms or columns, named in any way that a formula allows."""
        names = [str(name) for name in names]
        if not names:
            return np.arange(0)
        starts = self.term_starts()
        known: dict[Any, Any] = {name: [j] for j, name in enumerate(self.names)}
        for term, labels in enumerate(self.encoder.factors(self.term_names)):
            span = range(starts[term], starts[term + 1])
            known[self.term_names[term]] = known[frozenset(labels)] = span
        if self.intercept:
            known[self.intercept.name] = []
        found: list[int] = []
        for name in names:
            key = name if name in known else self._factors_in(name)
            if key not in known:
                raise ValueError(
                    f"{option} names {name!r}, which is not a term or a column of the model. "
                    f"Its terms are {listing(self.term_names)}."
                )
            found.extend(known[key])
        return np.unique(np.array(found, dtype=np.int64))

    def _factors_in(self, text: str) -> frozenset[str] | None:
        try:
            return frozenset(Expression.label_of(code) for code in tokenize(text) if code != ":")
        except ValueError:
            return None

    def formula(self, columns: Array) -> str | None:
        """A formula for these columns, if there is one."""
        names = [self.names[j] for j in columns]
        intercept = self.intercept is not None or self.absorbs_intercept
        terms = self.encoder.right_side(names, self.terms_of(columns), intercept)
        if terms is None:
            return None
        terms += [f"offset({offset.code})" for offset in self.offsets]
        return f"{self.response_code} ~ " + " + ".join(
            ([] if intercept else ["0"]) + terms or ["1"]
        )

    @property
    def is_formula(self) -> bool:
        """Whether patsy can build the columns again from `frame` and `right_side`."""
        if not isinstance(self.encoder, FormulaEncoder):
            return False
        expressions = self.encoder.expressions.values()
        columns = [self.variables.get(name) for e in expressions for name in e.variables]
        if any(column is None or column.hasnans for column in columns):
            return False
        return all(expression.suits_patsy(self.rows.are_all) for expression in expressions)

    def right_side(self) -> str:
        """The right-hand side of the whole design's formula, without offsets."""
        return str(
            replace(self, offsets=[], response_code="y").formula(np.arange(len(self.names)))
        )[4:]

    def column(self, values: Any, name: str) -> pd.Series:
        """One value for each row in use, from such values, or from a column of the data."""
        if isinstance(values, str):
            if self.source is None or values not in self.source.columns:
                raise ValueError(f"{name} names the column {values!r}, which the data lacks.")
            values = self.source[values]
        return self.rows.align(values, name)

    def frame(self) -> pd.DataFrame:
        """The variables that the columns were built from."""
        frame = pd.DataFrame(self.exog, columns=self.names, copy=True)
        return frame.assign(**self.variables).set_axis(self.rows.index)

    def encode(self, data: Any, columns: Array) -> Matrix:
        """Some columns, built from new data."""
        names = [self.names[j] for j in columns]
        matrix = self.encoder.encode(data, names, self.terms_of(columns))
        if not sparse.issparse(matrix):
            frames.check_finite(matrix, names)
        return matrix

    def argument_for(self, name: str, data: Any, given: Any, length: int) -> pd.Series | None:
        """A per-row argument for new data: as given, or from the column that training used."""
        frame = frames.as_frame(data) if frames.is_frame(data) else None
        source = given if isinstance(given, str) else self.arguments.get(name)
        if given is not None and not isinstance(given, str):
            rows = Rows.of(pd.RangeIndex(length), False) if frame is None else Rows.of(frame.index)
            return rows.spread(np.full(length, given) if np.ndim(given) == 0 else given, name)
        if frame is not None and source in frame.columns:
            return frame[source].reset_index(drop=True)
        if name in self.arguments or given is not None:
            column = f", or a column {source!r}" if source else ""
            raise ValueError(f"The {name} of the new rows is missing. Pass {name}={column}.")
        return None

    def offset_for(self, data: Any, length: int, offset: Any, exposure: Any) -> Array:
        """The whole offset of new rows."""
        total = np.zeros(length)
        for expression in self.offsets:
            rows, values = evaluate_complete(expression, frames.as_frame(data))
            total[rows] += values.data[:, 0]
            total[~rows] = np.nan
        if (column := self.argument_for("offset", data, offset, length)) is not None:
            total += frames.as_numbers(column, "offset")
        if (column := self.argument_for("exposure", data, exposure, length)) is not None:
            total += log_exposure(frames.as_numbers(column, "exposure"))
        return total

    def notes(self) -> list[str]:
        """What a summary says about the data that was not used, or perhaps should not be."""
        notes = self.rows.notes()
        numbering = [name for name in self.left_out if name.lower() in frames.ROW_LABELS]
        if idle := [name for name in self.left_out if name not in numbering]:
            notes.append(f"Left out as empty or constant: {listing(idle, most=30)}.")
        if numbering:
            notes.append(f"Left out as a row label: {listing(numbering)}.")
        if labels := [name for name in self.names if name.lower() in frames.ROW_LABELS]:
            notes.append(f"Used as a predictor, but named like a row label: {listing(labels)}.")
        return notes


def log_exposure(exposure: Array) -> Array:
    if (exposure <= 0).any():
        raise ValueError(f"exposure must be positive, but it has {np.nanmin(exposure):g}.")
    return np.log(exposure)
