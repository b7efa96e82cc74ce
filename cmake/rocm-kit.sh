#!/usr/bin/env bash
# rocm-kit.sh DIRECTORY CLANG_VERSION: lays out enough of a ROCm to compile for every target, and to
# run under an emulator, on Debian.
#
# The compiler is Debian's clang, and the headers are those of Debian's unstable suite. The runtime
# and the device libraries are conda-forge's. Nothing is installed outside the directory.
set -euo pipefail

shims=$(cd "$(dirname "$0")" && pwd)
kit=$(realpath -m "$1")
clang=$2
[[ ! -x $kit/bin/amdclang++ ]] || exit 0

command -v micromamba >/dev/null || {
  echo "rocm-kit: micromamba is needed to fetch ROCm's runtime and device libraries" >&2
  exit 2
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
conda=(micromamba create --quiet --yes --override-channels --channel conda-forge)
"${conda[@]}" --prefix "$kit" hip-runtime-amd=6.3.3
"${conda[@]}" --prefix "$work/conda" --no-deps rocm-device-libs=6.4.3
cp -rL conda/lib/amdgcn "$kit"

# shellcheck source=cmake/debian-unstable.sh
source "$shims/debian-unstable.sh"
unpack_from_unstable libamdhip64-dev librocprim-dev libmiopen-dev
cp -r root/usr/{include,share} "$kit"
cp "$shims/wave-size.h" "$kit/include"
ln -sfn /usr/lib/llvm-22 "$kit/llvm"

# rocPRIM 6 warns that it does not know gfx950.
# Last, as it marks the kit as whole.
printf '#!/usr/bin/env bash\nexec clang++-%q -include %q -Wno-cpp "$@"\n' \
  "$clang" "$kit/include/wave-size.h" >amdclang++
install -D amdclang++ "$kit/bin/amdclang++"
