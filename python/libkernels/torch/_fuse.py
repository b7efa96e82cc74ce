"""Puts the library's batchnorm into a model.

Each batchnorm becomes a BatchNormAct with no activation, which is right wherever it is called. The
module that calls it then gets a forward that hands it the add and the activation that follow.
"""

import functools
import linecache
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor, fx, nn
from torch import distributed as dist
from torch.nn.modules.batchnorm import _BatchNorm

from ._activations import IDENTITY
from ._assumptions import GuardRecorder
from ._module import CONVERTED, BatchNormAct
from ._patterns import fuse_patterns, modules_called
from ._tracing import trace

_Model = TypeVar("_Model", bound=nn.Module)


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
        recorder = GuardRecorder(module, training)
        with recorder.watching():
            graph = trace(module)
            if graph is None:
                continue
            called, absorbed = modules_called(graph.nodes), fuse_patterns(graph, module)
        if absorbed:
            variants.append((recorder.assumptions(called, absorbed), _function_of(graph)))
    if not variants:
        return
    original = type(module)

    @functools.wraps(original.forward)
    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and all(isinstance(arg, Tensor) for arg in args):
            for assumptions, fused in variants:
                if assumptions.hold(self):
                    return fused(self, *args)
        return original.forward(self, *args, **kwargs)

    module.__class__ = type(original.__name__, (original,), {"forward": forward})


def _convert(norm: nn.Module, group: "dist.ProcessGroup | None") -> None:
    """It stays the same object, for all that refers to it."""
    if type(norm) not in CONVERTED or "forward" in vars(norm):
        return
    if group is None and isinstance(norm, nn.SyncBatchNorm):
        group = norm.process_group or dist.group.WORLD
        if group is None:
            return  # It may get one later.
    norm.__class__ = CONVERTED[type(norm)]
    vars(norm).update(process_group=group, _activation=IDENTITY)


def _has_ours_below(module: nn.Module) -> bool:
    return any(isinstance(m, BatchNormAct) and m is not module for m in module.modules())


def fuse(model: _Model, process_group: "dist.ProcessGroup | None" = None) -> _Model:
    """Replaces the model's batchnorms, with the adds and activations after them, and returns it.

    The model changes in place, and keeps its parameters, its methods and its state dict. With a
    `process_group`, each batchnorm takes its statistics over all those processes.
    """
    for module in model.modules():
        _convert(module, process_group)
    # Children come first, as a parent's graph holds only while they keep their classes.
    parents_first = [module for _, module in model.named_modules(remove_duplicate=False)]
    for module in dict.fromkeys(reversed(parents_first)):
        # A GraphModule makes classes for itself.
        if not isinstance(module, fx.GraphModule) and _has_ours_below(module):
            _rewrite(module)
    norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
    left = [norm for norm in norms if not isinstance(norm, BatchNormAct)]
    if left:
        kinds = ", ".join(sorted({type(norm).__name__ for norm in left}))
        warnings.warn(f"fuse left {len(left)} batchnorms as they were: {kinds}", stacklevel=2)
    return model
