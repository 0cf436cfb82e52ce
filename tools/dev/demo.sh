# shellcheck shell=bash
# Runs the echo samples on an RDMA device of this machine, or else in a guest. With --as, they run
# in a guest, under the shim of a vendor's profile.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tools/dev/rdma-address.sh
source "$root/tools/dev/rdma-address.sh"

cd "$root" || exit
if [[ $# == 2 && $1 == --as ]]; then
  install_missing "${test_packages[@]}" "${guest_packages[@]}"
  build=$root/build/default
  configure default "$build"
  cmake --build "$build" --parallel "$(nproc)" --target echo_server echo_client rdmasio_shim
  exec test/vm/run test/shim/demo "$build/samples" "$build/test/shim/librdmasio_shim.so" "$2"
fi
(($# == 0)) || fail "usage: ./dev demo [--as PROFILE]"

if [[ -d /sys/class/infiniband ]]; then install_missing iproute2; fi
if address=$(find_rdma_address); then
  install_missing "${library_packages[@]}"
else
  install_missing "${library_packages[@]}" "${guest_packages[@]}"
fi

# A build without the tests does without their packages.
build=$root/build/demo
configure default "$build" -DRDMASIO_BUILD_TESTS=OFF
cmake --build "$build" --parallel "$(nproc)" --target echo_server echo_client

if [[ $address ]]; then
  say "using the RDMA device at $address"
  exec samples/demo.sh "$build/samples" "$address"
fi
say "no usable RDMA device has an IP address here, so booting a guest with Soft-RoCE"
# shellcheck disable=SC2016 # The guest expands the address.
exec test/vm/run sh -c 'exec samples/demo.sh "$1" "$ROCE_ADDR"' sh "$build/samples"
