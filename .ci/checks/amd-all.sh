# shellcheck shell=bash
# The code for each AMD target keeps to its rules, CMake finds ROCm, and the
# AMD platform's own files pass the linter.
# Named, so that a target which the compiler lacks fails the check.
KERNELS_AMD_TARGETS=${amd_targets:?} inspect
KERNELS_HIP_COMPILER=$(hip_compiler) run_pytest tests/tools/test_{amd_build,inspection}.py

grep -q peers/miopen_ build/amd-all/compile_commands.json ||
  say "SKIPPED the calls to MIOpen, as it was not found"
run_clang_tidy --build build/amd-all 'amd_runtime|platform/runtime.cpp|peers/miopen_'
# For the platform's headers. The check left out takes shared memory for a static with an initializer.
run_clang_tidy --checks=-bugprone-dynamic-static-initializers kernels/quantize/rows.hip \
  --flags="-x hip -std=c++20 --offload-arch=gfx942 --cuda-device-only -nogpulib --rocm-path='$ROCM_PATH'
    -isystem '$ROCM_PATH/include' -include cmake/wave-size.h -I. -Iinclude -DKERNELS_PLATFORM_AMD"
