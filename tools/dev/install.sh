# shellcheck shell=bash
# Installs what a command of ./dev lacks: Debian packages, Python packages, and a compiler for AMD.

# As in cmake/find-rocm.cmake.
rocm=${ROCM_PATH:-$(rocm-sdk path --root 2>/dev/null || echo /opt/rocm)}
venv=$cache/venv
fuzzer_package=libclang-rt-22-dev:/usr/lib/llvm-22/lib/clang/22/include/fuzzer

has_command() { command -v "$1" >/dev/null; }

has_nvcc() { has_command nvcc || [[ -x ${CUDA_PATH:-/usr/local/cuda}/bin/nvcc ]]; }

# Prints the compiler for AMD GPUs, if there is one.
hip_compiler() {
  PATH=$rocm/bin:$rocm/lib/llvm/bin command -v amdclang++ hipcc | sed -n 1p | grep . ||
    command -v amdclang++ || command -v hipcc
}

has_hip_compiler() { hip_compiler >/dev/null; }

has_header() {
  has_command c++ && echo "#if !__has_include(<$1>)
#error
#endif" | c++ -E -x c++ - &>/dev/null
}

# Each argument is PACKAGE or PACKAGE:PROOF, where the proof is a command, a header or a file.
# Looking for the proof, rather than the package, accepts whatever was installed some other way.
install() {
  local need proof missing=() as_root=()
  for need in "$@"; do
    proof=${need#*:}
    case $proof in
      /*) [[ -e $proof ]] ;;
      */*) has_header "$proof" ;;
      *) has_command "$proof" ;;
    esac || missing+=("${need%:*}")
  done
  ((${#missing[@]} > 0)) || return 0

  local advice="these packages are needed (on Debian or Ubuntu, as root):
  apt-get install ${missing[*]}"
  has_command apt-get || fail "$advice"
  if ((EUID != 0)); then
    has_command sudo || fail "$advice"
    sudo -n true 2>/dev/null || { [[ -t 0 ]] && say "to install ${missing[*]}:" && sudo -v; } ||
      fail "$advice"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=(flock "$cache/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  "${apt[@]}" update >&2 || say "some package lists could not be updated"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null || fail "$advice"
}

# Each argument is PACKAGE==VERSION. They go into $venv.
install_python() {
  if [[ ! -x $venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || install python3-venv
    flock "$cache/pip.lock" python3 -m venv "$venv"
  fi
  flock "$cache/pip.lock" "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

install_python_tools() {
  install_python matplotlib==3.11.2 mypy==2.5.0 networkx==3.6.1 pytest==9.2.0 PyYAML==6.0.5 \
    ruff==0.17.8 types-networkx==3.6.1.20261204 types-PyYAML==6.0.12.20261223
}

install_torch() {
  say "installing PyTorch, about 6 GB, unless $venv has it"
  install_python numpy==2.4.6 pytest==9.2.0 torch==2.14.1 "$@"
}

# Points ROCM_PATH at the installed ROCm, or else at a kit with Debian's clang.
use_recent_rocm() {
  if [[ ! -d $rocm || -n ${KERNELS_AMD_CLANG:-} ]]; then
    local clang=${KERNELS_AMD_CLANG:-22} recipe
    [[ $clang =~ ^[0-9]+$ ]] || fail "KERNELS_AMD_CLANG is '$clang', but must be a version, such as 19"
    install "clang-$clang" "clang-tools-$clang:clang-offload-bundler-$clang" "lld-$clang:ld.lld-$clang" \
      llvm-22:llvm-objdump-22
    # Named for its recipe, so that a change to the recipe makes a new kit.
    recipe=$(cat "$root"/cmake/{rocm-kit.sh,debian-unstable.sh,wave-size.h} | cksum | cut -d ' ' -f 1)
    rocm=$cache/rocm-$recipe-clang$clang
    flock "$cache/rocm.lock" "$root/cmake/rocm-kit.sh" "$rocm" "$clang" >&2
  fi
  export ROCM_PATH=$rocm
}

install_for() {
  local needs=(g++:c++ ccache cmake ninja-build:ninja pkg-config libcli11-dev:CLI/CLI.hpp
    libfmt-dev:fmt/core.h nlohmann-json3-dev:nlohmann/json.hpp libgtest-dev:gtest/gtest.h
    libbenchmark-dev:benchmark/benchmark.h)
  case $1 in
    host | miopen)
      needs+=(libboost-context-dev:boost/context/fiber.hpp)
      ;;
    sanitize)
      needs+=(libboost-context-dev:boost/context/fiber.hpp clang-22 "$fuzzer_package"
        llvm-22:llvm-symbolizer-22)
      ;;
    amd | amd-all | emulated)
      # A distribution's HIP must never land on top of ROCm.
      if [[ ! -d $rocm ]] && ! has_command amdclang++; then
        needs+=(hipcc rocm-device-libs:hipcc libamdhip64-dev:hip/hip_runtime.h
          librocprim-dev:rocprim/rocprim.hpp)
      elif ! has_hip_compiler; then
        fail "the ROCm in $rocm has neither amdclang++ nor hipcc: install its hip-dev package"
      fi
      ;;
    nvidia)
      has_nvcc || fail "nvcc was not found: install CUDA 12.3 or later, or set KERNELS_PLATFORM=host"
      ;;
  esac
  install "${needs[@]}"
}
