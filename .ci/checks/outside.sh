# shellcheck shell=bash
# Quantized bytes equal those of ml_dtypes and torchao, and transformers loads quantized folders.
build host kernels-driver
install_torch accelerate==1.16.0 compressed-tensors==0.21.0 ml-dtypes==0.7.0 safetensors==0.8.0 \
  torchao==0.18.0 transformers==5.27.1
KERNELS_DRIVER=$PWD/build/host/bin/kernels-driver run_pytest tests/outside
