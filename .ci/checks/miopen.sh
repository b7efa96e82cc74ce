# shellcheck shell=bash
# The preloaded libraries under a client of the real MIOpen, and the replay of that MIOpen's log.
install_for host
# Named for its recipe, so that a change to the recipe makes a new kit.
kit=${cache:?}/miopen-$(cat tests/miopen/real/kit.sh cmake/debian-unstable.sh | cksum | cut -d ' ' -f 1)
flock "$cache/miopen.lock" tests/miopen/real/kit.sh "$kit"

KERNELS_MIOPEN_KIT=$kit build miopen kernels-real-miopen-tests
ctest --test-dir build/miopen --output-on-failure --no-tests=error --parallel "${jobs:?}" \
  --label-regex real_miopen
run_clang_tidy --build build/miopen real_miopen
