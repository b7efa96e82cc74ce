"""Batchnorm's operators as one differentiable function, with the collectives between them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch import distributed as dist

from . import _batchnorm as ops
from ._activations import IDENTITY, RELU


class Settings(NamedTuple):
    """All that has no gradient, as one argument: autograd spends time on each."""

    means: Tensor | None
    variances: Tensor | None
    # None freezes the running statistics, and normalizes with them.
    momentum: float | None
    eps: float
    activation: str
    group: "dist.ProcessGroup | None" = None
    residual_is_kept: bool = False


class Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        residual: Tensor | None,
        settings: Settings,
    ) -> Any:
        means, variances, momentum, eps, activation, group, residual_is_kept = settings
        # A view of a conjugate can stand for its memory's negation, which DLPack does not say.
        x, residual = x.resolve_neg(), None if residual is None else residual.resolve_neg()
        inputs = (x, weight, bias, residual)
        if momentum is None:
            mean, dispersion = means, variances
            y = ops.inference(*inputs, mean, dispersion, None, eps, activation)
        elif group is None:
            y, mean, dispersion = ops.training(*inputs, means, variances, momentum, eps, activation)
        else:
            mine = ops.statistics(x)
            parts = mine.new_empty((dist.get_world_size(group), *mine.shape))
            dist.all_gather(list(parts), mine, group)
            mean, dispersion = ops.merge(parts, means, variances, momentum, eps)
            y = ops.inference(*inputs, mean, None, dispersion, eps, activation)

        kept_residual, kept_y = None if activation == IDENTITY else residual, None
        if kept_residual is not None and activation == RELU and not residual_is_kept:
            # For ReLU, y can stand in for the residual, and most layers after this keep y anyway.
            kept_residual, kept_y = None, y
        ctx.save_for_backward(x, weight, bias, kept_residual, kept_y, mean, dispersion)
        ctx.settings = momentum is None, eps, activation, group
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, *kept = ctx.saved_tensors
        frozen, eps, activation, group = ctx.settings
        dy = dy.resolve_neg()
        for_x, for_weight, for_bias, for_residual, _ = ctx.needs_input_grad
        # Without an activation, the residual's gradient is dy itself.
        computed = for_residual and activation != IDENTITY
        inputs = (dy, *kept, frozen, eps, activation)
        if group is None:
            dweight, dbias, *data = ops.backward(x, computed, None, *inputs)
        else:
            dweight, dbias, sums = ops.gradient_sums(x, dy, *kept, activation)
            dist.all_reduce(sums, group=group)
            data = ops.backward(x, computed, sums, *inputs)
        return (
            data[0] if for_x else None,
            dweight if for_weight else None,
            dbias if for_bias else None,
            (data[1] if computed else dy) if for_residual else None,
            None,
        )
