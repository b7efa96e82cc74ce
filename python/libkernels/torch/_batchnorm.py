"""What PyTorch's batchnorm modules compute, as arguments for the operator `batch_norm_act`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch import distributed as dist

from . import _collectives  # noqa: F401  The operator calls these.
from ._activations import Activation
from ._hooks import operators_are_watched
from ._library import ON_GPU, ops

_batch_norm_act = ops.batch_norm_act.default

DTYPES = (torch.float16, torch.bfloat16, torch.float32)
# A subclass may give PyTorch's operators a meaning of its own.
_PLAIN_TENSORS = (Tensor, nn.Parameter)
_PLAIN_OR_NONE = (*_PLAIN_TENSORS, type(None))

BATCHNORM_FORWARD = nn.BatchNorm2d.forward
SYNC_BATCHNORM_FORWARD = nn.SyncBatchNorm.forward


class BatchNormArguments(NamedTuple):
    """Those of `F.batch_norm`, a count to add 1 to, and the name of any process group."""

    input: Tensor
    running_mean: Tensor | None
    running_var: Tensor | None
    weight: Tensor | None = None
    bias: Tensor | None = None
    training: bool = False
    momentum: float = 0.1
    eps: float = 1e-5
    num_batches_tracked: Tensor | None = None
    group: str = ""


def is_plain_tensor(value: Any) -> bool:
    return type(value) in _PLAIN_TENSORS and value.layout is torch.strided and not value.is_nested


def may_call_operator(arguments: BatchNormArguments) -> bool:
    """The checks that only Python can make. The operator makes the rest."""
    x, running_mean, running_var, weight, bias, training, momentum, eps, count, _ = arguments
    for tensor in (running_mean, running_var, weight, bias, count):
        if type(tensor) not in _PLAIN_OR_NONE:
            return False
    return (
        type(x) in _PLAIN_TENSORS
        and (x.is_cuda if ON_GPU else x.is_cpu)
        and type(training) is bool
        and isinstance(momentum, (int, float))
        and isinstance(eps, (int, float))
        and not operators_are_watched()
    )


def can_add(residual: Any, x: Tensor) -> bool:
    """Otherwise PyTorch's own add has to broadcast or promote."""
    return is_plain_tensor(residual) and (
        (residual.shape, residual.dtype, residual.device) == (x.shape, x.dtype, x.device)
    )


def run(
    arguments: BatchNormArguments,
    residual: Tensor | None,
    activation: Activation,
    must_match_pytorch: bool,
) -> Tensor | None:
    """None where the kernels cannot serve the call. Nothing has changed then."""
    y: Tensor | None = _batch_norm_act(*arguments, residual, *activation, must_match_pytorch)
    return y


def _group_name(norm: nn.SyncBatchNorm) -> str:
    if not (norm.training and dist.is_available() and dist.is_initialized()):
        return ""
    group = norm.process_group or dist.group.WORLD
    return group.group_name if group is not None and dist.get_world_size(group) > 1 else ""


def _tensor_of(norm: nn.Module, name: str, store: dict[str, Any]) -> Any:
    """`getattr`, which takes several times as long to look in the store."""
    return store[name] if name in store else getattr(norm, name)


def arguments_of(norm: Any, x: Tensor, synchronized: bool) -> BatchNormArguments:
    """What `nn.BatchNorm2d` or `nn.SyncBatchNorm` would pass."""
    training, momentum, buffers = norm.training, norm.momentum, norm._buffers
    running_mean = running_var = count = None
    if not training or norm.track_running_stats:
        running_mean = _tensor_of(norm, "running_mean", buffers)
        running_var = _tensor_of(norm, "running_var", buffers)
        count = _tensor_of(norm, "num_batches_tracked", buffers) if training else None
    weight = _tensor_of(norm, "weight", norm._parameters)
    bias = _tensor_of(norm, "bias", norm._parameters)
    if momentum is None:  # A cumulative average.
        momentum = 0.0 if count is None else 1 / (float(count) + 1)
    training = training or (running_mean is None and running_var is None)
    group = _group_name(norm) if synchronized else ""
    return BatchNormArguments(
        x, running_mean, running_var, weight, bias, training, momentum, norm.eps, count, group
    )


def synchronize(norm: nn.Module, kind: type[nn.Module], group: "dist.ProcessGroup | None") -> None:
    """Turns a batchnorm into a `kind` of SyncBatchNorm. It keeps its identity and its hooks."""
    norm.__class__ = kind
    # None means the world too, and lets the module be copied.
    vars(norm)["process_group"] = None if group is dist.group.WORLD else group
