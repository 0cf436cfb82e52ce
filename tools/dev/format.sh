# shellcheck shell=bash
# Applies clang-format to the named files, or to all.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tools/dev/sources.sh
source "$root/tools/dev/sources.sh"

select_sources "$@"
((${#cpp_files[@]})) || fail "only C++ files can be formatted"
install_missing clang-format-19
clang-format-19 -i "${cpp_files[@]}"
