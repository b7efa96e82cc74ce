#!/usr/bin/env bash
# Builds and runs examples/ and the MIOpen clients as a user's project would.
#
#   run.sh installed BUILD_DIR   against an installed package, moved after it was installed
#   run.sh fetched BUILD_DIR     through FetchContent, from this checkout, into BUILD_DIR
set -euo pipefail

source_dir=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# build_and_test DIRECTORY BUILD_DIR [CMAKE_ARGS]
build_and_test() {
  cmake -S "$source_dir/$1" -B "$2" -G Ninja "${@:3}"
  cmake --build "$2" --parallel "$(nproc)"
  ctest --test-dir "$2" --output-on-failure --no-tests=error
}

if [[ $1 == fetched ]]; then
  # With the sources and the flags of ./dev's own build, so that a compiler cache has the kernels.
  build_and_test examples "$2" -DKERNELS_PLATFORM=host -DKERNELS_GIT_URL="file://$source_dir" \
    -DFETCHCONTENT_SOURCE_DIR_KERNELS="$source_dir" -DCMAKE_BUILD_TYPE=Release -DKERNELS_WERROR=ON
  exit
fi

prefix=$scratch/moved
cmake --install "$2" --prefix "$scratch/installed"
mv "$scratch/installed" "$prefix"
for project in examples tests/package/miopen tests/compatibility; do
  build_and_test "$project" "$scratch/$project" -DCMAKE_PREFIX_PATH="$prefix"
done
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

# The README's example.
{
  awk '/^```/ { inside = $0 == "```cpp"; next } inside' "$source_dir/README.md"
  echo 'int main() { return plan_pooling().status().code() == StatusCode::invalid_value; }'
} | c++ -std=c++20 -Wall -Wextra -Werror -x c++ - "${flags[@]}" -Wl,-rpath,"$libdir" -o "$scratch/program"
"$scratch/program"

# The C header is C99, and a C program names no library whose soname can change.
read -ra flags < <(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs kernels-c)
cc -std=c99 -Wall -Wextra -Wpedantic -Werror -x c - "${flags[@]}" -Wl,-rpath,"$libdir" \
  -o "$scratch/program" <<'EOF'
#include <kernels/kernels.h>
int main(void) { return kernels_descriptor_finalize(NULL) == KERNELS_INVALID_VALUE ? 0 : 1; }
EOF
"$scratch/program"
if readelf --dynamic "$scratch"/{program,examples/c_api,tests/package/miopen/{alone,relinked}} | grep -F libkernels.so; then
  echo "a C program depends on the C++ library" >&2
  exit 1
fi

# symbols FILE [FLAGS]
symbols() { nm --dynamic --demangle --just-symbols "$@" | LC_ALL=C sort -u; }
# No program can call the private members of an exported class.
exports() { symbols "$libdir/$1" --defined-only | grep -v -e '::follow_layout(' -e '>::Plan('; }
declared() { grep -oE "\b$1\w*\(" "$source_dir/include/kernels/$2" | tr -d '(' | LC_ALL=C sort -u; }

diff <(exports libkernels.so) "$source_dir/tests/compatibility/symbols.txt"
diff <(exports libkernels_c.so) <(declared kernels_ kernels.h)
diff <(exports libkernels_miopen.so) <(declared miopen compat/miopen/miopen.h)
diff <(exports libkernels_miopen_reduce.so) \
  <(printf '%s\n' miopenGetReduction{Indices,Workspace}Size miopenReduceTensor)
diff <(exports libkernels_miopen_batchnorm.so) <(printf '%s\n' \
  miopenBatchNormalization{Backward,ForwardInference,ForwardTraining}{,_V2} miopenCreate{,WithStream} miopenDestroy)

for library in libkernels{,_c,_miopen}.so; do
  if exports "$library" | grep -vxFf <(symbols "$scratch"/tests/compatibility/{cpp,c}_api); then
    echo "tests/compatibility does not use the symbols above" >&2
    exit 1
  fi
done
