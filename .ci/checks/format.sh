# shellcheck shell=bash
# The C and C++ files are as clang-format leaves them.
install clang-format-19 git
files '*.c' '*.cpp' '*.hpp' '*.hip' '*.h' | xargs -0 clang-format-19 --dry-run -Werror
