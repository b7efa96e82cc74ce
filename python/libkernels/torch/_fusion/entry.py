"""How a call of a fused module reaches a Fuser, while its class and its forward stay as they are.

`nn.Module.__call__` hands a call to the instance's `_compiled_call_impl`, if it has one. That is
where `module.compile()` puts a faster way to make the same call, and where `fuse` puts an Entry.
Compilers, tracers and exporters look past it, and so meet the unfused model.
"""

import sys
import weakref
from typing import Any

import torch
from torch import nn
from torch._C._dynamo import eval_frame

from .._hooks import plain_forward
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
        is_traced = (
            eval_frame.get_eval_frame_callback()
            or torch.compiler.is_compiling()
            or torch._C._is_tracing()
        )
        if is_traced or not (forward := plain_forward(module)):
            return module._call_impl(*args, **kwargs)
        fuser = Fuser()
        return fuser.finish(fuser.enter(forward, module, args, kwargs))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Entry":
        copy = memo.get(id(self.module()))
        return self if copy is None else install(copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return install, (self.module() or nn.Module(),)


# torch.compile is to begin at the forward, as it does without `fuse`, and not at the entry.
eval_frame.set_code_exec_strategy(
    Entry.__call__.__code__,
    eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.DEFAULT),
)


def install(module: nn.Module) -> Entry:
    """Pickles name this function. They call it on a module that has no attributes yet."""
    entry = Entry(module)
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
