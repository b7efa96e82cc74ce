#!/usr/bin/env bash
# Builds and runs examples/ as a user's project would.
#
#   package.sh installed BUILD_DIR   against an installed package, moved after it was installed
#   package.sh fetched               through FetchContent, from this repository's last commit
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

run_examples() {
  cmake -S "$source_dir/examples" -B "$scratch/examples" -G Ninja "$@"
  cmake --build "$scratch/examples" --parallel "$(nproc)"
  ctest --test-dir "$scratch/examples" --output-on-failure --no-tests=error
}

if [[ $1 == fetched ]]; then
  run_examples -DKERNELS_PLATFORM=host -DKERNELS_GIT_URL="file://$source_dir" \
    -DKERNELS_GIT_TAG="$(git -C "$source_dir" rev-parse HEAD)"
  exit
fi

prefix=$scratch/moved
cmake --install "$2" --prefix "$scratch/installed"
mv "$scratch/installed" "$prefix"
run_examples -DCMAKE_PREFIX_PATH="$prefix"
"$prefix/bin/kernels-driver" reduce --mode add --dims 8x8

# The headers need C++17 and no vendor's header.
libdir=$(dirname "$(find "$prefix" -name libkernels.so)")
read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs kernels)
c++ -std=c++17 -Wall -Wextra -Wpedantic -Werror -x c++ - "${flags[@]}" -Wl,-rpath,"$libdir" \
  -o "$scratch/program" <<'EOF'
#include <kernels/kernels.hpp>
int main() { return kernels::validate(kernels::ReductionDescriptor{}).ok() ? 1 : 0; }
EOF
"$scratch/program"

symbols=$(nm --dynamic --defined-only --demangle "$libdir/libkernels.so")
if grep -E 'kernels::(detail|platform|reference::compute)' <<<"$symbols" || grep -v 'kernels::' <<<"$symbols"; then
  echo "libkernels.so exports the internal symbols above" >&2
  exit 1
fi
