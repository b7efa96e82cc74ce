"""Batchnorm, a residual add and an activation as one module."""

from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from . import _batchnorm
from ._activations import IDENTITY, activation_of, known_modules
from ._batchnorm import BatchNormArguments
from ._hooks import plain_forward

# What the layer has as `nn.BatchNorm2d` does, and keeps in its child.
_TENSORS = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")
_SETTINGS = ("num_features", "eps", "momentum", "affine", "track_running_stats")
_METHODS = ("reset_parameters", "reset_running_stats")


def _lift_keys_of_norm(module: nn.Module, state: dict[str, Any], prefix: str, _: object) -> None:
    inner = f"{prefix}norm."
    for key in [key for key in state if key.startswith(inner)]:
        state[prefix + key.removeprefix(inner)] = state.pop(key)


class BatchNormAct(nn.Module):
    """`activation(batchnorm(x) + residual)`, for x of 2 to 5 dims.

    The arguments and the state dict are those of `nn.BatchNorm2d`. The activation is a ReLU by
    default. With a `process_group`, training takes its statistics over the batches of all those
    processes.

    The child `norm` is a plain batchnorm, for the tools that look for one to freeze, convert or
    update.
    """

    _version = nn.BatchNorm2d._version
    norm: nn.Module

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
        self.register_state_dict_post_hook(_lift_keys_of_norm)  # type: ignore[no-untyped-call]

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

    def __getattr__(self, name: str) -> Any:
        is_norms = name in _TENSORS + _SETTINGS + _METHODS
        return getattr(self.norm, name) if is_norms else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _TENSORS + _SETTINGS:
            super().__setattr__(name, value)
        elif name in self.norm._parameters:
            # `torch.func.functional_call` gives a plain tensor, which `setattr` would refuse.
            self.norm._parameters[name] = value
        else:
            setattr(self.norm, name, value)

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        *rest: Any,
    ) -> None:
        """Moves the keys to the child, which loads next. They may also be there already."""
        for name, tensor in self.norm.state_dict(keep_vars=True).items():
            outer, inner = prefix + name, f"{prefix}norm.{name}"
            is_optional = name == "num_batches_tracked" and metadata.get("version", 1) < 2
            if outer not in state and inner not in state and not is_optional:
                missing_keys.append(outer)
            state.setdefault(inner, state.pop(outer, tensor))
        super()._load_from_state_dict(state, prefix, metadata, strict, missing_keys, *rest)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        arguments = self._arguments(x)
        if arguments is None:
            return self._add_and_activate(self._call_norm(x), residual)
        activation = activation_of(self.activation) if plain_forward(self.activation) else None
        if activation is not None and (residual is None or _batchnorm.can_add(residual, x)):
            y = _batchnorm.run(arguments, residual, activation, must_match_pytorch=False)
            return self._add_and_activate(self._call_norm(x), residual) if y is None else y
        z = _batchnorm.run(arguments, None, IDENTITY, must_match_pytorch=False)
        return self._add_and_activate(self._call_norm(x) if z is None else z, residual)

    def _add_and_activate(self, z: Tensor, residual: Tensor | None) -> Tensor:
        y: Tensor = self.activation(z if residual is None else z + residual)
        return y

    def _arguments(self, x: Tensor) -> BatchNormArguments | None:
        """None where `norm` has to be called."""
        norm = self.norm
        forward = plain_forward(norm)
        synchronized = forward is _batchnorm.SYNC_BATCHNORM_FORWARD
        is_known = synchronized or forward is _batchnorm.BATCHNORM_FORWARD
        if not (is_known and _batchnorm.is_plain_tensor(x)):
            return None
        if not 2 <= x.dim() <= 5 or x.shape[1] != norm.num_features:
            raise ValueError(
                f"x has the shape {list(x.shape)}, but needs 2 to 5 dims,"
                f" with {norm.num_features} channels in the second"
            )
        arguments = _batchnorm.arguments_of(norm, x, synchronized)
        if arguments.training and not arguments.group and x.numel() == x.shape[1]:
            raise ValueError(f"x has the shape {list(x.shape)}: one element has no variance")
        return arguments if _batchnorm.may_call_operator(arguments) else None

    def _call_norm(self, x: Tensor) -> Tensor:
        """`nn.BatchNorm2d` takes four dims alone."""
        z: Tensor = self.norm(x[..., None, None, None].flatten(3))
        return z.view_as(x)
