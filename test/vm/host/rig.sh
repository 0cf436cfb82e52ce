# shellcheck shell=bash
# A rig is one guest or a pair, and the folder through which the host talks to them.

vm_dir=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
readonly usage_error=2 timed_out=124 guest_failed=125

say() { echo "vm: $*" >&2; }

fail() {
  say "${@:2}"
  exit "$1"
}

require_seconds() {
  [[ $2 =~ ^[1-9][0-9]*$ ]] || fail "$usage_error" "$1 must be a whole number of seconds, not '$2'"
}

# open_rig single|pair|count FOLDER OWNER WRITABLE...
# The guests end with process OWNER, and may write to the WRITABLE folders.
open_rig() {
  mode=$1 rig=$2 owner=$3
  mapfile -t writable < <(realpath -e -- "${@:4}" | LC_ALL=C sort -u)
  nodes=(1)
  if [[ $mode == pair ]]; then nodes=(1 2); fi
  mkdir -p "$rig"
  rig=$(realpath "$rig")
}

close_rig() {
  stop_guests
  rm -rf "$rig"
}

# shellcheck source=test/vm/host/boot.sh
source "$vm_dir/host/boot.sh"
# shellcheck source=test/vm/host/kernel-log.sh
source "$vm_dir/host/kernel-log.sh"
# shellcheck source=test/vm/host/job.sh
source "$vm_dir/host/job.sh"
