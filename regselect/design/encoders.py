"""From new data to the columns of a design."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._checks import listing
from regselect._typing import Array, Data, Matrix, dense
from regselect.design import frames
from regselect.design.coding import (
    Term,
    Values,
    build_matrix,
    choose_contrasts,
    missing_rows,
    pick_rows,
)
from regselect.design.expressions import Expression
from regselect.design.indicators import Fill, with_markers
from regselect.design.parser import quote
from regselect.design.predictors import Predictors, is_better_sparse


def as_matrix(data: Data, name: str) -> Matrix:
    """A two-dimensional float array, dense or sparse, copied only if it has to be."""
    if sparse.issparse(data):
        matrix = sparse.csc_array(data, dtype=float, copy=True)
        matrix.sum_duplicates()
        return matrix
    values = data.astype(float).filled(np.nan) if np.ma.is_masked(data) else np.asarray(data)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not {values.ndim}.")
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    if values.dtype.kind not in "fiub":
        columns = [frames.as_numbers(v, f"{name}[:, {j}]") for j, v in enumerate(values.T)]
        values = np.column_stack(columns)
    return values.astype(float, copy=False)


def named_rows(data: Data) -> pd.DataFrame:
    """The new rows of a formula's model."""
    if not frames.is_frame(data):
        raise TypeError("This model reads its variables by name. Pass a data frame.")
    return frames.as_frame(data)


def require(frame: pd.DataFrame, names: Iterable[str]) -> None:
    if absent := [name for name in dict.fromkeys(names) if name not in frame.columns]:
        hints = "".join(frames.index_hint(name, frame) for name in absent)
        raise ValueError(f"The new data lacks these columns: {listing(absent)}.{hints}")


def evaluate_complete(
    expression: Expression, frame: pd.DataFrame, levels: list[Hashable] | None = None
) -> tuple[Array, Values]:
    """The new rows for which a factor has a value, and those values."""
    require(frame, expression.variables)
    label, complete = expression.label, np.zeros(len(frame), dtype=bool)
    if len(frame):
        result = expression.evaluate({k: frames.tidy(frame[k]) for k in expression.variables})
        complete = ~missing_rows(result, label, len(frame))
    if not complete.any():
        return complete, Values(np.empty((0, 1)))
    kept = np.flatnonzero(complete)
    values = Values.read(pick_rows(result, label, kept), label, len(kept), levels)
    if levels is None and values.levels is not None:
        raise ValueError(f"{label!r} must hold numbers, but has {values.levels[0]!r}.")
    return complete, values


def _check_ones(values: Array, name: str) -> None:
    if (values != 1).any():
        raise ValueError(
            f"{name!r} was all ones, so it is the intercept, but the new rows have other values. "
            "To make it a predictor, write a formula that starts with '0 +'."
        )


def _with_gaps(matrix: Matrix, gaps: Array) -> Matrix:
    """A matrix with NaN in some rows. In a sparse one, only the first column holds them."""
    if not is_better_sparse(len(gaps), matrix.shape[1], matrix.size):
        matrix = dense(matrix)
        matrix[gaps] = np.nan
        return matrix
    if not (rows := np.flatnonzero(gaps)).size:
        return matrix
    return matrix + sparse.csc_array((np.full(len(rows), np.nan), (rows, 0 * rows)), matrix.shape)


@dataclass
class ArrayEncoder:
    """Columns that were given as they are. ``inputs`` names them, with any constant."""

    inputs: list[str]
    labelled: bool
    constant: int | None
    #: Whether the constant is the user's own column of ones, in a model with no other intercept.
    needs_ones: bool = field(default=False, kw_only=True)
    fills: dict[str, Fill] = field(default_factory=dict, kw_only=True)

    def encode(self, data: Data, names: list[str], terms: list[str]) -> Matrix:
        """The columns called ``names``, which belong to ``terms``."""
        if not self.fills:
            return self._read(data, names)
        matrix, built = with_markers(self._read(data, terms), terms, self.fills)
        return matrix[:, pd.Index(built).get_indexer(pd.Index(names))]

    def _read(self, data: Data, names: list[str]) -> Matrix:
        if frames.is_frame(data):
            frame = frames.as_frame(data)
            if self.labelled or set(names) <= set(frame.columns):
                require(frame, names)
                if self.needs_ones and (name := self.inputs[self.constant or 0]) in frame:
                    _check_ones(frames.as_numbers(frame[name], name), name)
                return frames.numeric_block(frame, names)
            data = frame.to_numpy()
        matrix, inputs = as_matrix(data, "exog"), self.inputs
        slopes = [name for j, name in enumerate(inputs) if j != self.constant]
        if np.ndim(data) == 1 and len(slopes) > 1:
            matrix = matrix.T
        if matrix.shape[1] == len(slopes):
            inputs = slopes
        elif matrix.shape[1] == len(inputs) + 1 and (matrix[:, [0]] != 1).sum() == 0:
            inputs = ["", *inputs]
        elif matrix.shape[1] != len(inputs):
            raise ValueError(f"exog has {matrix.shape[1]} columns; the model has {len(inputs)}.")
        places = {name: j for j, name in enumerate(inputs)}
        if self.needs_ones and (name := self.inputs[self.constant or 0]) in places:
            _check_ones(dense(matrix[:, [places[name]]]), name)
        return matrix if names == inputs else matrix[:, [places[name] for name in names]]

    def restricted(self, terms: list[str]) -> "ArrayEncoder":
        if not self.fills:
            return self
        return replace(self, fills={name: self.fills[name] for name in terms if name in self.fills})

    def marked(self) -> set[str]:
        return set(self.fills)

    def factors(self, terms: list[str]) -> list[tuple[str, ...]]:
        return [(term,) for term in terms]

    def has_contrast(self, term: str) -> bool:
        return False

    def right_side(self, names: list[str], terms: list[str], intercept: bool) -> list[str] | None:
        return [quote(name) for name in terms]


@dataclass
class FormulaEncoder:
    """Columns that are built from terms. A term that it does not list is a numeric column."""

    expressions: dict[str, Expression]
    levels: dict[str, list[Hashable]]
    terms: dict[str, Term]
    fills: dict[str, Fill] = field(default_factory=dict)

    def encode(self, data: Data, names: list[str], terms: list[str]) -> Matrix:
        """The columns called ``names``, which belong to ``terms``. Incomplete rows are NaN."""
        frame, used = named_rows(data), self.restricted(terms)
        plain = [term for term in terms if term not in self.terms]
        require(frame, plain + [name for e in used.expressions.values() for name in e.variables])
        numeric = (e for code, e in used.expressions.items() if code not in used.levels)
        plain += [e.label for e in numeric if e.is_column and e.code not in used.fills]
        block = frames.numeric_block(frame, plain := list(dict.fromkeys(plain)))
        if names == plain:
            return block
        values = {quote(name): Values(block[:, j : j + 1]) for j, name in enumerate(plain)}
        complete = np.ones(len(frame), dtype=bool)
        for code in used.expressions.keys() - values.keys():
            rows, value = evaluate_complete(used.expressions[code], frame, used.levels.get(code))
            if fill := used.fills.get(code):
                values[code] = fill.apply(value, rows, used.levels.get(code))
                for name in fill.complete:
                    complete &= rows | ~frames.missing(frames.tidy(frame[name]))
                continue
            filled = np.zeros((len(frame), *value.data.shape[1:]), value.data.dtype)
            filled[rows] = value.data
            values[code], complete = replace(value, data=filled), complete & rows
        complete &= ~np.isnan(block).any(axis=1)
        if not complete.any():
            return _with_gaps(sparse.csc_array((len(frame), len(names))), ~complete)
        coded = self._coded(terms)
        built = pd.Index([name for term in coded for name in term.columns])
        matrix = Predictors.of(build_matrix([*coded], values, len(frame))).values
        if built.tolist() != names:
            matrix = matrix[:, built.get_indexer(pd.Index(names))]
        return _with_gaps(matrix, ~complete)

    def _coded(self, terms: list[str]) -> list[Term]:
        return [self.terms.get(name) or Term.of_column(name) for name in terms]

    def restricted(self, terms: list[str]) -> "FormulaEncoder":
        """An encoder of some terms alone."""
        kept = {name: self.terms[name] for name in terms if name in self.terms}
        expressions = {c: self.expressions[c] for term in kept.values() for c in term.factors}
        levels = {code: found for code, found in self.levels.items() if code in expressions}
        fills = {code: fill for code, fill in self.fills.items() if code in expressions}
        return FormulaEncoder(expressions, levels, kept, fills)

    def marked(self) -> set[str]:
        """The terms that have a column which marks the gaps of a number."""
        numbers = self.fills.keys() - self.levels.keys()
        return {name for name, term in self.terms.items() if numbers.intersection(term.factors)}

    def factors(self, terms: list[str]) -> list[tuple[str, ...]]:
        """The labels of each term's factors."""
        return [
            tuple(self.expressions[code].label for code in self.terms[name].factors)
            if name in self.terms
            else (name,)
            for name in terms
        ]

    def has_contrast(self, term: str) -> bool:
        return term in self.terms and any(code in self.levels for code in self.terms[term].factors)

    def right_side(self, names: list[str], terms: list[str], intercept: bool) -> list[str] | None:
        """The code of each term, if a formula of these terms gives just these columns."""
        used = self._coded(terms)
        if sum(len(term.columns) for term in used) != len(names):
            return None
        chosen = choose_contrasts((term.factors for term in used), self.levels, intercept)
        if any(term.choices != chosen[term.factors] for term in used):
            return None
        return [":".join(term.factors) for term in used]
