#!/usr/bin/env bash
# rocm-kit.sh DIRECTORY: lays out enough of a ROCm to compile for every target, on Debian.
#
# The compiler is Debian's clang 22, the headers are those of Debian's unstable suite, and the device
# libraries are conda-forge's. Nothing is installed outside the directory. What the kit builds is for
# inspection, as its HIP runtime can need a newer C library than this system has.
set -euo pipefail

shims=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
kit=$(cd "$1" && pwd)
[[ ! -x $kit/bin/hipcc ]] || exit 0

command -v micromamba >/dev/null || {
  echo "rocm-kit: micromamba is needed to fetch ROCm's device libraries" >&2
  exit 2
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# shellcheck source=cmake/debian-unstable.sh
source "$shims/debian-unstable.sh"
unpack_from_unstable libamdhip64-dev librocprim-dev libmiopen-dev
unpack_from_unstable "$(dependencies_of libamdhip64-dev | grep -x 'libamdhip64-[0-9]*')"
micromamba create --quiet --yes --prefix "$work/conda" --no-deps --override-channels \
  --channel conda-forge rocm-device-libs=6.4.3

mkdir -p "$kit"/{bin,lib,share}
cp -r root/usr/include "$kit"
cp -r root/usr/share/hip "$kit/share"
cp -P root/usr/lib/*/libamdhip64.so* "$kit/lib"
cp -rL conda/lib/amdgcn "$kit"
cp "$shims/wave-size.h" "$kit/include"
ln -sfn /usr/lib/llvm-22 "$kit/llvm"
# rocPRIM 6 warns that it does not know gfx950.
# Last, as it marks the kit as whole.
printf '#!/usr/bin/env bash\nexec clang++-22 --rocm-path=%q -include %q -Wno-cpp "$@"\n' \
  "$kit" "$kit/include/wave-size.h" >"$work/hipcc"
install "$work/hipcc" "$kit/bin"
