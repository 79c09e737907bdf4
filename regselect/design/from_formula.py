"""A design from a formula and a frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._typing import Array
from regselect.design import frames, parser
from regselect.design.coding import (
    Term,
    Values,
    check_entries,
    choose_contrasts,
    code_term,
    count_columns,
    is_declared,
)
from regselect.design.design import Design, Intercept
from regselect.design.encoders import FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.rows import Rows
from regselect.design.sample import (
    Sample,
    constant_columns,
    gaps_in,
    gaps_in_matrix,
    read_arguments,
    take,
)


def from_formula(
    formula: str,
    data: Any,
    arguments: Mapping[str, Any],
    visible: Mapping[str, Any],
    subset: Any = None,
    missing: str = "drop",
    intercept: Intercept | None = None,
) -> tuple[Design, Sample]:
    """Build the design and the sample. ``visible`` holds the names that the code may use."""
    builder = _Builder(frames.as_frame(data), subset, arguments, visible)
    try:
        builder.parse(formula)
    except RecursionError:
        raise ValueError("The formula is nested too deeply. Compute its parts first.") from None
    builder.read_columns()
    builder.drop_incomplete(missing)
    builder.check_computed_factors()
    builder.leave_out_constants()
    return builder.design(intercept or Intercept("Intercept")), builder.sample()


class _Builder:
    """The stages of reading a formula. Plain numeric columns go through as one block."""

    def __init__(
        self, frame: pd.DataFrame, subset: Any, given: Mapping[str, Any], visible: Mapping[str, Any]
    ) -> None:
        self.frame, self.visible = frame, visible
        self.available = dict.fromkeys(frame.columns.tolist())
        self.rows = Rows.of(frame.index, subset=subset)
        self.arguments, self.sources = read_arguments(given, self.rows, frame)
        self.left_out: list[str] = []

    def read(self, code: str) -> Expression:
        """Read code. A vector of the caller's, with a value for each row, becomes a column."""
        expression = Expression.read(code, self.available, self.visible)
        for name, value in expression.names.items():
            if isinstance(value, np.ndarray | pd.Series | list) and np.shape(value) == (
                len(self.frame),
            ):
                self.frame = self.frame.assign(**{name: self.rows.spread(value, name).array})
                self.available[name] = None
                return self.read(code)
        return expression

    def parse(self, formula: str) -> None:
        given = list(self.available)
        left, tokens = parser.split_formula(formula, self.available)
        self.response = [self.read(code) for code in left]
        codes = dict.fromkeys(map(parser.offset_code, tokens))
        self.offsets = [self.read(code) for code in codes if code is not None]
        written = {token: self.read(token) for token in parser.code_tokens(tokens)}
        used = {name for e in [*self.response, *self.offsets] for name in e.variables}
        used.update(source for source in self.sources.values() if source)
        dotted = [name for name in given if name not in used] if "." in tokens else []
        rest = [Expression.of_column(name) for name in dotted]
        self.expressions = {e.code: e for e in [*rest, *written.values()]}
        self.dotted = {e.code for e in rest}
        meanings = {".": [e.code for e in rest], **{k: [e.code] for k, e in written.items()}}
        parsed = parser.Parser(tokens, meanings).parse()
        self.has_intercept = bool(parsed.intercept)
        check_entries(len(self.rows.positions), sum(len(term) > 1 for term in parsed.terms))
        self.set_terms(list(parsed.terms.values()))
        for response in self.response:
            if (response.code,) in self.terms:
                raise ValueError(f"{response.label!r} is both the response and a predictor.")

    def set_terms(self, terms: list[parser.TermCodes]) -> None:
        self.terms = terms
        self.expressions = {code: self.expressions[code] for term in terms for code in term}

    def leave_out(self, labels: list[str]) -> None:
        """Remove the terms of some columns, if they came in through the dot."""
        codes = {code: name for name in labels if (code := parser.quote(name)) in self.dotted}
        self.left_out += [name for code, name in codes.items() if code in self.expressions]
        if codes:
            self.set_terms([term for term in self.terms if codes.keys().isdisjoint(term)])

    def read_columns(self) -> None:
        numeric = frames.numeric_columns(self.frame)
        factors = list(self.expressions.values())
        self.plain = [e.label for e in factors if e.is_column and e.label in numeric]
        self.places = {name: j for j, name in enumerate(self.plain)}
        self.block = frames.numeric_block(self.frame, self.plain)
        self.block_gaps = gaps_in_matrix(self.block, self.plain, self.rows)
        names = dict.fromkeys(name for e in self.computed() for name in e.variables)
        self.columns = {name: frames.tidy(self.frame[name]) for name in names}
        gaps = {**self.block_gaps, **gaps_in(self.columns, self.rows)}
        self.leave_out([name for name, mask in gaps.items() if self.is_idle(name, mask)])
        for code, expression in self.expressions.items():
            if expression.is_column and expression.label in self.columns:
                column = self.columns[expression.label].iloc[self.rows.positions]
                frames.check_factor(column, expression.label, code in self.dotted)

    def is_idle(self, name: str, gaps: Array) -> bool:
        """Whether a column has gaps and at most one value, so that it would only cost rows."""
        if not gaps.any():
            return False
        if name in self.block_gaps:
            values, most = self.block[:, self.places[name]], int(self.has_intercept)
        else:
            values, most = self.columns[name].to_numpy(), 1
        return len(pd.unique(values[self.rows.positions[~gaps]])) <= most

    def computed(self) -> list[Expression]:
        """The expressions that do not come from the numeric block."""
        factors = [
            e for e in self.expressions.values() if not (e.is_column and e.label in self.places)
        ]
        return [*factors, *self.response, *self.offsets]

    def drop_incomplete(self, missing: str) -> None:
        """Drop rows with missing variables, and then those where a transform gives NaN."""
        needed = {name for e in self.computed() if not e.fills_gaps for name in e.variables}
        columns = {name: column for name, column in self.columns.items() if name in needed}
        left_out = set(self.left_out)
        gaps = {name: mask for name, mask in self.block_gaps.items() if name not in left_out}
        gaps |= gaps_in(columns, self.rows) | gaps_in(self.arguments, self.rows)
        self.rows = self.rows.complete(gaps, missing).weighted(self.arguments)
        while True:
            self.variables = {
                name: take(column, self.rows) for name, column in self.columns.items()
            }
            self.results = {e.code: e.evaluate(self.variables, learn=True) for e in self.computed()}
            count = len(self.rows.positions)
            factors = [e for e in self.computed() if not e.is_column or e.code in self.expressions]
            self.values = {
                e.code: Values.read(self.results[e.code], e.label, count) for e in factors
            }
            gaps = {e.label: self.values[e.code].missing for e in factors}
            self.rows = self.rows.complete(gaps, missing)
            if len(self.rows.positions) == count:
                break
        if not self.rows.are_all:
            self.block = self.block[self.rows.positions]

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
        flat = [self.plain[j] for j in np.flatnonzero(constant_columns(self.block))]
        for code, value in self.values.items():
            if code in self.expressions and value.levels is not None and len(value.levels) == 1:
                flat.append(self.expressions[code].label)
        # Without an intercept a constant column is a predictor like any other.
        self.leave_out(flat if self.has_intercept else [n for n in flat if n not in self.plain])

    def code_terms(self) -> list[Term]:
        labels = {code: expression.label for code, expression in self.expressions.items()}
        categorical = {code for code, value in self.values.items() if value.levels is not None}
        for code in labels.keys() - self.values.keys():
            self.values[code] = Values(self.block[:, self.places[labels[code]], None])
        terms, chosen = [], choose_contrasts(self.terms, categorical, self.has_intercept)
        if len(self.plain) < len(labels) or len(labels) < len(chosen):
            check_entries(len(self.block), count_columns(chosen, self.values))
        for codes, choices in chosen.items():
            if len(codes) == 1 and labels[codes[0]] in self.places:
                term = Term(labels[codes[0]], codes, [{codes[0]: None}], [labels[codes[0]]])
            else:
                term = code_term(codes, choices, self.values, labels)
            if term.columns:
                terms.append(term)
            else:
                self.left_out.append(term.name)
        return terms

    def matrix(self, terms: list[Term], names: list[str]) -> Array:
        if names == self.plain:
            return self.block
        exog, start = np.empty((len(self.block), len(names)), order="F"), 0
        for term in terms:
            exog[:, start : start + len(term.columns)] = term.build(self.values)
            start += len(term.columns)
        frames.check_finite(exog, names)
        return exog

    def design(self, intercept: Intercept) -> Design:
        terms = self.code_terms()
        names = [name for term in terms for name in term.columns]
        labels = pd.Index(names + [intercept.name] * self.has_intercept, dtype=object)
        if labels.has_duplicates:
            repeated = listing(labels[labels.duplicated()])
            raise ValueError(f"Two columns of the design would be called {repeated}. Rename one.")
        levels = {code: v.levels for code, v in self.values.items() if v.levels is not None}
        by_name = {term.name: term for term in terms}
        crossed = {code for term in terms if len(term.factors) > 1 for code in term.factors}
        variables = {
            self.expressions[code].label: pd.Series(self.values[code].data[:, 0])
            for code in crossed
            if self.expressions[code].is_column and code not in levels
        }
        return Design(
            exog=self.matrix(terms, names),
            names=names,
            term_names=list(by_name),
            term_of=np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms]),
            intercept=intercept if self.has_intercept else None,
            encoder=FormulaEncoder(self.expressions, levels, by_name),
            rows=self.rows,
            response=" + ".join(expression.label for expression in self.response),
            response_code=" + ".join(expression.code for expression in self.response),
            offsets=self.offsets,
            arguments=self.sources,
            variables=variables | self.variables,
            left_out=self.left_out,
        )

    def sample(self) -> Sample:
        response = []
        for expression in self.response:
            result = self.results[expression.code]
            if is_declared(result):
                value = self.values[expression.code]
                result = pd.Categorical.from_codes(value.data, pd.Index(value.levels or []))
            parts = np.asarray(result).T if np.ndim(result) == 2 else [result]
            response += [pd.Series(part, name=expression.label) for part in parts]
        offset = np.zeros(len(self.rows.positions))
        for expression in self.offsets:
            result = self.results[expression.code]
            if is_declared(result) or np.ndim(result) != 1 or np.asarray(result).dtype == bool:
                raise ValueError(f"offset({expression.code}) must be one column of numbers.")
            values = frames.as_numbers(result, expression.label)
            frames.check_finite(values, [expression.label])
            offset += values
        return Sample.gather(response, self.arguments, self.rows, offset)
