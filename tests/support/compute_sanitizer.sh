#!/usr/bin/env bash
# compute_sanitizer.sh TOOL BIN_DIR: runs the tests that reach every family of kernels under one of
# NVIDIA's checkers. Exits with 77 where it cannot.
set -euo pipefail

PATH+=:${CUDA_PATH:-/usr/local/cuda}/bin
if [[ $KERNELS_PLATFORM != nvidia ]] || ! command -v compute-sanitizer; then
  echo "This test needs an NVIDIA GPU and compute-sanitizer."
  exit 77
fi

filter='Concurrency.Repeats*:*Property.*:BatchnormAccess.*:BatchnormSmall.*:BatchnormTransposing.*:SinglePass.*'
for part in batchnorm core quantize reduce; do
  KERNELS_BARE_BUFFERS=1 compute-sanitizer --tool "$1" --error-exitcode 1 \
    "$2/kernels-$part-tests" --gtest_brief=1 --gtest_filter="$filter"
done
