#include "machine.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/udp.hpp>
#include <system_error>

#include "adapter_modules.hpp"
#include "sysfs_devices.hpp"
#include "verbs/device_traits.hpp"
#include "verbs/locked_memory_limit.hpp"
#include "verbs_probe.hpp"

namespace rdmasio::command {
namespace {

namespace ip = boost::asio::ip;

// ---- devices

device_node examine_node(const std::string& name) {
  const std::string path = "/dev/infiniband/" + name;
  // Not `access`, which does not know of a control group's rules.
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor >= 0) {
    close(descriptor);
    return {path, node_state::usable};
  }
  return {path, errno == EACCES || errno == EPERM ? node_state::forbidden : node_state::missing};
}

device_node verbs_node_of(const std::string& device) {
  for (const fs::path& each : entries_of("/sys/class/infiniband_verbs")) {
    if (line_of(each / "ibdev") == device) return examine_node(each.filename());
  }
  return {};
}

/// Adds what only opening the device tells.
void examine_device(device_facts& facts, const std::vector<device>& opened) {
  facts.node = verbs_node_of(facts.name);
  if (facts.node.state == node_state::usable) probe_with_verbs(facts);
  const auto handle = std::ranges::find(opened, facts.name, &device::name);
  facts.is_open = handle != opened.end();
  if (!facts.is_open) return;
  for (port_facts& port : facts.ports) {
    if (port.is_supported()) port.capabilities = handle->capabilities(port.number);
  }
}

// ---- interfaces

std::vector<unsigned char> bytes_of(const ip::address& address) {
  const auto copy = [](const auto& bytes) { return std::vector(bytes.begin(), bytes.end()); };
  return address.is_v4() ? copy(address.to_v4().to_bytes()) : copy(address.to_v6().to_bytes());
}

interface_address address_in(const ifaddrs& entry) {
  interface_address found{endpoint::from_native(*entry.ifa_addr).address()};
  if (entry.ifa_netmask != nullptr) {
    for (const unsigned char each : bytes_of(endpoint::from_native(*entry.ifa_netmask).address())) {
      found.prefix_length += static_cast<unsigned>(std::popcount(each));
    }
  }
  return found;
}

interface_facts examine_interface(const std::string& name, unsigned flags) {
  const fs::path folder = fs::path("/sys/class/net") / name;
  const std::string mtu = line_of(folder / "mtu");
  return {.name = name,
          .is_up = (flags & IFF_UP) != 0,
          .has_carrier = (flags & IFF_RUNNING) != 0,
          .is_loopback = (flags & IFF_LOOPBACK) != 0,
          .mtu = mtu.empty() ? std::nullopt : std::optional(static_cast<unsigned>(std::stoul(mtu))),
          .master = target_of(folder / "master")};
}

std::vector<interface_facts> examine_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw std::system_error(errno, std::generic_category(), "list the interfaces");
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<interface_facts> all;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const std::string_view label = each->ifa_name;  // Such as "eth0:1".
    const std::string name(label.substr(0, label.find(':')));
    auto known = std::ranges::find(all, name, &interface_facts::name);
    if (known == all.end()) known = all.insert(known, examine_interface(name, each->ifa_flags));
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET || family == AF_INET6) known->addresses.push_back(address_in(*each));
  }
  return all;
}

bool is_in_subnet(const interface_address& subnet, const ip::address& address) {
  const std::vector<unsigned char> one = bytes_of(subnet.address);
  const std::vector<unsigned char> other = bytes_of(address);
  if (one.size() != other.size()) return false;
  for (unsigned bit = 0; bit < subnet.prefix_length; ++bit) {
    if (((one[bit / 8] ^ other[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

/// Connecting a UDP socket asks the routing table, and sends nothing.
std::optional<ip::address> source_for(const ip::address& destination) {
  boost::asio::io_context io;
  ip::udp::socket probe(io);
  error_code no_route;
  std::ignore = probe.connect({destination, 9}, no_route);
  return no_route ? std::nullopt : std::optional(probe.local_endpoint().address());
}

}  // namespace

machine_facts examine_machine() {
  const std::vector<device> opened = devices();  // First, as the kernel may load modules for it.
  machine_facts machine{.is_root = geteuid() == 0,
                        .devices = devices_in("/sys"),
                        .interfaces = examine_interfaces(),
                        .rdma_core_version = detail::rdma_core_version(),
                        .missing_modules = missing_modules("/sys"),
                        .locked_memory_limit = detail::locked_memory_limit(),
                        .page_size = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)),
                        .is_fork_safe = ibv_is_fork_initialized() != IBV_FORK_DISABLED};
  for (device_facts& each : machine.devices) examine_device(each, opened);
  if (is_there("/sys/class/misc/rdma_cm")) machine.connection_manager = examine_node("rdma_cm");
  return machine;
}

std::string interface_towards(const machine_facts& machine, const endpoint& where) {
  if (where.family() == address_family::infiniband) return {};
  const ip::address target = where.address();
  const std::optional<ip::address> source = source_for(target);
  std::string routed;
  std::string would_be_direct;  // A default route must not hide an interface that is down.
  for (const interface_facts& each : machine.interfaces) {
    for (const interface_address& own : each.addresses) {
      const bool is_near = is_in_subnet(own, target);
      if (own.address == target || (own.address == source && is_near)) return each.name;
      if (own.address == source) routed = each.name;
      if (is_near && !each.is_up) would_be_direct = each.name;
    }
  }
  return would_be_direct.empty() ? routed : would_be_direct;
}

}  // namespace rdmasio::command
