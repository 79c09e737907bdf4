"""What a formula or a matrix taught a model: its terms, and how to build them from new rows."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._typing import Array, Data, Matrix
from regselect.design import frames
from regselect.design.effects import Effect
from regselect.design.encoders import ArrayEncoder, FormulaEncoder, evaluate_complete
from regselect.design.expressions import Expression
from regselect.design.layout import Intercept, Layout
from regselect.design.parser import quote, tokenize
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows, read_positions


@dataclass
class Schema:
    """The columns of a model, whose terms are blocks of them. It holds no rows."""

    names: list[str]
    term_names: list[str]
    term_of: Array  # each column's term; a term's columns are adjacent
    intercept: Intercept | None
    encoder: ArrayEncoder | FormulaEncoder
    response: str
    response_code: str
    offsets: list[Expression] = field(default_factory=list)  # written in the formula
    # The per-row arguments that were given, each with the column that it came from, if any.
    arguments: dict[str, str | None] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    #: Whether the terms were coded for an intercept that the likelihood has no use for.
    absorbs_intercept: bool = False
    #: The columns of the data that came in through ``.`` alone. It is not saved.
    dotted: Collection[str] = ()
    effects: list[Effect] = field(default_factory=list)
    #: The columns that were left out as the effects explain them; or do, but for separated rows.
    absorbed: list[str] = field(default_factory=list)
    separating: list[str] = field(default_factory=list)
    strata: list[Expression] = field(default_factory=list)  # written in the formula

    def select(self, columns: Array) -> "Schema":
        """The schema of some columns, given in increasing order."""
        terms, term_of = np.unique(self.term_of[columns], return_inverse=True)
        names, term_names = [self.names[j] for j in columns], [self.term_names[t] for t in terms]
        encoder, intercept = self.encoder.restricted(term_names), self.intercept
        if intercept:
            intercept = replace(intercept, position=int((columns < intercept.position).sum()))
        chosen = replace(self, names=names, term_names=term_names, term_of=term_of)
        chosen.intercept, chosen.encoder = intercept, encoder
        return chosen

    @property
    def has_formula(self) -> bool:
        return isinstance(self.encoder, FormulaEncoder)

    @property
    def filled(self) -> list[str]:
        """The variables and transforms whose gaps were filled and marked."""
        labels = {expression.code: expression.label for expression in self.expressions}
        return [labels.get(code, code) for code in self.encoder.fills]

    def units(self) -> Array:
        """Each column's smallest unit of selection: itself, or its term if that has a marker."""
        if not self.encoder.fills:
            return np.arange(len(self.names))
        marked = self.encoder.marked()
        joined = np.array([name in marked for name in self.term_names], bool)[self.term_of]
        return np.cumsum(~joined | (np.diff(self.term_of, prepend=-1) > 0)) - 1

    def whole_units(self, columns: Array) -> Array:
        """Some columns in increasing order, with those that they cannot be parted from."""
        if not self.encoder.fills:
            return np.unique(columns)
        units = self.units()
        return np.flatnonzero(np.isin(units, units[columns]))

    @property
    def expressions(self) -> list[Expression]:
        return [*getattr(self.encoder, "expressions", {}).values(), *self.offsets, *self.strata]

    @property
    def variables(self) -> set[str]:
        """The columns of the data that code or factors are built from."""
        return {name for expression in self.expressions for name in expression.variables}

    def without_code(self) -> "Schema":
        """The terms alone, without the names that their code took from the caller."""
        if not isinstance(self.encoder, FormulaEncoder):
            return self
        bare = {k: replace(e, names={}, learned={}) for k, e in self.encoder.expressions.items()}
        return replace(self, encoder=replace(self.encoder, expressions=bare), offsets=[], strata=[])

    @property
    def labels(self) -> list[str]:
        return Layout(self.names, self.intercept).labels

    def with_constant(self, exog: Predictors) -> Matrix:
        """A matrix of these columns, with the intercept's column put in."""
        constant = self.intercept
        return exog.with_constant(constant.position, constant.value) if constant else exog.values

    def positions(self, columns: Data) -> Array:
        """Some columns in increasing order, from names, from positions or from a mask."""
        columns = [columns] if isinstance(columns, str) else columns
        if any(isinstance(name, str) for name in list(columns)[:1]):
            return self.find(columns, "The selection")
        return self.whole_units(read_positions(columns, len(self.names), "columns"))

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
        for term, labels in ((k, own) for k, own in enumerate(factors) if len(own) > 1):
            parts = (frozenset(c) for k in range(1, len(labels)) for c in combinations(labels, k))
            if found := [places[part] for part in parts if part in places]:
                margins[term] = found
        return margins

    def precedence(self) -> Array | None:
        """Each column's claim to stay if some are aliased: wide terms first, then as written.

        So a column that a factor spans gives way to it. No interaction outranks its margins.
        """
        if len(self.term_names) == len(self.names):
            return None
        widths = np.diff(self.term_starts())
        claims = widths.copy()
        for term, margins in self.margins().items():
            claims[term] = widths[[term, *margins]].min()
        return claims[self.term_of]

    def find(self, names: Iterable[object], option: str) -> Array:
        """The columns of some terms or columns, named in any way that a formula allows."""
        names = [str(name) for name in names]
        if not names:
            return np.arange(0)
        starts = self.term_starts()
        known: dict[object, Iterable[int]] = {name: [j] for j, name in enumerate(self.names)}
        for term, labels in enumerate(self.encoder.factors(self.term_names)):
            span = range(starts[term], starts[term + 1])
            known[self.term_names[term]] = known[frozenset(labels)] = span
        if self.intercept:
            known[self.intercept.name] = []
        found: list[int] = []
        for name in names:
            key = name if name in known else self._factors_in(name)
            if key not in known:
                raise ValueError(f"{option} names {name!r}, which {self._why_absent(name)}.")
            found.extend(known[key])
        return self.whole_units(np.array(found, dtype=np.int64))

    def _why_absent(self, name: str) -> str:
        columns = self.absorbed + self.separating
        if name in columns or name in (re.sub(r"\[.*?\]", "", column) for column in columns):
            return "the fixed effects absorb"
        if name not in self.left_out:
            terms = listing(self.term_names)
            return f"is not a term or a column of the model. Its terms are {terms}"
        if name.lower() in frames.ROW_LABELS:
            return "was left out as a row label"
        return "was left out as empty or constant on the rows in use"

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
        terms += [f"strata({', '.join(e.code for e in self.strata)})"] if self.strata else []
        terms = terms if intercept else ["0", *terms]
        effects = " + ".join(":".join(map(quote, effect.variables)) for effect in self.effects)
        return f"{self.response_code} ~ {' + '.join(terms) or '1'}" + (effects and f" | {effects}")

    def right_side(self) -> str | None:
        """The right-hand side of the formula of all the columns, without offsets."""
        formula = replace(self, offsets=[], response_code="y").formula(np.arange(len(self.names)))
        return formula and formula.removeprefix("y ~ ")

    def encode(self, data: Data, columns: Array) -> Matrix:
        """Some columns, built from new data."""
        names = [self.names[j] for j in columns]
        matrix = self.encoder.encode(data, names, self.terms_of(columns))
        frames.check_finite(Predictors.of(matrix).extremes(), names)
        return matrix

    def argument_for(self, name: str, data: Data, given: Data, length: int) -> pd.Series | None:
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

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets or self.arguments.keys() & {"offset", "exposure"})

    def offset_for(self, data: Data, length: int, offset: Data, exposure: Data) -> Array:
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
        notes = []
        numbering = [name for name in self.left_out if name.lower() in frames.ROW_LABELS]
        if idle := [name for name in self.left_out if name not in numbering]:
            notes.append(f"Left out as empty or constant: {listing(idle, most=30)}.")
        if self.filled:
            notes.append(f"Gaps were filled and marked in {listing(self.filled, 30)}.")
        if self.absorbed:
            notes.append(
                f"Left out as absorbed by the fixed effects: {listing(self.absorbed, 30)}."
            )
        if self.separating:
            notes.append(f"Left out as separating zero counts: {listing(self.separating, 30)}.")
        if numbering:
            notes.append(f"Left out as a row label: {listing(numbering)}.")
        if labels := [name for name in self.names if name.lower() in frames.ROW_LABELS]:
            notes.append(f"Used as a predictor, but named like a row label: {listing(labels)}.")
        return notes


def log_exposure(exposure: Array) -> Array:
    if (exposure <= 0).any():
        raise ValueError(f"exposure must be positive, but it has {np.nanmin(exposure):g}.")
    return np.log(exposure)
