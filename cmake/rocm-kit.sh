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
# shellcheck disable=SC2016 # apt expands this
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
[[ -n $mirror ]] || {
  echo "rocm-kit: apt knows no Debian mirror. On other systems, install ROCm 7" >&2
  exit 2
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >sources
unstable=(-qq -o Dir::Etc::sourcelist="$work/sources" -o Dir::Etc::sourceparts=-
  -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)")
apt-get "${unstable[@]}" update
apt-get "${unstable[@]}" download libamdhip64-dev librocprim-dev libmiopen-dev
runtime=$(dpkg-deb --field libamdhip64-dev_*.deb Depends | grep -o 'libamdhip64-[0-9]*')
apt-get "${unstable[@]}" download "$runtime"
for package in *.deb; do dpkg-deb --extract "$package" root; done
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
