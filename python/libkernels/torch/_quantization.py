"""Block-scale quantization. Codes and scales are row-major, whatever the values' strides."""

import json
import math
from collections.abc import Sequence
from numbers import Real
from typing import Literal, NamedTuple, overload

import torch
from torch import Tensor

from ._arguments import whole_number
from ._run import Packed, run


class _Format(NamedTuple):
    """What is needed to size the outputs for any shape, as `torch.compile` does.

    The library checks each size against its own.
    """

    dtype: torch.dtype
    scale: torch.dtype = torch.float8_e8m0fnu
    block: int = 32
    square: bool = False
    # The library's name for elements that are packed into bytes.
    packed: str = ""
    bits: int = 8


_FORMATS = {
    "mxfp8": _Format(torch.float8_e4m3fn),
    "mxfp8_e4m3": _Format(torch.float8_e4m3fn),
    "mxfp8_e5m2": _Format(torch.float8_e5m2),
    "mxfp6_e2m3": _Format(torch.uint8, packed="e2m3", bits=6),
    "mxfp6_e3m2": _Format(torch.uint8, packed="e3m2", bits=6),
    "mxfp4": _Format(torch.uint8, packed="e2m1", bits=4),
    "mxint8": _Format(torch.int8),
    "nvfp4": _Format(torch.uint8, torch.float8_e4m3fn, 16, packed="e2m1", bits=4),
    "fp8_1x128": _Format(torch.float8_e4m3fn, torch.float32, 128),
    "fp8_128x128": _Format(torch.float8_e4m3fn, torch.float32, 128, square=True),
}


class _Tile(NamedTuple):
    rows: int
    columns: int
    # The tiles down a matrix of scales are padded to a multiple of this.
    stacked: int = 1


_TILES = {
    "linear": None,
    "tile128x4": _Tile(128, 4),
    "tile32x8": _Tile(32, 8),
    "tile32x8_pad256": _Tile(32, 8, stacked=8),
}
_LEAST_TENSOR_SCALE = 2.0**-120
_GREATEST_TENSOR_SCALE = torch.finfo(torch.float32).max


def _format(name: str) -> _Format:
    if name not in _FORMATS:
        raise ValueError(f"format is {name!r}, but must be one of {', '.join(_FORMATS)}")
    return _FORMATS[name]


def _count(extent: int, size: int) -> int:
    return (extent + size - 1) // size


def _row_bytes(length: int, bits: int) -> int:
    """Rows start on an element that starts on a byte."""
    group = math.lcm(bits, 8)
    return _count(length * bits, group) * (group // 8)


def _scale_shape(shape: Sequence[int], format: _Format, axis: int, layout: str) -> list[int]:
    """Tiled scales get dims of their own for a tile, in the order of x's dims.

    So `dequantize` notices, by their shape, a layout or an axis that is left out.
    """
    rank = len(shape)
    if not -rank <= axis < rank:
        raise ValueError(f"axis is {axis}, but x has {rank} dims")
    if layout not in _TILES:
        raise ValueError(f"scale_layout is {layout!r}, but must be one of {', '.join(_TILES)}")
    axis %= rank
    neighbour = axis + 1 if axis + 1 < rank else axis - 1
    blocked = (axis, neighbour) if format.square else (axis,)
    counts = [_count(n, format.block) if d in blocked else n for d, n in enumerate(shape)]
    tile = _TILES[layout]
    if tile is None:
        return counts
    down = _count(counts[neighbour] if rank > 1 else 1, tile.rows * tile.stacked) * tile.stacked
    batch = [n for d, n in enumerate(counts) if d not in (axis, neighbour)]
    within = [tile.rows, tile.columns] if axis == rank - 1 else [tile.columns, tile.rows]
    return [*batch, down, _count(counts[axis], tile.columns), *within]


def _as_matrices(scales: Tensor, layout: str) -> Tensor:
    """The library takes tiled scales as padded matrices."""
    tile = _TILES[layout]
    if tile is None:
        return scales
    *batch, down, across, _, _ = scales.shape
    return scales.reshape(*batch, down * tile.rows, across * tile.columns)


def _packing(field: str, codes: Tensor, format: _Format, values: Tensor) -> Packed | None:
    if not format.packed:
        return None
    strides = [stride * 8 // format.bits for stride in codes.stride()[:-1]]
    return Packed(field, format.packed, values.shape, (*strides, 1))


def _codes_and_scales(
    x: Tensor, format: str, axis: int, scale_layout: str, dtype: torch.dtype | None, *_: object
) -> tuple[Tensor, Tensor]:
    facts = _format(format)
    if dtype is not None and dtype != facts.dtype and facts.packed:
        raise ValueError(f"dtype is {dtype}, but {format} packs its elements into {facts.dtype}")
    scales = x.new_empty(_scale_shape(x.shape, facts, axis, scale_layout), dtype=facts.scale)
    shape = (*x.shape[:-1], _row_bytes(x.shape[-1], facts.bits))
    return x.new_empty(shape, dtype=dtype or facts.dtype), scales


def _run_quantize(
    x: Tensor,
    format: str,
    axis: int,
    scale_layout: str,
    dtype: torch.dtype | None,
    rounding: str,
    power_of_two_scale: bool,
    **tensor_scales: Tensor | None,
) -> tuple[Tensor, Tensor]:
    codes, scales = _codes_and_scales(x, format, axis, scale_layout, dtype)
    facts = _format(format)
    # The library leaves the bytes between rows alone.
    if (written := _count(x.shape[-1] * facts.bits, 8)) < codes.shape[-1]:
        codes[..., written:] = 0
    run(
        "quantize",
        {"x": x, "y": codes, "scale": _as_matrices(scales, scale_layout), **tensor_scales},
        _packing("y", codes, facts, x),
        format=format,
        block=json.dumps({"axis": axis}),
        scale_layout=scale_layout,
        rounding=rounding,
        power_of_two_scale=power_of_two_scale,
    )
    return codes, scales


@torch.library.custom_op("libkernels::quantize", mutates_args=())
def _quantize(
    x: Tensor,
    format: str,
    axis: int,
    scale_layout: str,
    dtype: torch.dtype | None,
    rounding: str,
    power_of_two_scale: bool,
    tensor_scale: Tensor | None,
) -> tuple[Tensor, Tensor]:
    settings = (format, axis, scale_layout, dtype, rounding, power_of_two_scale)
    return _run_quantize(x, *settings, tensor_scale=tensor_scale)


@torch.library.custom_op("libkernels::quantize_auto_scale", mutates_args=())
def _quantize_auto_scale(
    x: Tensor,
    format: str,
    axis: int,
    scale_layout: str,
    dtype: torch.dtype | None,
    rounding: str,
    power_of_two_scale: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    settings = (format, axis, scale_layout, dtype, rounding, power_of_two_scale)
    computed = x.new_empty((), dtype=torch.float32)
    return *_run_quantize(x, *settings, computed_tensor_scale=computed.view(1)), computed


def _codes_and_both_scales(
    x: Tensor, format: str, axis: int, scale_layout: str, dtype: torch.dtype | None, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    computed = x.new_empty((), dtype=torch.float32)
    return *_codes_and_scales(x, format, axis, scale_layout, dtype), computed


def _values(codes: Tensor, scales: Tensor, length: int, dtype: torch.dtype, *_: object) -> Tensor:
    return codes.new_empty((*codes.shape[:-1], length), dtype=dtype)


@torch.library.custom_op("libkernels::dequantize", mutates_args=())
def _dequantize(
    codes: Tensor,
    scales: Tensor,
    length: int,
    dtype: torch.dtype,
    format: str,
    axis: int,
    scale_layout: str,
    tensor_scale: Tensor | None,
) -> Tensor:
    facts = _format(format)
    if facts.packed and codes.dtype != facts.dtype:
        raise TypeError(f"codes has the type {codes.dtype}, but {format} needs {facts.dtype}")
    if length < 0 or _row_bytes(length, facts.bits) != codes.shape[-1]:
        raise ValueError(
            f"{length} elements of {format} do not make rows of {codes.shape[-1]} bytes"
        )
    values = _values(codes, scales, length, dtype)
    if list(scales.shape) != (expected := _scale_shape(values.shape, facts, axis, scale_layout)):
        raise ValueError(
            f"scales has the shape {list(scales.shape)}, but axis={axis} and"
            f" scale_layout={scale_layout!r} need {expected}: give the settings that quantize had"
        )
    scales = _as_matrices(scales, scale_layout)
    codes = codes.contiguous() if facts.packed else codes
    run(
        "dequantize",
        {"x": codes, "scale": scales, "y": values, "tensor_scale": tensor_scale},
        _packing("x", codes, facts, values),
        format=format,
        block=json.dumps({"axis": axis}),
        scale_layout=scale_layout,
    )
    return values


_quantize.register_fake(_codes_and_scales)
_quantize_auto_scale.register_fake(_codes_and_both_scales)
_dequantize.register_fake(_values)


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
    settings = (format, axis, scale_layout, dtype, rounding, power_of_two_scale)
    outputs: tuple[Tensor, ...]
    if isinstance(tensor_scale, str) and tensor_scale == "auto":
        if format != "nvfp4":
            raise ValueError(f"tensor_scale is for nvfp4, but format is {format!r}")
        outputs = _quantize_auto_scale(x, *settings)
    else:
        advice = 'give "auto" to compute and return it, or else a number or a tensor'
        outputs = _quantize(x, *settings, _given_tensor_scale(tensor_scale, format, x, advice))
    return outputs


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
    if codes.dim() == 0:
        raise ValueError("codes has no dims")
    if length is None:
        length = codes.shape[-1] * 8 // _format(format).bits
    length, axis = whole_number("length", length), whole_number("axis", axis)
    advice = "give the number or the tensor that quantize took or returned"
    given = _given_tensor_scale(tensor_scale, format, codes, advice)
    values: Tensor = _dequantize(codes, scales, length, dtype, format, axis, scale_layout, given)
    return values
