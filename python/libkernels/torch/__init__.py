"""The library's kernels as PyTorch operators."""

from ._fusion.fuse import fuse, unfuse
from ._fusion.report import Fusion, fusion_report
from ._module import BatchNormAct
from ._producers import layer_norm_quantize, rms_norm_quantize, silu_mul_quantize
from ._quantization import dequantize, quantize
from ._reduction import reduce

__all__ = [
    "BatchNormAct",
    "Fusion",
    "dequantize",
    "fuse",
    "fusion_report",
    "layer_norm_quantize",
    "quantize",
    "reduce",
    "rms_norm_quantize",
    "silu_mul_quantize",
    "unfuse",
]
