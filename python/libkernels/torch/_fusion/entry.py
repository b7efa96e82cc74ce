"""How a call of a fused module reaches a Fuser, while its class and its forward stay as they are.

`nn.Module.__call__` hands a call to the instance's `_compiled_call_impl`, if it has one. That is
where `module.compile()` puts a faster way to make the same call, and where `fuse` puts an Entry.
Compilers, tracers and exporters look past it, and so meet the unfused model.
"""

import functools
import sys
import weakref
from types import FunctionType
from typing import Any

import torch
from torch import nn

from .._hooks import only_runs_forward
from .fuser import MARK, Fuser

_SLOT = "_compiled_call_impl"


class Entry:
    """It is also the module's mark, since a copy or a pickle of a module leaves the slot out."""

    def __init__(self, module: nn.Module) -> None:
        # A cycle would keep a deleted model's memory until the next collection.
        self.module: Any = weakref.ref(module)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return self.module()._call_impl(*args, **kwargs)
        # The caller is the module's `__call__`. It may be that of a copy which shares this entry,
        # as DataParallel's replicas do.
        module = sys._getframe(1).f_locals["self"]
        if _is_being_traced() or not only_runs_forward(module):
            return module._call_impl(*args, **kwargs)
        fuser = Fuser()
        return fuser.finish(fuser.enter(type(module).forward, module, args, kwargs))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Entry":
        copy = memo.get(id(self.module()))
        return self if copy is None else install(copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return install, (self.module() or nn.Module(),)


def _is_being_traced() -> bool:
    # The last is for a frame that torch.compile skips, whose callees it still compiles.
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._dynamo.eval_frame.get_eval_frame_callback()
    )


@functools.cache
def _entry_type(kind: type) -> type[Entry]:
    """torch.compile allows each code object only a few graphs, so each class gets its own."""
    code = Entry.__call__.__code__.replace(co_name=f"call_{kind.__name__}")
    return type("Entry", (Entry,), {"__call__": FunctionType(code, globals())})


def install(module: nn.Module) -> Entry:
    """Pickles name this function. They call it on a module that has no attributes yet."""
    kind: type = type(module)
    entry = _entry_type(kind)(module)
    uninstall(module)
    vars(module)[MARK] = entry
    if vars(module).get(_SLOT) is None:
        vars(module)[_SLOT] = entry
    return entry


def uninstall(module: nn.Module) -> None:
    vars(module).pop(MARK, None)
    if isinstance(vars(module).get(_SLOT), Entry):
        del vars(module)[_SLOT]


def can_install(module: nn.Module) -> bool:
    """A class that pickles itself, as a GraphModule does, may not cope with the mark."""
    kind = type(module)
    return (
        kind.__reduce__ is object.__reduce__
        and kind.__reduce_ex__ is object.__reduce_ex__
        and not isinstance(module, torch.jit.ScriptModule)
    )
