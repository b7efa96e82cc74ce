# shellcheck shell=bash
# ./dev report, ./dev publish, and the docs' examples and links.
build host all
install_python_tools
run_pytest tests/tools --ignore=tests/tools/test_{amd_build,inspection}.py
