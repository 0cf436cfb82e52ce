# shellcheck shell=bash
# Runs a command in a guest, from the folder that the caller is in.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

if (($#)) && [[ $1 != -h && $1 != --help ]]; then install_missing "${guest_packages[@]}"; fi
exec "$root/test/vm/run" "$@"
