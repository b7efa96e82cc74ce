"""Quantization fused with the norm or the activation before it.

Each function rounds its result to x's type and quantizes that along the last dim. It returns the
codes and the scales, then x + residual if there is a residual, and then the result itself if
`return_unquantized` is set. None has a gradient.
"""

from typing import TypedDict, Unpack

import torch
from torch import Tensor

from ._arguments import given_scale, given_tensor_scale, real_number, whole_number
from ._library import ops

_quantize_with_options = ops.quantize_with_options.default


class FormatOptions(TypedDict, total=False):
    """Those of `quantize` that keep a row's bytes independent of the other rows."""

    block: int | None
    scale_layout: str
    column_major_scales: bool
    rounding: str
    power_of_two_scale: bool
    scale: Tensor | float | None
    amax_upper_bound: float | None
    max_value: float | None
    tensor_scale: Tensor | float | None
    dtype: torch.dtype | None


_OPTIONS = tuple(FormatOptions.__annotations__)


def _format_arguments(x: Tensor, format: str, options: FormatOptions) -> tuple[object, ...]:
    """The operator's, up to the producer's own."""
    for name in options:
        if name not in _OPTIONS:
            raise TypeError(f"{name} is not one of the options {', '.join(_OPTIONS)}")
    block, scale = options.get("block"), options.get("scale")
    advice = "give a number or a tensor, as one that is computed would depend on the other rows"
    return (
        x,
        format,
        -1,
        options.get("scale_layout", "linear"),
        options.get("rounding", "rceil"),
        options.get("power_of_two_scale", False),
        options.get("dtype"),
        given_tensor_scale(options.get("tensor_scale"), format, x, advice),
        None if block is None else whole_number("block", block),
        None,
        options.get("column_major_scales", False),
        None if scale is None else given_scale(scale, x),
        options.get("amax_upper_bound"),
        options.get("max_value"),
        None,
    )


def rms_norm_quantize(
    x: Tensor,
    weight: Tensor | None,
    format: str,
    *,
    eps: float,
    residual: Tensor | None = None,
    zero_centered_weight: bool = False,
    return_unquantized: bool = False,
    **options: Unpack[FormatOptions],
) -> tuple[Tensor, ...]:
    """Quantizes rms_norm(x + residual) * weight.

    `zero_centered_weight` multiplies by weight + 1, as Gemma does.
    """
    norm = (
        "rms_norm",
        weight,
        None,
        real_number("eps", eps),
        zero_centered_weight,
        residual,
        return_unquantized,
    )
    return tuple(_quantize_with_options(*_format_arguments(x, format, options), *norm))


def layer_norm_quantize(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    format: str,
    *,
    eps: float,
    residual: Tensor | None = None,
    zero_centered_weight: bool = False,
    return_unquantized: bool = False,
    **options: Unpack[FormatOptions],
) -> tuple[Tensor, ...]:
    """Quantizes layer_norm(x + residual) * weight + bias."""
    norm = (
        "layer_norm",
        weight,
        bias,
        real_number("eps", eps),
        zero_centered_weight,
        residual,
        return_unquantized,
    )
    return tuple(_quantize_with_options(*_format_arguments(x, format, options), *norm))


def silu_mul_quantize(
    x: Tensor, format: str, *, return_unquantized: bool = False, **options: Unpack[FormatOptions]
) -> tuple[Tensor, ...]:
    """Quantizes silu(gate) * up, where gate is the first half of x's last dim and up the second."""
    producer = ("silu_mul", None, None, None, False, None, return_unquantized)
    return tuple(_quantize_with_options(*_format_arguments(x, format, options), *producer))
