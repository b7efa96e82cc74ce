"""Checks on plain arguments, which would otherwise be truncated or reach the device unseen."""

import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

_GREATEST_FLOAT32 = torch.finfo(torch.float32).max


def whole_number(name: str, value: Any) -> int:
    # Under torch.compile an int may be symbolic, and stays so.
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} has {value!r}, but takes whole numbers")
    return operator.index(value)


def real_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}, but must be a number")
    return float(value)


def block_of(block: int | Sequence[int] | None) -> tuple[int | None, list[int] | None]:
    """Its length along the axis, or else its extents."""
    if isinstance(block, Sequence):
        return None, [whole_number("block", extent) for extent in block]
    return None if block is None else whole_number("block", block), None


def _scale_tensor(
    name: str, given: object, least_exponent: int, like: Tensor, advice: str
) -> Tensor:
    if isinstance(given, Tensor):
        return given
    if isinstance(given, bool) or not isinstance(given, Real):
        raise TypeError(f"{name} is {given!r}: {advice}")
    number = float(given)
    if not 2.0**least_exponent <= number <= _GREATEST_FLOAT32:
        raise ValueError(
            f"{name} is {number}, but must be a finite float32 from 2^{least_exponent} on"
        )
    return like.new_full((1,), number, dtype=torch.float32)


def given_scale(given: object, like: Tensor) -> Tensor:
    return _scale_tensor("scale", given, -126, like, "give a number or a tensor")


def given_tensor_scale(given: object, format: str, like: Tensor, advice: str) -> Tensor | None:
    if given is not None:
        return _scale_tensor("tensor_scale", given, -120, like, advice)
    if format == "nvfp4":
        raise ValueError(f"nvfp4 needs a tensor_scale: {advice}")
    return None
