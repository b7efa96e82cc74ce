"""Most of the workloads in workloads.cpp, each in our operators and in PyTorch's own."""

import functools
import math
from collections.abc import Iterator, Sequence

import torch
from quantization_workloads import quantizations
from torch import Tensor
from torch.nn import functional as F
from workload import Workload

from libkernels.torch import reduce
from libkernels.torch._activations import RELU
from libkernels.torch._library import ops

f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32
EPSILON = 1e-5


def _reduction(
    name: str, mode: str, dtype: torch.dtype, shape: tuple[int, ...], *dims: int, last: bool = False
) -> Workload:
    def ours(x: Tensor) -> Sequence[Tensor]:
        if mode.startswith("arg"):
            return reduce(x, mode.removeprefix("arg"), dims, return_indices=True)
        return (reduce(x, mode, dims),)

    def eager(x: Tensor) -> Sequence[Tensor]:
        if mode.startswith("arg"):
            return tuple((x.max if mode == "argmax" else x.min)(dims[0]))
        if order := {"norm1": 1, "norm2": 2, "amax": math.inf}.get(mode):
            return (torch.linalg.vector_norm(x, order, dims),)
        names = {"add": "sum", "avg": "mean", "max": "amax", "variance": "var"}
        return (getattr(x, names.get(mode, mode))(dims),)

    return Workload(name, dtype, shape, ours, eager, channels_last=last)


def _reductions() -> Iterator[Workload]:
    yield _reduction("sum_all_1g", "add", f32, (1 << 28,), 0)
    yield _reduction("amax_all_bf16", "amax", bf16, (16384, 8192), 0, 1)
    yield _reduction("norm2_all_4m", "norm2", f32, (1 << 20,), 0)
    yield _reduction("sum_rows_4k", "add", f32, (32768, 4096), 1)
    yield _reduction("norm2_rows_32k", "norm2", f16, (8192, 32768), 1)
    yield _reduction("sum_rows_odd", "add", f16, (30001, 4099), 1)
    yield _reduction("max_rows_32", "max", f32, (1 << 22, 32), 1)
    yield _reduction("sum_rows_3", "add", f32, (1 << 24, 3), 1)
    yield _reduction("argmax_vocab", "argmax", bf16, (256, 151936), 1)
    yield _reduction("argmax_vocab_few", "argmax", f32, (8, 151936), 1)
    yield _reduction("bias_grad", "add", bf16, (65536, 4096), 0)
    yield _reduction("sum_cols_16", "add", f32, (1 << 22, 16), 0)
    yield _reduction("sum_cols_short", "add", f16, (8, 1 << 24), 0)
    yield _reduction("argmin_cols", "argmin", f32, (16384, 4096), 0)
    yield _reduction("channel_sum_nchw", "add", f16, (128, 256, 56, 56), 0, 2, 3)
    yield _reduction("pool_nchw", "avg", f16, (256, 2048, 7, 7), 2, 3)
    yield _reduction("pool_nhwc", "avg", f16, (256, 2048, 7, 7), 2, 3, last=True)
    yield _reduction("middle_axis", "norm1", f32, (64, 3, 280, 81), 2)
    yield _reduction("outer_and_middle", "amax", f32, (64, 96, 80, 81), 0, 2)
    yield _reduction("sum_all_256k", "add", f32, (65536,), 0)
    yield _reduction("argmax_vocab_one", "argmax", f32, (1, 128256), 1)
    yield _reduction("bias_grad_768", "add", bf16, (8192, 768), 0)
    for mode in ("variance", "logsumexp"):
        for over, dim in (("rows", 1), ("cols", 0)):
            for shape in ((8192, 5120), (512, 131072)):
                yield _reduction(f"matrix_{mode}_{over}_{shape[1]}", mode, bf16, shape, dim)


def _forward_arguments(x: Tensor) -> Sequence[Tensor]:
    """x, the weight, the bias, and the running mean and variance."""
    return x, *(torch.rand(x.shape[1], device=x.device) + 0.5 for _ in range(4))


def _our_inference(x: Tensor, weight: Tensor, bias: Tensor, *running: Tensor) -> Sequence[Tensor]:
    return (ops.batchnorm_inference(x, weight, bias, None, *running, None, EPSILON, *RELU),)


def _our_training(x: Tensor, weight: Tensor, bias: Tensor, *running: Tensor) -> Sequence[Tensor]:
    return (ops.batchnorm_training(x, weight, bias, None, *running, None, 0.1, EPSILON, *RELU)[0],)


def _eager_forward(
    training: bool, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
) -> Sequence[Tensor]:
    return (F.batch_norm(x, mean, variance, weight, bias, training, eps=EPSILON).relu_(),)


def _backward_arguments(x: Tensor) -> Sequence[Tensor]:
    """x, dy, y, the weight, the bias, and the saved mean and inv_std."""
    _, weight, bias, *_ = _forward_arguments(x)
    y, *saved = ops.batchnorm_training(x, weight, bias, None, None, None, None, 0, EPSILON, *RELU)
    return x, torch.randn_like(x), y, weight, bias, *saved


def _our_backward(x: Tensor, dy: Tensor, _: Tensor, *vectors: Tensor) -> Sequence[Tensor]:
    weight, bias, *saved = vectors
    dx, dweight, dbias, _ = ops.batchnorm_backward(
        x, dy, weight, bias, None, None, *saved, None, False, EPSILON, *RELU, (True, True, False)
    )
    return dx, dweight, dbias


def _native_backward(x: Tensor, dz: Tensor, weight: Tensor, *saved: Tensor) -> Sequence[Tensor]:
    backward = torch.ops.aten.native_batch_norm_backward
    return tuple(backward(dz, x, weight, None, None, *saved, True, EPSILON, [True] * 3))


def _eager_backward(x: Tensor, dy: Tensor, y: Tensor, *vectors: Tensor) -> Sequence[Tensor]:
    weight, _, *saved = vectors
    return _native_backward(x, torch.ops.aten.threshold_backward(dy, y, 0), weight, *saved)


def _compilable_backward(x: Tensor, dy: Tensor, _: Tensor, *vectors: Tensor) -> Sequence[Tensor]:
    """It works y out again, which spares a compiled kernel one read."""
    weight, bias, mean, inv_std = (v.view(-1, *[1] * (x.dim() - 2)) for v in vectors)
    dz = dy * ((x - mean) * (inv_std * weight) + bias > 0)
    return _native_backward(x, dz, vectors[0], *vectors[2:])


_LAYERS = {
    "stem_nhwc": (f16, (128, 64, 112, 112)),
    "s1_nhwc": (f16, (128, 256, 56, 56)),
    "s2_nhwc": (f16, (128, 128, 28, 28)),
    "s3_nhwc": (f16, (128, 1024, 14, 14)),
    "s4_nhwc": (f16, (128, 512, 7, 7)),
    "s1_nchw": (f32, (128, 256, 56, 56)),
    "s3_nchw": (f32, (128, 1024, 14, 14)),
    "s4_nchw": (f32, (128, 512, 7, 7)),
    "s2_nchw_bf16": (bf16, (128, 128, 28, 28)),
    "volume": (bf16, (2, 32, 96, 96, 96)),
}


def _batchnorms() -> Iterator[Workload]:
    inference, training = (functools.partial(_eager_forward, flag) for flag in (False, True))
    for layer, (dtype, shape) in _LAYERS.items():
        workload = functools.partial(
            Workload,
            dtype=dtype,
            shape=shape,
            arguments=_forward_arguments,
            channels_last="nchw" not in layer,
        )
        yield workload(f"bn_inference_{layer}", ours=_our_inference, eager=inference)
        yield workload(f"bn_training_{layer}", ours=_our_training, eager=training)
        yield workload(
            f"bn_backward_{layer}",
            ours=_our_backward,
            eager=_eager_backward,
            compilable=_compilable_backward,
            arguments=_backward_arguments,
            least_reads=2,
        )


WORKLOADS = [*_reductions(), *_batchnorms(), *quantizations()]
