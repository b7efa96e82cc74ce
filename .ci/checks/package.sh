# shellcheck shell=bash
# The installed package, as users' projects meet it.
run_tests host --label-regex package
