# shellcheck shell=bash
# Builds the API reference.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

(($# == 0)) || fail "docs takes no arguments"
install_missing doxygen python3
cd "$root" || exit
mkdir -p build
doxygen docs/Doxyfile
say "the reference is build/reference/index.html"
