"""Tensor reduction."""

from collections.abc import Iterable, Sequence
from typing import Literal, overload

import torch
from torch import Tensor

from ._arguments import whole_number
from ._library import ops

_reduce = ops.reduce.default
_reduce_with_indices = ops.reduce_with_indices.default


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
    if type(dims) is int:
        dims = (dims,)
    elif dims is not None:
        dims = [whole_number("dims", d) for d in (dims if isinstance(dims, Iterable) else [dims])]
    operator = _reduce_with_indices if return_indices else _reduce
    result: Tensor | tuple[Tensor, Tensor] = operator(x, mode, dims, keepdim, dtype)
    return result
