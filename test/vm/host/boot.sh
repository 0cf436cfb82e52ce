# shellcheck shell=bash disable=SC2154
# Starts and stops the guests of the rig that rig.sh has opened.

# test/vm/CMakeLists.txt allows each test time for these.
readonly boot_attempts=3 boot_seconds=120

check_host() {
  local program
  [[ $(uname -m) == x86_64 ]] || fail "$guest_failed" "guests need an x86-64 host"
  for program in qemu-system-x86_64 busybox cpio ip rdma tc; do
    PATH=$PATH:/usr/sbin:/sbin command -v "$program" >/dev/null ||
      fail "$guest_failed" "$program is missing; './dev vm true' installs what guests need"
  done
  if ldd "$(command -v busybox)" &>/dev/null; then
    fail "$guest_failed" "guests need a static busybox; install busybox-static"
  fi
  [[ ${writable[0]} != / ]] ||
    fail "$usage_error" "the current folder is writable in the guest, so it cannot be /"
}

make_initrd() (
  mkdir -p "$rig/initrd.d/bin" && cd "$rig/initrd.d" || exit
  cp -r "$kernel/modules" "$vm_dir"/guest/* .
  cp "$(command -v busybox)" bin/
  find . | cpio -o -H newc --quiet >"$rig/initrd"
  rm -r "$rig/initrd.d"
)

# Some virtual machines offer a /dev/kvm that cannot run a stock kernel; the CPU flag tells.
may_use_kvm() {
  [[ $mode != count && ! -e $rig/kvm-failed && -r /dev/kvm && -w /dev/kvm ]] &&
    grep -qwE 'vmx|svm' /proc/cpuinfo
}

# Paths in the rig's folder are relative, because a socket's path is limited to 107 bytes.
start_guest() {
  local node=$1 share=security_model=none,multidevs=remap index link extra
  local kernel_options="console=ttyS0 quiet panic=-1 mitigations=off printk.devkmsg=on"
  kernel_options+=" nosoftlockup" # On a busy host, a guest that merely waits its turn would log one.
  if [[ ${RDMA_VM_ECONOMY:-} ]]; then kernel_options+=" norandmaps"; fi
  local flags=(
    -m "${RDMA_VM_MEMORY:-3G}" -nodefaults -display none -no-reboot -serial "file:$node/console"
    -kernel "$kernel/vmlinuz" -initrd initrd -append "$kernel_options NODE=$node"
    -device virtio-serial-pci -chardev "pipe,id=requests,path=$node/requests"
    -device "virtserialport,chardev=requests"
    -virtfs "local,mount_tag=root,path=/,readonly=on,$share"
    -virtfs "local,mount_tag=rig,path=.,$share")
  for index in "${!writable[@]}"; do
    flags+=(-virtfs "local,mount_tag=folder$index,path=${writable[index]//,/,,},$share")
  done

  if [[ $mode == count ]]; then
    flags+=(-accel tcg -cpu max -icount "shift=0,sleep=off")
  elif may_use_kvm; then
    flags+=(-accel kvm -cpu host)
  elif [[ ${RDMA_VM_ECONOMY:-} ]]; then
    flags+=(-accel "tcg,thread=single" -cpu "Nehalem,+rdrand")
  else
    flags+=(-accel "tcg,thread=multi" -cpu max)
  fi
  if [[ $mode == single ]]; then flags+=(-smp 2); fi
  if [[ $mode == pair ]]; then
    for link in 0 1; do
      local here=$node/link$link there=$((3 - node))/link$link
      flags+=(-device "virtio-net-pci,netdev=link$link,mac=02:00:00:00:0$link:0$node,romfile="
        -netdev "dgram,id=link$link,local.type=unix,local.path=$here,remote.type=unix,remote.path=$there")
    done
  fi
  read -ra extra <<<"${RDMA_VM_QEMU:-}"

  mkdir "$rig/$node"
  mkfifo "$rig/$node"/requests.{in,out}
  : >"$rig/$node/console"
  (
    cd "$rig" || exit
    exec 9>"$node/running" && flock 9 # Inherited, and so held until QEMU is gone.
    setsid --fork "$vm_dir/host/keep-guest" "$owner" "$node" qemu-system-x86_64 "${flags[@]}" \
      "${extra[@]}" </dev/null &>"$node/qemu"
  )
}

guest_is_running() { [[ -e $rig/$1/running ]] && ! flock --nonblock "$rig/$1/running" true; }

stop_guests() {
  local node
  for node in "${nodes[@]}"; do
    [[ -d $rig/$node ]] || continue
    : >"$rig/$node/stop"
    flock "$rig/$node/running" true
    rm -rf "${rig:?}/$node"
  done
}

await_boot() {
  local node deadline=$((SECONDS + boot_seconds))
  for node in "${nodes[@]}"; do
    until [[ -e $rig/$node/up ]]; do
      if ((SECONDS > deadline)) || ! guest_is_running "$node"; then
        say "guest $node did not come up:"
        # The cause of a panic comes before it; the backtrace would push that out of sight.
        sed '/Kernel panic/q' "$rig/$node/console" | tail -n 60 | cat - "$rig/$node/qemu" >&2
        return 1
      fi
      sleep 0.1
    done
  done
}

# An emulated boot occasionally panics. No command has run by then, so trying again hides nothing.
boot_guests() {
  local attempt node kernel
  check_host
  kernel=$("$vm_dir/host/build-kernel") || fail "$guest_failed" "could not prepare the kernel"
  make_initrd
  printf '%s\n' "${writable[@]}" >"$rig/folders"
  for ((attempt = 1; attempt <= boot_attempts; attempt++)); do
    stop_guests
    for node in "${nodes[@]}"; do start_guest "$node"; done
    if await_boot; then
      for node in "${nodes[@]}"; do take_kernel_log "$node" >/dev/null; done
      : >"$rig/reusable"
      return
    fi
    if may_use_kvm; then
      say "KVM may be at fault; using emulation instead"
      : >"$rig/kvm-failed"
    fi
  done
  stop_guests
  fail "$guest_failed" "gave up after $boot_attempts attempts to boot"
}

guests_are_reusable() {
  local node
  [[ -e $rig/reusable ]] || return 1
  for node in "${nodes[@]}"; do
    [[ ! -e $rig/$node/altered ]] && guest_is_running "$node" || return 1
  done
}
