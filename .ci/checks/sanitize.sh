# shellcheck shell=bash
# The tests under ASan and UBSan, and a short run of each fuzzer.
run_tests sanitize --label-exclude "^(${KERNELS_UNCHANGED_PARTS:-none})$"
