"""Batchnorm, a residual add and an activation as one module."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from ._activations import IDENTITY, activation_of, known_modules
from ._autograd import Normalize, Settings

_RELU = nn.ReLU()


def _activate(z: Tensor, activation: str) -> Tensor:
    """Normalizing with a mean of 0 and a variance of 1 leaves only the activation."""
    mean = z.new_zeros(z.shape[1], dtype=torch.float32)
    y: Tensor = Normalize.apply(
        z, None, None, None, Settings(mean, mean + 1, None, 0.0, activation)
    )
    return y


# Not a _BatchNorm: code that converts those, as SyncBatchNorm's does, would drop the activation.
class BatchNormAct(_NormBase):
    """`activation(batchnorm(x) + residual)`, for x of 2 to 5 dims.

    The arguments and the state dict are those of `nn.BatchNorm2d`. With a `process_group`, training
    takes its statistics over the batches of all those processes.
    """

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
        activation: nn.Module = _RELU,
        process_group: "dist.ProcessGroup | None" = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)
        if not bias:
            self.register_parameter("bias", None)
        described = activation_of(activation)
        if described is None:
            raise ValueError(f"activation is {activation!r}, but must be one of {known_modules()}")
        self._activation = described
        self.process_group = process_group

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A process group cannot be copied, so the copy shares it."""
        memo[id(self.process_group)] = self.process_group
        clone = memo[id(self)] = object.__new__(type(self))
        vars(clone).update(copy.deepcopy(vars(self), memo))
        return clone

    def extra_repr(self) -> str:
        settings = super().extra_repr()  # type: ignore[no-untyped-call]
        return f"{settings}, activation={self._activation}"

    def forward(
        self,
        x: Tensor,
        residual: Tensor | None = None,
        *,
        _activation: str | None = None,
        _in_place: bool = False,
        _residual_is_kept: bool = False,
    ) -> Tensor:
        """`fuse` gives each call its own activation, and says whether its add was `+=`, and whether
        another layer keeps the residual for the backward pass.
        """
        if not 2 <= x.dim() <= 5 or x.shape[1] != self.num_features:
            raise ValueError(
                f"x has the shape {list(x.shape)}, but needs 2 to 5 dims,"
                f" with {self.num_features} channels in the second"
            )
        activation = _activation or self._activation
        if residual is None or (
            isinstance(residual, Tensor)
            and (residual.shape, residual.dtype, residual.device) == (x.shape, x.dtype, x.device)
        ):
            is_kept = _residual_is_kept and residual is not None and residual.requires_grad
            return self._normalize(x, residual, activation, is_kept)
        # PyTorch's own add broadcasts and promotes.
        z = self._normalize(x, None, IDENTITY, False)
        z = z.add_(residual) if _in_place else z + residual
        return z if activation == IDENTITY else _activate(z, activation)

    def _normalize(
        self, x: Tensor, residual: Tensor | None, activation: str, residual_is_kept: bool
    ) -> Tensor:
        means, variances = self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            means = variances = None
        tracks = self.training and means is not None
        momentum = float(self.momentum or 0)
        counter = self.num_batches_tracked if tracks else None
        if self.momentum is None and counter is not None:
            momentum = 1 / (float(counter) + 1)

        settings = Settings(
            means,
            variances,
            momentum if self.training or means is None else None,
            float(self.eps),
            activation,
            self.process_group if self.training else None,
            residual_is_kept,
        )
        y: Tensor = Normalize.apply(x, self.weight, self.bias, residual, settings)
        if counter is not None:
            counter.add_(1)
        return y


# `fuse` turns PyTorch's batchnorms into these. They have no activation of their own, so code that
# looks for batchnorms, to freeze or to convert them, may still find them.


class FusedBatchNorm1d(BatchNormAct, nn.BatchNorm1d): ...


class FusedBatchNorm2d(BatchNormAct, nn.BatchNorm2d): ...


class FusedBatchNorm3d(BatchNormAct, nn.BatchNorm3d): ...


# DistributedDataParallel refuses a SyncBatchNorm on the CPU.
class FusedSyncBatchNorm(BatchNormAct, _BatchNorm): ...


CONVERTED: dict[type[nn.Module], type[BatchNormAct]] = {
    nn.BatchNorm1d: FusedBatchNorm1d,
    nn.BatchNorm2d: FusedBatchNorm2d,
    nn.BatchNorm3d: FusedBatchNorm3d,
    nn.SyncBatchNorm: FusedSyncBatchNorm,
}
