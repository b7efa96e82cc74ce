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

BATCHNORM_FORWARD = nn.BatchNorm2d.forward
SYNC_BATCHNORM_FORWARD = nn.SyncBatchNorm.forward


class BatchNormArguments(NamedTuple):
    """Those of `F.batch_norm`, and the name of any process group that shares the batch."""

    input: Tensor
    running_mean: Tensor | None
    running_var: Tensor | None
    weight: Tensor | None = None
    bias: Tensor | None = None
    training: bool = False
    momentum: float = 0.1
    eps: float = 1e-5
    group: str = ""


def is_plain_tensor(value: Any) -> bool:
    return type(value) in _PLAIN_TENSORS and value.layout is torch.strided and not value.is_nested


def kernels_take(arguments: BatchNormArguments) -> bool:
    """Whether there are kernels for these tensors, and PyTorch would not refuse them."""
    x, running_mean, running_var, weight, bias, training, _, _, _ = arguments
    if not (is_plain_tensor(x) and (x.is_cuda if ON_GPU else x.is_cpu)):
        return False
    dtype, device, channels = x.dtype, x.device, x.shape[1:2]
    if dtype not in DTYPES or not 2 <= x.dim() <= 5 or operators_are_watched():
        return False
    if running_mean is None or running_var is None:
        if not training or running_mean is not running_var:
            return False
    elif running_mean.requires_grad or running_var.requires_grad:
        return False
    for vector in (running_mean, running_var, weight, bias):
        if vector is not None and not (
            type(vector) in _PLAIN_TENSORS
            and (vector.dtype is torch.float32 or vector.dtype is dtype)
            and vector.shape == channels
            and vector.device == device
        ):
            return False
    return True


def can_add(residual: Any, x: Tensor) -> bool:
    """Otherwise PyTorch's own add has to broadcast or promote."""
    return is_plain_tensor(residual) and (
        (residual.shape, residual.dtype, residual.device) == (x.shape, x.dtype, x.device)
    )


def run(arguments: BatchNormArguments, residual: Tensor | None, activation: Activation) -> Tensor:
    y: Tensor = _batch_norm_act(*arguments, residual, *activation)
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
    """What `nn.BatchNorm2d` or `nn.SyncBatchNorm` would pass, before it counts the batch."""
    training = norm.training
    uses_buffers = not training or norm.track_running_stats
    running_mean = _tensor_of(norm, "running_mean", norm._buffers) if uses_buffers else None
    running_var = _tensor_of(norm, "running_var", norm._buffers) if uses_buffers else None
    return BatchNormArguments(
        x,
        running_mean,
        running_var,
        _tensor_of(norm, "weight", norm._parameters),
        _tensor_of(norm, "bias", norm._parameters),
        training or (running_mean is None and running_var is None),
        0.0 if norm.momentum is None else norm.momentum,
        norm.eps,
        _group_name(norm) if synchronized else "",
    )


def count_batch(norm: Any, arguments: BatchNormArguments) -> BatchNormArguments:
    """Without a momentum, the count gives the factor of the cumulative average."""
    if norm.training and norm.track_running_stats:
        count = _tensor_of(norm, "num_batches_tracked", norm._buffers)
        if count is not None:
            count.add_(1)
            if norm.momentum is None:
                return arguments._replace(momentum=1 / float(count))
    return arguments


def synchronize(norm: nn.Module, kind: type[nn.Module], group: "dist.ProcessGroup | None") -> None:
    """Turns a batchnorm into a `kind` of SyncBatchNorm. It keeps its identity and its hooks."""
    norm.__class__ = kind
    # None means the world too, and lets the module be copied.
    vars(norm)["process_group"] = None if group is dist.group.WORLD else group
