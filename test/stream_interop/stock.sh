# shellcheck shell=bash
# Runs programs that use rdma-core's rsockets. A test's arguments are the folders of the samples
# and of stream_peer, librspreload.so, and the name of the variable that has the address to use.
#
# Soft-iWARP has two races, which stock programs also lose against each other. What arrives during
# an accept stays unread until more follows, and a connect fails if the server speaks before it has
# finished. So there, the tests hold the first bytes back until both ends are connected.
# shellcheck source=test/interop/processes.sh
source "$(dirname "$0")/../interop/processes.sh"

preload=$3 device_address=${!4} pause_before_data=
is_iwarp() { [[ $device_address == "$IWARP_ADDR" ]]; }

# shellcheck disable=SC2034
{
  if is_iwarp; then pause_before_data=$2/libpause_before_data.so; fi
  # With a prime period, bytes that slip by a buffer's length do not match.
  our_peer=(stream_peer 251)
  # The system's own Python, since a version manager's wrapper would get the preload too.
  stock_peer=(env "LD_PRELOAD=$preload" "$(command -pv python3)" -IS "$(dirname "$0")/stock_peer.py" 251)
}

# let_accept_return SERVER: once its client is connected. A thread stops only between system calls.
let_accept_return() {
  pause "$1"
  signal CONT "$1"
}

# run_cases CASE...
run_cases() {
  local case
  for case; do
    begin_case "$case" "$device_address"
    $case
  done
}
