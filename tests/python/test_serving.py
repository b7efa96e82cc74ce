"""Scales per row and per tensor, and the quantizers that are fused with a producer."""

import pytest
import torch
from support import DEVICE, error, needs_gpu, randn
from torch.nn import functional as F

from libkernels.torch import (
    dequantize,
    layer_norm_quantize,
    quantize,
    rms_norm_quantize,
    silu_mul_quantize,
)

FP8 = torch.float8_e4m3fn


def bits_of(tensor):
    return tensor.view(torch.uint8 if tensor.itemsize == 1 else torch.int32)


def same_bytes(actual, expected):
    pairs = zip(actual, expected, strict=True)
    return all(a.dtype == b.dtype and torch.equal(bits_of(a), bits_of(b)) for a, b in pairs)


def by_pytorch(x, dims, top, dtype):
    amax = x.float().abs().amax(dims, keepdim=True)
    # PyTorch would multiply by the reciprocal of a number.
    scales = amax / torch.full_like(amax, top)
    scaled = (x.float() * scales.reciprocal()).clamp(-top, top)
    return (scaled.round() if dtype == torch.int8 else scaled).to(dtype), scales


@pytest.mark.parametrize(("name", "top", "dtype"), [("fp8", 448, FP8), ("int8", 127, torch.int8)])
@pytest.mark.parametrize(
    ("scope", "axis", "dims"), [("row", -1, 1), ("row", 0, 0), ("tensor", -1, (0, 1))]
)
def test_the_bytes_are_those_of_the_formula(name, top, dtype, scope, axis, dims):
    x = randn(150, 333, dtype=torch.bfloat16)
    format = f"{name}_per_{scope}"
    codes, scales = quantize(x, format, axis)
    assert same_bytes((codes, scales), by_pytorch(x, dims, top, dtype))
    assert codes.stride(axis) == 1
    assert torch.equal(dequantize(codes, scales, format, axis), codes.float() * scales)
    assert torch.equal(dequantize(codes, scales.squeeze(), format, axis), codes.float() * scales)


@needs_gpu
@pytest.mark.parametrize("format", ["fp8_per_row", "fp8_per_tensor"])
def test_the_outputs_go_into_scaled_mm(format):
    dtype = (
        torch.float8_e4m3fnuz
        if "gfx942" in getattr(torch.cuda.get_device_properties(), "gcnArchName", "")
        else FP8
    )
    x, weight = randn(96, 512, dtype=torch.bfloat16), randn(256, 512, dtype=torch.bfloat16)
    a, a_scales = quantize(x * randn(96, 1).exp().bfloat16(), format, dtype=dtype)
    exact = a.float() * a_scales
    transposed = [t.t() for t in quantize(weight, format, dtype=dtype)]
    for b, b_scales in (
        transposed,
        quantize(weight.t(), format, 0, dtype=dtype),
        quantize(weight.t().contiguous(), format, 0, dtype=dtype),
    ):
        product = torch._scaled_mm(a, b, a_scales, b_scales, out_dtype=torch.bfloat16)
        assert error(product, exact @ (b.float() * b_scales)) < 2**-8
        assert error(product, exact @ weight.float().t()) < 0.04


def test_codes_per_tensor_follow_a_transposed_x_and_the_other_formats_do_not():
    x = randn(64, 256).t()
    assert quantize(x, "fp8_per_tensor")[0].stride() == x.stride()
    assert all(t.is_contiguous() for t in quantize(x, "fp8_1x128", 0) + quantize(x, "fp8_per_row"))


def test_blocks_and_column_major_scales():
    x = randn(3, 40, 256)
    codes, scales = quantize(x, "fp8_1x128", block=64, column_major_scales=True)
    assert scales.stride() == (160, 1, 40)
    expected_codes, expected_scales = by_pytorch(x.unflatten(2, (4, 64)), 3, 448, FP8)
    assert same_bytes((codes, scales), (expected_codes.flatten(2), expected_scales.squeeze(3)))
    assert error(dequantize(codes, scales, "fp8_1x128", block=64), x) < 0.04

    options = {"block": (16, 16), "tensor_scale": 1}
    codes, scales = quantize(x, "nvfp4", **options)
    assert scales.shape == (3, 3, 16)
    assert error(dequantize(codes, scales, "nvfp4", **options), x) < 0.15


def test_given_scales_bounds_and_fnuz():
    x = torch.tensor([[1000.0, -64], [63.5, 1]], device=DEVICE)
    assert quantize(x, "int8_per_tensor", scale=4)[0].tolist() == [[127, -16], [16, 0]]
    assert dequantize(x[1:].char(), 4, "int8_per_tensor").tolist() == [[252, 4]]
    each = torch.tensor([8, 0.5], device=DEVICE, dtype=torch.bfloat16)
    codes, scales = quantize(x, "int8_per_row", scale=each)
    assert (codes.tolist(), scales.tolist()) == ([[125, -8], [127, 2]], [[8], [0.5]])
    assert quantize(x, "int8_per_row", amax_upper_bound=127)[1].tolist() == [[1], [0.5]]

    e4m3 = quantize(x, "fp8_per_row")
    fnuz = quantize(x, "fp8_per_row", dtype=torch.float8_e4m3fnuz, max_value=224)
    assert torch.equal(fnuz[0].view(torch.uint8), e4m3[0].view(torch.uint8))
    assert torch.equal(fnuz[1], 2 * e4m3[1])


def test_mse_scales_lower_the_error():
    x = randn(64, 256)
    errors = []
    for mse_scale in (False, True):
        codes, scales = quantize(x, "nvfp4", tensor_scale=0.01, mse_scale=mse_scale)
        errors.append(error(dequantize(codes, scales, "nvfp4", tensor_scale=0.01), x))
    assert errors[1] < 0.9 * errors[0]


def test_each_expert_has_the_bytes_that_it_has_alone():
    experts = randn(3, 20, 64) * torch.tensor([1e-3, 1, 1e3], device=DEVICE).view(3, 1, 1)
    together = quantize(experts, "nvfp4", tensor_scale="per_matrix")
    for k, expert in enumerate(experts):
        assert same_bytes([t[k] for t in together], quantize(expert, "nvfp4", tensor_scale="auto"))
    assert same_bytes(quantize(experts, "nvfp4", tensor_scale=together[2]), together[:2])
    back = dequantize(*together[:2], "nvfp4", tensor_scale=together[2])
    assert max(error(*pair) for pair in zip(back, experts, strict=True)) < 0.12


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.float8_e8m0fnu, torch.uint8]
)
def test_scales_as_checkpoints_store_them(dtype):
    codes, scales = quantize(randn(200, 300), "fp8_128x128", power_of_two_scale=True)
    stored = (
        scales.to(torch.float8_e8m0fnu).view(dtype) if dtype.itemsize == 1 else scales.to(dtype)
    )
    assert torch.equal(
        dequantize(codes, stored, "fp8_128x128"), dequantize(codes, scales, "fp8_128x128")
    )


ROW_WISE = {
    "fp8_per_row": {},
    "int8_per_tensor": {"scale": 0.05},
    "fp8_1x128": {"column_major_scales": True},
    "mxfp4": {"scale_layout": "tile128x4"},
    "mxfp6_e2m3": {"block": 64},
    "nvfp4": {"tensor_scale": 0.01},
}


@pytest.mark.parametrize("format", ROW_WISE)
@pytest.mark.parametrize("width", [384, 301])
def test_a_fused_result_is_pytorchs_and_its_bytes_are_those_of_quantize(format, width):
    x, residual = (randn(2, 5, width, dtype=torch.bfloat16) for _ in range(2))
    weight, bias = (randn(width, dtype=torch.bfloat16) for _ in range(2))
    total = x + residual
    options = {"return_unquantized": True, **ROW_WISE[format]}
    rms = rms_norm_quantize(
        x, weight, format, eps=0.1, residual=residual, zero_centered_weight=True, **options
    )
    assert torch.equal(rms[2], total)
    for outputs, expected in (
        (rms, F.rms_norm(total.float(), (width,), weight.float() + 1, 0.1)),
        (
            layer_norm_quantize(x, weight, bias, format, eps=0.1, **options),
            F.layer_norm(x.float(), (width,), weight.float(), bias.float(), 0.1),
        ),
        (
            silu_mul_quantize(torch.cat([x, residual], -1), format, **options),
            F.silu(x.float()) * residual.float(),
        ),
    ):
        torch.testing.assert_close(outputs[-1].float(), expected, rtol=2**-8, atol=1e-5)
        assert same_bytes(outputs[:2], quantize(outputs[-1], format, **ROW_WISE[format]))


def test_a_backward_pass_is_refused():
    x = randn(4, 64, requires_grad=True)
    for scales in (quantize(x, "fp8_per_row")[1], silu_mul_quantize(x, "fp8_per_row")[1]):
        with pytest.raises(RuntimeError, match="derivative for libkernels::quantize"):
            scales.sum().backward()
    with torch.no_grad():
        assert not quantize(x, "fp8_per_row")[1].requires_grad


def test_no_tokens():
    x = randn(0, 64)
    assert [t.shape for t in rms_norm_quantize(x, None, "fp8_per_row", eps=1e-6)] == [
        (0, 64),
        (0, 1),
    ]
    assert [t.shape for t in silu_mul_quantize(x, "mxfp4")] == [(0, 16), (0, 1)]
    assert quantize(x, "fp8_per_tensor")[1].tolist() == [[1]]
    assert quantize(x, "fp8_per_tensor", scale=0.5)[1].tolist() == [[0.5]]


def test_one_compiled_graph_serves_any_count_of_tokens():
    weight = randn(256)

    def layer(x):
        codes, scales, total = rms_norm_quantize(x, weight, "fp8_per_row", eps=1e-6, residual=x)
        return (
            codes,
            scales,
            *silu_mul_quantize(total, "fp8_1x128", column_major_scales=True),
            *quantize(x, "int8_per_row", 0),
        )

    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens in (5, 9):
        x = randn(tokens, 256)
        with torch.compiler.set_stance("default" if tokens == 5 else "fail_on_recompile"):
            assert same_bytes(compiled(x), layer(x))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: quantize(x, "fp8_per_row", block=0), ValueError, "block is 0"),
        (lambda x: quantize(x, "fp8_per_row", block=1.5), TypeError, "block has 1.5"),
        (lambda x: quantize(x, "mxfp8", block=(2, 2, 2)), ValueError, "block is .*2 dims"),
        (lambda x: quantize(x, "mxfp8", 0, block=(2, 2)), ValueError, "axis is 0"),
        (lambda x: quantize(x, "fp8_per_tensor", block=8), ValueError, "block is"),
        (lambda x: quantize(x, "fp8_per_row", scale=0), ValueError, "scale is 0"),
        (lambda x: quantize(x, "fp8_per_row", scale=x[0]), ValueError, "scale has the shape"),
        (lambda x: quantize(x, "mxfp8", scale=1), ValueError, "given_scale is set"),
        (lambda x: quantize(x, "fp8_per_row", max_value=224), ValueError, "max_value"),
        (lambda x: quantize(x, "int8_per_row", dtype=FP8), ValueError, "e4m3"),
        (
            lambda x: quantize(x, "mxfp8", column_major_scales=True, scale_layout="tile32x8"),
            ValueError,
            "column_major_scales",
        ),
        (lambda x: silu_mul_quantize(x[:, 1:], "mxfp8"), ValueError, "two equal halves"),
        (lambda x: silu_mul_quantize(x, "mxfp8", axis=0), TypeError, "axis is not one of"),
        (lambda x: silu_mul_quantize(x, "nvfp4", tensor_scale="auto"), TypeError, "other rows"),
        (lambda x: silu_mul_quantize(x, "fp8_per_tensor"), ValueError, "unless it is given"),
        (lambda x: rms_norm_quantize(x, x[0, 1:], "mxfp8", eps=1), ValueError, "weight has dims"),
        (lambda x: rms_norm_quantize(x, x[0, 0], "mxfp8", eps=1), ValueError, "weight has"),
        (lambda x: rms_norm_quantize(x, None, "mxfp8", eps=None), TypeError, "eps is None"),
        (lambda x: rms_norm_quantize(x, None, "mxfp8", eps=-1), ValueError, "epsilon is -1"),
        (
            lambda x: rms_norm_quantize(x, None, "mxfp8", eps=1, residual=x[0]),
            ValueError,
            "residual has dims",
        ),
        (
            lambda x: rms_norm_quantize(x, None, "mxfp8", eps=1, residual=x[0, 0]),
            ValueError,
            "residual has",
        ),
    ],
)
def test_a_bad_setting_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(randn(4, 64))
