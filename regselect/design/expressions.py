"""One factor of a formula: a column, or Python code over columns."""

import ast
import builtins
import copy
import difflib
import pkgutil
import sys
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy import builtins as patsy_builtins

from regselect.design import transforms
from regselect.design.parser import quote

_BUILTINS = {"np": np, **{name: getattr(patsy_builtins, name) for name in patsy_builtins.__all__}}
#: Code that calls one of these deals with missing values itself.
_FILLERS = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}


def capture_names(eval_env: Any, depth: int) -> Mapping[str, Any]:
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

    def resolve(self) -> Any:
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
    fills_gaps: bool = False
    names: dict[str, Any] = field(default_factory=dict)  # taken from the caller
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)  # by each transform

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        return cls(quote(name), name, (name,), is_column=True)

    @staticmethod
    def label_of(code: str) -> str:
        """The label that some code would have."""
        match _parse(code).body:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return str(name)
        return patsy.EvalFactor(code).code

    @classmethod
    def read(cls, code: str, columns: Collection[str], visible: Mapping[str, Any]) -> "Expression":
        """Find out what each name in some code refers to."""
        if code in columns:
            return cls.of_column(code)
        binder = _Binder(columns, visible)
        tree = binder.visit(_parse(code))
        if isinstance(tree.body, ast.Call) and getattr(tree.body.func, "id", "") == "_column":
            return cls.of_column(next(iter(binder.variables)))
        code = patsy.EvalFactor(code).code
        fills = any(filler in code for filler in _FILLERS)
        names = {name: _snapshot(value) for name, value in binder.names.items()}
        return cls(code, code, tuple(binder.variables), False, fills, names)

    def resolved_names(self) -> dict[str, Any]:
        return {k: v.resolve() if isinstance(v, Imported) else v for k, v in self.names.items()}

    def evaluate(self, columns: Mapping[str, pd.Series], learn: bool = False) -> Any:
        """The factor's values. With ``learn``, its transforms first learn from these rows."""
        if self.is_column:
            return columns[self.label]

        def column(name: str, as_level: bool = False) -> pd.Series:
            # Arithmetic on integers could overflow in silence.
            whole = columns[name].dtype.kind in "iu" and not as_level
            return columns[name].astype(float) if whole else columns[name].copy()

        def transform(key: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if learn:
                self.learned[key] = transforms.learn(function, *args, **kwargs)
            return transforms.apply(function, self.learned[key], *args, **kwargs)

        def remembered(key: str, call: Callable[[], Any]) -> Any:
            # A summary of the training rows, such as x.mean(), holds for new rows too.
            if key in self.learned and not learn:
                return self.learned[key]["value"]
            value = call()
            if learn and isinstance(value, int | float | np.integer | np.floating):
                self.learned[key] = {"value": value}
            return value

        names = self.resolved_names()
        tree = ast.fix_missing_locations(_Binder(self.variables, names).visit(_parse(self.code)))
        scope = {**_BUILTINS, **names, "_column": column, "_transform": transform}
        scope["_remembered"] = remembered
        try:
            with np.errstate(all="ignore"):
                return eval(compile(tree, "<formula>", "eval"), scope)
        except Exception as error:
            raise ValueError(f"{self.code!r} could not be evaluated: {error}") from error


def patsy_environment(expressions: Iterable[Expression]) -> Any:
    """The names that patsy needs in order to evaluate some expressions itself."""
    names = {name: value for e in expressions for name, value in e.resolved_names().items()}
    return patsy.EvalEnvironment([{"np": np, **names}])


def _snapshot(value: Any) -> Any:
    """A value that the caller's later edits do not reach, and that pickle can take."""
    if isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value:
        return Imported(value.__name__)
    editable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
    return copy.copy(value) if editable else value


def _parse(code: str) -> ast.Expression:
    try:
        return ast.parse(code, mode="eval")
    except (SyntaxError, ValueError):
        raise ValueError(
            f"{code!r} is neither a column nor Python code. Quote odd names with Q() or backticks."
        ) from None


class _Binder(ast.NodeTransformer):
    """Rewrites columns and stateful transforms as calls, and notes the other names used."""

    def __init__(self, columns: Collection[str], visible: Mapping[str, Any]) -> None:
        self.columns, self.visible = columns, visible
        self.variables: dict[str, None] = {}
        self.names: dict[str, Any] = {}
        self.transforms = self.calls = 0
        self.bound: set[str] = set()  # by the lambdas and comprehensions around a node

    def column(self, name: str) -> ast.Call:
        if name not in self.columns:
            close = difflib.get_close_matches(name, list(self.columns)[:2000], n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"The data has no column {name!r}.{hint}")
        self.variables[name] = None
        return ast.Call(ast.Name("_column", ast.Load()), [ast.Constant(name)], [])

    def look_up(self, name: str, called: bool) -> Any:
        if name in self.visible and (callable(self.visible[name]) or not called):
            value = self.visible[name]
            if value is not _BUILTINS.get(name):
                self.names[name] = value
            return value
        return _BUILTINS.get(name, getattr(builtins, name, None) if called else None)

    def visit_scope(self, node: Any) -> ast.AST:
        outer = self.bound
        if isinstance(node, ast.Lambda):
            own = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        else:
            targets = (part for loop in node.generators for part in ast.walk(loop.target))
            own = {part.id for part in targets if isinstance(part, ast.Name)}
        self.bound = outer | own
        self.generic_visit(node)
        self.bound = outer
        return node

    visit_Lambda = visit_ListComp = visit_SetComp = visit_scope
    visit_DictComp = visit_GeneratorExp = visit_scope

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.bound:
            return node
        known = node.id not in self.columns and (
            self.look_up(node.id, called=False) is not None
            or node.id in self.names
            or node.id in ("int", "float", "str", "bool")
        )
        return node if known else self.column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        return self.column(dotted) if dotted in self.columns else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return self.column(str(name))
            case ast.Call(func=ast.Name(id=name)):
                self.visit_function(node, name)
            case _:
                self.generic_visit(node)
        if self.bound:  # It may run many times, with a different answer each time.
            return node
        self.calls += 1
        wrapper: Any = _parse(f"_remembered('call {self.calls}', lambda: 0)").body
        wrapper.args[1].body = node
        return wrapper

    def visit_function(self, node: ast.Call, name: str) -> None:
        function = self.look_up(name, called=True)
        if function is None:
            hint = f" Write np.{name}." if hasattr(np, name) else ""
            raise ValueError(f"The formula calls {name!r}, which is not defined.{hint}")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        first = node.args[0] if node.args else None
        if name == "C" and isinstance(first, ast.Call) and ast.unparse(first.func) == "_column":
            first.args.append(ast.Constant(True))
        if transforms.is_stateful(function):
            self.transforms += 1
            node.args = [ast.Constant(str(self.transforms)), node.func, *node.args]
            node.func = ast.Name("_transform", ast.Load())
