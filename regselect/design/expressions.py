"""One factor of a formula: a column, or Python code over columns."""

import ast
import copy
import pkgutil
import sys
import types
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy

from regselect.design import dialect
from regselect.design.binding import Binder, parse
from regselect.design.evaluation import Columns, Run, digest, looks_across_rows
from regselect.design.operations import as_integers, settled
from regselect.design.parser import quote

FormulaError = patsy.PatsyError


def capture_names(eval_env: int | Mapping[str, object], depth: int) -> Mapping[str, Any]:
    """The names that are visible ``depth`` calls above the caller, or those given."""
    if isinstance(eval_env, Mapping):
        return eval_env
    if isinstance(eval_env, int) and eval_env == -1:
        return {}
    return patsy.EvalEnvironment.capture(eval_env, reference=depth + 1).namespace


@dataclass(frozen=True)
class Imported:
    """A module or function that a formula uses. It is imported when first needed."""

    path: str

    def resolve(self) -> object:
        try:
            return pkgutil.resolve_name(self.path)
        except (ImportError, AttributeError) as error:
            raise ValueError(
                f"The formula uses {self.path!r}. Install or define it before you predict."
            ) from error


@dataclass
class Expression:
    """A factor's code, with all that is needed to evaluate it again."""

    code: str
    label: str
    variables: tuple[str, ...]
    is_column: bool = False
    names: dict[str, Any] = field(default_factory=dict)  # taken from the caller
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)  # by each transform
    integers: tuple[str, ...] = ()  # the variables that the code saw as integers
    texts: tuple[str, ...] = ()  # and those that it saw as text
    #: If the code looks across rows, the digest of the only rows that it holds for.
    only_rows: str | None = None

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        return cls(quote(name), name, (name,), is_column=True)

    @staticmethod
    def label_of(code: str) -> str:
        """The label that some code would have."""
        match parse(code).body:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return str(name)
        return patsy.EvalFactor(code).code

    @classmethod
    def read(cls, code: str, columns: Collection[str], visible: Mapping[str, Any]) -> "Expression":
        """Find out what each name in some code refers to."""
        if code in columns:
            return cls.of_column(code)
        binder = Binder(columns, visible)
        tree = binder.visit(parse(code))
        if isinstance(tree.body, ast.Call) and getattr(tree.body.func, "id", "") == "_column":
            return cls.of_column(next(iter(binder.variables)))
        code = patsy.EvalFactor(code).code
        names = {name: _snapshot(value) for name, value in binder.names.items()}
        return cls(code, code, tuple(binder.variables), names=names)

    def resolved_names(self) -> dict[str, Any]:
        return {k: v.resolve() if isinstance(v, Imported) else v for k, v in self.names.items()}

    def learn(self, columns: Columns) -> Any:
        """The factor's values on the training rows, from which its transforms learn."""
        if self.is_column:
            return columns[self.label]
        columns = self._learn_types(columns)
        code, run = self._compiled(), Run(columns, self.learned, learn=True)
        result = self._result(code, run)
        if self._looks_across_rows(code, run, result):
            self.only_rows = digest(columns)
        return result

    def _learn_types(self, columns: Columns) -> Columns:
        """The code's own columns, of which it notes the integers and the text."""
        columns = {name: settled(columns[name]) for name in self.variables}
        self.integers = tuple(k for k, column in columns.items() if column.dtype.kind in "iu")
        self.texts = tuple(k for k, column in columns.items() if column.dtype == object)
        return columns

    def _looks_across_rows(self, code: types.CodeType, run: Run, result: Any) -> bool:
        """Whether a row's value depended on other rows, in the run that gave this result."""

        def replay(part: Columns) -> Any:
            return self._result(code, Run(part, self.learned, learn=False))

        suspect = not run.elementwise or "@" in self.code
        return suspect and looks_across_rows(replay, run.columns, result)

    def evaluate(self, columns: Columns) -> Any:
        """The factor's values on new rows."""
        if self.is_column:
            return settled(columns[self.label])
        columns = {name: self._as_in_training(name, columns[name]) for name in self.variables}
        if self.only_rows and self.only_rows != digest(columns):
            raise ValueError(
                f"{self.code!r} depends on other rows, so it cannot be computed for new ones. "
                "Write standardize(x), center(x), poly(x, k) or a spline, which remember the "
                "training rows, or compute the column first and name it in the formula."
            )
        return self._result(self._compiled(), Run(columns, self.learned, learn=False))

    def _as_in_training(self, name: str, column: pd.Series) -> pd.Series:
        """Numbers in the type that the code first saw, since 7 and 7.0 differ as text."""
        column = settled(column)
        if name in self.texts and not column.count():
            return column.astype(object)
        if column.dtype == object and not column.count():
            column = column.astype(float)
        if name in self.integers:
            return as_integers(column) if column.dtype.kind == "f" else column
        exact = column.dtype.kind in "iu" and not (column.abs() > 2**53).any()
        return column.astype(float) if exact else column

    def _compiled(self) -> types.CodeType:
        tree = Binder(self.variables, self.resolved_names()).visit(parse(self.code))
        return compile(ast.fix_missing_locations(tree), "<formula>", "eval")

    def _result(self, code: types.CodeType, run: Run) -> Any:
        try:
            return run.result(code, self.resolved_names())
        except Exception as error:
            raise ValueError(f"{self.code!r} could not be evaluated: {error}") from error


def patsy_environment(expressions: Iterable[Expression]) -> patsy.EvalEnvironment:
    """The names that patsy needs in order to evaluate some expressions itself."""
    names = {name: value for e in expressions for name, value in e.resolved_names().items()}
    return patsy.EvalEnvironment([{"np": np, **dialect.FUNCTIONS, **dialect.CONSTANTS, **names}])


def _snapshot(value: object) -> object:
    """A value that the caller's later edits do not reach, and that pickle can take."""
    if isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value:
        return Imported(value.__name__)
    editable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
    return copy.copy(value) if editable else value
