"""Finds a function's definition, and compiles a changed one in its place."""

import __future__

import ast
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


@dataclass(frozen=True)
class Source:
    """A definition within its module, which gives its names their scopes and their mangling."""

    module: ast.Module
    definition: ast.FunctionDef
    original: CodeType

    def compile(self) -> CodeType:
        """The code of the definition as it stands now. Nothing of the module is run."""
        original = self.original
        flags = original.co_flags & __future__.annotations.compiler_flag
        module = compile(self.module, original.co_filename, "exec", flags, dont_inherit=True)
        place = (original.co_name, original.co_firstlineno)
        return next(c for c in _nested_code(module) if (c.co_name, c.co_firstlineno) == place)


def source_of(function: FunctionType) -> Source | None:
    """None unless the source compiles to the code that is running, as a file may have changed."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
        for statement in tree.body:
            for node in ast.walk(statement):
                if not (isinstance(node, ast.FunctionDef) and node.name == code.co_name):
                    continue
                if (
                    min([node.lineno, *(d.lineno for d in node.decorator_list)])
                    != code.co_firstlineno
                ):
                    continue
                # A notebook compiles each statement of a cell by itself, which gives other code.
                sources = (Source(m, node, code) for m in (tree, ast.Module([statement], [])))
                return next((source for source in sources if source.compile() == code), None)
    except SyntaxError:
        pass
    return None
