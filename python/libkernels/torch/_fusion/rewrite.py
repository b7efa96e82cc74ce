"""Makes a copy of a method whose calls and adds go through a Fuser. With `f` for that:

    out = self.bn(x)                  out = f.call(self.bn, f.share(x))
    if self.scaled:                   if f.scalar(self.scaled):
        out = out * 2                     out = f.finish(out) * 2
    out += x                          out = f.add_in_place(out, x)
    return self.relu(out)             return f.call(self.relu, out)

Every line stays, with its number. A local variable may now hold a `Deferred`, under two rules:

1. A Deferred has one owner. It moves on only at its variable's last use, and any other read goes
   through `share`, which gives the tensor.
2. A batchnorm is held back only across code that cannot notice. Before anything else, `flush` or
   `finish` runs it.
"""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import TypeVar

from torch import nn

from .._activations import METHODS
from .liveness import last_uses, names_in

# The keyword by which the copy takes its Fuser.
FUSER = "__fuser__"

_Node = TypeVar("_Node", bound=ast.AST)
_SCOPES = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)


def _fuser(method: str, *args: ast.expr, at: ast.AST) -> ast.Call:
    function = ast.Attribute(ast.Name(FUSER, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(ast.copy_location(function, at), list(args), []), at)


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), value)


def _may_fuse(call: ast.Call) -> bool:
    unpacks = any(isinstance(argument, ast.Starred) for argument in call.args)
    return bool(call.args or call.keywords) and not unpacks and all(k.arg for k in call.keywords)


def _map_children(node: _Node, change: Callable[[ast.AST], ast.AST | list[ast.stmt]]) -> _Node:
    class Visitor(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
            return change(node)

    Visitor().generic_visit(node)
    return node


class Rewriter:
    """Changes a definition in place. It is of a method, for instances of `owner`."""

    def __init__(self, function: FunctionType, owner: type, definition: ast.FunctionDef) -> None:
        code = function.__code__
        self._globals, self._owner, self._self = function.__globals__, owner, code.co_varnames[0]
        self._locals = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self._last_uses = last_uses(definition)
        scopes = [n for s in definition.body for n in ast.walk(s) if isinstance(n, _SCOPES)]
        # The variables that may hold a Deferred. Nested scopes stay as they are, and so do theirs.
        self._tracked = set(code.co_varnames[1:]).difference(*map(names_in, scopes))

    def function(self, definition: ast.FunctionDef) -> None:
        parameters = definition.args
        prologue = [
            _assign(p.arg, _fuser("share", ast.Name(p.arg, ast.Load()), at=p))
            for p in (parameters.posonlyargs + parameters.args)[1:]
            if p.arg not in self._tracked
        ]
        if rest := parameters.vararg:
            prologue.append(
                _assign(rest.arg, _fuser("share_all", ast.Name(rest.arg, ast.Load()), at=rest))
            )
        definition.body = prologue + self._block(definition.body)
        parameters.kwonlyargs.append(ast.arg(FUSER))
        parameters.kw_defaults.append(None)
        ast.fix_missing_locations(definition)

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in statements for new in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                ast.Name(name), _, ast.expr() as value
            ) if name in self._tracked:
                node.value = self._deferrable(value)
            case ast.Assign(targets, value):
                node.value = _fuser("finish", self._deferrable(value), at=value)
                node.targets = [_map_children(target, self._flushed) for target in targets]
            case ast.AugAssign(ast.Name(name) as target, ast.Add(), value) if name in self._tracked:
                target.ctx = ast.Load()
                operands = self._deferrable(target), self._deferrable(value)
                return [_assign(name, _fuser("add_in_place", *operands, at=node))]
            case ast.Return(ast.expr() as value):
                node.value = self._deferrable(value)
            case ast.If(test, body, orelse):
                node.test = self._condition(test)
                node.body, node.orelse = self._block(body), self._block(orelse)
            case ast.For(ast.Name() | ast.Tuple() as target, iterable, body, orelse):
                node.target = _map_children(target, self._flushed)
                node.iter = _fuser("iterate", self._shared(iterable), at=iterable)
                node.body, node.orelse = self._block(body), self._block(orelse)
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                flush = ast.copy_location(ast.Expr(_fuser("flush", at=node)), node)
                return [flush, *self._flushed_statement(node)]
        return [node]

    def _is_inert(self, node: ast.expr) -> bool:
        """Whether evaluating it runs none of the user's code, and gives no Deferred."""
        match node:
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return True
            case ast.Name(name):
                return name not in self._tracked
            case ast.Attribute(ast.Name(self._self), name):
                return self._is_stored(name)
            case ast.Call(
                ast.Name("getattr" | "hasattr" as builtin),
                [ast.Name(self._self), ast.Constant(str(name)), *default],
            ) if builtin not in self._locals and builtin not in self._globals:
                return self._is_stored(name) and all(map(self._is_inert, default))
            case ast.Attribute(value):
                return self._python_module(value) is not None
        return False

    def _is_stored(self, attribute: str) -> bool:
        """Whether no property or `__getattr__` of the user's computes it."""
        if attribute.startswith("__"):  # Its name is mangled.
            return False
        owner = self._owner
        found = inspect.getattr_static(owner, attribute, None)
        return (isinstance(found, FunctionType) or not hasattr(found, "__get__")) and all(
            getattr(owner, name) is getattr(nn.Module, name)
            for name in ("__getattr__", "__getattribute__")
        )

    def _python_module(self, node: ast.expr) -> ModuleType | None:
        """Such as `F` or `nn.functional`."""
        found = None
        if isinstance(node, ast.Name) and node.id not in self._locals:
            found = self._globals.get(node.id)
        elif isinstance(node, ast.Attribute) and (parent := self._python_module(node.value)):
            found = vars(parent).get(node.attr)
        return found if isinstance(found, ModuleType) else None

    def _deferrable(self, node: ast.expr) -> ast.expr:
        """An expression that may give a Deferred."""
        if self._is_inert(node):
            return node
        match node:
            case ast.Name():
                return node if node in self._last_uses else _fuser("share", node, at=node)
            case ast.Call(ast.Attribute(value, name), [], []) if name in METHODS:
                return _fuser("call_method", self._deferrable(value), ast.Constant(name), at=node)
            case ast.Call(callee, args, keywords) if _may_fuse(node):
                call = _fuser("call", self._shared(callee), *map(self._deferrable, args), at=node)
                call.keywords = [ast.keyword(k.arg, self._shared(k.value)) for k in keywords]
                return call
            case ast.BinOp(left, ast.Add(), right):
                return _fuser("add", self._deferrable(left), self._deferrable(right), at=node)
            case ast.IfExp(test, body, orelse):
                node.test = self._condition(test)
                node.body, node.orelse = self._deferrable(body), self._deferrable(orelse)
                return node
        return self._opaque(node)

    def _shared(self, node: ast.expr) -> ast.expr:
        """An expression that gives no Deferred."""
        return node if self._is_inert(node) else _fuser("share", self._deferrable(node), at=node)

    def _condition(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.BoolOp(values=values):
                node.values = [self._condition(value) for value in values]
            case ast.UnaryOp(ast.Not(), operand):
                node.operand = self._condition(operand)
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                node.left, node.comparators = self._shared(left), [self._shared(right)]
            case ast.Compare(left, _, others):
                node.left, *node.comparators = map(self._scalar, (left, *others))
            case _:
                return self._scalar(node)
        return node

    def _scalar(self, node: ast.expr) -> ast.expr:
        return _fuser("scalar", self._deferrable(node), at=node)

    def _opaque(self, node: ast.expr) -> ast.expr:
        """Any other expression. Its first operand may still fuse, as in `self.relu(z) * 2`."""
        match node:
            case (
                ast.BinOp(first)
                | ast.Attribute(first)
                | ast.Subscript(first)
                | ast.Call(first)
                | ast.Tuple([first, *_])
                | ast.List([first, *_])
            ) if not isinstance(first, ast.Starred):
                finished = _fuser("finish", self._deferrable(first), at=first)
                return _map_children(node, lambda n: finished if n is first else self._flushed(n))
        flushed = node if isinstance(node, _SCOPES) else _map_children(node, self._flushed)
        operands = [_fuser("flush", at=node), flushed]
        return ast.copy_location(ast.BoolOp(ast.Or(), operands), node)

    def _flushed(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        """A part of code that has no batchnorm held back before it, and leaves none."""
        match node:
            case ast.stmt():
                return self._flushed_statement(node)
            case ast.Name(name, ast.Load()) if name in self._tracked:
                return _fuser("share", node, at=node)
            case ast.Call(ast.Attribute(attr=name), [], []) if name in METHODS:
                return _fuser("finish", self._deferrable(node), at=node)
            case ast.Call() if _may_fuse(node):
                return _fuser("finish", self._deferrable(node), at=node)
            case ast.BinOp(op=ast.Add()):
                return _fuser("finish", self._deferrable(node), at=node)
            case ast.pattern():
                return node
        return node if isinstance(node, _SCOPES) else _map_children(node, self._flushed)

    def _flushed_statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.AugAssign(ast.Name(name)) if name in self._tracked:
                shared = _assign(name, _fuser("share", ast.Name(name, ast.Load()), at=node))
                return [shared, _map_children(node, self._flushed)]
            case ast.Expr(ast.Call() as call):
                # It stays a direct call, since a warning or a logger names its caller.
                _map_children(call, self._flushed)
                return [node]
        return [node if isinstance(node, _SCOPES) else _map_children(node, self._flushed)]
