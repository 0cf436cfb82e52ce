# shellcheck shell=bash
# The guest's interfaces, RDMA devices and the variables that name their addresses.

export_addresses() {
  local suffix=$1 host=$2
  export "ROCE_$suffix=192.0.2.$host" "ROCE_${suffix}6=2001:db8::$host"
  export "IWARP_$suffix=198.51.100.$host" "IWARP_${suffix}6=2001:db8:1::$host"
}

set_up_network() {
  export_addresses ADDR "$NODE"
  export PLAIN_ADDR=203.0.113.$NODE
  if [[ -e /sys/class/net/eth0 ]]; then
    export_addresses PEER $((3 - NODE))
    # Tests only change these. While one is added or deleted, the kernel refuses packets, and
    # Soft-RoCE then fails the queue pair that sent one, even the connection manager's.
    printf 'qdisc add dev %s root netem\n' eth0 eth1 | tc -batch -
  else
    printf 'link add %s type dummy\n' eth0 eth1 | ip -batch -
  fi
  ip -batch - <<LINKS
link add eth2 type dummy
link set lo up
link set eth0 up mtu 9000 multicast on
link set eth1 up mtu 9000
link set eth2 up
address add $ROCE_ADDR/24 dev eth0
address add $ROCE_ADDR6/64 dev eth0 nodad
address add $IWARP_ADDR/24 dev eth1
address add $IWARP_ADDR6/64 dev eth1 nodad
address add $PLAIN_ADDR/24 dev eth2
LINKS
  rdma link add rxe0 type rxe netdev eth0
  rdma link add siw0 type siw netdev eth1
}

# Prints what a command may change and the next one relies on.
describe_network() {
  local file value
  for file in /sys/class/infiniband/*/ports/1/state /sys/class/net/*/mtu; do
    read -r value <"$file" && echo "$file $value"
  done
  ip -oneline address show up scope global
  tc qdisc show
  rdma resource show qp | sed -n '/GSI state ERR/p'
}
