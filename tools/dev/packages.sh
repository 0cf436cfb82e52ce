# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that each kind of work needs, beyond a minimal system.

library_packages=(g++ cmake ninja-build libboost1.81-dev libspdlog-dev libibverbs-dev librdmacm-dev
  ibverbs-providers libcli11-dev)
test_packages=("${library_packages[@]}" libboost-test1.81-dev libboost-context1.81-dev rdmacm-utils
  python3 libssl-dev openssl curl socat redis-server redis-tools git pkgconf dpkg-dev file
  netbase mold)
lint_packages=(clang-format-19 clang-22 clang-tidy-22 libfabric-dev "${test_packages[@]}")
# The second line builds the guests' kernel module for Soft-iWARP.
guest_packages=(qemu-system-x86 busybox-static cpio iproute2 ibverbs-providers
  gcc make binutils libc6-dev libelf1 kmod xz-utils)

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]; }

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

install_missing() {
  local package missing=() as_root=()
  if ! is_debian_12; then
    say "this is not Debian 12, so nothing is installed; you need the equivalents of: $*"
    return
  fi
  for package in $(printf '%s\n' "$@" | sort -u); do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "packages are missing and so is sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get -qq update >&2 || say "some package lists are out of reach; going on"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends --no-remove "${missing[@]}" </dev/null >&2 ||
    fail "could not install them. If they replace packages of yours, such as Boost 1.74's" \
      "headers, decide for yourself with: apt-get install ${missing[*]}"
}

# Debian has promtool only in the package of the Prometheus server, which would start as a service
# on every interface. So this unpacks that one program into build/tools.
provide_promtool() {
  local tools=${root:?}/build/tools
  if command -v promtool >/dev/null || [[ -x $tools/promtool ]]; then return; fi
  if ! is_debian_12; then
    say "one test needs promtool, of the Prometheus server"
    return
  fi
  say "unpacking promtool from Debian's package prometheus"
  mkdir -p "$tools/lists/partial"
  (
    cd "$tools" || exit
    # With package lists of its own, this needs no root.
    apt=(apt-get -qq -o "Dir::State::Lists=$tools/lists" -o Dir::Cache= -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || say "some package lists are out of reach; going on"
    "${apt[@]}" download prometheus
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
    rm -r prometheus_*.deb lists
  )
}
