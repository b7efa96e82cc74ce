import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import DEVICE, error, needs_gpu, randn

from libkernels.torch import dequantize, quantize, reduce

# The mantissa bits of each format's elements.
FORMATS = {
    "mxfp8": 3,
    "mxfp8_e4m3": 3,
    "mxfp8_e5m2": 2,
    "mxfp6_e2m3": 3,
    "mxfp6_e3m2": 2,
    "mxfp4": 1,
    "mxint8": 5,
    "nvfp4": 1,
    "fp8_1x128": 3,
    "fp8_128x128": 3,
}


def test_a_missing_gradient_is_an_error():
    with pytest.raises(RuntimeError, match="derivative for libkernels::quantize"):
        quantize(randn(1, 32, requires_grad=True), "fp8_1x128")[1].sum().backward()


def test_mxfp8_is_what_pytorch_rounds_to():
    x = randn(64, 96, dtype=torch.bfloat16)
    codes, scales = quantize(x, "mxfp8", axis=0)
    blocks = x.float().unflatten(0, (2, 32))
    expected = torch.exp2(torch.log2(blocks.abs().amax(1, keepdim=True).double() / 448).ceil())
    assert torch.equal(scales.double(), expected.squeeze(1))
    assert torch.equal(codes.float(), (blocks / expected).to(codes.dtype).float().flatten(0, 1))


def test_narrow_codes_are_packed():
    x = torch.tensor([[6, -1, 0.5]], device=DEVICE)
    assert quantize(x, "mxfp4")[0].tolist() == [[0xA7, 0x01]]
    assert quantize(x[:, :1].expand(2, 1), "mxfp6_e2m3")[0].tolist() == [[0x1C, 0, 0]] * 2


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("shape", "axis"), [((130, 256), -1), ((2, 70, 37), 1), ((3, 0), -1)])
def test_quantized_values_come_back(format, shape, axis):
    x = randn(*reversed(shape)).permute(*reversed(range(len(shape))))
    given = {"tensor_scale": 0.5} if format == "nvfp4" else {}
    back = dequantize(*quantize(x, format, axis, **given), format, axis, length=shape[-1], **given)
    assert error(back, x) < 0.35 / 2 ** FORMATS[format]


@pytest.mark.parametrize("layout", ["tile128x4", "tile32x8", "tile32x8_pad256"])
@pytest.mark.parametrize(("shape", "axis"), [((50, 96), 1), ((2, 70, 3, 38), 1), ((64,), 0)])
def test_tiled_scales_give_the_same_values(layout, shape, axis):
    x = randn(*shape)
    tiled = quantize(x, "mxfp4", axis, scale_layout=layout)
    assert torch.equal(
        dequantize(*tiled, "mxfp4", axis, scale_layout=layout),
        dequantize(*quantize(x, "mxfp4", axis), "mxfp4", axis),
    )


@pytest.mark.parametrize("shape", [(128, 128), (256, 256), (4096, 4096)])
@pytest.mark.parametrize("layout", ["tile128x4", "tile32x8", "tile32x8_pad256"])
def test_tiled_scales_are_not_taken_for_others(shape, layout):
    x = torch.empty(shape, device="meta")
    tiled = quantize(x, "mxfp8", scale_layout=layout)
    another = "tile32x8" if layout == "tile128x4" else "tile128x4"
    for wrong in ({}, {"scale_layout": another}, {"scale_layout": layout, "axis": 0}):
        with pytest.raises(ValueError, match="scale_layout"):
            dequantize(*(torch.empty_like(t, device=DEVICE) for t in tiled), "mxfp8", **wrong)


@pytest.mark.parametrize("deviation", [0.001, 0.02, 3000])
def test_nvfp4_keeps_weights_of_any_size(deviation):
    x = deviation * randn(256, 256)
    codes, scales, tensor_scale = quantize(x, "nvfp4", tensor_scale="auto")
    assert tensor_scale.item() == pytest.approx(x.abs().max().item() / 2688)
    back = dequantize(codes, scales, "nvfp4", tensor_scale=tensor_scale)
    assert -20 * math.log10(error(back, x)) == pytest.approx(20.4, abs=0.2)


def test_an_automatic_tensor_scale_compiles():
    def work(x):
        codes, scales, tensor_scale = quantize(x, "nvfp4", tensor_scale="auto")
        return dequantize(codes, scales, "nvfp4", tensor_scale=tensor_scale)

    x = randn(8, 64)
    assert torch.equal(torch.compile(work, fullgraph=True)(x), work(x))


def test_quantization_options():
    x = torch.full((1, 128), 480.0, device=DEVICE)
    assert quantize(x, "mxfp8")[1].float().unique().item() == 2
    assert quantize(x, "mxfp8", rounding="floor")[1].float().unique().item() == 1
    assert quantize(x, "fp8_1x128", power_of_two_scale=True)[1].item() == 2
    codes, scales = quantize(x, "fp8_1x128", dtype=torch.float8_e4m3fnuz)
    assert (codes.float().unique().item(), scales.item()) == (240, 2)
    assert torch.equal(dequantize(codes, scales, "fp8_1x128", dtype=torch.float16), x.half())

    tensor_scale = torch.tensor(10.0, device=DEVICE)
    codes, scales = quantize(x, "nvfp4", tensor_scale=tensor_scale)
    assert scales.float().unique().item() == 8
    assert torch.equal(dequantize(codes, scales, "nvfp4", tensor_scale=tensor_scale), x)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: reduce(x, "total"), ValueError, "^mode.*add"),
        (lambda x: reduce(x, "add", 2), ValueError, "dims has 2, but x has 2"),
        (lambda x: reduce(x, "add", 2**32), ValueError, "dims has 4294967296"),
        (lambda x: reduce(x.to_sparse(), "add"), TypeError, "x is Sparse"),
        (lambda x: quantize(x, "mxfp8", 2**32), ValueError, "axis is 4294967296"),
        (lambda x: quantize(x, "unset"), ValueError, "format is unset"),
        (lambda x: reduce(x, "add", ()), ValueError, "dims is empty"),
        (lambda x: reduce(x, "add", return_indices=True), ValueError, "indices"),
        (lambda x: reduce(x.short(), "add"), TypeError, "x has the type torch.int16"),
        (lambda x: reduce(x, "add", 1.7), TypeError, "dims has 1.7"),
        (lambda x: reduce(x, "add", [0, True]), TypeError, "dims has True"),
        (lambda x: reduce(x, "add", torch.tensor([1.7])), TypeError, "integer"),
        (lambda x: quantize(x, "mxfp8", 0.5), TypeError, "axis has 0.5"),
        (lambda x: quantize(x, "nvfp4"), ValueError, 'needs a tensor_scale: give "auto"'),
        (lambda x: quantize(x, "nvfp4", tensor_scale=0), ValueError, "tensor_scale is 0"),
        (lambda x: quantize(x, "nvfp4", tensor_scale=-1), ValueError, "tensor_scale is -1"),
        (lambda x: quantize(x, "nvfp4", tensor_scale=math.nan), ValueError, "tensor_scale is nan"),
        (lambda x: quantize(x, "nvfp4", tensor_scale="max"), TypeError, "tensor_scale is 'max'"),
        (lambda x: quantize(x, "mxfp4", tensor_scale="auto"), ValueError, "is for nvfp4"),
        (
            lambda x: dequantize(*quantize(x, "nvfp4", tensor_scale=1), "nvfp4"),
            ValueError,
            "needs a tensor_scale",
        ),
        (lambda x: quantize(x, "fp4"), ValueError, "mxfp4"),
        (lambda x: quantize(x, "mxfp8", 2), ValueError, "axis is 2"),
        (lambda x: quantize(x, "mxfp8", scale_layout="tiled"), ValueError, "tile128x4"),
        (lambda x: quantize(x, "mxfp4", dtype=torch.int8), ValueError, "packs its elements"),
        (lambda x: dequantize(*quantize(x, "mxfp8"), "mxfp4"), TypeError, "uint8"),
        (lambda x: dequantize(*quantize(x, "mxfp8"), "mxfp8", 0), ValueError, "scale"),
        (lambda x: dequantize(*quantize(x, "mxfp4"), "mxfp4", length=66), ValueError, "66"),
    ],
)
def test_bad_input_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(randn(4, 64))


# From `scale_layout` to `max_value`.
DEFAULTS = ("linear", "rceil", False, None, None, None, None, False, None, None, None)


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        ("reduce", lambda x: (x, "add", [1], False, None, 1)),
        ("reduce_with_indices", lambda x: (x.t(), "max", None, True, torch.float64, 1)),
        ("reduce_with_mean", lambda x: (x, "variance", [0], False, None, 0)),
        ("quantize", lambda x: (x, "mxfp6_e2m3", 0, "tile32x8", "rceil", False, None, None)),
        ("quantize", lambda x: (x, "fp8_per_row", 0, *DEFAULTS[:5])),
        ("quantize_with_options", lambda x: (x, "nvfp4", -1, *DEFAULTS, 0)),
        (
            "quantize_with_options",
            lambda x: (
                x,
                "mxfp4",
                -1,
                *DEFAULTS,
                None,
                "rms_norm",
                x[0],
                None,
                0.1,
                False,
                x,
                True,
            ),
        ),
        (
            "dequantize",
            lambda x: (*quantize(x, "mxfp4"), "mxfp4", -1, None, None, "linear", None, x.dtype, 69),
        ),
    ],
)
def test_the_fake_kernel_matches_the_real_one(operator, arguments):
    operator = getattr(torch.ops.libkernels, operator).default
    found = torch.library.opcheck(operator, arguments(randn(5, 69)), test_utils="test_faketensor")
    assert found == {"test_faketensor": "SUCCESS"}


def test_a_plan_serves_only_its_own_problem():
    x = randn(4, 4)
    for view in (x, x.t(), x.half(), x[:2], x[:, :2], x.view(2, 8)):
        for mode, theirs in (("add", torch.sum), ("max", torch.amax)):
            for dims in (0, 1):
                assert error(reduce(view, mode, dims), theirs(view, dims)) < 1e-3


def test_more_shapes_than_the_cache_holds():
    x = torch.ones(4200, device=DEVICE)
    sums = [reduce(x[:length], "add") for length in range(len(x))]
    assert torch.stack(sums).tolist() == list(range(len(x)))


def test_threads_share_the_plans():
    x = torch.ones(300, device=DEVICE)
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda length: reduce(x[:length], "norm1").item(), [*range(300)] * 2)
    assert list(sums) == [*range(300)] * 2


@needs_gpu
def test_a_cpu_tensor_gets_advice():
    with pytest.raises(RuntimeError, match=r'\.to\("cuda"\).*KERNELS_PLATFORM=host'):
        reduce(torch.ones(4), "add")
    with pytest.raises(RuntimeError, match="tensor_scale is on cpu, but x is on cuda:0: move it"):
        quantize(randn(4, 16), "nvfp4", tensor_scale=torch.ones(1))


def test_compiles_once_for_any_count_of_rows():
    def work(x):
        codes, scales = quantize(x * 2, "mxfp4", scale_layout="tile128x4")
        back = dequantize(codes, scales, "mxfp4", scale_layout="tile128x4")
        return reduce(back, "amax", 1, return_indices=True)

    compiled = torch.compile(work, fullgraph=True, dynamic=True)
    for turn, rows in enumerate((300, 260, 700)):
        x = randn(rows, 192)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            assert all(map(torch.equal, compiled(x), work(x)))


@needs_gpu
def test_runs_on_the_current_stream():
    x = torch.zeros(1 << 20, device=DEVICE)
    reduce(x, "add").item()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        assert reduce(x, "add").item() == x.numel()
