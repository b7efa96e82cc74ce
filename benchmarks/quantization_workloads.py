"""The quantization workloads. PyTorch's side is written so that torch.compile can fuse it."""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from workload import Workload

from libkernels.torch import layer_norm_quantize, quantize, rms_norm_quantize, silu_mul_quantize

EPSILON = 1e-6
STATIC_SCALE = 0.025


@functools.cache
def constant(value: float, device: torch.device) -> Tensor:
    return torch.full((1, 1), value, dtype=torch.float32, device=device)


def _fp4_codes(values: Tensor) -> Tensor:
    magnitude = values.abs().clamp(max=6)
    # The steps between values are 1/2 up to 2, then 1 up to 4, and then 2.
    code = (magnitude * 2).round().minimum(magnitude.round() + 2)
    code = code.minimum((magnitude / 2).round() + 4) + 8 * values.signbit()
    return code.to(torch.uint8)


def _encoded(values: Tensor, scale: Tensor, format: str) -> Tensor:
    scaled = values * (1 / scale)
    if "int8" in format:
        return scaled.round().to(torch.int8)
    return scaled.clamp(-448, 448).to(torch.float8_e4m3fn)


def _quantized(values: Tensor, format: str, axis: int = 1) -> tuple[Tensor, Tensor]:
    """Codes that are cast before the blocks are flattened take one compiled kernel, and not two."""
    max_value = 6 if "fp4" in format else 127 if "int8" in format else 448
    if "per_" in format:
        scale = values.abs().amax((0, 1) if "tensor" in format else axis, keepdim=True) / max_value
        return _encoded(values, scale, format), scale

    size = {"nvfp4": 16, "fp8_1x128": 128}.get(format, 32)
    blocks = torch.unflatten(values, axis, (-1, size))
    # FP4 needs its amax over pairs for that, as its bytes are.
    halves = (blocks[..., 0::2], blocks[..., 1::2]) if "fp4" in format else (blocks,)
    magnitudes = functools.reduce(torch.maximum, (half.abs() for half in halves))
    stored = scale = magnitudes.amax(axis + 1, keepdim=True) / max_value
    if format == "nvfp4":
        stored = scale.clamp(2**-6, 448).to(torch.float8_e4m3fn)
        scale = stored.float()
    elif format.startswith("mx"):
        exponent = (scale.view(torch.int32) - 1 >> 23) + 1
        stored, scale = exponent.to(torch.uint8), (exponent << 23).view(torch.float32)
    if "fp4" in format:
        even, odd = (_fp4_codes(half * (1 / scale)) for half in halves)
        codes = even + 16 * odd
    else:
        codes = _encoded(blocks, scale, format)
    return codes.flatten(axis, axis + 1), stored.squeeze(axis + 1)


def _plain(
    name: str,
    format: str,
    shape: tuple[int, ...],
    axis: int = 1,
    dtype: torch.dtype = torch.bfloat16,
) -> Workload:
    def ours(x: Tensor) -> Sequence[Tensor]:
        # PyTorch's side has no tensor scale to read, which is the same as one of 1.
        tensor_scale = constant(1, x.device) if format == "nvfp4" else None
        return quantize(x, format, axis, tensor_scale=tensor_scale)

    return Workload(name, dtype, shape, ours, lambda x: _quantized(x.float(), format, axis))


def _static(name: str, shape: tuple[int, ...]) -> Workload:
    return Workload(
        name,
        torch.bfloat16,
        shape,
        lambda x, scale: quantize(x, "fp8_per_tensor", scale=scale),
        lambda x, scale: (_encoded(x.float(), scale, "fp8"), scale),
        arguments=lambda x: (x, constant(STATIC_SCALE, x.device)),
    )


def _norm_arguments(x: Tensor) -> Sequence[Tensor]:
    """x, the weight and the bias."""
    return x, *(torch.rand_like(x[0]) + 0.5 for _ in range(2))


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + EPSILON) * weight


def _fused(name: str, format: str, rows: int, width: int) -> Workload:
    """The peers need not round the producer's result, as we do. That changes more codes."""
    workload = functools.partial(Workload, name, torch.bfloat16, most_other_bytes=0.1)
    if name.startswith("silu_mul"):

        def silu_mul(x: Tensor) -> Sequence[Tensor]:
            gate, up = x.float().chunk(2, 1)
            return _quantized(F.silu(gate) * up, format)

        return workload((rows, 2 * width), lambda x: silu_mul_quantize(x, format), silu_mul)

    if name.startswith("add_rms_norm"):

        def add_rms_norm(x: Tensor, weight: Tensor, residual: Tensor) -> Sequence[Tensor]:
            total = x + residual
            return *_quantized(_rms_norm(total.float(), weight), format), total

        return workload(
            (rows, width),
            lambda x, w, residual: rms_norm_quantize(x, w, format, eps=EPSILON, residual=residual),
            add_rms_norm,
            arguments=lambda x: (*_norm_arguments(x)[:2], torch.randn_like(x)),
            least_reads=2,
        )

    if name.startswith("rms_norm"):
        return workload(
            (rows, width),
            lambda x, w: rms_norm_quantize(x, w, format, eps=EPSILON),
            lambda x, w: _quantized(_rms_norm(x.float(), w), format),
            arguments=lambda x: _norm_arguments(x)[:2],
        )

    def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Sequence[Tensor]:
        normalized = F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), EPSILON)
        return _quantized(normalized, format)

    return workload(
        (rows, width),
        lambda x, w, b: layer_norm_quantize(x, w, b, format, eps=EPSILON),
        layer_norm,
        arguments=_norm_arguments,
    )


def quantizations() -> Iterator[Workload]:
    for format in ("mxfp8", "mxfp4", "nvfp4", "fp8_1x128"):
        yield _plain(f"{format}_rows", format, (16384, 7168))
    yield _plain("mxfp8_cols", "mxfp8", (16384, 7168), axis=0)
    yield _plain("mxfp8_rows_f32", "mxfp8", (8192, 4096), dtype=torch.float32)
    yield _plain("mxfp8_decode", "mxfp8", (128, 7168))

    for format in ("fp8_per_row", "fp8_per_tensor", "int8_per_row"):
        yield _plain(format, format, (8192, 5120))
    yield _plain("fp8_per_row_64", "fp8_per_row", (64, 5120))
    yield _plain("fp8_per_row_1", "fp8_per_row", (1, 5120))
    yield _plain("fp8_per_row_odd", "fp8_per_row", (8192, 4099))
    yield _plain("fp8_per_column_transposed", "fp8_per_row", (8192, 5120), axis=0)
    yield _static("fp8_static", (8192, 5120))

    for name, format, width, counts in (
        ("rms_norm_per_row", "fp8_per_row", 5120, (8192, 64, 1)),
        ("rms_norm_1x128", "fp8_1x128", 7168, (8192, 64)),
        ("rms_norm_mxfp4", "mxfp4", 7168, (8192, 64)),
        ("add_rms_norm_per_row", "fp8_per_row", 5120, (8192, 64)),
        ("layer_norm_per_row", "fp8_per_row", 5120, (8192, 64)),
        ("silu_mul_per_row", "fp8_per_row", 7168, (8192, 64)),
        ("silu_mul_1x128", "fp8_1x128", 7168, (8192, 64, 1)),
    ):
        for rows in counts:
            yield _fused(name if rows == 8192 else f"{name}_{rows}", format, rows, width)
