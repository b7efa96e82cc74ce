"""Runs one of the library's operations on PyTorch's tensors."""

import json
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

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

_OUR_DEVICE = "cpu" if _native.platform == "host" else "cuda"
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


def _plan(
    kind: str, tensors: _Tensors, packed: Packed | None, settings: Mapping[str, Hashable]
) -> _native.Plan:
    operation = {k: json.loads(str(v)) if k in _OBJECTS else v for k, v in settings.items()}
    first, device = _first_of(tensors)
    listed = []
    for uid, (field, tensor) in enumerate(tensors.items()):
        if tensor is None:
            continue
        if tensor.device != device:
            raise RuntimeError(
                f"{field} is on {tensor.device}, but {first} is on {device}:"
                f' move it with .to("{device}")'
            )
        operation[field] = uid
        listed.append({"uid": uid} | _describe(field, tensor, packed))
    document = {"kernels_format": 1, "tensors": listed, "operations": [operation | {"kind": kind}]}
    try:
        return _native.Plan(json.dumps(document))
    except (ValueError, NotImplementedError) as error:
        # The caller wrote no document.
        raise type(error)(str(error).removeprefix("operations[0]").lstrip(".: ")) from None


def _first_of(tensors: _Tensors) -> tuple[str, torch.device]:
    field, tensor = next(iter(tensors.items()))
    assert tensor is not None
    return field, tensor.device


def run(kind: str, tensors: _Tensors, packed: Packed | None = None, **settings: Hashable) -> None:
    """Enqueues an operation on the current stream. Its fields have their names in a document."""
    first, device = _first_of(tensors)
    if device.type != _OUR_DEVICE or not _USABLE:
        raise _wrong_device(first, device)
    stream = 0
    if _OUR_DEVICE == "cuda":
        if device.index != torch.cuda.current_device():
            with torch.cuda.device(device):
                return run(kind, tensors, packed, **settings)
        # The public way builds a Stream object in every call.
        stream = torch._C._cuda_getCurrentRawStream(device.index)

    arrays = _native.Tensors(tensors.values(), to_dlpack)
    key = (kind, arrays.key, packed, *tensors, *settings.items())
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = _plan(kind, tensors, packed, settings)
    size = plan.workspace_bytes
    # PyTorch hands freed memory only to later work on the same stream.
    workspace = to_dlpack(torch.empty(size, dtype=torch.uint8, device=device)) if size else None
    plan.execute(arrays, workspace, stream)
