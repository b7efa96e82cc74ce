"""Puts the library's batchnorm into a model.

Each batchnorm becomes a BatchNormAct with no activation, which is right wherever it is called. The
module that calls it then gets a forward that hands it the add and the activation that follow.
"""

import functools
import linecache
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, fx, nn
from torch import distributed as dist

from ._module import BatchNormAct
from ._patterns import fuse_patterns, has_hooks
from ._tracing import trace

_Model = TypeVar("_Model", bound=nn.Module)

_BATCHNORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_EVERY_MODULES = set(vars(nn.Module()))


class _Assumption(NamedTuple):
    """What was true of a module, at a path below the traced one."""

    path: str
    settings: tuple[tuple[str, object], ...]
    children: tuple[tuple[str, type], ...]

    def holds(self, root: nn.Module) -> bool:
        module = root.get_submodule(self.path)
        return _children(module) == self.children and all(
            getattr(module, name, None) == value for name, value in self.settings
        )


def _children(module: nn.Module) -> tuple[tuple[str, type], ...]:
    return tuple((name, type(child)) for name, child in module._modules.items())


def _assumptions(root: nn.Module, graph: fx.Graph, training: bool) -> list[_Assumption]:
    """About the root, and the containers that its code reached into, with parents first."""
    calls = [str(node.target).split(".") for node in graph.nodes if node.op == "call_module"]
    paths = {".".join(names[:depth]) for names in calls for depth in range(len(names))}
    assumptions = []
    for path in sorted(paths):
        module = root.get_submodule(path)
        settings = [
            (name, value)
            for name, value in vars(module).items()
            if name not in _EVERY_MODULES and isinstance(value, int | float | str | None)
        ]
        assumptions.append(
            _Assumption(path, (*settings, ("training", training)), _children(module))
        )
    return assumptions


def _function_of(graph: fx.Graph) -> Callable[..., Any]:
    code = graph.python_code("self")
    # Tracebacks and torch.compile look the source up by this name.
    name = f"<fused forward {id(code.globals):x}>"
    linecache.cache[name] = (len(code.src), None, code.src.splitlines(keepends=True), name)
    exec(compile(code.src, name, "exec"), code.globals)
    function: Callable[..., Any] = code.globals["forward"]
    return function


def _rewrite(module: nn.Module) -> None:
    """Gives the module a subclass of its own, so that it keeps its other methods."""
    variants = []
    for training in (True, False):
        graph = trace(module, training)
        if graph is not None:
            assumptions = _assumptions(module, graph, training)
            if fuse_patterns(graph, module):
                variants.append((assumptions, _function_of(graph)))
    if not variants:
        return
    original = type(module)

    @functools.wraps(original.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and all(isinstance(arg, Tensor) for arg in args):
            for assumptions, fused in variants:
                if all(assumption.holds(self) for assumption in assumptions):
                    return fused(self, *args)
        return original.forward(self, *args, **kwargs)

    module.__class__ = type(original.__name__, (original,), {"forward": forward})


def _replacement(norm: nn.Module, group: "dist.ProcessGroup | None") -> nn.Module:
    """It shares the batchnorm's tensors, so an optimizer keeps working."""
    if type(norm) not in _BATCHNORMS or has_hooks(norm) or "forward" in vars(norm):
        return norm
    assert isinstance(norm, _BATCHNORMS)
    if group is None and isinstance(norm, nn.SyncBatchNorm):
        group = norm.process_group or dist.group.WORLD
        if group is None:
            return norm  # It may get one later.
    settings = (norm.num_features, norm.eps, norm.momentum, norm.affine, norm.track_running_stats)
    ours = BatchNormAct(*settings, torch.device("meta"), activation=nn.Identity())
    vars(ours).update(vars(norm), process_group=group)
    return ours


def fuse(model: _Model, process_group: "dist.ProcessGroup | None" = None) -> _Model:
    """Replaces the model's batchnorms, with the adds and activations after them, and returns it.

    The model changes in place, and keeps its parameters, its methods and its state dict. With a
    `process_group`, each batchnorm takes its statistics over all those processes.
    """
    done: dict[nn.Module, nn.Module] = {}

    def visit(module: nn.Module) -> nn.Module:
        if module not in done:
            done[module] = _replacement(module, process_group)
            for name, child in list(module._modules.items()):
                if child is not None and visit(child) is not child:
                    setattr(module, name, done[child])
            if any(isinstance(below, BatchNormAct) for below in module.modules()):
                _rewrite(module)
        return done[module]

    fused: Any = visit(model)
    return fused  # type: ignore[no-any-return]
