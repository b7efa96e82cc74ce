"""Batchnorm's operators. Each has a fake that only allocates, for `torch.compile`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ._run import run


def _operator(
    fake: Callable[..., Any], *mutated: str
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a function as a custom operator, which is called only where something traces it.

    A network has too many small layers to send each through the dispatcher and back to Python.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        name = f"libkernels::batchnorm_{function.__name__}"
        operator = torch.library.custom_op(name, function, mutates_args=mutated)
        operator.register_fake(fake)

        def call(x: Tensor, *rest: object) -> Any:
            traced = torch.compiler.is_compiling() or is_in_torch_dispatch_mode()
            # With gradients on, the operator is what refuses a second derivative.
            if traced or torch.is_grad_enabled() or type(x) is not Tensor or x.is_meta:
                return operator(x, *rest)
            return function(x, *rest)

        return call

    return register


def _per_channel(x: Tensor) -> tuple[Tensor, Tensor]:
    first = x.new_empty(x.shape[1], dtype=torch.float32)
    return first, torch.empty_like(first)


def _totals(x: Tensor, *_: object) -> Tensor:
    return x.new_empty((3, x.shape[1]), dtype=torch.float64)


def _output(x: Tensor, *_: object) -> Tensor:
    return torch.empty_like(x)


@_operator(_output)
def inference(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    mean: Tensor,
    variance: Tensor | None,
    inv_std: Tensor | None,
    eps: float,
    activation: str,
) -> Tensor:
    y = _output(x)
    tensors = {"x": x, "y": y, "scale": weight, "bias": bias, "residual": residual}
    tensors |= {"mean": mean, "variance": variance, "inv_std": inv_std}
    run("batchnorm_inference", tensors, epsilon=eps, activation=activation)
    return y


def _output_and_statistics(x: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    return torch.empty_like(x), *_per_channel(x)


@_operator(_output_and_statistics, "means", "variances")
def training(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    means: Tensor | None,
    variances: Tensor | None,
    momentum: float,
    eps: float,
    activation: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives y, the mean and inv_std. `means` and `variances` are the running statistics."""
    y, mean, inv_std = _output_and_statistics(x)
    tensors = {"x": x, "y": y, "scale": weight, "bias": bias, "residual": residual}
    tensors |= {"saved_mean": mean, "saved_inv_std": inv_std}
    tensors |= {"running_mean": means, "running_variance": variances}
    run("batchnorm_training", tensors, momentum=momentum, epsilon=eps, activation=activation)
    return y, mean, inv_std


def _gradients(x: Tensor, with_residual: bool, sums: Tensor | None, *_: object) -> list[Tensor]:
    data = [torch.empty_like(x), torch.empty_like(x)] if with_residual else [torch.empty_like(x)]
    return [*_per_channel(x), *data] if sums is None else data


@_operator(_gradients)
def backward(
    x: Tensor,
    with_residual: bool,
    sums: Tensor | None,
    dy: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    y: Tensor | None,
    mean: Tensor,
    dispersion: Tensor,
    frozen: bool,
    eps: float,
    activation: str,
) -> list[Tensor]:
    """Gives the gradients of the weight, the bias, x and, if asked, the residual.

    `dispersion` is inv_std, or the variance where the statistics are frozen. With the `sums` of
    several processes, the first two gradients are left out: `gradient_sums` has given them.
    """
    gradients = _gradients(x, with_residual, sums)
    tensors = {"x": x, "dy": dy, "scale": weight, "bias": bias, "residual": residual, "y": y}
    parameters = ("dscale", "dbias") if sums is None else ()
    tensors |= zip((*parameters, "dx", "dresidual"), gradients, strict=False)
    # A pooling's gradient can have its channels first where x has them last. Every tensor would
    # then move element by element. A copy costs less, and dx has room for it.
    dx = gradients[len(parameters)]
    if (dy.stride(1) == 1) != (dx.stride(1) == 1):
        tensors["dy"] = dx.copy_(dy)
    if frozen:
        tensors |= {"frozen_mean": mean, "frozen_variance": dispersion}
    else:
        tensors |= {"saved_mean": mean, "saved_inv_std": dispersion, "sums": sums}
    run("batchnorm_backward", tensors, epsilon=eps, activation=activation)
    return gradients


# The rest are the steps for a batch that is spread over several processes.


@_operator(_totals)
def statistics(x: Tensor) -> Tensor:
    totals = _totals(x)
    run("batchnorm_statistics", {"x": x, "statistics": totals})
    return totals


def _merged(parts: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    mean = parts.new_empty(parts.shape[2], dtype=torch.float32)
    return mean, torch.empty_like(mean)


@_operator(_merged, "means", "variances")
def merge(
    parts: Tensor, means: Tensor | None, variances: Tensor | None, momentum: float, eps: float
) -> tuple[Tensor, Tensor]:
    mean, inv_std = _merged(parts)
    tensors = {"parts": parts, "running_mean": means, "running_variance": variances}
    tensors |= {"saved_mean": mean, "saved_inv_std": inv_std}
    run("batchnorm_merge", tensors, momentum=momentum, epsilon=eps)
    return mean, inv_std


def _sums(x: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    return *_per_channel(x), _totals(x)


@_operator(_sums)
def gradient_sums(
    x: Tensor,
    dy: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    y: Tensor | None,
    mean: Tensor,
    inv_std: Tensor,
    activation: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives this process's gradients of the weight and the bias, and its part of the sums."""
    dweight, dbias, sums = _sums(x)
    tensors = {"x": x, "dy": dy, "scale": weight, "bias": bias, "residual": residual, "y": y}
    tensors |= {"saved_mean": mean, "saved_inv_std": inv_std}
    tensors |= {"dscale": dweight, "dbias": dbias, "sums": sums}
    run("batchnorm_gradient_sums", tensors, activation=activation)
    return dweight, dbias, sums
