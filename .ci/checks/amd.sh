# shellcheck shell=bash
# Everything builds with the system's own HIP.
run_tests amd --label-regex without_gpu
