"""A model's data from a formula and a frame."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Matrix
from regselect.design import frames, parser
from regselect.design.coding import (
    Term,
    Values,
    build_matrix,
    check_width,
    choose_contrasts,
    code_term,
    count_columns,
    is_declared,
    missing_rows,
    order_terms,
    pick_rows,
)
from regselect.design.effects import Effect, first_labels
from regselect.design.encoders import FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.indicators import Fill, row_weights, with_gap_level
from regselect.design.layout import Intercept
from regselect.design.parser import quote
from regselect.design.predictors import Predictors, check_entries
from regselect.design.rows import Rows
from regselect.design.sample import (
    Sample,
    constant_columns,
    gaps_in,
    gaps_in_matrix,
    read_arguments,
)
from regselect.design.schema import Schema
from regselect.design.specials import Specials
from regselect.design.status import as_codes, revealing_status
from regselect.effects.levels import Effects

Named = Mapping[str, Data]


@with_serial_blas
def from_formula(
    formula: str,
    frame: pd.DataFrame,
    arguments: Named,
    visible: Named,
    subset: Data = None,
    missing: str = "drop",
    intercept: Intercept | None = None,
    stages: "Callable[..., _Builder] | None" = None,
    specials: Mapping[str, str] | None = None,
) -> tuple[Schema, Predictors, Sample]:
    """Build the schema, the matrix and the sample. The code may use the ``visible`` names."""
    builder = (stages or _Builder)(frame, subset, arguments, visible)
    builder.marks_gaps = missing == "indicator"
    try:
        builder.parse(formula, specials)
    except RecursionError:
        raise ValueError("The formula is nested too deeply. Compute its parts first.") from None
    builder.read_columns()
    builder.leave_out_status()
    builder.drop_incomplete(missing)
    builder.check_computed_factors()
    builder.leave_out_constants()
    effects = builder.code_effects()
    sample = replace(builder.sample(), revealing=tuple(builder.revealing), effects=effects)
    return *builder.design(intercept or Intercept("Intercept")), sample


class _Builder:
    """The stages of reading a formula. Plain numeric columns go through as one block."""

    #: Whether the gaps of predictors are filled and marked, and so cost no rows.
    marks_gaps = False

    def __init__(self, frame: pd.DataFrame, subset: Data, given: Named, visible: Named) -> None:
        self.frame, self.visible = frame, visible
        self.available = dict.fromkeys(frame.columns.tolist())
        self.rows = Rows.of(frame.index, subset=subset)
        self.arguments, self.sources = read_arguments(given, self.rows, frame)
        self.left_out: list[str] = []
        self.revealing: list[str] = []
        self.fills: dict[str, Fill] = {}

    def read(self, code: str) -> Expression:
        """Read code. A vector of the caller's, with a value for each row, becomes a column."""
        expression = Expression.read(code, self.available, self.visible)
        for name, value in expression.names.items():
            is_array = isinstance(value, np.ndarray | pd.Series | list)
            if is_array and np.shape(value) == (len(self.frame),):
                self.frame = self.frame.assign(**{name: self.rows.spread(value, name).array})
                self.available[name] = None
                return self.read(code)
        return expression

    def read_effect(self, code: str) -> str:
        if not (expression := self.read(code)).is_column:
            raise ValueError(f"A fixed effect must be a column. Add {code!r} to the data first.")
        return expression.label

    def parse(self, formula: str, specials: Mapping[str, str] | None = None) -> None:
        given = list(self.available)
        left, tokens = parser.split_formula(formula, self.available)
        tokens, effects = parser.split_effects(tokens)
        # It is not kept: it refers to this builder, whose columns would then outlive the call.
        calls = Specials(specials or {}, self.available, self.visible, self.read)
        left, tokens = calls.response(left), calls.terms(tokens)
        self.arguments |= calls.arguments(self.frame, self.arguments)
        self.response_code, self.strata = calls.response_code, calls.strata
        self.absorbed = [[self.read_effect(code) for code in codes] for codes in effects]
        self.response = [self.read(code) for code in left]
        codes = dict.fromkeys(map(parser.offset_code, tokens))
        self.offsets = [self.read(code) for code in codes if code is not None]
        written = {token: self.read(token) for token in parser.code_tokens(tokens)}
        used = {name for e in [*self.response, *self.offsets] for name in e.variables}
        used.update(source for source in self.sources.values() if source)
        used.update(*self.absorbed, calls.variables)
        dotted = [name for name in given if name not in used] if "." in tokens else []
        named = {name for e in written.values() for name in e.variables}
        unnamed = (name for name in dotted if name not in named)
        self.left_out += [name for name in unnamed if frames.numbers_rows(self.frame, name)]
        self.dotted = {quote(name): name for name in dotted if name not in self.left_out}
        self.unnamed = set(dotted) - named
        meanings = {".": list(self.dotted), **{k: [e.code] for k, e in written.items()}}
        parsed = parser.Parser(tokens, meanings).parse()
        self.sort_factors(list(written.values()))
        self.has_intercept = bool(parsed.intercept or effects)
        check_entries(len(self.rows), sum(len(term) > 1 for term in parsed.terms))
        self.set_terms(list(parsed.terms.values()))
        for response in self.response:
            if (response.code,) in self.terms or [response.label] in self.absorbed:
                raise ValueError(f"{response.label!r} is both the response and a predictor.")

    def sort_factors(self, written: list[Expression]) -> None:
        """Tell the plain numeric columns, which need only a name, from the other factors."""
        numeric = frames.numeric_columns(self.frame)
        columns = self.dotted | {e.code: e.label for e in written if e.is_column}
        self.plain = {code: name for code, name in columns.items() if name in numeric}
        others = [Expression.of_column(name) for name in columns.values() if name not in numeric]
        self.expressions = {e.code: e for e in others + [e for e in written if not e.is_column]}

    def set_terms(self, terms: list[parser.TermCodes]) -> None:
        self.terms, used = terms, dict.fromkeys(chain.from_iterable(terms))
        self.plain = {code: self.plain[code] for code in used if code in self.plain}
        self.expressions = {c: self.expressions[c] for c in used if c in self.expressions}

    def leave_out(self, labels: list[str]) -> None:
        """Remove the terms of some columns, if they came in through the dot."""
        codes = {code: name for name in labels if (code := quote(name)) in self.dotted}
        used = (self.plain, self.expressions)
        self.left_out += [name for code, name in codes.items() if any(code in u for u in used)]
        if codes:
            self.set_terms([term for term in self.terms if codes.keys().isdisjoint(term)])

    def read_columns(self) -> None:
        self.block_names = list(self.plain.values())
        self.places = {name: j for j, name in enumerate(self.block_names)}
        self.block = frames.numeric_block(self.frame, self.block_names)
        self.block_gaps = gaps_in_matrix(self.block, self.block_names, self.rows)
        names = dict.fromkeys(name for e in self.computed() for name in e.variables)
        self.columns = {name: frames.tidy(self.frame[name]) for name in names}
        gaps = {**self.block_gaps, **gaps_in(self.columns, self.rows)}
        self.leave_out([name for name, mask in gaps.items() if self.is_idle(name, mask)])
        for code, name in list(self.plain.items()) if self.marks_gaps else ():
            if name in self.block_gaps:  # With its marker, it is no longer one plain column.
                self.expressions[code] = Expression.of_column(self.plain.pop(code))
                self.columns[name] = pd.Series(self.block[:, self.places[name]], name=name)
        for code, expression in self.expressions.items():
            if expression.is_column:
                name, dotted = expression.label, code in self.dotted
                frames.check_factor(self.columns[name], self.rows.positions, name, dotted)

    def leave_out_status(self) -> None:
        """Take out of the dot whatever gives the status away, before its gaps cost any rows."""
        if "status" in self.arguments:
            factors = {name: self.columns[name] for name in self.columns if name in self.unnamed}
            for matrix, names in (self.block, self.block_names), (as_codes(factors), [*factors]):
                found = revealing_status(matrix, names, self.arguments, self.rows)
                self.revealing += [name for name in found if name in self.unnamed]
            self.leave_out(self.revealing)

    def is_idle(self, name: str, gaps: Array) -> bool:
        """Whether a column has gaps and at most one value, so that it would only cost rows."""
        if not gaps.any():
            return False
        if name in self.block_gaps:
            values, most = self.block[:, self.places[name]], int(self.has_intercept)
        else:
            values, most = self.columns[name].to_numpy(), 1
        return len(pd.unique(values[self.rows.positions[~gaps]])) <= (
            0 if self.marks_gaps else most
        )

    def computed(self) -> list[Expression]:
        """The expressions that do not come from the numeric block."""
        return [*self.expressions.values(), *self.response, *self.offsets]

    def drop_incomplete(self, missing: str) -> None:
        """Run the code on all the rows, and then drop those that lack a value."""
        computed = {e.code: e for e in self.computed()}
        self.offsets = [computed[e.code] for e in self.offsets]
        self.expressions = {code: computed[code] for code in self.expressions}
        if not len(self.rows):
            raise ValueError("No rows are left: the data is empty, or the subset is.")
        results = {code: e.learn(self.columns) for code, e in computed.items()}
        left_out = set(self.left_out)
        gaps = {name: mask for name, mask in self.block_gaps.items() if name not in left_out}
        needed = computed
        if self.marks_gaps:
            gaps, needed = {}, {e.code: e for e in [*self.response, *self.offsets]}
        for code, expression in needed.items():
            for name, mask in self.gaps_by_cause(expression, results[code]).items():
                gaps[name] = gaps[name] | mask if name in gaps else mask
        self.grouping = {n: frames.tidy(self.frame[n]) for names in self.absorbed for n in names}
        gaps |= gaps_in(self.arguments, self.rows) | gaps_in(self.grouping, self.rows)
        self.rows = self.rows.complete(gaps, missing).weighted(self.arguments)
        kept, count = self.rows.chosen, len(self.rows)
        self.variables = {name: frames.take(column, kept) for name, column in self.columns.items()}
        self.results, self.values = {}, {}
        for code, e in computed.items():
            if code not in needed and self.fill(e, results[code]):
                continue
            if e.is_column:
                self.results[code] = self.variables[e.label]
                if code in self.expressions:
                    self.values[code] = Values.of_taken(self.results[code], e.label)
            else:
                self.results[code] = pick_rows(results[code], e.label, kept)
                self.values[code] = Values.read(self.results[code], e.label, count)
        if not self.rows.are_all:
            self.block = self.block[self.rows.positions]

    def fill(self, expression: Expression, result: Data) -> bool:
        """Fill and mark a factor's gaps, if the rows in use have any."""
        code, label, positions = expression.code, expression.label, self.rows.positions
        present = ~missing_rows(result, label, len(self.frame))[positions]
        if present.all():
            return False
        if not present.any():
            raise ValueError(f"{label!r} has no value in any row that is used. Leave it out.")
        self.results[code] = pick_rows(result, label, positions[present])
        value = Values.read(self.results[code], label, int(present.sum()))
        whole = (n for n in expression.variables if not frames.missing(self.variables[n]).any())
        weights = row_weights(self.arguments, self.rows)[present]
        self.fills[code] = fill = Fill.learn(value, weights, tuple(whole))
        self.values[code] = fill.apply(value, present, with_gap_level(value.levels))
        return True

    def gaps_by_cause(self, expression: Expression, result: Data) -> dict[str, Array]:
        """A factor's missing rows, under the name of the variable that is missing, if one is."""
        lost = missing_rows(result, expression.label, len(self.frame))[self.rows.chosen]
        if expression.is_column or not lost.any():
            return {expression.label: lost}
        own = gaps_in({name: self.columns[name] for name in expression.variables}, self.rows)
        others = lost & ~np.any([*own.values()], axis=0)
        return {name: mask & lost for name, mask in own.items()} | {expression.label: others}

    def check_computed_factors(self) -> None:
        """Refuse code that passes numbers on as text, unless it is inside ``C()``."""
        for code, expression in self.expressions.items():
            if expression.is_column or getattr(self.results[code], "dtype", None) == "category":
                continue
            levels, declared = self.values[code].levels, is_declared(self.results[code])
            from_text = any(self.columns[name].dtype == object for name in expression.variables)
            if levels and from_text and not declared:
                frames.check_not_numbers(pd.Series(levels), expression.label)

    def leave_out_constants(self) -> None:
        flat = [self.block_names[j] for j in np.flatnonzero(constant_columns(self.block))]
        for code, value in self.values.items():
            if code in self.expressions and value.levels is not None and len(value.levels) == 1:
                flat.append(self.expressions[code].label)
        # Without an intercept a constant column is a predictor like any other.
        self.leave_out(flat if self.has_intercept else [n for n in flat if n not in self.places])

    def code_effects(self) -> Effects | None:
        self.effects: list[Effect] = []
        labels = np.empty((len(self.absorbed), len(self.rows)), np.uint32)
        for own, names in zip(labels, self.absorbed):
            columns = {name: frames.take(self.grouping[name], self.rows.chosen) for name in names}
            effect, own[:] = Effect.learn(columns)
            own += int(first_labels(self.effects)[-1])
            self.effects.append(effect)
        return Effects(labels) if self.effects else None

    def code_terms(self) -> tuple[list[str], dict[str, Term]]:
        """The names of the terms in order, and the coding of all but the plain columns."""
        categorical = {code for code, value in self.values.items() if value.levels is not None}
        ordered, plain = order_terms(self.terms, categorical), self.plain
        others = [term for term in ordered if len(term) > 1 or term[0] not in plain]
        crossed = {code for term in others for code in term if code in plain}
        for code in sorted(crossed):
            self.expressions[code] = Expression.of_column(plain[code])
            self.values[code] = Values(self.block[:, self.places[plain[code]], None])
            self.variables.setdefault(plain[code], pd.Series(self.values[code].data[:, 0]))
        related = [term for term in ordered if len(term) > 1 or term[0] in self.expressions]
        chosen = choose_contrasts(related, categorical, self.has_intercept)
        if others:
            check_width(count_columns(chosen, self.values) + len(ordered) - len(related))
        labels = {code: expression.label for code, expression in self.expressions.items()}
        coded = {term: code_term(term, chosen[term], self.values, labels) for term in others}
        self.left_out += [term.name for term in coded.values() if not term.columns]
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
        term_names, coded = self.code_terms()
        columns = [coded[name].columns if name in coded else (name,) for name in term_names]
        names = list(chain.from_iterable(columns))
        check_distinct(names + [intercept.name] * self.has_intercept, "columns")
        levels = {code: v.levels for code, v in self.values.items() if v.levels is not None}
        schema = Schema(
            names=names,
            term_names=term_names,
            term_of=np.repeat(np.arange(len(columns)), np.fromiter(map(len, columns), int)),
            intercept=intercept if self.has_intercept else None,
            encoder=FormulaEncoder(self.expressions, levels, coded, self.fills),
            response=" + ".join(expression.label for expression in self.response),
            response_code=self.response_code or " + ".join(e.code for e in self.response),
            strata=self.strata,
            offsets=self.offsets,
            arguments=self.sources,
            left_out=[name for name in self.left_out if name not in self.revealing],
            dotted=self.unnamed,
            effects=self.effects,
        )
        return schema, Predictors.of(self.matrix(term_names, coded, names), schema.precedence())

    def sample(self) -> Sample:
        response = []
        for expression in self.response:
            result = self.results[expression.code]
            if is_declared(result):
                value = self.values[expression.code]
                result = pd.Categorical.from_codes(value.data, pd.Index(value.levels or []))
            parts = np.asarray(result).T if np.ndim(result) == 2 else [result]
            response += [pd.Series(part, name=expression.label, copy=False) for part in parts]
        offset = np.zeros(len(self.rows))
        for expression in self.offsets:
            result = self.results[expression.code]
            if is_declared(result) or np.ndim(result) != 1 or np.asarray(result).dtype == bool:
                raise ValueError(f"offset({expression.code}) must be one column of numbers.")
            values = frames.as_numbers(result, expression.label)
            frames.check_finite(values, [expression.label])
            offset += values
        rows = replace(self.rows, variables=self.variables)
        return Sample.gather(response, self.arguments, rows, offset)


def check_distinct(names: list[str], kind: str) -> None:
    if len(set(names)) < len(names):
        repeated = listing(name for name, count in Counter(names).items() if count > 1)
        raise ValueError(f"Two {kind} of the design would be called {repeated}. Rename one.")
