# shellcheck shell=bash
# The linters: shellcheck, ruff, mypy and clang-tidy.
# Code that needs a GPU's headers is linted in that GPU's step.
install shellcheck git
# The files that ./dev sources share its variables.
shellcheck --external-sources --check-sourced dev
files .ci/run '*.sh' ':!tools/dev' | xargs -0 shellcheck

install_python_tools
files '*.py' | xargs -0 "${venv:?}/bin/ruff" check --quiet
files '*.py' | xargs -0 "$venv/bin/ruff" format --quiet --diff
mapfile -d '' tools < <(files 'tools/*.py')
run_mypy "${tools[@]}"

# This build has every file of the host platform, the fuzzers too.
configure sanitize
# Batchnorm's specializations instantiate the same headers, so three of the six stand for all.
run_clang_tidy --build build/sanitize '^(?!.*/batchnorm/(relu_aligned|swish_aligned|generic_strided)\.hip)'
includes=(-Iinclude -Ikernels/platform/host/include)
run_clang_tidy --flags="-std=c++20 ${includes[*]}" examples/*.cpp tests/compatibility/*.cpp
mapfile -d '' c_files < <(files '*.c')
run_clang_tidy --flags="-xc -std=c99 -D_GNU_SOURCE -DKEEPS_MIOPEN ${includes[*]} -Iinclude/kernels/compat" \
  "${c_files[@]}"
