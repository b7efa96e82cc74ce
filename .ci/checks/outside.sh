# shellcheck shell=bash
# Quantized bytes equal those of ml_dtypes and torchao.
build host kernels-driver
install_torch ml-dtypes==0.7.0 safetensors==0.8.0 torchao==0.18.0
KERNELS_DRIVER=$PWD/build/host/bin/kernels-driver run_pytest tests/outside
