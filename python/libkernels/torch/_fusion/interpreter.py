"""Follows a rewritten method without running any of the user's code, for the dry run."""

import ast
import builtins
import inspect
import operator
from collections import ChainMap
from collections.abc import Callable
from types import FunctionType
from typing import Any

from torch import nn

from .rewrite import FUSER


class _Unknown:
    """Whatever depends on the model's input, or on code that is not followed."""


UNKNOWN = _Unknown()

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _attribute(owner: Any, name: str, default: Any = UNKNOWN) -> Any:
    if owner is UNKNOWN or isinstance(inspect.getattr_static(owner, name, None), property):
        return UNKNOWN
    return getattr(owner, name, default)


def _truth(value: Any) -> bool | None:
    return bool(value) if isinstance(value, int | float | str | nn.Module | None) else None


class _Return(Exception):
    pass


class Interpreter:
    """It calls the fuser as the method would. Where a condition is unknown, it takes both ways."""

    def __init__(self, function: FunctionType, fuser: Any, arguments: dict[str, Any]) -> None:
        self._fuser, self._function = fuser, function
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        variables = dict.fromkeys(code.co_varnames + code.co_cellvars, UNKNOWN) | arguments
        closure = {name: cell.cell_contents for name, cell in cells}
        self._names = ChainMap(variables, closure, function.__globals__, vars(builtins))
        self.line = code.co_firstlineno

    def run(self, definition: ast.FunctionDef) -> Any:
        try:
            self._block(definition.body)
        except _Return as returned:
            return returned.args[0]
        return UNKNOWN

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.line = statement.lineno
            self._statement(statement)

    def _maybe(self, statements: list[ast.stmt]) -> None:
        """Follows code that may not run, and forgets what it assigned."""
        before = dict(self._names.maps[0])
        try:
            self._block(statements)
        except _Return as returned:
            self._fuser.returned_early(returned.args[0])
        self._fuser.flush()
        for name, value in self._names.maps[0].items():
            if value is not before.get(name):
                self._names[name] = UNKNOWN

    def _statement(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Name(name)], value):
                self._names[name] = self._evaluate(value)
            case ast.Return(ast.expr() as value):
                raise _Return(self._evaluate(value))
            case ast.If(test, body, orelse):
                truth = _truth(self._evaluate(test))
                if truth is None:
                    self._maybe(body)
                    self._maybe(orelse)
                else:
                    self._block(body if truth else orelse)
            case ast.For(target, iterable, body):
                items = self._evaluate(iterable)
                for item in items if isinstance(items, list) else [UNKNOWN]:
                    self._bind(target, item)
                    self._block(body)
            case ast.FunctionDef() | ast.ClassDef():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    self._evaluate(child) if isinstance(child, ast.expr) else self._statement(child)

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = value
        elif isinstance(target, ast.Tuple):
            for index, element in enumerate(target.elts):
                self._bind(element, value[index] if isinstance(value, tuple) else UNKNOWN)

    def _evaluate(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.Name(name, ast.Load()):
                return self._names.get(name, UNKNOWN)
            case ast.Name(name):
                self._names[name] = UNKNOWN
            case ast.Attribute(owner, name):
                return _attribute(self._evaluate(owner), name)
            case ast.Call():
                return self._call(node)
            case ast.IfExp(test, body, orelse):
                return self._evaluate(orelse if _truth(self._evaluate(test)) is False else body)
            case ast.UnaryOp(ast.Not(), operand):
                truth = _truth(self._evaluate(operand))
                return UNKNOWN if truth is None else not truth
            case ast.BoolOp(kind, operands):
                return self._short_circuit(operands, stops_at=isinstance(kind, ast.Or))
            case ast.Compare(left, [kind], [right]) if type(kind) in _COMPARISONS:
                values = self._evaluate(left), self._evaluate(right)
                is_identity = isinstance(kind, ast.Is | ast.IsNot) and all(
                    v is not UNKNOWN for v in values
                )
                if is_identity or all(isinstance(v, int | float) for v in values):
                    return _COMPARISONS[type(kind)](*values)
            case ast.Subscript(container, index):
                modules, key = self._evaluate(container), self._evaluate(index)
                if isinstance(modules, nn.Module) and isinstance(key, int | str):
                    return modules._modules.get(str(key), UNKNOWN)
            case (
                ast.Lambda() | ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp()
            ):
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    self._evaluate(child)
        return UNKNOWN

    def _short_circuit(self, operands: list[ast.expr], stops_at: bool) -> Any:
        is_known = True
        for operand in operands:
            value = self._evaluate(operand)
            if _truth(value) is stops_at:
                return value
            is_known &= _truth(value) is not None
        return value if is_known else UNKNOWN

    def _call(self, node: ast.Call) -> Any:
        match node.func:
            case ast.Attribute(ast.Name(name), method) if name == FUSER:
                callee, is_fuser = getattr(self._fuser, method), True
            case _:
                callee, is_fuser = self._evaluate(node.func), False
        args = [self._evaluate(argument) for argument in node.args]
        kwargs = {k.arg: self._evaluate(k.value) for k in node.keywords if k.arg}
        if is_fuser:
            return callee(*args, **kwargs)
        if callee is super and "__class__" in self._names:
            return super(
                self._names["__class__"], self._names[self._function.__code__.co_varnames[0]]
            )
        if callee is getattr and len(args) > 1 and isinstance(args[1], str):
            return _attribute(*args)
        if callee is hasattr and isinstance(args[0], nn.Module) and isinstance(args[1], str):
            return _attribute(args[0], args[1], self) is not self
        return UNKNOWN
