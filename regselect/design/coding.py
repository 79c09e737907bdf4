"""Terms as blocks of columns, in patsy's order, with its contrasts and its names."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain, product, starmap
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.categorical import C
from patsy.redundancy import pick_contrasts_for_term
from scipy import sparse

from regselect._checks import listing
from regselect._typing import Array, Matrix, dense
from regselect.design import frames
from regselect.design.compressed import Block, Built, Coded, Numeric, side_by_side
from regselect.design.contrasts import contrast_of
from regselect.design.operations import gaps_of
from regselect.design.parser import TermCodes, quote
from regselect.design.predictors import check_entries, is_better_sparse

#: The most levels that a factor may have, and the most columns that a formula may make.
MAX_LEVELS = MAX_WIDTH = 10**6
#: What ends the name of a column that marks the gaps of a number.
MARKER = "[missing]"
_UNSEEN = (
    "Recode such values, or set them to NaN: their rows are then predicted as NaN, unless "
    "missing='indicator' has filled that factor's gaps."
)


def _unboxed(value: Any, label: str, rows: int) -> Any:
    """What a factor's code returned, without any ``C()``. It must have a value for each row."""
    data = value.data if is_declared(value) else value
    is_vector = len(data) == rows if isinstance(data, list | range) else hasattr(data, "shape")
    if not is_vector or np.shape(data)[:1] != (rows,) or np.ndim(data) > 2:
        raise ValueError(f"{label!r} must give one value for each of the {rows} rows.")
    return data


def missing_rows(value: Any, label: str, rows: int) -> Array:
    """The rows for which a factor's code gave no value."""
    data = _unboxed(value, label, rows)
    return frames.missing(data) if isinstance(data, pd.Series) else gaps_of(data)


def pick_rows(value: Any, label: str, positions: Array | slice) -> Any:
    """What a factor's code returned, on some of the rows."""
    if is_declared(value):
        return C(pick_rows(value.data, label, positions), value.contrast, value.levels)
    if np.ndim(value) == 2:
        return np.array(np.asarray(value)[positions])
    picked = frames.take(pd.Series(value, copy=False), positions)
    picked.name = label
    return picked


def is_declared(value: Any) -> bool:
    """Whether a value came from ``C()``."""
    return not isinstance(value, pd.Series | pd.DataFrame) and hasattr(value, "contrast")


@dataclass
class Values:
    """An evaluated factor: a matrix of numbers, or codes into ``levels``."""

    data: Array
    levels: list[Any] | None = None
    contrast: Any = None
    #: Whether the last column marks the rows in which the others were filled.
    marked: bool = False

    @classmethod
    def read(cls, value: Any, label: str, rows: int, levels: list[Any] | None = None) -> "Values":
        """Interpret what a factor's code returned. Known ``levels`` come from the training rows."""
        declared, data = is_declared(value), _unboxed(value, label, rows)
        if np.ndim(data) == 2:
            return cls(np.column_stack([frames.as_numbers(v, label) for v in np.asarray(data).T]))
        column = data if getattr(data, "name", None) == label else pd.Series(data, name=label)
        if levels is not None:
            codes, found = pd.factorize(column)
            return cls(frames.recode(codes, found.tolist(), levels, label, _UNSEEN), levels)
        if not declared and column.dtype.kind in "fiu":
            return cls(column.to_numpy(dtype=float, na_value=np.nan)[:, None])
        if column.dtype.kind in "cmM" and not declared:
            raise ValueError(f"{label!r} must give real numbers or levels, not {column.dtype}.")
        try:
            codes, levels = frames.factorize(column, value.levels if declared else None)
        except TypeError as error:
            raise ValueError(f"The levels of {label!r} could not be read: {error}") from error
        return cls.coded(codes, levels, label, value.contrast if declared else None)

    @classmethod
    def of_taken(cls, column: pd.Series, label: str) -> "Values":
        """`read` a column from `frames.take`, whose categories are known to occur."""
        if not isinstance(factor := column.array, pd.Categorical):
            return cls.read(column, label, len(column))
        return cls.coded(factor.codes, factor.categories.tolist(), label)

    @classmethod
    def coded(cls, codes: Array, levels: list[Any], label: str, contrast: Any = None) -> "Values":
        if len(levels) > MAX_LEVELS:
            raise ValueError(f"{label!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}.")
        return cls(codes, levels, contrast)


@dataclass
class Term:
    """A block of columns. Each of its parts multiplies some factors, with a contrast or none."""

    name: str
    factors: TermCodes
    parts: list[dict[str, Matrix | None]]
    columns: list[str]

    @classmethod
    def of_column(cls, name: str) -> "Term":
        """A numeric column as it stands."""
        code = quote(name)
        return cls(name, (code,), [{code: None}], [name])

    @property
    def choices(self) -> list[dict[str, bool]]:
        """For each part, whether each factor with levels keeps them all."""
        return [
            {code: m.shape[0] == m.shape[1] for code, m in part.items() if m is not None}
            for part in self.parts
        ]

    def build(self, values: Mapping[str, Values]) -> Array:
        blocks = []
        for part in self.parts:
            coded = (_dense_rows(values[code].data, contrast) for code, contrast in part.items())
            blocks.append(reduce(_row_products, coded))
        return np.hstack(blocks)

    def blocks(self, values: Mapping[str, Values]) -> list[Block]:
        """The sparse columns of each part, straight from the codes."""
        parts = ([(values[code].data, m) for code, m in part.items()] for part in self.parts)
        return [*chain.from_iterable(map(_blocks, parts))]

    def stored(self, values: Mapping[str, Values]) -> float:
        """About how many entries of a row are not zero."""
        widths = ([_stored(values[c].data, m) for c, m in part.items()] for part in self.parts)
        return sum(map(prod, widths))


def _blocks(factors: list[tuple[Array, Matrix | None]]) -> list[Block]:
    if len(factors) > 1:
        return [Built(reduce(_sparse_row_products, starmap(_sparse_rows, factors)))]
    data, contrast = factors[0]
    if contrast is None:
        return [*map(Numeric, data.T)]
    return [Coded(data, sparse.csr_array(contrast))]


def _dense_rows(data: Array, contrast: Matrix | None) -> Array:
    return data if contrast is None else dense(contrast[data])


def _sparse_rows(data: Array, contrast: Matrix | None) -> Matrix:
    if contrast is None:
        return sparse.csr_array(data)
    levels = sparse.csr_array(contrast)
    if not levels.nnz or np.diff(levels.indptr).max() > 1:
        return levels[data]
    # With one entry for each level, if only a zero, the rows are plain look-ups.
    columns = levels.indices[np.minimum(levels.indptr[:-1], levels.nnz - 1)].astype(np.int32)
    starts = np.arange(len(data) + 1, dtype=np.int32)
    parts = levels.sum(axis=1).take(data), columns.take(data), starts
    return sparse.csr_array(parts, shape=(len(data), levels.shape[1]))


def _stored(data: Array, contrast: Matrix | None) -> float:
    if contrast is None:
        return float(data.shape[1])
    probe = data[:: len(data) // 10_007 + 1]
    return float((contrast != 0).sum(axis=1).take(probe).mean())


def _row_products(left: Array, right: Array) -> Array:
    """Every product of a left and a right column, with the left varying fastest."""
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def _sparse_row_products(left: Matrix, right: Matrix) -> Matrix:
    """The same for compressed rows: each entry on the right takes a copy of its row on the left."""
    copies = left[np.repeat(np.arange(left.shape[0]), np.diff(right.indptr))]
    counts = np.diff(copies.indptr)
    columns = copies.indices + np.repeat(right.indices, counts) * left.shape[1]
    parts = copies.data * np.repeat(right.data, counts), columns, copies.indptr[right.indptr]
    return sparse.csr_array(parts, shape=(left.shape[0], left.shape[1] * right.shape[1]))


def build_matrix(terms: list[Term | Array], values: Mapping[str, Values], rows: int) -> Matrix:
    """Some terms and plain columns side by side: `Packed` if that is large and mostly zeros."""
    coded = [term for term in terms if isinstance(term, Term)]
    width = len(terms) + sum(len(term.columns) - 1 for term in coded)
    per_row = 0.0
    if is_better_sparse(rows, width, stored=0):  # Only then are the entries worth counting.
        per_row = len(terms) + sum(term.stored(values) - 1 for term in coded)
    if is_better_sparse(rows, width, rows * per_row):
        check_entries(rows, per_row)
        blocks = (t.blocks(values) if isinstance(t, Term) else [Numeric(t)] for t in terms)
        return side_by_side([*chain.from_iterable(blocks)], rows)
    check_entries(rows, width if coded else 0)
    matrix, start = np.empty((rows, width), order="F"), 0
    for term in terms:
        part = term.build(values) if isinstance(term, Term) else term[:, None]
        matrix[:, start : start + part.shape[1]], start = part, start + part.shape[1]
    return matrix


def order_terms(terms: list[TermCodes], categorical: Collection[str]) -> list[TermCodes]:
    """patsy's order: by their numeric factors, those with none first, and then by degree."""
    if not categorical:
        return terms
    first = {frozenset[str](): 0}
    keys = [
        (first.setdefault(frozenset(term).difference(categorical), len(first)), len(term), k)
        for k, term in enumerate(terms)
    ]
    return [terms[k] for _, _, k in sorted(keys)]


def choose_contrasts(
    terms: Iterable[TermCodes], categorical: Collection[str], intercept: bool
) -> dict[TermCodes, list[dict[str, bool]]]:
    """For each part of each of some ordered terms, whether a factor keeps all its levels."""
    if not categorical:
        return {term: [{}] for term in terms}
    spanned: defaultdict[frozenset[str], set[Any]] = defaultdict(set)
    chosen = {}
    for term in [(), *terms] if intercept else terms:
        numeric = frozenset(term).difference(categorical)
        chosen[term] = pick_contrasts_for_term(patsy.Term(term), numeric, spanned[numeric])
    chosen.pop((), None)
    return chosen


def count_columns(
    chosen: Mapping[TermCodes, list[dict[str, bool]]], values: Mapping[str, Values]
) -> int:
    """The columns that some terms have under the usual contrasts, found without building any."""

    def width(code: str, choice: dict[str, bool]) -> int:
        if (levels := values[code].levels) is None:
            return int(values[code].data.shape[1])
        return len(levels) - (not choice[code]) if code in choice else 1

    parts = ((term, choice) for term, choices in chosen.items() for choice in choices)
    return sum(prod(width(code, choice) for code in term) for term, choice in parts)


def code_term(
    term: TermCodes,
    choices: list[dict[str, bool]],
    values: Mapping[str, Values],
    labels: Mapping[str, str],
) -> Term:
    """Work out a term's contrasts and the names of its columns."""
    name = ":".join(labels[code] for code in term)
    parts, columns = [], []
    for choice in choices:
        part: dict[str, Matrix | None] = {}
        names = []
        for code in term:
            value = values[code]
            if value.levels is None:
                part[code], width = None, value.data.shape[1] - value.marked
                suffixes = [f"[{j}]" for j in range(width)] if width > 1 else [""]
                suffixes += [MARKER] * value.marked
            elif code in choice:
                full, label = choice[code], labels[code]
                part[code], suffixes = contrast_of(value.contrast, value.levels, full, label)
            else:
                continue
            names.append([labels[code] + suffix for suffix in suffixes])
        parts.append(part)
        columns += [":".join(reversed(pieces)) for pieces in product(*reversed(names))]
    return Term(name, term, parts, columns)


def columns_of(terms: list[str], coded: Mapping[str, Term]) -> tuple[list[str], Array]:
    """The names of some terms' columns, and each one's term. One not ``coded`` is one column."""
    columns = [coded[name].columns if name in coded else (name,) for name in terms]
    term_of = np.repeat(np.arange(len(columns)), np.fromiter(map(len, columns), int))
    return list(chain.from_iterable(columns)), term_of


def levels_of(values: Mapping[str, Values]) -> dict[str, list[Any]]:
    return {code: value.levels for code, value in values.items() if value.levels is not None}


def check_distinct(names: list[str], kind: str) -> None:
    if len(set(names)) < len(names):
        repeated = listing(name for name, count in Counter(names).items() if count > 1)
        raise ValueError(f"Two {kind} of the design would be called {repeated}. Rename one.")


def check_width(columns: int) -> None:
    if columns > MAX_WIDTH:
        raise ValueError(
            f"The formula makes {columns:,} columns, and the limit is {MAX_WIDTH:,}. "
            "Use fewer terms or levels."
        )


def linear_constraint(hypothesis: Any, names: list[str]) -> tuple[Array, Array]:
    """The matrix and the right-hand side of a hypothesis such as ``"a = 2 * b"``."""
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(hypothesis)
    except patsy.PatsyError as error:
        raise ValueError(f"The hypothesis could not be read: {error}") from error
    return constraint.coefs, constraint.constants[:, 0]
