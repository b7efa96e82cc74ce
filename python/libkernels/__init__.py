"""Fused batchnorm, tensor reduction and block-scale quantization. See `libkernels.torch`."""

# The library is not loaded here: PyTorch for ROCm brings its own HIP runtime, which must be first.
