# shellcheck shell=bash
# A project builds the library through FetchContent.
install_for host
tests/package/run.sh fetched build/fetch
