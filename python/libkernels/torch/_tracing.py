"""Traces one module's forward, and refuses where the graph would not do all that the code does."""

import copy
import inspect
import operator
import random
import sys
from typing import Any

import torch
from torch import fx, nn


class _Value(fx.Proxy):
    """A proxy that records `a += b` as it is, where fx's own would record `a = a + b`."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # isinstance() asks for this, and would answer that it is no tensor.
        if not sys._getframe(1).f_globals["__name__"].startswith(("torch.", "abc")):
            raise fx.proxy.TraceError("the code asks for a value's type")
        return _Value


def _record_in_place(name: str) -> None:
    def record(self: _Value, other: object) -> fx.Proxy:
        return self.tracer.create_proxy("call_function", getattr(operator, name), (self, other), {})

    setattr(_Value, f"__{name}__", record)


for _name in fx.graph.inplace_methods:
    _record_in_place(_name)


def _context() -> tuple[bool, int]:
    """What `with` blocks set, of which a graph keeps no record."""
    torch.autocast_increment_nesting()
    return torch.is_grad_enabled(), torch.autocast_decrement_nesting()


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self) -> None:
        super().__init__()
        self._context = _context()

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True

    def proxy(self, node: fx.Node) -> fx.Proxy:
        if _context() != self._context:
            raise fx.proxy.TraceError("the code changes the grad mode or autocast")
        return _Value(node, self)


def _stand_in(module: nn.Module, training: bool) -> nn.Module:
    """A copy with the same tensors, which takes whatever the traced code stores."""
    twin = object.__new__(type(module))
    for key, value in vars(module).items():
        vars(twin)[key] = copy.copy(value) if isinstance(value, dict | list | set) else value
    twin.training = training
    for name, child in module._modules.items():
        twin._modules[name] = None if child is None else _stand_in(child, training)
    return twin


def _contents(root: nn.Module) -> list[object]:
    """The attributes of all the modules, and what their containers hold."""
    found: list[object] = []
    for module in root.modules():
        for value in vars(module).values():
            if isinstance(value, dict):
                found += value.values()
            else:
                found += value if isinstance(value, list | set) else [value]
    return found


def _generators() -> tuple[Any, bytes]:
    return random.getstate(), bytes(torch.get_rng_state().tolist())


def _takes_only_positions(module: nn.Module) -> bool:
    """A graph has no branch for an argument that is left out."""
    return all(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        for p in inspect.signature(module.forward).parameters.values()
    )


def trace(module: nn.Module, training: bool) -> fx.Graph | None:
    """The graph of a call with tensors. Each submodule is one node of it."""
    if "forward" in vars(module) or not _takes_only_positions(module):
        return None
    stand_in = _stand_in(module, training)
    contents, generators = _contents(stand_in), _generators()
    try:
        with torch.enable_grad():
            graph = _Tracer().trace(stand_in)
    except Exception:  # Code that meets a proxy can fail in any way.
        return None
    stored = list(map(id, contents)) != list(map(id, _contents(stand_in)))
    return None if stored or generators != _generators() else graph
