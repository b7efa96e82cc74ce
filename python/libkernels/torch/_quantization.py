"""Block-scale quantization. Codes and scales are row-major, whatever the values' strides."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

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
# The multiples that rows and columns of scales are padded to.
_TILES = {"linear": None, "tile128x4": (128, 4), "tile32x8": (32, 8), "tile32x8_pad256": (256, 8)}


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
    matrix = (counts[neighbour] if rank > 1 else 1, counts[axis])
    batch = [n for d, n in enumerate(counts) if d not in (axis, neighbour)]
    return batch + [_count(n, size) * size for n, size in zip(matrix, tile, strict=True)]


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
    codes, scales = _codes_and_scales(x, format, axis, scale_layout, dtype)
    facts = _format(format)
    # The library leaves the bytes between rows alone.
    if (written := _count(x.shape[-1] * facts.bits, 8)) < codes.shape[-1]:
        codes[..., written:] = 0
    run(
        "quantize",
        {"x": x, "y": codes, "scale": scales, "tensor_scale": tensor_scale},
        _packing("y", codes, facts, x),
        format=format,
        block=json.dumps({"axis": axis}),
        scale_layout=scale_layout,
        rounding=rounding,
        power_of_two_scale=power_of_two_scale,
    )
    return codes, scales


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
_dequantize.register_fake(_values)


def _as_vector(number: Tensor | None) -> Tensor | None:
    if number is not None and not isinstance(number, Tensor):
        raise TypeError(f"tensor_scale is {number!r}, but must be a tensor on the same device")
    return None if number is None else number.reshape(-1)


def quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    scale_layout: str = "linear",
    rounding: str = "rceil",
    power_of_two_scale: bool = False,
    tensor_scale: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:
    """Gives x's codes and scales, with blocks along `axis`. It has no gradient.

    FP4 and FP6 codes are packed along the last dim, as uint8. `dtype` picks another FP8 type for
    the fp8 formats, and `tensor_scale` is one float32 for nvfp4.
    """
    tensor_scale = _as_vector(tensor_scale)
    outputs: tuple[Tensor, Tensor] = _quantize(
        x, format, axis, scale_layout, dtype, rounding, power_of_two_scale, tensor_scale
    )
    return outputs


def dequantize(
    codes: Tensor,
    scales: Tensor,
    format: str,
    axis: int = -1,
    *,
    scale_layout: str = "linear",
    tensor_scale: Tensor | None = None,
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
    values: Tensor = _dequantize(
        codes, scales, length, dtype, format, axis, scale_layout, _as_vector(tensor_scale)
    )
    return values
