"""The batchnorms that a Fuser can hold back, and the functions that may do nothing.

Each `begin` function gives the operator's arguments for a call, or None where the original has to
run. It changes nothing.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._batchnorm import DTYPES, BatchNormArguments, arguments_of, may_call_operator
from .._hooks import is_unpatched

BATCH_NORM = F.batch_norm if is_unpatched(F.batch_norm) else None
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def begin_functional(*args: Any, **kwargs: Any) -> BatchNormArguments | None:
    arguments = BatchNormArguments(*args, **kwargs)
    # `F.batch_norm` lacks these two parameters.
    is_functional = arguments.num_batches_tracked is None and arguments.group == ""
    return arguments if is_functional and may_call_operator(arguments) else None


def _begin_module(norm: Any, x: Tensor, synchronized: bool = False) -> BatchNormArguments | None:
    if F.batch_norm is not BATCH_NORM:
        return None
    norm._check_input_dim(x)
    arguments = arguments_of(norm, x, synchronized)
    return arguments if may_call_operator(arguments) else None


def _begin_synchronized(norm: Any, x: Tensor) -> BatchNormArguments | None:
    arguments = _begin_module(norm, x, synchronized=True)
    if arguments is None or not arguments.group:
        return arguments
    # SyncBatchNorm copies an x that is neither contiguous nor channels last.
    is_dense = x.is_contiguous(memory_format=_CHANNELS_LAST.get(x.dim(), torch.contiguous_format))
    return arguments if is_dense else arguments._replace(input=x.contiguous())


def _begin_timm(norm: Any, x: Tensor) -> BatchNormArguments | None:
    # timm raises its own error unless x has four dims.
    return _begin_module(norm, x) if type(x) is Tensor and x.dim() == 4 else None


def _normalize_timm(norm: Any, x: Tensor) -> Tensor:
    arguments = arguments_of(norm, x, synchronized=False)
    if arguments.num_batches_tracked is not None:
        arguments.num_batches_tracked.add_(1)
    return F.batch_norm(*arguments[:8])


def _begin_frozen(norm: Any, x: Tensor) -> BatchNormArguments | None:
    vectors = norm.running_mean, norm.running_var, norm.weight, norm.bias
    arguments = BatchNormArguments(x, *vectors, eps=norm.eps)
    if not may_call_operator(arguments) or x.dim() != 4 or x.dtype not in DTYPES:
        return None
    # The original promotes the 16-bit x of autocast to float32.
    is_promoted = any(vector.dtype is not x.dtype for vector in vectors)
    return arguments._replace(input=x.float()) if is_promoted else arguments


def _normalize_frozen(norm: Any, x: Tensor) -> Any:
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift = norm.bias - norm.running_mean * scale
    return x * scale.reshape(1, -1, 1, 1) + shift.reshape(1, -1, 1, 1)


class Layer(NamedTuple):
    begin: Callable[[Any, Tensor], BatchNormArguments | None]
    # Whether it saves x for the backward pass.
    saves_input: bool = True
    # The children that its forward then applies in turn.
    then: tuple[str, ...] = ()
    # Its forward without those children, for a call that the kernels cannot serve.
    normalize: Callable[[Any, Tensor], Any] | None = None


# By the name of their forward, so that nothing imports their packages. A subclass that calls
# `F.batch_norm` needs no entry. timm's BatchNormAct2d has one to save the host's time.
_LAYERS = {
    ("torch.nn.modules.batchnorm", "_BatchNorm.forward"): Layer(_begin_module),
    ("torch.nn.modules.batchnorm", "SyncBatchNorm.forward"): Layer(_begin_synchronized),
    ("torchvision.ops.misc", "FrozenBatchNorm2d.forward"): Layer(_begin_frozen, saves_input=False),
    ("timm.layers.norm_act", "BatchNormAct2d.forward"): Layer(
        _begin_timm, then=("drop", "act"), normalize=_normalize_timm
    ),
    ("timm.layers.norm_act", "FrozenBatchNormAct2d.forward"): Layer(
        _begin_frozen, saves_input=False, then=("drop", "act"), normalize=_normalize_frozen
    ),
}


def _drops_nothing(p: float = 0.5, training: bool = True, inplace: bool = False) -> bool:
    return p == 0 or (not training and 0 <= p <= 1)


def _drops_no_depth(p: float, mode: str, training: bool = True) -> bool:
    return mode in ("batch", "row") and _drops_nothing(p, training)


def _drops_no_path(
    drop_prob: float = 0, training: bool = False, scale_by_keep: bool = True
) -> bool:
    return _drops_nothing(drop_prob, training)


# Each says, from the arguments after the tensor, whether the call returns that tensor as it is.
_NO_OPS: dict[tuple[str, str], Callable[..., bool]] = {
    ("torch.nn.functional", "dropout"): _drops_nothing,
    ("torchvision.ops.stochastic_depth", "stochastic_depth"): _drops_no_depth,
    ("timm.layers.drop", "drop_path"): _drops_no_path,
}


def _name_of(function: object) -> tuple[str, str]:
    """By its code, which `functools.wraps` does not lend to a patch."""
    if not isinstance(function, FunctionType):
        return "", ""
    return function.__globals__.get("__name__", ""), function.__code__.co_qualname


def layer_of(forward: object) -> Layer | None:
    return _LAYERS.get(_name_of(forward))


def is_no_op(function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    test = _NO_OPS.get(_name_of(function))
    return test is not None and test(*args, **kwargs)


def is_batchnorm(module: nn.Module) -> bool:
    forward = inspect.getattr_static(type(module), "forward")
    return isinstance(module, nn.modules.batchnorm._BatchNorm) or layer_of(forward) is not None
