"""Holds the driver's bytes to those of ml_dtypes and torchao. `./dev check outside` runs it."""

import os
import subprocess

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torchao.prototype.mx_formats import constants
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.prototype.mx_formats.utils import to_blocked

ML_DTYPES = {
    "mxfp8_e4m3": ml_dtypes.float8_e4m3fn,
    "mxfp8_e5m2": ml_dtypes.float8_e5m2,
    "mxfp6_e2m3": ml_dtypes.float6_e2m3fn,
    "mxfp6_e3m2": ml_dtypes.float6_e3m2fn,
    "mxfp4": ml_dtypes.float4_e2m1fn,
    "fp8_1x128 --element e4m3_fnuz": ml_dtypes.float8_e4m3fnuz,
    "fp8_1x128 --element e5m2_fnuz": ml_dtypes.float8_e5m2fnuz,
}

TORCHAO_TYPES = {
    "mxfp8_e4m3": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
    "mxfp6_e2m3": constants.DTYPE_FP6_E2M3,
    "mxfp6_e3m2": constants.DTYPE_FP6_E3M2,
    "mxfp4": torch.float4_e2m1fn_x2,
}


class Driver:
    def __init__(self, directory):
        self.file = directory / "w.safetensors"

    def run(self, command):
        files = ["--input", self.file, "--output", self.file]
        subprocess.run([os.environ["KERNELS_DRIVER"], *command.split(), *files], check=True)
        return {name: tensor.clone() for name, tensor in load_file(self.file).items()}

    def quantize(self, x, settings):
        save_file({"w": x}, self.file)
        return self.run(f"quantize --format {settings}")

    def dequantize(self, tensors):
        """With the settings of the last quantization."""
        with safe_open(self.file, "pt") as file:
            metadata = file.metadata()
        save_file(tensors, self.file, metadata)
        return self.run("dequantize")["w"].numpy()


@pytest.fixture
def driver(tmp_path):
    return Driver(tmp_path)


def bytes_of(tensor):
    return tensor.contiguous().view(torch.uint8).numpy().ravel()


def packed(codes, bits):
    """From a byte for each code to a little-endian bit stream."""
    low_bits = np.unpackbits(codes.reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(low_bits, bitorder="little")


def every_code(dtype):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8)


def every_value(dtype):
    return torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)


def boundaries(dtype):
    """The type's values and the ties between them, each with the f32 to either side."""
    values = every_code(dtype).view(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    sides = [np.nextafter(points, np.float32(side)) for side in (-np.inf, np.inf)]
    return torch.from_numpy(np.concatenate([points, *sides]))


def weights(dtype, *shape):
    """Blocks over many binades, with some of zeros."""
    random = torch.Generator().manual_seed(1)
    x = torch.randn(shape, generator=random).view(-1, 32)
    x *= 2.0 ** torch.randint(-20, 20, (len(x), 1), generator=random)
    x[::37] = 0
    return x.view(shape).to(dtype)


def assert_same_bytes(ours, theirs, name):
    scale, codes = map(bytes_of, theirs)
    np.testing.assert_array_equal(bytes_of(ours["w.scale"]), scale)
    # torchao gives each 6-bit code a byte.
    np.testing.assert_array_equal(bytes_of(ours["w"]), packed(codes, 6) if "fp6" in name else codes)


@pytest.mark.parametrize("source", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(("name", "dtype"), ML_DTYPES.items())
def test_elements_encode_as_in_ml_dtypes(driver, name, dtype, source):
    max_value = float(ml_dtypes.finfo(dtype).max)
    values = boundaries(dtype) if source == torch.float32 else every_value(source)
    values = values[values.abs() <= max_value]
    # The greatest element makes each block's scale 1.
    x = torch.nn.functional.pad(values, (0, -len(values) % 31)).view(-1, 31)
    x = torch.nn.functional.pad(x, (1, 0), value=max_value)
    expected = packed(x.float().numpy().astype(dtype).view(np.uint8), ml_dtypes.finfo(dtype).bits)
    np.testing.assert_array_equal(bytes_of(driver.quantize(x, name)["w"]), expected)


@pytest.mark.parametrize(("name", "dtype"), ML_DTYPES.items())
def test_codes_decode_as_in_ml_dtypes(driver, name, dtype):
    codes = every_code(dtype)
    info = ml_dtypes.finfo(dtype)
    stored = driver.quantize(torch.full((1, len(codes)), float(info.max)), name)
    stored["w"] = torch.from_numpy(packed(codes, info.bits)).view(1, -1)
    np.testing.assert_array_equal(driver.dequantize(stored)[0], codes.view(dtype).astype("f4"))


def test_scales_decode_as_in_ml_dtypes(driver):
    scales = np.arange(256, dtype=np.uint8).reshape(-1, 1)
    stored = driver.quantize(torch.ones(256, 1), "mxint8")
    stored["w.scale"] = torch.from_numpy(scales)
    expected = scales.view(ml_dtypes.float8_e8m0fnu).astype("f4")
    np.testing.assert_array_equal(driver.dequantize(stored), expected)


@pytest.mark.parametrize("source", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("rounding", ["rceil", "floor", "ceil", "even"])
@pytest.mark.parametrize(("name", "dtype"), TORCHAO_TYPES.items())
def test_mx_equals_torchao(driver, name, dtype, rounding, source):
    x = weights(source, 130, 352)
    theirs = to_mx(x, dtype, 32, ScaleCalculationMode(rounding))
    assert_same_bytes(driver.quantize(x, f"{name} --rounding {rounding}"), theirs, name)


@pytest.mark.parametrize("shape", [(17, 96), (256, 256), (130, 352), (2, 128, 160)], ids=str)
@pytest.mark.parametrize("name", ["mxfp8_e4m3", "mxfp4"])
def test_tiled_mx_scales_equal_torchao(driver, name, shape):
    x = weights(torch.bfloat16, *shape)
    theirs = to_mx(x, TORCHAO_TYPES[name], 32, ScaleCalculationMode.RCEIL, is_swizzled_scales=True)
    assert_same_bytes(driver.quantize(x, f"{name} --scale-layout tile128x4"), theirs, name)


@pytest.mark.parametrize("name", ["mxfp8_e4m3", "mxfp4"])
def test_transposed_columns_equal_torchao_on_the_transpose(driver, name):
    x = weights(torch.bfloat16, 352, 160)
    theirs = to_mx(x.T.contiguous(), TORCHAO_TYPES[name], 32, ScaleCalculationMode.RCEIL, True)
    ours = driver.quantize(x, f"{name} --axis 0 --transpose --scale-layout tile128x4")
    assert_same_bytes(ours, theirs, name)


@pytest.mark.parametrize("layout", ["linear", "tile128x4"])
@pytest.mark.parametrize("source", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("given", ["1", "0.037", "auto"])
def test_nvfp4_equals_torchao(driver, given, source, layout):
    x = weights(source, 130, 352)
    ours = driver.quantize(x, f"nvfp4 --tensor-scale {given} --scale-layout {layout}")
    computed = per_tensor_amax_to_scale(x.abs().max())
    tensor_scale = computed if given == "auto" else torch.tensor(float(given))
    assert ours["w.tensor_scale"].item() == tensor_scale.item()
    scale, codes = nvfp4_quantize(x, 16, None if given == "1" else tensor_scale)
    assert_same_bytes(ours, (scale if layout == "linear" else to_blocked(scale), codes), "nvfp4")


# The differences that docs/quantization.md explains.


@pytest.mark.parametrize(("rounding", "their_element"), [("floor", 128), ("rceil", 0)])
def test_torchao_does_not_divide_by_the_least_scale(driver, rounding, their_element):
    x = torch.full((1, 32), 2.0**-119)
    ours = driver.quantize(x, f"mxfp8 --rounding {rounding}")
    scale, codes = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode(rounding))
    assert ours["w.scale"].item() == bytes_of(scale).item() == 0
    assert ours["w"].view(torch.float8_e4m3fn)[0, 0].item() == 256
    assert codes[0, 0].item() == their_element


def test_torchao_rounds_the_logarithm_in_rceil(driver):
    x = torch.full((1, 32), 448.0 * 2**20).nextafter(torch.tensor(torch.inf))
    scale, _ = to_mx(x, torch.float8_e4m3fn, 32, ScaleCalculationMode.RCEIL)
    assert bytes_of(scale).item() == 127 + 20
    assert driver.quantize(x, "mxfp8")["w.scale"].item() == 127 + 21
