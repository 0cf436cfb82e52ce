# shellcheck shell=bash
# Builds everything and runs CTest with the given arguments.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

preset=${RDMASIO_PRESET:-default}
install_missing "${test_packages[@]}" "${guest_packages[@]}"
provide_promtool
cd "$root" || exit
configure "$preset" "build/$preset"
GLIBC_TUNABLES=$compiler_tunables cmake --build --preset "$preset" --parallel "$(nproc)"
# A test in a guest counts as two. That leaves room for one on the host, which mostly waits.
ctest --preset "$preset" --parallel "$((2 * $(nproc) + 1))" "$@"
