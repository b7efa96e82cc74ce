# shellcheck shell=bash
# Picks the platform, builds through ccache, and runs the tests and the linter.

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
amd_targets=${KERNELS_AMD_TARGETS:-gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1151 gfx1201}

# With paths relative to the clone, every clone finds the objects of every other.
export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export CMAKE_CXX_COMPILER_LAUNCHER=ccache

find_platform() {
  if [[ -n ${KERNELS_PLATFORM:-} ]]; then
    [[ $KERNELS_PLATFORM =~ ^(amd|nvidia|host)$ ]] ||
      fail "KERNELS_PLATFORM is '$KERNELS_PLATFORM', but must be amd, nvidia or host"
    echo "$KERNELS_PLATFORM"
  elif [[ -e /dev/kfd ]] && has_hip_compiler; then
    echo amd
  elif has_nvcc && nvidia-smi --list-gpus &>/dev/null; then
    # An AMD processor's own graphics also make /dev/kfd.
    echo nvidia
  elif [[ -e /dev/kfd ]] || { [[ -e /dev/dxg ]] && has_hip_compiler; }; then
    # Under WSL2, a GPU of any vendor is /dev/dxg.
    echo amd
  else
    echo host
  fi
}

configure() {
  local options=(-DKERNELS_WERROR="${KERNELS_WERROR:-OFF}" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  [[ $1 != amd-all && $1 != emulated ]] || options+=(-DGPU_TARGETS="${amd_targets// /;}")
  install_for "$1"
  cmake -S "$root" --preset "$1" --log-level=WARNING "${options[@]}" >/dev/null
}

# build PRESET TARGET... Its output goes to stderr, which leaves stdout to the program.
build() {
  configure "$1"
  say "building ${*:2} for $1"
  cmake --build "$root/build/$1" --target "${@:2}" --parallel "$jobs" >&2
}

# run_tests PRESET [CTEST_ARGS]
run_tests() {
  build "$1" all
  ctest --test-dir "$root/build/$1" --output-on-failure --no-tests=error --parallel "$jobs" "${@:2}"
}

run_python() { "$venv/bin/python" -B "$@"; }

run_pytest() { run_python -m pytest --quiet -p no:cacheprovider "$@"; }

run_mypy() { "$venv/bin/mypy" --strict --cache-dir "$cache/mypy" "$@"; }

# The arguments are those of tidy.py.
run_clang_tidy() {
  install clang-tidy-22 clang-22 python3
  python3 -B "$root/tools/dev/tidy.py" --cache "$cache/clang-tidy" --jobs "$jobs" "$@"
}

# The project's files that match the patterns, committed or not.
files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

keep_known_amd_targets() {
  local target known=()
  for target in $amd_targets; do
    if "$(hip_compiler)" --target=amdgcn-amd-amdhsa -mcpu="$target" -nogpulib -x c -E /dev/null &>/dev/null; then
      known+=("$target")
    else
      say "SKIPPED $target, which the compiler does not know"
    fi
  done
  ((${#known[@]} > 0)) || fail "$(hip_compiler) knows none of the targets"
  amd_targets=${known[*]}
}

inspect() {
  use_recent_rocm
  install_python_tools
  [[ -n ${KERNELS_AMD_TARGETS:-} ]] || keep_known_amd_targets
  build amd-all kernels
  run_python "$root/tools/amd" --llvm "$rocm/llvm/bin" \
    --library "$root/build/amd-all/lib/libkernels.so" "$@"
}

# emulate TARGET LAUNCHER...
emulate() {
  (($# > 1)) || fail "name a target and the command that runs a program in the emulator, as in:
  ./dev emulate gfx942 rocjitsu --config gfx942.json --"
  has_command "$2" || fail "the launcher '$2' was not found"
  amd_targets=$1
  use_recent_rocm
  install_python_tools
  build emulated kernels-{batchnorm,quantize,reduce}-tests
  run_python "$root/tools/amd/emulate.py" --llvm "$rocm/llvm/bin" --build "$root/build/emulated" \
    --jobs "$jobs" "$@"
}

fuzz() {
  local seconds=${1:-600}
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "'$seconds' is not a number of seconds"
  build sanitize kernels-fuzzers
  printf '%s\n' commands descriptors folder json safetensors | xargs -I NAME -P "$jobs" \
    "$root/tests/fuzz/run.sh" "$root/build/sanitize/bin/kernels-fuzz-NAME" NAME -max_total_time="$seconds"
}
