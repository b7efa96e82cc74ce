"""Finds the reads of a variable after which its value is never read again."""

import ast
from collections.abc import Sequence


def names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(child.id for child in ast.walk(node) if isinstance(child, ast.Name))


def last_uses(definition: ast.FunctionDef) -> set[ast.Name]:
    """A backward liveness analysis. In any construct that it lacks, every name stays live."""
    is_last: dict[ast.Name, bool] = {}
    everything = names_in(definition)

    def before_all(nodes: Sequence[ast.AST], live: frozenset[str]) -> frozenset[str]:
        for node in reversed(nodes):
            live = before(node, live)
        return live

    def before(node: ast.AST, live: frozenset[str]) -> frozenset[str]:
        """The names that are live before a node, from those that are live after it."""
        match node:
            case ast.Name(name):
                is_last[node] = name not in live
                return live | {name}
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                ast.Name(name), _, ast.expr() as value
            ):
                return before(value, live - {name})
            case ast.Assign(targets, value):
                return before(value, live.union(*map(names_in, targets)))
            case ast.AugAssign(ast.Name(name) as target, _, value):
                return before_all([target, value], live - {name})
            case ast.Return(ast.expr() as value):
                return before(value, frozenset())
            case ast.If(test, body, orelse):
                return before(test, before_all(body, live) | before_all(orelse, live))
            case ast.IfExp(test, chosen, otherwise):
                return before(test, before(chosen, live) | before(otherwise, live))
            case ast.For(target, iterable, body, orelse):
                live |= before_all(orelse, live) | names_in(target)
                # The first pass finds what the next turn reads, and the second corrects the body.
                live |= before_all(body, live)
                return before_all(body, live) | live | names_in(iterable)
            case (
                ast.Call()
                | ast.BinOp()
                | ast.Tuple()
                | ast.List()
                | ast.Attribute()
                | ast.Subscript()
            ):
                return before_all(list(ast.iter_child_nodes(node)), live)
        if any(isinstance(child, ast.Break | ast.Continue) for child in ast.walk(node)):
            return everything
        return live | names_in(node)

    before_all(definition.body, frozenset())
    return {node for node in is_last if is_last[node]}
