"""Batchnorm, a residual add and an activation as one module."""

from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from . import _batchnorm
from ._activations import IDENTITY, activation_of, known_modules
from ._batchnorm import BatchNormArguments
from ._hooks import only_runs_forward


def _setting_of_norm(name: str) -> Any:
    return property(
        lambda self: getattr(self.norm, name), lambda self, value: setattr(self.norm, name, value)
    )


def _drop_keys_of_norm(module: nn.Module, state: dict[str, Any], prefix: str, _: object) -> None:
    for key in [key for key in state if key.startswith(f"{prefix}norm.")]:
        del state[key]


class BatchNormAct(nn.Module):
    """`activation(batchnorm(x) + residual)`, for x of 2 to 5 dims.

    The arguments, the parameters and the state dict are those of `nn.BatchNorm2d`. The activation
    is a ReLU by default. With a `process_group`, training takes its statistics over the batches of
    all those processes.

    The child `norm` is a plain batchnorm, for the tools that look for one to freeze, convert or
    update. This module shares its parameters and buffers, so that their names have no "norm." in
    them.
    """

    _version = nn.BatchNorm2d._version
    norm: nn.Module

    num_features = _setting_of_norm("num_features")
    eps = _setting_of_norm("eps")
    momentum = _setting_of_norm("momentum")
    affine = _setting_of_norm("affine")
    track_running_stats = _setting_of_norm("track_running_stats")
    reset_parameters = _setting_of_norm("reset_parameters")
    reset_running_stats = _setting_of_norm("reset_running_stats")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        activation: nn.Module | None = None,
        process_group: "dist.ProcessGroup | None" = None,
    ) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(
            num_features, eps, momentum, affine, track_running_stats, device, dtype
        )
        if not bias:
            self.norm.register_parameter("bias", None)
        self.activation = nn.ReLU() if activation is None else activation
        if activation_of(self.activation) is None:
            raise ValueError(f"activation is {activation!r}, but must be one of {known_modules()}")
        self.process_group = process_group
        self.register_state_dict_post_hook(_drop_keys_of_norm)  # type: ignore[no-untyped-call]

    @property
    def process_group(self) -> "dist.ProcessGroup | None":
        if not isinstance(self.norm, nn.SyncBatchNorm):
            return None
        return self.norm.process_group or dist.group.WORLD

    @process_group.setter
    def process_group(self, group: "dist.ProcessGroup | None") -> None:
        if isinstance(self.norm, nn.BatchNorm2d | nn.SyncBatchNorm):
            kind = nn.BatchNorm2d if group is None else nn.SyncBatchNorm
            _batchnorm.synchronize(self.norm, kind, group)

    def _share_tensors(self) -> None:
        vars(self).update(_parameters=self.norm._parameters, _buffers=self.norm._buffers)

    def add_module(self, name: str, module: nn.Module | None) -> None:
        super().add_module(name, module)
        self._share_tensors()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "norm":
            self._share_tensors()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self.norm._load_from_state_dict(state, prefix, *rest)
        # The child's own turn comes next, and is to change nothing.
        state.update(self.norm.state_dict(prefix=f"{prefix}norm.", keep_vars=True))

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        arguments = self._begin(x)
        activation = activation_of(self.activation) if only_runs_forward(self.activation) else None
        if arguments is None:
            z = self._call_norm(x)
        elif activation is not None and (residual is None or _batchnorm.can_add(residual, x)):
            return _batchnorm.run(arguments, residual, activation)
        else:
            z = _batchnorm.run(arguments, None, IDENTITY)
        y: Tensor = self.activation(z if residual is None else z + residual)
        return y

    def _begin(self, x: Tensor) -> BatchNormArguments | None:
        """Counts the batch. Gives None, and does not, where `norm` has to be called."""
        norm = self.norm
        forward = type(norm).forward
        synchronized = forward is _batchnorm.SYNC_BATCHNORM_FORWARD
        is_known = synchronized or forward is _batchnorm.BATCHNORM_FORWARD
        if not (is_known and only_runs_forward(norm) and _batchnorm.is_plain_tensor(x)):
            return None
        if not 2 <= x.dim() <= 5 or x.shape[1] != norm.num_features:
            raise ValueError(
                f"x has the shape {list(x.shape)}, but needs 2 to 5 dims,"
                f" with {norm.num_features} channels in the second"
            )
        arguments = _batchnorm.arguments_of(norm, x, synchronized)
        if not _batchnorm.kernels_take(arguments):
            return None
        if arguments.training and not arguments.group and x.numel() == x.shape[1]:
            raise ValueError(f"x has the shape {list(x.shape)}: one element has no variance")
        return _batchnorm.count_batch(norm, arguments)

    def _call_norm(self, x: Tensor) -> Tensor:
        """`nn.BatchNorm2d` takes four dims alone."""
        z: Tensor = self.norm(x[..., None, None, None].flatten(3))
        return z.view_as(x)
