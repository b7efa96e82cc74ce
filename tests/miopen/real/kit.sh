#!/usr/bin/env bash
# kit.sh DIRECTORY: lays out Debian's MIOpen so that it loads without a GPU or the rest of ROCm.
#
# It is from the unstable suite, and so comes with that suite's loader and its C and C++ libraries.
# Its handles, descriptors and logs work. Whatever needs a GPU fails.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
kit=$(cd "$1" && pwd)
[[ ! -e $kit/lib/ld.so ]] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# shellcheck source=cmake/debian-unstable.sh
source "$here/../../../cmake/debian-unstable.sh"
unpack_from_unstable libmiopen-dev libmiopen1
mapfile -t needed < <(dependencies_of libmiopen1 | grep -Ev 'hip|roc|clang')
unpack_from_unstable "${needed[@]}"

mkdir -p "$kit"/{include,lib}
cp -r root/usr/include/miopen "$kit/include"
# Its header includes this for the version numbers of HIP, and can do without them.
install -D /dev/null "$kit/include/hip/hip_version.h"
cp -P root/usr/lib/*-linux-gnu/*.so* "$kit/lib"

# Each ROCm library that it needs is stood in for by one whose functions all succeed and do nothing.
miopen=$kit/lib/libMIOpen.so
nm --dynamic --undefined-only --just-symbols "$miopen" | grep -E '^(hip|roc)' >imports
sed 's/@.*//; s/.*/int &(void) { return 0; }/' imports >empty.c
sed -n 's/\(.*\)@\(.*\)/\2 \1/p' imports |
  awk '{ names[$1] = names[$1] " " $2 ";" } END { for (v in names) print v, "{", names[v], "};" }' >versions
for library in $(objdump --private-headers "$miopen" | awk '$1 == "NEEDED" && /hip|roc/ { print $2 }'); do
  cc -shared -fPIC empty.c -Wl,--version-script=versions,-soname="$library" -o "$kit/lib/$library"
done
# Last, as it marks the kit as whole.
ln -s "$kit"/lib/ld-linux*.so.* "$kit/lib/ld.so"
