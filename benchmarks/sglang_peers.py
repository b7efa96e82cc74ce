"""SGLang's hand-written kernels, for the quantization workloads that it has one for.

They are called as its own layers call them. On an H100 their launches overlap, as ours do.
"""

import re
from collections.abc import Sequence

import torch
from quantization_workloads import EPSILON
from sglang.kernels.ops.diffusion.quantization.swiglu_fp8_rowwise_triton import (
    fused_packed_swiglu_fp8_rowwise,
)
from sglang.kernels.ops.layernorm.norm import fused_add_rmsnorm, rmsnorm
from sglang.kernels.ops.quantization.per_tensor_quant_fp8 import per_tensor_quant_fp8
from sglang.kernels.ops.quantization.per_token_group_quant import per_token_group_quant
from sglang.kernels.ops.quantization.per_token_quant_fp8 import per_token_quant_fp8
from torch import Tensor
from workload import Function


def _codes_like(x: Tensor) -> Tensor:
    return torch.empty_like(x, dtype=torch.float8_e4m3fn)


def _per_row(x: Tensor) -> Sequence[Tensor]:
    codes, scales = _codes_like(x), x.new_empty(len(x), 1, dtype=torch.float32)
    per_token_quant_fp8(x, codes, scales)
    return codes, scales


def _per_tensor(x: Tensor, given: Tensor | None = None) -> Sequence[Tensor]:
    codes = _codes_like(x)
    scale = x.new_zeros(1, 1, dtype=torch.float32) if given is None else given
    per_tensor_quant_fp8(x, codes, scale, given is not None)
    return codes, scale


def _groups(x: Tensor) -> Sequence[Tensor]:
    return tuple(per_token_group_quant(x))


def _mxfp8(x: Tensor) -> Sequence[Tensor]:
    codes, packed_scales = per_token_group_quant(x, group_size=32, scale_ue8m0=True)
    return codes, packed_scales.view(torch.uint8)


def _normalized(x: Tensor, weight: Tensor) -> Tensor:
    result = torch.empty_like(x)
    rmsnorm(x, weight, result, EPSILON)
    return result


def _add_rms_norm(x: Tensor, weight: Tensor, residual: Tensor) -> Sequence[Tensor]:
    fused_add_rmsnorm(x, residual, weight, EPSILON)
    return *_per_row(x), residual


def _silu_mul_per_row(x: Tensor) -> Sequence[Tensor]:
    codes, scales = fused_packed_swiglu_fp8_rowwise(x[None], row_alignment=1)
    return codes, scales[:, None]


def _silu_mul_groups(x: Tensor) -> Sequence[Tensor]:
    return tuple(per_token_group_quant(x, fuse_silu_and_mul=True))


_PEERS: dict[str, Function] = {
    "mxfp8_rows": _mxfp8,
    "mxfp8_decode": _mxfp8,
    "fp8_1x128_rows": _groups,
    "fp8_per_row": _per_row,
    "fp8_per_tensor": _per_tensor,
    "fp8_static": _per_tensor,
    # It fuses a norm only with a static scale, so these take two kernels.
    "rms_norm_per_row": lambda x, weight: _per_row(_normalized(x, weight)),
    "rms_norm_1x128": lambda x, weight: _groups(_normalized(x, weight)),
    "add_rms_norm_per_row": _add_rms_norm,
    "silu_mul_per_row": _silu_mul_per_row,
    "silu_mul_1x128": _silu_mul_groups,
}


def peer_for(workload: str) -> Function | None:
    """A count of rows at the name's end makes no difference."""
    return _PEERS.get(re.sub(r"_\d+$", "", workload))
