"""Traces one module's forward, and refuses where the graph would not do all that the code does."""

import inspect
import operator
import pickle
import random
import sys
from typing import Any

import torch
from torch import fx, nn
from torch.autograd.graph import disable_saved_tensors_hooks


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

    def create_arg(self, a: Any) -> fx.node.Argument:
        if issubclass(type(a), dict | list) and type(a) not in (dict, list):
            raise fx.proxy.TraceError("a graph has only the plain containers")
        return super().create_arg(a)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        if _context() != self._context:
            raise fx.proxy.TraceError("the code changes the grad mode or autocast")
        return _Value(node, self)


def _generators() -> object:
    """The states of the global generators of random numbers."""
    numpy = sys.modules.get("numpy")
    return (
        random.getstate(),
        torch.get_rng_state().tolist(),
        numpy and pickle.dumps(numpy.random.get_state()),
    )


def _takes_only_positions(module: nn.Module) -> bool:
    """A graph has no branch for an argument that is left out."""
    return all(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        for p in inspect.signature(module.forward).parameters.values()
    )


def trace(module: nn.Module) -> fx.Graph | None:
    """The graph of a call with tensors. Each submodule is one node of it."""
    if "forward" in vars(module) or not _takes_only_positions(module):
        return None
    generators = _generators()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        with torch.enable_grad(), disable_saved_tensors_hooks("a graph drops checkpoints"):
            graph = _Tracer().trace(module)
        # Code that looks at these modes, or at a clock, gives another graph now.
        with torch.no_grad(), torch.autocast(device):
            again = _Tracer().trace(module)
    except Exception:  # Code that meets a proxy can fail in any way.
        return None
    same = graph.python_code("self").src == again.python_code("self").src
    return graph if same and generators == _generators() else None
