# shellcheck shell=bash
# All the code that differs on NVIDIA builds: the kernels, the peers and the test against cuBLASLt.
if ! has_nvcc && [[ -z ${CI:-} ]]; then
  say "SKIPPED the NVIDIA build, as nvcc was not found"
  return
fi
build nvidia kernels-benchmarks kernels-platform-tests kernels_test_kernels

for optional in peers/cudnn platform/cublas; do
  grep -q "${optional}_" build/nvidia/compile_commands.json ||
    say "SKIPPED the calls to ${optional##*/}, as it was not found"
done
run_clang_tidy --build build/nvidia 'tools/peers/|cublas_'
