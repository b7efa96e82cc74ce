# shellcheck shell=bash
# The kernels' tests on the emulated devices of full size, which ./dev test leaves out.
run_tests host --label-regex large_device --label-exclude "^(${KERNELS_UNCHANGED_PARTS:-none})$"
