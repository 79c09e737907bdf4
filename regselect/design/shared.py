"""One coding for several designs of the same terms, whose rows differ in their values."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._typing import Array, dense
from regselect.design import frames
from regselect.design.coding import Term, Values, build_matrix, code_term, columns_of, levels_of
from regselect.design.encoders import FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows
from regselect.design.schema import Schema


class Design(NamedTuple):
    schema: Schema
    exog: Predictors
    rows: Rows

    def variable(self, name: str) -> pd.Series:
        """A column of the data on the rows in use, even if the design left it out."""
        if name in self.rows.variables:
            return self.rows.variables[name]
        if name in self.schema.names:
            return pd.Series(dense(self.exog.values[:, [self.schema.names.index(name)]])[:, 0])
        if name not in self.schema.left_out + self.schema.absorbed or self.rows.source is None:
            raise ValueError(f"The models must have the same terms, but only some have {name!r}.")
        return frames.tidy(self.rows.column(name, name))


class Shared(NamedTuple):
    schema: Schema
    matrices: list[Predictors]
    #: For each variable, the share of its rows in which the designs differ.
    differing: Array
    notes: list[str]


def share_coding(designs: Sequence[Design]) -> Shared:
    """The designs with the same levels, and with transforms that have learnt from them all."""
    widest = max((design.schema for design in designs), key=lambda schema: len(schema.term_names))
    names = list(dict.fromkeys(chain(widest.term_names, *(d.schema.term_names for d in designs))))
    _check_terms(designs, names)
    terms: dict[str, Term] = {}
    expressions: dict[str, Expression] = {}
    for schema in [*(design.schema for design in designs), widest]:
        if isinstance(schema.encoder, FormulaEncoder):
            own = schema.encoder.restricted(schema.term_names)
            terms, expressions = terms | own.terms, expressions | own.expressions
    used = chain((n for n in names if n not in terms), *(e.variables for e in expressions.values()))
    columns = {name: _stacked([d.variable(name) for d in designs]) for name in dict.fromkeys(used)}
    count, rows = len(designs), designs[0].exog.rows
    shares = {name: _differing(column, count) for name, column in columns.items()}
    differing = np.array([*shares.values()])
    if not terms and all(design.schema.names == names for design in designs):
        return Shared(widest, [design.exog for design in designs], differing, [])

    values, notes = {}, []
    for code, expression in expressions.items():
        varies = any(shares[name] for name in expression.variables)
        expressions[code], value = _evaluate(expression, columns, count, rows, varies)
        values[code], said = _with_common_reference(value, expression.label, count)
        notes += said
    labels = {code: expression.label for code, expression in expressions.items()}
    coded = {n: code_term(t.factors, t.choices, values, labels) for n, t in terms.items()}
    blocks = [coded.get(name) or columns[name].to_numpy(float) for name in names]
    matrix = Predictors.of(build_matrix(blocks, values, count * rows))
    column_names, term_of = columns_of(names, coded)
    schema = replace(
        widest,
        names=column_names,
        term_names=names,
        term_of=term_of,
        encoder=FormulaEncoder(expressions, levels_of(values), coded),
        left_out=[name for name in widest.left_out if name not in names],
    )
    # A restriction may have taken single columns out of a term.
    removed = {name for term in terms.values() for name in term.columns}
    removed.difference_update(*(design.schema.names for design in designs))
    kept = np.flatnonzero([name not in removed for name in schema.names])
    schema = schema.select(kept)
    parts = (matrix.part(own, kept) for own in np.arange(count * rows).reshape(count, rows))
    matrices = [replace(part, precedence=schema.precedence()) for part in parts]
    return Shared(schema, matrices, differing, notes)


def _check_terms(designs: Sequence[Design], names: list[str]) -> None:
    """A design may lack a term only if it left out something as constant."""
    for schema, _, _ in designs:
        absent = set(names).difference(schema.term_names, schema.absorbed)
        idle = set(schema.left_out)
        if lacking := [n for n in absent if n not in idle and idle.isdisjoint(n.split(":"))]:
            raise ValueError(
                f"The models must have the same terms, but only some have {listing(lacking)}."
            )


def _stacked(parts: list[pd.Series]) -> pd.Series:
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        order = _merged([part.cat.categories.tolist() for part in parts])
        parts = [part.cat.set_categories(order) for part in parts]
    elif len({part.dtype.kind in "fiu" for part in parts}) > 1:
        raise ValueError(f"{parts[0].name!r} holds numbers in some frames, and levels in others.")
    return pd.concat(parts, ignore_index=True)


def _merged(orders: list[list[Hashable]]) -> list[Hashable]:
    """All the levels, in an order that agrees with each of some, or else as they come."""
    levels = list(dict.fromkeys(chain.from_iterable(orders)))
    graph: TopologicalSorter[Hashable] = TopologicalSorter({level: [] for level in levels})
    for earlier, later in chain.from_iterable(map(pairwise, orders)):
        graph.add(later, earlier)
    try:
        return list(graph.static_order())
    except CycleError:
        return levels


def _differing(column: pd.Series, count: int) -> float:
    codes = pd.factorize(column)[0].reshape(count, -1)
    return float((codes != codes[0]).any(axis=0).mean())


def _evaluate(
    expression: Expression, columns: dict[str, pd.Series], count: int, rows: int, varies: bool
) -> tuple[Expression, Values]:
    """A factor on all the designs' rows. It learns again only if its variables differ."""
    own, label = {name: columns[name] for name in expression.variables}, expression.label
    if not varies:
        result = expression.evaluate({name: column[:rows] for name, column in own.items()})
        value = Values.read(result, label, rows)
        return expression, replace(value, data=np.concatenate([value.data] * count))
    if expression.only_rows:
        raise ValueError(
            f"{label!r} depends on other rows, so the frames cannot share its coding. Compute the "
            "column in each frame, and name it in the formula."
        )
    expression = replace(expression, learned={})
    return expression, Values.read(expression.learn(own), label, count * rows)


def _with_common_reference(value: Values, label: str, count: int) -> tuple[Values, list[str]]:
    """A factor whose first level is in every design, and a note on the levels that are not."""
    if value.levels is None:
        return value, []
    size = len(value.levels)
    found = sum(np.bincount(own, minlength=size) > 0 for own in value.data.reshape(count, -1))
    notes = [
        f"The level {level!r} of {label} is absent from {count - times} of the {count} imputations."
        for level, times in zip(value.levels, np.asarray(found))
        if times < count
    ]
    if value.contrast is None and (first := int(np.argmax(found))):
        order = np.r_[first, :first, first + 1 : size]
        value = Values(np.argsort(order)[value.data], [value.levels[k] for k in order])
    return value, notes
