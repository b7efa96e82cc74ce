#!/usr/bin/env bash
# unlaunched.sh LIBRARY LOG: lists the kernels of a host build that its KERNELS_HOST_LAUNCH_LOG lacks.
set -euo pipefail

# A kernel is a function whose last parameter is the grid.
nm --demangle --defined-only "$1" | awk -v library="$(basename "$1")" '
  FILENAME != "-" { if (index($0, "/" library)) launched[$1]; next }
  /^[^ ]+ [tTW] (void )?kernels::detail::.*, kernels::platform::Grid\)$/ {
    ++kernels
    address = $1
    sub(/^0+/, "", address)
    if (address in launched) next
    ++unlaunched
    gsub(/^[^ ]+ . (void )?|kernels::(detail::)?|\(anonymous namespace\)::|\([^()]*\)$/, "")
    print "never launched: " $0
  }
  END {
    printf "%d of %d kernels were launched\n", kernels - unlaunched, kernels
    exit (unlaunched > 0 || kernels == 0)
  }' "$2" -
