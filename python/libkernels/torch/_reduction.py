"""Tensor reduction."""

from collections.abc import Iterable, Sequence
from typing import Literal, overload

import torch
from torch import Tensor

from ._arguments import whole_number
from ._run import run


def _result_type(x: Tensor, mode: str) -> torch.dtype:
    """Integers widen as in NumPy."""
    if x.is_floating_point() or mode.lower() in ("min", "max"):
        return x.dtype
    return torch.float64 if mode.lower() in ("avg", "norm2") else torch.int64


def _outputs(
    x: Tensor, mode: str, dims: list[int], dtype: torch.dtype, with_indices: bool
) -> list[Tensor]:
    shape = [1 if d in dims or d - x.dim() in dims else n for d, n in enumerate(x.shape)]
    y = x.new_empty(shape, dtype=dtype)
    return [y, x.new_empty(shape, dtype=torch.int64)] if with_indices else [y]


@torch.library.custom_op("libkernels::reduce", mutates_args=())
def _reduce(
    x: Tensor, mode: str, dims: list[int], dtype: torch.dtype, with_indices: bool
) -> list[Tensor]:
    outputs = _outputs(x, mode, dims, dtype, with_indices)
    tensors = dict(zip(("x", "y", "indices"), (x, *outputs), strict=False))
    run("reduction", tensors, mode=mode, axes=tuple(dims))
    return outputs


_reduce.register_fake(_outputs)


@overload
def reduce(
    x: Tensor,
    mode: str,
    dims: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    return_indices: Literal[False] = False,
) -> Tensor: ...


@overload
def reduce(
    x: Tensor,
    mode: str,
    dims: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...


def reduce(
    x: Tensor,
    mode: str,
    dims: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Reduces x over `dims`, by default all. It has no gradient.

    The modes are add, mul, min, max, amax, avg, norm1, norm2 and mul_no_zeros. With
    `return_indices`, min, max and amax also give each winner's row-major position within the
    reduced dims.

    Without `dtype`, floats keep their type. Integers keep it in min and max, and widen to float64
    in avg and norm2 and to int64 in the others.
    """
    if x.dim() == 0:
        x, keepdim, dims = x.reshape(1), False, 0 if dims in (None, (), []) else dims
    if dims is None:
        dims = range(x.dim())
    dims = [whole_number("dims", d) for d in (dims if isinstance(dims, Iterable) else [dims])]
    if not dims:
        raise ValueError("dims is empty: give None to reduce all")
    outputs: list[Tensor] = _reduce(x, mode, dims, dtype or _result_type(x, mode), return_indices)
    if not keepdim:
        outputs = [output.squeeze(dims) for output in outputs]
    return (outputs[0], outputs[1]) if return_indices else outputs[0]
