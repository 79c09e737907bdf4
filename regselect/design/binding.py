"""What the names in formula code refer to, and the code rewritten so that each step is seen.

``np.log(x + 1)`` becomes a call of ``_method(np, "log", _operate("add", _column("x"), 1))``. The
hooks, whose names start with an underscore, are the methods of `evaluation.Run`.
"""

import ast
import builtins
import difflib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from patsy import builtins as patsy_builtins

from regselect._checks import listing
from regselect.design import dialect, transforms

BUILTINS: dict[str, Any] = {name: getattr(patsy_builtins, name) for name in patsy_builtins.__all__}
BUILTINS.update(np=np, poly=transforms.poly)
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow", ast.LShift: "lshift",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.BitXor: "xor",
}  # fmt: skip
_Scope = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def parse(code: str) -> ast.Expression:
    try:
        return ast.parse(dialect.as_python(code), mode="eval")
    except (SyntaxError, ValueError):
        advice = dialect.instead_of_syntax(code) or "Quote odd names with Q() or backticks."
        raise ValueError(f"{code!r} is neither a column nor Python code. {advice}") from None


class NoSuchColumn(ValueError):
    """Formula code names a column that the data lacks."""

    name: str


def no_such_column(name: str, columns: Collection[str]) -> ValueError:
    """An error that shows what the data has, and how a file may have been misread."""
    folded = {column.strip().casefold(): column for column in list(columns)[:2000]}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
    shown = listing(repr(column[:80]) for column in columns)
    if len(columns) == 1:
        found = f"It has only one column, {shown}. Was the file read with the right sep and header?"
    elif sum(column.startswith("Unnamed: ") for column in columns) > 1:
        found = f"Its columns are {shown}. If the file has a title, read it with skiprows."
    else:
        found = f"Its columns are {shown}."
    error = NoSuchColumn(f"The data has no column {name!r}.{hint} {found}")
    error.name = name
    return error


def _hook(name: str, *args: ast.expr | str) -> ast.Call:
    parts = [ast.Constant(arg) if isinstance(arg, str) else arg for arg in args]
    return ast.Call(ast.Name(name, ast.Load()), parts, [])


def _deferred(body: ast.expr, *parameters: str) -> ast.Lambda:
    own = [ast.arg(name) for name in parameters]
    return ast.Lambda(ast.arguments([], own, None, [], [], None, []), body)


class Binder(ast.NodeTransformer):
    """Rewrites columns, calls and operators as calls of hooks, and notes the other names used.

    Calls and transforms are numbered in the order of the visit. Saved results rely on that.
    """

    def __init__(self, columns: Collection[str], visible: Mapping[str, Any]) -> None:
        self.columns, self.visible = columns, visible
        self.variables: dict[str, None] = {}
        self.names: dict[str, Any] = {}
        self.transforms = self.calls = self.items = 0
        self.bound: set[str] = set()  # by the lambdas and comprehensions around a node

    def column(self, name: str) -> ast.Call:
        if name not in self.columns:
            raise no_such_column(name, self.columns)
        self.variables[name] = None
        return _hook("_column", name)

    def look_up(self, name: str, called: bool) -> Any:
        if name in self.visible and (callable(self.visible[name]) or not called):
            value = self.visible[name]
            if value is not BUILTINS.get(name):
                self.names[name] = value
            return value
        function = dialect.FUNCTIONS.get(name, getattr(builtins, name, None))
        return BUILTINS.get(name, function if called else None)

    def visit_scope(self, node: _Scope) -> ast.AST:
        """A lambda or a comprehension, whose own names hide the columns."""
        outer, before, self.variables = self.bound, self.variables, {}
        if isinstance(node, ast.Lambda):
            own = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        else:
            targets = (part for loop in node.generators for part in ast.walk(loop.target))
            own = {part.id for part in targets if isinstance(part, ast.Name)}
        self.bound = outer | own
        self.generic_visit(node)
        inner, self.bound, self.variables = self.variables, outer, before | self.variables
        if isinstance(node, ast.ListComp) and not outer:
            return _hook("_loop", _deferred(node, "_column"), *inner)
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
        if not known and node.id in dialect.CONSTANTS and node.id not in self.columns:
            return ast.Constant(dialect.CONSTANTS[node.id])
        return node if known else self.column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (dotted := ast.unparse(node)) in self.columns:
            return self.column(dotted)
        self.generic_visit(node)
        if isinstance(node.value, ast.Attribute) and not self.bound:  # such as g.cat.codes
            return _hook("_attribute", node.value.value, f"{node.value.attr}.{node.attr}")
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.op))
        if name is None or (self.bound and name != "xor"):
            return node
        return _hook("_operate", name, node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.ops[0]))
        if name is None or self.bound or len(node.ops) > 1:
            return node
        return _hook("_operate", name, node.left, node.comparators[0])

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if self.bound:
            return node
        self.items += 1
        return _hook("_remembered", f"item {self.items}", _deferred(node))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func, node.args:
            case ast.Name(id="Q"), [ast.Constant(value=column)]:
                return self.column(str(column))
            case ast.Name(id=name) as function, _:
                known = self.function(name)
                call = _hook("_call", function)
            case ast.Attribute(value=owner, attr=method), _:
                known, call = None, self.method(self.visit(owner), method)
            case function, _:
                known, call = None, _hook("_call", self.visit(function))
        call.args += [self.visit(argument) for argument in node.args]
        call.keywords = [self.visit(argument) for argument in node.keywords]
        if transforms.is_stateful(known):
            self.transforms += 1
            call.func = ast.Name("_transform", ast.Load())
            call.args.insert(0, ast.Constant(str(self.transforms)))
        elif self.bound:  # It runs on single values, which need no care.
            call.func = call.args.pop(0)
        if self.bound:  # It may run many times, with a different answer each time.
            return call
        self.calls += 1
        return _hook("_remembered", f"call {self.calls}", _deferred(call))

    def method(self, owner: ast.expr, name: str) -> ast.Call:
        if self.bound:
            return _hook("_call", ast.Attribute(owner, name, ast.Load()))
        if isinstance(owner, ast.Attribute):  # such as g.str.contains
            return _hook("_method", owner.value, f"{owner.attr}.{name}")
        return _hook("_method", owner, name)

    def function(self, name: str) -> Any:
        function = self.look_up(name, called=True)
        if function is None:
            advice = dialect.instead_of_function(name)
            raise ValueError(f"The formula calls {name!r}, which is not defined. {advice}".strip())
        return function
