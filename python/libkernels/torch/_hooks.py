"""Whether anything watches or changes a call, which must then be made as it was written."""

from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.nn.modules import module as nn_module
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

_CALL, _CALL_IMPL = nn.Module._wrapped_call_impl, nn.Module._call_impl


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or nn_module._global_forward_hooks
        or nn_module._global_forward_pre_hooks
        or nn_module._global_backward_hooks
        or nn_module._global_backward_pre_hooks
    )


def plain_forward(module: nn.Module) -> Any:
    """The class's forward, if calling the module does nothing but run that method. Else None.

    torch.fx fails this test by its patch of `__call__`.
    """
    kind, attributes = type(module), module.__dict__
    if (
        kind.__call__ is not _CALL
        or kind._call_impl is not _CALL_IMPL
        or "forward" in attributes
        or "_call_impl" in attributes
        or has_hooks(module)
    ):
        return None
    # It may also be a static method, or a script module's.
    forward = getattr(module, "forward", None)
    return forward.__func__ if type(forward) is MethodType and forward.__self__ is module else None


def is_unpatched(function: object, home: ModuleType = F) -> bool:
    """For a function that `home` defines, which may have been patched before our import."""
    return not isinstance(function, FunctionType) or function.__globals__ is vars(home)


def operators_are_watched() -> bool:
    """Whether an exporter, a transform or a mode expects to see PyTorch's own operators."""
    if torch.compiler.is_compiling():
        # PyTorch 2.11 compiles `is_exporting()` as True.
        return torch.compiler._is_exporting_flag
    if torch._C._is_torch_function_mode_enabled():
        modes = _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
        # That mode is `torch.set_default_device`, which concerns only factory functions.
        if any(type(mode) is not DeviceContext for mode in modes):
            return True
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    )
