"""The library's kernels as PyTorch operators."""

from ._fuse import fuse
from ._module import BatchNormAct
from ._quantization import dequantize, quantize
from ._reduction import reduce

__all__ = ["BatchNormAct", "dequantize", "fuse", "quantize", "reduce"]
