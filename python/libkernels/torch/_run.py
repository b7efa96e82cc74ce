"""Runs one of the library's operations on PyTorch's tensors."""

import json
import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _native

_Tensors = Mapping[str, Tensor | None]

_TYPE_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.float8_e4m3fnuz: "e4m3_fnuz",
    torch.float8_e5m2fnuz: "e5m2_fnuz",
    torch.float8_e8m0fnu: "e8m0",
}

if not hasattr(Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"libkernels needs PyTorch 2.11 or later, but this is {torch.__version__}")

_EXCHANGE = _native.Exchange.of(Tensor)
_ON_GPU = _native.platform != "host"
_OUR_DEVICE = "cuda" if _ON_GPU else "cpu"
_TORCH_PLATFORM = "amd" if torch.version.hip else "nvidia"
_USABLE = _native.platform in ("host", _TORCH_PLATFORM)


class Packed(NamedTuple):
    """A field whose bytes hold a type that PyTorch lacks. Dims and strides count elements."""

    field: str
    type: str
    dims: tuple[int, ...]
    strides: tuple[int, ...]


# These settings are objects, and come as their JSON, which can be part of a key.
_OBJECTS = ("activation", "block")
_MOST_PLANS = 4096
_plans: dict[Hashable, _native.Plan] = {}


def _wrong_device(field: str, device: torch.device) -> RuntimeError:
    problem = f"{field} is on {device}, but libkernels was built for {_native.platform}"
    platform = {"cpu": "host", "cuda": _TORCH_PLATFORM}.get(device.type)
    ways = [f'move it with .to("{_OUR_DEVICE}")'] if _USABLE else []
    if platform is not None:
        ways.append(f"install libkernels again with KERNELS_PLATFORM={platform}")
    return RuntimeError(f"{problem}: {', or '.join(ways)}")


def _describe(field: str, tensor: Tensor, packed: Packed | None) -> dict[str, object]:
    if packed is not None and packed.field == field:
        return {"data_type": packed.type, "dims": packed.dims, "strides": packed.strides}
    if tensor.dtype not in _TYPE_NAMES:
        raise TypeError(f"{field} has the type {tensor.dtype}, which libkernels has no kernels for")
    return {
        "data_type": _TYPE_NAMES[tensor.dtype],
        "dims": tensor.shape,
        "strides": tensor.stride(),
    }


def _fault_in(tensors: _Tensors) -> Exception | None:
    first, device = next(iter(tensors)), _first_of(tensors).device
    for field, tensor in tensors.items():
        if tensor is None:
            continue
        if tensor.device != device:
            return RuntimeError(
                f"{field} is on {tensor.device}, but {first} is on {device}:"
                f' move it with .to("{device}")'
            )
        if tensor.layout != torch.strided or tensor.is_quantized:
            kind = "quantized" if tensor.is_quantized else tensor.layout
            return TypeError(f"{field} is {kind}, but must be a plain strided tensor")
    return None


def _require_finite(settings: Mapping[str, object], prefix: str = "") -> None:
    """JSON has no such numbers, so the library could not name the setting."""
    for key, value in settings.items():
        name = prefix + ("eps" if key == "epsilon" else key)
        if isinstance(value, dict):
            _require_finite(value, f"{name}.")
        elif isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{name} is {value}, but must be finite")


def _plan(
    kind: str, tensors: _Tensors, packed: Packed | None, settings: Mapping[str, Hashable]
) -> _native.Plan:
    operation = {k: json.loads(str(v)) if k in _OBJECTS else v for k, v in settings.items()}
    _require_finite(operation)
    if fault := _fault_in(tensors):
        raise fault
    listed = []
    for uid, (field, tensor) in enumerate(tensors.items()):
        if tensor is None:
            continue
        operation[field] = uid
        listed.append({"uid": uid} | _describe(field, tensor, packed))
    document = {"kernels_format": 2, "tensors": listed, "operations": [operation | {"kind": kind}]}
    try:
        return _native.Plan(json.dumps(document))
    except (ValueError, NotImplementedError) as error:
        # The caller wrote no document.
        raise type(error)(str(error).removeprefix("operations[0]").lstrip(".: ")) from None


def _first_of(tensors: _Tensors) -> Tensor:
    tensor = next(iter(tensors.values()))
    assert tensor is not None
    return tensor


def run(kind: str, tensors: _Tensors, packed: Packed | None = None, **settings: Hashable) -> None:
    """Enqueues an operation on the current stream. Its fields have their names in a document."""
    x = _first_of(tensors)
    if not (_USABLE and (x.is_cuda if _ON_GPU else x.is_cpu)):
        raise _wrong_device(next(iter(tensors)), x.device)
    if _ON_GPU and x.get_device() != torch.accelerator.current_device_index():
        with torch.cuda.device(x.device):
            return run(kind, tensors, packed, **settings)

    try:
        borrowed = _native.Tensors(_EXCHANGE, tensors.values())
    except RuntimeError as error:
        # PyTorch's own error has a C++ backtrace, and names no field.
        raise _fault_in(tensors) or RuntimeError(str(error).splitlines()[0]) from None
    key = (kind, borrowed.key, packed, *tensors, *settings.items())
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = _plan(kind, tensors, packed, settings)
    size = plan.workspace_bytes
    # PyTorch hands freed memory only to later work on the same stream.
    borrowed.execute(plan, x.new_empty(size, dtype=torch.uint8) if size else None)
