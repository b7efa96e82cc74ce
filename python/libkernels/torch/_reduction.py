"""Tensor reduction."""

from collections.abc import Iterable, Sequence
from typing import Literal, overload

import torch
from torch import Tensor

from ._arguments import whole_number
from ._library import ops

_reduce = ops.reduce.default
_reduce_with_indices = ops.reduce_with_indices.default
_reduce_with_mean = ops.reduce_with_mean.default


@overload
def reduce(
    x: Tensor,
    mode: str,
    dims: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    correction: float = 1,
    return_indices: Literal[False] = False,
    return_mean: Literal[False] = False,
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


@overload
def reduce(
    x: Tensor,
    mode: str,
    dims: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    correction: float = 1,
    return_mean: Literal[True],
) -> tuple[Tensor, Tensor]: ...


def reduce(
    x: Tensor,
    mode: str,
    dims: int | Sequence[int] | None = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    correction: float = 1,
    return_indices: bool = False,
    return_mean: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Reduces x over `dims`, by default all, with the gradient that PyTorch would give.

    The modes are sum (or add), mean (or avg), prod (or mul), mul_no_zeros, min, max, amax, norm1,
    norm2, sum_squares, logsumexp and variance. `torch.amax` is max: amax is the greatest
    magnitude, `x.abs().amax()`. `any` and `all` are max and min of bool.

    With `return_indices`, min, max and amax also give each winner's row-major position within the
    reduced dims. The variance divides by the count less `correction`, and with `return_mean` also
    gives the mean, as `torch.var_mean` does.

    Without `dtype`, floats keep their type. Integers and bool keep it in min and max, and widen to
    float64 in mean, norm2, logsumexp and variance, and to int64 in the others. Results in int64 are
    exact, and wrap as PyTorch's do.
    """
    if type(dims) is int:
        dims = (dims,)
    elif dims is not None:
        dims = [whole_number("dims", d) for d in (dims if isinstance(dims, Iterable) else [dims])]
    operator = _reduce
    if return_indices and return_mean:
        raise ValueError("no mode has both indices and a mean")
    if return_indices or return_mean:
        operator = _reduce_with_indices if return_indices else _reduce_with_mean
    result: Tensor | tuple[Tensor, Tensor] = operator(x, mode, dims, keepdim, dtype, correction)
    return result
