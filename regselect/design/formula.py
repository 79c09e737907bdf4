"""What a formula asks of a frame: its response, terms, offsets and effects, as yet not run."""

from collections.abc import Mapping
from itertools import chain

import numpy as np
import pandas as pd

from regselect._typing import Data
from regselect.design import frames, parser
from regselect.design.binding import NoSuchColumn
from regselect.design.expressions import Expression
from regselect.design.parser import quote
from regselect.design.predictors import check_entries
from regselect.design.rows import Rows
from regselect.design.sample import read_arguments
from regselect.design.specials import Specials

Named = Mapping[str, Data]


class Formula:
    """A formula whose names have been looked up. Its factors go by their code."""

    terms: list[parser.TermCodes]
    #: The factors that are numeric columns, with their names; and the others.
    plain: dict[str, str]
    expressions: dict[str, Expression]
    #: The factors that ``.`` stands for, with their names; and the names written nowhere else.
    dotted: dict[str, str]
    unnamed: set[str]

    def __init__(
        self,
        text: str,
        frame: pd.DataFrame,
        arguments: Named,
        visible: Named,
        subset: Data = None,
        specials: Mapping[str, str] | None = None,
    ) -> None:
        self.frame, self.visible = frame, visible
        self.available = dict.fromkeys(frame.columns.tolist())
        self.rows = Rows.of(frame.index, subset=subset)
        self.arguments, self.sources = read_arguments(arguments, self.rows, frame)
        self.left_out: list[str] = []
        try:
            self._parse(text, specials or {})
        except RecursionError:
            raise ValueError("The formula is nested too deeply. Compute its parts first.") from None

    def read(self, code: str) -> Expression:
        """Read code. A vector of the caller's, with a value for each row, becomes a column."""
        try:
            expression = Expression.read(code, self.available, self.visible)
        except NoSuchColumn as error:
            if hint := frames.index_hint(error.name, self.frame):
                raise ValueError(f"The data has no column {error.name!r}.{hint}") from None
            raise
        for name, value in expression.names.items():
            is_array = isinstance(value, np.ndarray | pd.Series | list)
            if is_array and np.shape(value) == (len(self.frame),):
                self.frame = self.frame.assign(**{name: self.rows.spread(value, name).array})
                self.available[name] = None
                return self.read(code)
        return expression

    def _read_effect(self, code: str) -> str:
        if not (expression := self.read(code)).is_column:
            raise ValueError(f"A fixed effect must be a column. Add {code!r} to the data first.")
        return expression.label

    def _parse(self, text: str, specials: Mapping[str, str]) -> None:
        given = list(self.available)
        left, tokens = parser.split_formula(text, self.available)
        tokens, effects = parser.split_effects(tokens)
        # It is not kept: it refers to this formula, whose columns would then outlive the call.
        calls = Specials(specials, self.available, self.visible, self.read)
        left, tokens = calls.response(left), calls.terms(tokens)
        self.arguments |= calls.arguments(self.frame, self.arguments)
        self.response_code, self.strata = calls.response_code, calls.strata
        self.absorbed = [[self._read_effect(code) for code in codes] for codes in effects]
        self.response = [self.read(code) for code in left]
        codes = dict.fromkeys(map(parser.offset_code, tokens))
        self.offsets = [self.read(code) for code in codes if code is not None]
        written = {token: self.read(token) for token in parser.code_tokens(tokens)}
        used = {name for e in [*self.response, *self.offsets] for name in e.variables}
        used.update(source for source in self.sources.values() if source)
        used.update(*self.absorbed, calls.variables)
        free = [name for name in given if name not in used] if "." in tokens else []
        self._expand_dot(free, {name for e in written.values() for name in e.variables})
        meanings = {".": list(self.dotted), **{k: [e.code] for k, e in written.items()}}
        parsed = parser.Parser(tokens, meanings).parse()
        self._sort_factors(list(written.values()))
        self.has_intercept = bool(parsed.intercept or effects)
        check_entries(len(self.rows), sum(len(term) > 1 for term in parsed.terms))
        self._set_terms(list(parsed.terms.values()))
        for response in self.response:
            if (response.code,) in self.terms or [response.label] in self.absorbed:
                raise ValueError(f"{response.label!r} is both the response and a predictor.")

    def _expand_dot(self, columns: list[str], named: set[str]) -> None:
        """Let the dot stand for some columns, but for row numbers that no code has ``named``."""
        unnamed = [name for name in columns if name not in named]
        self.left_out += [name for name in unnamed if frames.is_row_number(self.frame, name)]
        self.dotted = {quote(name): name for name in columns if name not in self.left_out}
        self.unnamed = set(unnamed)

    def _sort_factors(self, written: list[Expression]) -> None:
        """Tell the plain numeric columns, which need only a name, from the other factors."""
        numeric = frames.numeric_columns(self.frame)
        columns = self.dotted | {e.code: e.label for e in written if e.is_column}
        self.plain = {code: name for code, name in columns.items() if name in numeric}
        others = [Expression.of_column(name) for name in columns.values() if name not in numeric]
        self.expressions = {e.code: e for e in others + [e for e in written if not e.is_column]}

    def _set_terms(self, terms: list[parser.TermCodes]) -> None:
        self.terms, used = terms, dict.fromkeys(chain.from_iterable(terms))
        self.plain = {code: self.plain[code] for code in used if code in self.plain}
        self.expressions = {c: self.expressions[c] for c in used if c in self.expressions}

    def leave_out(self, labels: list[str]) -> None:
        """Remove the terms of some columns, if they came in through the dot."""
        codes = {code: name for name in labels if (code := quote(name)) in self.dotted}
        used = (self.plain, self.expressions)
        self.left_out += [name for code, name in codes.items() if any(code in u for u in used)]
        if codes:
            self._set_terms([term for term in self.terms if codes.keys().isdisjoint(term)])

    def computed(self) -> dict[str, Expression]:
        """By their code, the expressions that are not plain numeric predictors."""
        return {e.code: e for e in [*self.expressions.values(), *self.response, *self.offsets]}
