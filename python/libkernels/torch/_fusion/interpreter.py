"""Follows a rewritten method without running any of the user's code, for the dry run."""

import ast
import builtins
import contextlib
import inspect
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from torch import nn

from .fuser import SCALAR_TYPES
from .rewrite import FUSER


class _Unknown:
    """Whatever depends on the model's input, or on code that is not followed."""


UNKNOWN = _Unknown()

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Sub: operator.sub,
}


def items_of(value: Any) -> list[Any] | None:
    """None unless it is a container whose items can be had without the user's code."""
    if isinstance(value, nn.Sequential | nn.ModuleList):
        return list(value._modules.values())
    return list(value) if type(value) in (list, tuple, range) else None


def call_builtin(function: Any, args: Sequence[Any]) -> Any:
    """The builtins that loops over layers use. Any other call gives UNKNOWN."""
    containers = [items for items in map(items_of, args) if items is not None]
    with contextlib.suppress(TypeError, ValueError):
        if function is range and all(type(argument) is int for argument in args):
            return range(*args)
        if len(containers) == len(args):
            if function is len:
                return len(*containers)
            if any(function is known for known in (zip, enumerate, reversed)):
                return list(function(*containers))
    return UNKNOWN


def _attribute(owner: Any, name: str, default: Any = UNKNOWN) -> Any:
    """What is stored. A property or a `__getattr__` of the user's would have to run."""
    if owner is UNKNOWN:
        return UNKNOWN
    if type(owner) is super:
        method = getattr(owner.__self_class__, name, None)  # type: ignore[attr-defined]
        return getattr(owner, name, default) if isinstance(method, FunctionType) else UNKNOWN
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if found is UNKNOWN:
        is_stored = getattr(type(owner), "__getattr__", None) in (None, nn.Module.__getattr__)
        return getattr(owner, name, default) if is_stored else UNKNOWN
    if inspect.getattr_static(type(owner), name, UNKNOWN) is not found:
        return found
    if isinstance(found, FunctionType):
        return MethodType(found, owner)
    return UNKNOWN if hasattr(type(found), "__get__") else found


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, nn.ModuleDict) and type(key) is str:
        return container._modules.get(key, UNKNOWN)
    items = items_of(container) or []
    return items[key] if type(key) is int and -len(items) <= key < len(items) else UNKNOWN


def _apply(kind: ast.cmpop | ast.operator, left: Any, right: Any) -> Any:
    if isinstance(kind, ast.Is | ast.IsNot) and left is not UNKNOWN and right is not UNKNOWN:
        return (left is right) == isinstance(kind, ast.Is)
    if type(kind) in _OPERATORS and type(left) in SCALAR_TYPES and type(right) in SCALAR_TYPES:
        with contextlib.suppress(TypeError):
            return _OPERATORS[type(kind)](left, right)
    return UNKNOWN


def _truth(value: Any) -> bool | None:
    if isinstance(value, nn.Module):
        return items_of(value) != []
    return bool(value) if type(value) in SCALAR_TYPES else None


class _Return(Exception):
    pass


class Interpreter:
    """It calls the fuser as the method would. Where a condition is unknown, it takes both ways."""

    def __init__(self, function: FunctionType, fuser: Any, arguments: dict[str, Any]) -> None:
        self._fuser, self._function = fuser, function
        code = function.__code__
        variables = dict.fromkeys(code.co_varnames + code.co_cellvars + code.co_freevars, UNKNOWN)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The cell is empty.
                variables[name] = cell.cell_contents
        self._names = ChainMap(variables | arguments, function.__globals__, vars(builtins))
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
        with contextlib.suppress(_Return):
            self._block(statements)
        self._fuser.flush_because(
            "the report cannot tell whether the branch that calls it is taken"
        )
        for name, value in self._names.maps[0].items():
            if value is not before.get(name):
                self._names[name] = UNKNOWN

    def _statement(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._bind(target, self._evaluate(value))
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
                for item in items if inspect.isgenerator(items) else items_of(items) or [UNKNOWN]:
                    self._bind(target, item)
                    self._block(body)
                    self.line = node.lineno
            case ast.FunctionDef() | ast.ClassDef():
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    self._evaluate(child) if isinstance(child, ast.expr) else self._statement(child)

    def _bind(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._names[name] = value
            case ast.Tuple(targets) if not any(isinstance(t, ast.Starred) for t in targets):
                for index, element in enumerate(targets):
                    self._bind(element, _item(value, index))
            case _:
                self._evaluate(target)

    def _evaluate(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), operand):
                return _apply(ast.Sub(), 0, self._evaluate(operand))
            case ast.Name(name, ast.Load()):
                return self._names.get(name, UNKNOWN)
            case ast.Name(name):
                self._names[name] = UNKNOWN
            case ast.Attribute(owner, name):
                return _attribute(self._evaluate(owner), name)
            case ast.Subscript(container, key):
                return _item(self._evaluate(container), self._evaluate(key))
            case ast.Tuple(elements) | ast.List(elements):
                return [self._evaluate(element) for element in elements]
            case ast.Call():
                return self._call(node)
            case ast.IfExp(test, body, orelse):
                return self._evaluate(orelse if _truth(self._evaluate(test)) is False else body)
            case ast.UnaryOp(ast.Not(), operand):
                truth = _truth(self._evaluate(operand))
                return UNKNOWN if truth is None else not truth
            case ast.BoolOp(kind, operands):
                return self._short_circuit(operands, stops_at=isinstance(kind, ast.Or))
            case ast.Compare(left, [operation], [right]) | ast.BinOp(left, operation, right):
                return _apply(operation, self._evaluate(left), self._evaluate(right))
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
        for operand in operands[:-1]:
            value = self._evaluate(operand)
            if _truth(value) is stops_at:
                return value
            is_known &= _truth(value) is not None
        value = self._evaluate(operands[-1])
        return value if is_known or _truth(value) is stops_at else UNKNOWN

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
            owner = self._names[self._function.__code__.co_varnames[0]]
            return super(self._names["__class__"], owner)
        match args:
            case [owner, str(name), *default] if callee is getattr:
                return _attribute(owner, name, *default[:1])
            case [owner, str(name)] if callee is hasattr:
                found = _attribute(owner, name, default=self)
                return UNKNOWN if found is UNKNOWN else found is not self
        return UNKNOWN
