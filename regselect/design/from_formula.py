"""A model's data from a formula and a frame."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Matrix
from regselect.design import frames, misread
from regselect.design.coding import (
    Term,
    Values,
    build_matrix,
    check_distinct,
    check_width,
    choose_contrasts,
    code_term,
    columns_of,
    count_columns,
    is_declared,
    levels_of,
    missing_rows,
    order_terms,
    pick_rows,
)
from regselect.design.effects import Effect, first_labels
from regselect.design.encoders import FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.formula import Formula, Named
from regselect.design.indicators import Fill, row_weights, with_gap_level
from regselect.design.layout import Intercept
from regselect.design.predictors import Predictors
from regselect.design.sample import Sample, constant_columns, gaps_in, gaps_in_matrix
from regselect.design.schema import Schema
from regselect.design.status import as_codes, revealing_status
from regselect.effects.levels import Effects


def from_formula(
    text: str,
    frame: pd.DataFrame,
    arguments: Named,
    visible: Named,
    subset: Data = None,
    missing: str = "drop",
    intercept: str = "Intercept",
    specials: Mapping[str, str] | None = None,
) -> tuple[Schema, Predictors, Sample]:
    """Build the schema, the matrix and the sample. The code may use the ``visible`` names."""
    formula = Formula(text, frame, arguments, visible, subset, specials)
    return Builder(formula, missing).build(intercept)


class Builder:
    """The stages from a formula to a matrix. Plain numeric columns go through as one block."""

    def __init__(self, formula: Formula, missing: str) -> None:
        self.formula, self.rows, self.missing = formula, formula.rows, missing
        #: Whether the gaps of predictors are filled and marked, and so cost no rows.
        self.marks_gaps = missing == "indicator"
        self.revealing: list[str] = []
        self.fills: dict[str, Fill] = {}

    @with_serial_blas
    def build(self, intercept: str = "Intercept") -> tuple[Schema, Predictors, Sample]:
        """Run every stage. Any intercept gets the name given."""
        self.read_columns()
        self.leave_out_status()
        results = self.run_code()
        self.drop_incomplete(results)
        with self.rows.blaming_gaps():
            self.read_values(results)
            del results  # Its rows are freed before the matrix is built.
            self.check_computed_factors()
            self.leave_out_constants()
            effects = self.code_effects()
            sample = replace(self.sample(), revealing=tuple(self.revealing), effects=effects)
            return *self.design(Intercept(intercept)), sample

    def read_columns(self) -> None:
        """Fetch the columns, refuse the faulty, and take the idle out of the dot."""
        formula = self.formula
        self.block_names = list(formula.plain.values())
        self.places = {name: j for j, name in enumerate(self.block_names)}
        self.block = frames.numeric_block(formula.frame, self.block_names)
        self.block_gaps = gaps_in_matrix(self.block, self.block_names, self.rows)
        names = dict.fromkeys(name for e in formula.computed().values() for name in e.variables)
        self.columns = {name: frames.tidy(formula.frame[name]) for name in names}
        gaps = {**self.block_gaps, **gaps_in(self.columns, self.rows)}
        formula.leave_out([name for name, mask in gaps.items() if self.is_idle(name, mask)])
        for code, name in list(formula.plain.items()) if self.marks_gaps else ():
            if name in self.block_gaps:  # With its marker, it is no longer one plain column.
                formula.expressions[code] = Expression.of_column(formula.plain.pop(code))
                self.columns[name] = pd.Series(self.block[:, self.places[name]], name=name)
        for code, expression in formula.expressions.items():
            if expression.is_column:
                name, dotted = expression.label, code in formula.dotted
                misread.check_factor(self.columns[name], self.rows.positions, name, dotted)

    def leave_out_status(self) -> None:
        """Take out of the dot whatever gives the status away, before its gaps cost any rows."""
        formula = self.formula
        if "status" in formula.arguments:
            factors = {name: self.columns[name] for name in self.columns if name in formula.unnamed}
            for matrix, names in (self.block, self.block_names), (as_codes(factors), [*factors]):
                found = revealing_status(matrix, names, formula.arguments, self.rows)
                self.revealing += [name for name in found if name in formula.unnamed]
            formula.leave_out(self.revealing)

    def is_idle(self, name: str, gaps: Array) -> bool:
        """Whether a column has gaps and at most one value, so that it would only cost rows."""
        if not gaps.any():
            return False
        if name in self.block_gaps:
            values, most = self.block[:, self.places[name]], int(self.formula.has_intercept)
        else:
            values, most = self.columns[name].to_numpy(), 1
        distinct = len(pd.unique(values[self.rows.positions[~gaps]]))
        return distinct <= (0 if self.marks_gaps else most)

    def run_code(self) -> dict[str, Data]:
        """What each expression gives on all the rows. Those with the same code share one run."""
        formula = self.formula
        computed = formula.computed()
        formula.offsets = [computed[e.code] for e in formula.offsets]
        formula.expressions = {code: computed[code] for code in formula.expressions}
        if not len(self.rows):
            raise ValueError("No rows are left: the data is empty, or the subset is.")
        return {code: e.learn(self.columns) for code, e in computed.items()}

    def is_fillable(self, code: str) -> bool:
        """Whether an expression's gaps are filled. A response's or an offset's never are."""
        essential = chain(self.formula.response, self.formula.offsets)
        return self.marks_gaps and all(e.code != code for e in essential)

    def drop_incomplete(self, results: Named) -> None:
        """Drop the rows that lack a value, or have no weight."""
        formula, left_out = self.formula, set(self.formula.left_out)
        gaps = {} if self.marks_gaps else self.block_gaps
        gaps = {name: mask for name, mask in gaps.items() if name not in left_out}
        needed = [*formula.response, *formula.offsets]
        for expression in needed if self.marks_gaps else formula.computed().values():
            for name, mask in self.gaps_by_cause(expression, results[expression.code]).items():
                gaps[name] = gaps[name] | mask if name in gaps else mask
        self.grouping = {n: frames.tidy(formula.frame[n]) for n in chain(*formula.absorbed)}
        gaps |= gaps_in(formula.arguments, self.rows) | gaps_in(self.grouping, self.rows)
        self.rows = self.rows.complete(gaps, self.missing).weighted(formula.arguments)

    def read_values(self, results: Named) -> None:
        """Keep the rows in use of each column and result, as numbers or as levels."""
        kept, count = self.rows.chosen, len(self.rows)
        self.variables = {name: frames.take(column, kept) for name, column in self.columns.items()}
        self.results, self.values = {}, {}
        for code, e in self.formula.computed().items():
            if self.is_fillable(code) and self.fill(e, results[code]):
                continue
            if e.is_column:
                self.results[code] = self.variables[e.label]
                if code in self.formula.expressions:
                    self.values[code] = Values.of_taken(self.results[code], e.label)
            else:
                self.results[code] = pick_rows(results[code], e.label, kept)
                self.values[code] = Values.read(self.results[code], e.label, count)
        if not self.rows.are_all:
            self.block = self.block[self.rows.positions]

    def fill(self, expression: Expression, result: Data) -> bool:
        """Fill and mark a factor's gaps, if the rows in use have any."""
        code, label, positions = expression.code, expression.label, self.rows.positions
        present = ~missing_rows(result, label, len(self.formula.frame))[positions]
        if present.all():
            return False
        if not present.any():
            raise ValueError(f"{label!r} has no value in any row that is used. Leave it out.")
        self.results[code] = pick_rows(result, label, positions[present])
        value = Values.read(self.results[code], label, int(present.sum()))
        whole = (n for n in expression.variables if not frames.missing(self.variables[n]).any())
        weights = row_weights(self.formula.arguments, self.rows)[present]
        self.fills[code] = fill = Fill.learn(value, weights, tuple(whole))
        self.values[code] = fill.apply(value, present, with_gap_level(value.levels))
        return True

    def gaps_by_cause(self, expression: Expression, result: Data) -> dict[str, Array]:
        """A factor's missing rows, under the name of the variable that is missing, if one is."""
        lost = missing_rows(result, expression.label, len(self.formula.frame))[self.rows.chosen]
        if expression.is_column or not lost.any():
            return {expression.label: lost}
        own = gaps_in({name: self.columns[name] for name in expression.variables}, self.rows)
        others = lost & ~np.any([*own.values()], axis=0)
        return {name: mask & lost for name, mask in own.items()} | {expression.label: others}

    def check_computed_factors(self) -> None:
        """Refuse code that passes numbers on as text, unless it is inside ``C()``."""
        for code, expression in self.formula.expressions.items():
            if expression.is_column or getattr(self.results[code], "dtype", None) == "category":
                continue
            levels, declared = self.values[code].levels, is_declared(self.results[code])
            from_text = any(self.columns[name].dtype == object for name in expression.variables)
            if levels and from_text and not declared:
                misread.check_not_numbers(pd.Series(levels), expression.label)

    def leave_out_constants(self) -> None:
        """Take out of the dot the columns that have one value on the rows in use."""
        formula = self.formula
        flat = [self.block_names[j] for j in np.flatnonzero(constant_columns(self.block))]
        for code, value in self.values.items():
            if code in formula.expressions and value.levels is not None and len(value.levels) == 1:
                flat.append(formula.expressions[code].label)
        if not formula.has_intercept:  # A constant number is then a predictor like any other.
            flat = [name for name in flat if name not in self.places]
        formula.leave_out(flat)

    def code_effects(self) -> Effects | None:
        """Learn the levels of the fixed effects, and label the rows with them."""
        self.effects: list[Effect] = []
        labels = np.empty((len(self.formula.absorbed), len(self.rows)), np.uint32)
        for own, names in zip(labels, self.formula.absorbed):
            columns = {name: frames.take(self.grouping[name], self.rows.chosen) for name in names}
            effect, own[:] = Effect.learn(columns)
            own += int(first_labels(self.effects)[-1])
            self.effects.append(effect)
        return Effects(labels) if self.effects else None

    def code_terms(self) -> tuple[list[str], dict[str, Term]]:
        """The names of the terms in order, and the coding of all but the plain columns."""
        formula = self.formula
        categorical = set(levels_of(self.values))
        ordered, plain = order_terms(formula.terms, categorical), formula.plain
        others = [term for term in ordered if len(term) > 1 or term[0] not in plain]
        crossed = {code for term in others for code in term if code in plain}
        for code in sorted(crossed):
            formula.expressions[code] = Expression.of_column(plain[code])
            self.values[code] = Values(self.block[:, self.places[plain[code]], None])
            self.variables.setdefault(plain[code], pd.Series(self.values[code].data[:, 0]))
        related = [term for term in ordered if len(term) > 1 or term[0] in formula.expressions]
        chosen = choose_contrasts(related, categorical, formula.has_intercept)
        if others:
            check_width(count_columns(chosen, self.values) + len(ordered) - len(related))
        labels = {code: expression.label for code, expression in formula.expressions.items()}
        coded = {term: code_term(term, chosen[term], self.values, labels) for term in others}
        formula.left_out += [term.name for term in coded.values() if not term.columns]
        names = [
            coded[term].name if term in coded else plain[term[0]]
            for term in ordered
            if term not in coded or coded[term].columns
        ]
        check_distinct(names, "terms")
        return names, {term.name: term for term in coded.values() if term.columns}

    def matrix(self, term_names: list[str], coded: dict[str, Term], names: list[str]) -> Matrix:
        if names == self.block_names:
            return self.block
        terms = [coded.get(name) or self.block[:, self.places[name]] for name in term_names]
        exog = build_matrix(terms, self.values, len(self.block))
        if any(v.levels is None or v.contrast is not None for v in self.values.values()):
            frames.check_finite(Predictors.of(exog).extremes(), names)  # Dummies are finite.
        return exog

    def design(self, intercept: Intercept) -> tuple[Schema, Predictors]:
        formula = self.formula
        term_names, coded = self.code_terms()
        names, term_of = columns_of(term_names, coded)
        check_distinct(names + [intercept.name] * formula.has_intercept, "columns")
        schema = Schema(
            names=names,
            term_names=term_names,
            term_of=term_of,
            intercept=intercept if formula.has_intercept else None,
            encoder=FormulaEncoder(formula.expressions, levels_of(self.values), coded, self.fills),
            response=" + ".join(expression.label for expression in formula.response),
            response_code=formula.response_code or " + ".join(e.code for e in formula.response),
            strata=formula.strata,
            offsets=formula.offsets,
            arguments=formula.sources,
            left_out=[name for name in formula.left_out if name not in self.revealing],
            dotted=formula.unnamed,
            effects=self.effects,
        )
        return schema, Predictors.of(self.matrix(term_names, coded, names), schema.precedence())

    def sample(self) -> Sample:
        """The response, the offset and the per-row arguments."""
        formula = self.formula
        response = []
        for expression in formula.response:
            result = self.results[expression.code]
            if is_declared(result):
                value = self.values[expression.code]
                result = pd.Categorical.from_codes(value.data, pd.Index(value.levels or []))
            parts = np.asarray(result).T if np.ndim(result) == 2 else [result]
            response += [pd.Series(part, name=expression.label, copy=False) for part in parts]
        offset = np.zeros(len(self.rows))
        for expression in formula.offsets:
            result = self.results[expression.code]
            if is_declared(result) or np.ndim(result) != 1 or np.asarray(result).dtype == bool:
                raise ValueError(f"offset({expression.code}) must be one column of numbers.")
            values = frames.as_numbers(result, expression.label)
            frames.check_finite(values, [expression.label])
            offset += values
        rows = replace(self.rows, variables=self.variables)
        return Sample.gather(response, formula.arguments, rows, offset)
