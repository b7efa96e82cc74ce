"""Block-scale quantization. Codes and scales are row-major, whatever the values' strides."""

from numbers import Real
from typing import Literal, overload

import torch
from torch import Tensor

from ._arguments import whole_number
from ._library import ops

_quantize = ops.quantize.default
_quantize_auto_scale = ops.quantize_auto_scale.default
_dequantize = ops.dequantize.default

_LEAST_TENSOR_SCALE = 2.0**-120
_GREATEST_TENSOR_SCALE = torch.finfo(torch.float32).max


def _given_tensor_scale(given: object, format: str, like: Tensor, advice: str) -> Tensor | None:
    if given is None:
        if format == "nvfp4":
            raise ValueError(f"nvfp4 needs a tensor_scale: {advice}")
        return None
    if isinstance(given, Tensor):
        return given.reshape(-1)
    if isinstance(given, bool) or not isinstance(given, Real):
        raise TypeError(f"tensor_scale is {given!r}: {advice}")
    number = float(given)
    if not _LEAST_TENSOR_SCALE <= number <= _GREATEST_TENSOR_SCALE:
        raise ValueError(f"tensor_scale is {number}, but must be a finite float32 from 2^-120 on")
    return like.new_full((1,), number, dtype=torch.float32)


@overload
def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    scale_layout: str = "linear",
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    tensor_scale: Tensor | float | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]: ...


@overload
def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    scale_layout: str = "linear",
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    tensor_scale: Literal["auto"],
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]: ...


def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    scale_layout: str = "linear",
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    tensor_scale: Tensor | float | Literal["auto"] | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, ...]:
    """Gives x's codes and scales, with blocks along `axis`. It has no gradient.

    FP4 and FP6 codes are packed along the last dim, as uint8. `dtype` picks another FP8 type for
    the fp8 formats.

    nvfp4 needs a `tensor_scale`: a number, or one float32 on x's device. "auto" computes it from x,
    and returns it as a third result.
    """
    axis = whole_number("axis", axis)
    settings = (format, axis, scale_layout, rounding, power_of_two_scale, dtype)
    if isinstance(tensor_scale, str) and tensor_scale == "auto":
        if format != "nvfp4":
            raise ValueError(f"tensor_scale is for nvfp4, but format is {format!r}")
        outputs = _quantize_auto_scale(x, *settings)
    else:
        advice = 'give "auto" to compute and return it, or else a number or a tensor'
        outputs = _quantize(x, *settings, _given_tensor_scale(tensor_scale, format, x, advice))
    return tuple(outputs)


def dequantize(
    codes: Tensor,
    scales: Tensor,
    format: str,
    axis: int = -1,
    *,
    scale_layout: str = "linear",
    tensor_scale: Tensor | float | None = None,
    dtype: torch.dtype = torch.float32,
    length: int | None = None,
) -> Tensor:
    """The values of what `quantize` gave with these settings.

    `length` is the extent of x's last dim. It is needed where packed codes do not fill their rows.
    """
    axis = whole_number("axis", axis)
    length = None if length is None else whole_number("length", length)
    advice = "give the number or the tensor that quantize took or returned"
    given = _given_tensor_scale(tensor_scale, format, codes, advice)
    values: Tensor = _dequantize(codes, scales, format, axis, scale_layout, given, dtype, length)
    return values
