"""Tensor reduction."""

from collections.abc import Iterable, Sequence
from typing import Literal, overload

import torch
from torch import Tensor

from ._run import run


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

    The modes are add, mul, min, max, amax, avg, norm1, norm2 and mul_no_zeros. The result has
    x's type unless `dtype` is given, and integers saturate. With `return_indices`, min, max and
    amax also give each winner's row-major position within the reduced dims.
    """
    if x.dim() == 0:
        x, keepdim, dims = x.reshape(1), False, dims or 0
    if dims is None:
        dims = range(x.dim())
    dims = [int(d) for d in dims] if isinstance(dims, Iterable) else [int(dims)]
    if not dims:
        raise ValueError("dims is empty: give None to reduce all")
    outputs: list[Tensor] = _reduce(x, mode, dims, dtype or x.dtype, return_indices)
    if not keepdim:
        outputs = [output.squeeze(dims) for output in outputs]
    return (outputs[0], outputs[1]) if return_indices else outputs[0]
