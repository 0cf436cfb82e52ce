# shellcheck shell=bash
# Builds the benchmarks without assertions and runs them.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

install_missing "${test_packages[@]}" "${guest_packages[@]}" valgrind libfabric-dev
build=$root/build/release
# Standard output is kept for the results.
configure release "$build"
cmake --build "$build" --parallel "$(nproc)" --target rdmasio_benchmarks >&2
exec "$root/test/bench/run" "$build" "$@"
