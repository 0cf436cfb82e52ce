# shellcheck shell=bash

# RoCE and iWARP name their interfaces in the GID table; InfiniBand's are those of the adapter.
list_active_rdma_interfaces() {
  local port
  for port in /sys/class/infiniband/*/ports/*; do
    grep -qs ': ACTIVE$' "$port/state" || continue
    # Unused entries of the table cannot be read.
    cat "$port"/gid_attrs/ndevs/* 2>/dev/null || true
    if grep -qs InfiniBand "$port/link_layer"; then ls "$port/../../device/net" 2>/dev/null || true; fi
  done | uniq
}

# Prints an IP address of an active RDMA device, IPv4 for preference; fails if there is none.
find_rdma_address() {
  local family interface address
  [[ -w /dev/infiniband/rdma_cm ]] || return 1
  for family in -4 -6; do
    for interface in $(list_active_rdma_interfaces); do
      if read -r _ _ _ address _ < <(ip -oneline "$family" address show dev "$interface" up scope global); then
        echo "${address%/*}"
        return
      fi
    done
  done
  return 1
}
