"""A model's data from a response and a matrix or frame of predictors."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._checks import listing
from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Matrix
from regselect.design import frames
from regselect.design.coding import check_distinct
from regselect.design.encoders import ArrayEncoder, as_matrix
from regselect.design.from_formula import from_formula
from regselect.design.indicators import learn_fills, row_weights, with_markers
from regselect.design.layout import Intercept
from regselect.design.parser import quote
from regselect.design.rows import Rows
from regselect.design.sample import (
    Sample,
    constant_columns,
    distinct_names,
    gaps_in,
    gaps_in_matrix,
    read_arguments,
)
from regselect.design.schema import Schema
from regselect.design.status import revealing_status


@with_serial_blas
def from_arrays(
    endog: Data, exog: Data, arguments: Mapping[str, Data], intercept: bool, missing: str
) -> tuple[Schema, Matrix, Sample]:
    """Build the schema, the matrix and the sample.

    A constant column in ``exog`` is the intercept. Without ``intercept``, only one of ones is.
    """
    frame = frames.as_frame(exog) if frames.is_frame(exog) else None
    if frame is None:
        matrix = as_matrix(np.empty((len(endog), 0)) if exog is None else exog, "exog")
        labelled = isinstance(endog, pd.Series | pd.DataFrame) and len(endog) == matrix.shape[0]
        rows = Rows.of(endog.index if labelled else pd.RangeIndex(matrix.shape[0]), labelled)
        names = list(_numbered(matrix.shape[1]))
    else:
        rows, names = Rows.of(frame.index), frame.columns.tolist()
    response = _read_response(endog, rows)
    if frame is not None:
        if len(frames.numeric_columns(frame)) < len(names):
            return _from_mixed_frame(response, frame, arguments, intercept, missing)
        matrix = frames.numeric_block(frame, names)
    columns, sources = read_arguments(arguments, rows)
    if revealing := revealing_status(matrix, names, columns, rows):
        if frame is None:
            raise ValueError(
                f"The status can be read from {listing(revealing)} of exog, so that the event "
                "would predict itself. Take it out of exog."
            )
        rest = frame.drop(columns=revealing)
        schema, matrix, sample = from_arrays(endog, rest, arguments, intercept, missing)
        return schema, matrix, replace(sample, revealing=(*revealing, *sample.revealing))
    gaps, marks = _matrix_gaps(matrix, names, rows), missing == "indicator"
    gaps = ({} if marks else gaps) | gaps_in(response, rows) | gaps_in(columns, rows)
    rows = rows.complete(gaps, missing).weighted(columns)
    matrix = matrix if rows.are_all else matrix[rows.positions]

    encoder, constant, matrix = _without_constant(matrix, names, frame is not None, intercept)
    if (place := encoder.constant) is not None:
        names = encoder.inputs[:place] + encoder.inputs[place + 1 :]
    label, code = " + ".join(response), " + ".join(map(quote, response))
    schema = Schema(names, names, np.arange(len(names)), constant, encoder, label, code)
    if marks:
        encoder.fills = learn_fills(matrix, names, row_weights(columns, rows))
        schema, matrix = _marked(schema, matrix)
    taken = [frames.take(column, rows.positions) for column in response.values()]
    sample = Sample.gather(taken, columns, rows, np.zeros(len(rows)))
    return replace(schema, arguments=sources), matrix, sample


def _without_constant(
    matrix: Matrix, names: list[str], labelled: bool, intercept: bool
) -> tuple[ArrayEncoder, Intercept | None, Matrix]:
    """How the columns are read, the intercept, and the matrix less any column that it is."""
    place = _find_constant(matrix)
    if place is None or not (intercept or matrix[0, place] == 1):
        added = Intercept("Intercept" if "const" in names else "const") if intercept else None
        return ArrayEncoder(names, labelled, None), added, matrix
    if not labelled:
        names = [*names[:place], "const", *names[place:-1]]
    encoder = ArrayEncoder(names, labelled, place, needs_ones=not intercept)
    # The constant is usually first, and a slice is not copied.
    others = np.delete(np.arange(matrix.shape[1]), place) if place else slice(1, None)
    return encoder, Intercept(names[place], place, float(matrix[0, place])), matrix[:, others]


def _marked(schema: Schema, matrix: Matrix) -> tuple[Schema, Matrix]:
    """Each column that has a fill becomes a term of two: itself, and its marker."""
    fills, constant = schema.encoder.fills, schema.intercept
    matrix, names = with_markers(matrix, schema.names, fills)
    check_distinct(names, "columns")
    term_of = np.repeat(schema.term_of, [1 + (name in fills) for name in schema.names])
    if constant:
        constant = replace(constant, position=int((term_of < constant.position).sum()))
    return replace(schema, names=names, term_of=term_of, intercept=constant), matrix


@lru_cache(maxsize=2)
def _numbered(count: int) -> tuple[str, ...]:
    """Default names. Thousands cost a good part of a fit, and loops ask for the same ones."""
    return tuple([f"x{j}" for j in range(1, count + 1)])


def _read_response(endog: Data, rows: Rows) -> dict[str, pd.Series]:
    if np.ndim(endog) == 2:
        table = pd.DataFrame(endog)
        named = isinstance(endog, pd.DataFrame)
        table = table.set_axis(distinct_names(list(map(str, table.columns))), axis=1)
        parts = [table[k] if named else table[k].to_numpy() for k in table.columns]
    else:
        parts = [endog]
    response = {}
    for k, part in enumerate(parts, 1):
        column = rows.spread(part, "endog")
        default = "y" if len(parts) == 1 else f"y{k}"
        column.name = name = default if column.name in (None, "") else str(column.name)
        response[name] = frames.tidy(column)
    return response


def _from_mixed_frame(
    response: dict[str, pd.Series],
    frame: pd.DataFrame,
    arguments: Mapping[str, Data],
    intercept: bool,
    missing: str,
) -> tuple[Schema, Matrix, Sample]:
    """A frame with factors in it is read as ``y ~ .`` would read it."""
    if shared := response.keys() & set(frame.columns):
        raise ValueError(f"{shared.pop()!r} is both the response and a column of exog.")
    data = frame.assign(**{name: column.array for name, column in response.items()})
    formula = " + ".join(map(quote, response)) + (" ~ ." if intercept else " ~ 0 + .")
    return from_formula(formula, data, arguments, {}, missing=missing, intercept="const")


def _matrix_gaps(matrix: Matrix, names: list[str], rows: Rows) -> dict[str, Array]:
    if not sparse.issparse(matrix):
        return gaps_in_matrix(matrix, names, rows)
    suspects = np.flatnonzero(~np.isfinite(matrix.sum(axis=0)))
    gaps: dict[str, Array] = {}
    for j in suspects:
        gaps |= gaps_in_matrix(matrix[:, [j]].toarray(), [names[j]], rows)
    return gaps


def _find_constant(matrix: Matrix) -> int | None:
    """The first column that is constant and not zero, with ones preferred."""
    if sparse.issparse(matrix):
        candidates = np.flatnonzero(np.diff(sparse.csc_array(matrix).indptr) == matrix.shape[0])
        dense = matrix[:, candidates].toarray()
    else:
        candidates, dense = np.arange(matrix.shape[1]), matrix
    found = np.flatnonzero(constant_columns(dense) & (dense[0] != 0))
    return int(candidates[found[np.argmax(dense[0, found] == 1)]]) if found.size else None
