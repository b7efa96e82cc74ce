# shellcheck shell=bash
# Quantized bytes equal those of ml_dtypes and torchao, transformers loads quantized folders, and
# reductions pass ONNX's node tests.
build host kernels-driver kernels_c
install_torch accelerate==1.16.0 compressed-tensors==0.21.0 ml-dtypes==0.7.0 onnx==1.24.0 \
  safetensors==0.8.0 torchao==0.18.0 transformers==5.27.1
KERNELS_DRIVER=$PWD/build/host/bin/kernels-driver KERNELS_C_LIBRARY=$PWD/build/host/lib/libkernels_c.so \
  run_pytest tests/outside
