"""Decides whether a method can be rewritten, and keeps its copy."""

import ast
import inspect
from types import CodeType, FunctionType
from typing import Any

from .liveness import names_in
from .rewrite import Rewriter
from .source import Source, source_of

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# These read variables behind the back of the rewriting.
_INTROSPECTING_BUILTINS = {"locals", "vars", "dir", "eval", "exec", "breakpoint"}
_INTROSPECTING_ATTRIBUTES = {"set_trace", "f_locals"}


class NotRewritable(Exception):
    """Its text ends a sentence about the method."""


def rewrite(function: object, owner: type) -> Source:
    """The rewritten definition of a method, for instances of `owner`."""
    if not isinstance(function, FunctionType) or (source := source_of(function)) is None:
        raise NotRewritable("has no source that matches its code")
    code, definition = function.__code__, source.definition
    if code.co_flags & _SUSPENDS:
        raise NotRewritable("is a generator or a coroutine")
    used = _INTROSPECTING_BUILTINS & names_in(definition) | _INTROSPECTING_ATTRIBUTES & {
        *code.co_names
    }
    if used:
        raise NotRewritable(f"uses {min(used)}")
    stored = (n for n in ast.walk(definition) if isinstance(n, ast.Name))
    if code.co_argcount == 0 or any(
        n.id == code.co_varnames[0] and not isinstance(n.ctx, ast.Load) for n in stored
    ):
        raise NotRewritable("is decorated, or assigns to `self`")
    Rewriter(function, owner, definition).function(definition)
    return source


# Each method's code and its copy, by the identity of the code. Keeping the code keeps that unique.
_copies: dict[tuple[int, type], tuple[CodeType, FunctionType | None]] = {}


def _function_with_code(function: FunctionType, code: CodeType) -> FunctionType:
    copy = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def rewritten_copy(function: Any, owner: type) -> FunctionType | None:
    """With the globals, the defaults and the closure that the method has now."""
    if type(function) is not FunctionType:
        return None
    original = function.__code__
    key = id(original), owner
    if key not in _copies:
        try:
            _copies[key] = (
                original,
                _function_with_code(function, rewrite(function, owner).compile()),
            )
        except NotRewritable:
            _copies[key] = original, None
    copy = _copies[key][1]
    if copy is None:
        return None
    is_current = (
        copy.__globals__ is function.__globals__
        and copy.__defaults__ is function.__defaults__
        and copy.__kwdefaults__ is function.__kwdefaults__
        and copy.__closure__ is function.__closure__
    )
    return copy if is_current else _function_with_code(function, copy.__code__)
