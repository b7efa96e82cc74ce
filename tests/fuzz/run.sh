#!/usr/bin/env bash
# run.sh FUZZER NAME [FLAGS]: runs a fuzzer from its seeds. The flags are libFuzzer's.
# An input that fails is left beside the fuzzer, which repeats the failure when given that file.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Its first directory gains what it finds.
mkdir corpus
seeds=()
[[ ! -d $here/seeds/$2 ]] || seeds+=("$here/seeds/$2")
[[ $2 != json ]] || seeds+=("$here/../fixtures")
"$1" corpus "${seeds[@]}" -timeout=20 -close_fd_mask=3 -verbosity=0 -print_final_stats=1 \
  -print_funcs=0 -artifact_prefix="$1-" "${@:3}"
