"""Block-scale quantization."""

from collections.abc import Sequence
from typing import Literal, overload

import torch
from torch import Tensor

from ._arguments import block_of, given_scale, given_tensor_scale, whole_number
from ._library import ops

_quantize = ops.quantize.default
_quantize_with_options = ops.quantize_with_options.default
_dequantize = ops.dequantize.default

_ADVICE = 'give "auto" to compute and return it, or else a number or a tensor'


@overload
def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    block: int | Sequence[int] | None = None,
    scale_layout: str = "linear",
    column_major_scales: bool = False,
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    mse_scale: bool = False,
    scale: Tensor | float | None = None,
    amax_upper_bound: float | None = None,
    max_value: float | None = None,
    tensor_scale: Tensor | float | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]: ...


@overload
def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    block: int | Sequence[int] | None = None,
    scale_layout: str = "linear",
    column_major_scales: bool = False,
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    mse_scale: bool = False,
    scale: Tensor | float | None = None,
    amax_upper_bound: float | None = None,
    max_value: float | None = None,
    tensor_scale: Literal["auto", "per_matrix"],
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]: ...


def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    block: int | Sequence[int] | None = None,
    scale_layout: str = "linear",
    column_major_scales: bool = False,
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    mse_scale: bool = False,
    scale: Tensor | float | None = None,
    amax_upper_bound: float | None = None,
    max_value: float | None = None,
    tensor_scale: Tensor | float | Literal["auto", "per_matrix"] | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, ...]:
    """Gives x's codes and scales, with blocks along `axis`. It has no gradient.

    `block` is a length along `axis`, or extents in the last dims. FP4 and FP6 codes are packed
    along the last dim, as uint8. `dtype` picks another FP8 type for the fp8 formats. A given
    `scale` makes the quantization static.

    nvfp4 needs a `tensor_scale`: a number, or float32 on x's device, one in all or one for each
    matrix. "auto" and "per_matrix" compute those from x, and return them as a third result.
    With `mse_scale`, a block of nvfp4 or fp8 takes the scale of least squared error, for weights.
    """
    axis = whole_number("axis", axis)
    given = computed_dims = None
    if isinstance(tensor_scale, str) and tensor_scale in ("auto", "per_matrix"):
        if format != "nvfp4":
            raise ValueError(f"tensor_scale is for nvfp4, but format is {format!r}")
        computed_dims = 0 if tensor_scale == "auto" else max(x.dim() - 2, 0)
    elif tensor_scale is not None or format == "nvfp4":
        given = given_tensor_scale(tensor_scale, format, x, _ADVICE)
    usual = (x, format, axis, scale_layout, rounding, power_of_two_scale, dtype, given)
    is_usual = block is None and scale is None and amax_upper_bound is None and max_value is None
    if is_usual and computed_dims is None and not column_major_scales and not mse_scale:
        outputs: tuple[Tensor, ...] = _quantize(*usual)
        return outputs
    static = None if scale is None else given_scale(scale, x)
    options = (*block_of(block), column_major_scales, static, amax_upper_bound, max_value)
    return tuple(_quantize_with_options(*usual, *options, computed_dims, mse_scale=mse_scale))


def dequantize(
    codes: Tensor,
    scales: Tensor | float,
    format: str,
    axis: int = -1,
    *,
    block: int | Sequence[int] | None = None,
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
    given = given_tensor_scale(tensor_scale, format, codes, advice)
    scales = given_scale(scales, codes)
    values: Tensor = _dequantize(
        codes, scales, format, axis, *block_of(block), scale_layout, given, dtype, length
    )
    return values
