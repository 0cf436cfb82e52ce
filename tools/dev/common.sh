# shellcheck shell=bash
# Sourced first by every command.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Huge pages for a compiler's heap save about a tenth of its time.
# shellcheck disable=SC2034 # The commands use it.
compiler_tunables=glibc.malloc.hugetlb=1

say() { echo "dev: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

# configure PRESET BUILD_DIR [CMAKE-ARG...]
# CMake writes its warnings and errors to standard error.
configure() { cmake -S "$root" --preset "$1" -B "$2" "${@:3}" >/dev/null; }

# shellcheck source=tools/dev/packages.sh
source "$root/tools/dev/packages.sh"
