#include "machine.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/udp.hpp>
#include <filesystem>
#include <system_error>

namespace rdmasio::command {
namespace {

namespace fs = std::filesystem;
namespace ip = boost::asio::ip;

// ---- sysfs

/// Empty if it cannot be read, as with an unused entry of a GID table.
std::string line_of(const fs::path& file) {
  std::array<char, 256> bytes{};
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const ssize_t size = read(descriptor, bytes.data(), bytes.size());
  close(descriptor);
  const std::string text(bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return text.substr(0, text.find('\n'));
}

/// "4: ACTIVE" is "active".
std::string state_in(const fs::path& file) {
  const std::string line = line_of(file);
  return boost::to_lower_copy(line.substr(line.find(' ') + 1));
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  std::ranges::sort(entries);
  return entries;
}

bool is_there(const fs::path& file) { return access(file.c_str(), F_OK) == 0; }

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

std::vector<std::string> interfaces_of(const fs::path& device, const fs::path& port, int number) {
  std::vector<std::string> names;
  const auto add = [&names](const std::string& name) {
    if (!name.empty() && std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  add(line_of(device / "parent"));
  // The table may have a thousand entries, and the kernel fills the lowest that is free.
  for (int index = 0, unused = 0; unused < 64; ++index) {
    const std::string name = line_of(port / "gid_attrs/ndevs" / std::to_string(index));
    unused = name.empty() ? unused + 1 : 0;
    add(name);
  }
  if (names.empty()) {  // InfiniBand's GIDs name none.
    for (const fs::path& each : entries_of(device / "device/net")) {
      if (line_of(each / "dev_port") == std::to_string(number - 1)) add(each.filename());
    }
  }
  return names;
}

port_facts examine_port(const fs::path& device, const fs::path& port) {
  const int number = std::stoi(port.filename());
  const bool is_infiniband = line_of(port / "link_layer") == "InfiniBand";
  const transport ethernet =
      state_in(device / "node_type") == "rnic" ? transport::iwarp : transport::roce;
  return {.number = static_cast<std::uint8_t>(number),
          .transport = is_infiniband ? transport::infiniband : ethernet,
          .state = state_in(port / "state"),
          .physical_state = state_in(port / "phys_state"),
          .rate = line_of(port / "rate"),
          .interfaces = interfaces_of(device, port, number)};
}

device_facts examine_device(const fs::path& folder, const std::vector<device>& opened) {
  device_facts facts{.name = folder.filename(), .guid = line_of(folder / "node_guid")};
  facts.node = verbs_node_of(facts.name);
  const auto handle = std::ranges::find(opened, facts.name, &device::name);
  facts.is_open = handle != opened.end();
  for (const fs::path& each : entries_of(folder / "ports")) {
    port_facts& port = facts.ports.emplace_back(examine_port(folder, each));
    if (facts.is_open) port.capabilities = handle->capabilities(port.number);
  }
  return facts;
}

std::vector<std::string> missing_modules() {
  using driver_and_module = std::pair<std::string_view, std::string_view>;
  constexpr std::array known{
      driver_and_module{"mlx5_core", "mlx5_ib"}, driver_and_module{"mlx4_core", "mlx4_ib"},
      driver_and_module{"ice", "irdma"},         driver_and_module{"bnxt_en", "bnxt_re"},
      driver_and_module{"qede", "qedr"},         driver_and_module{"cxgb4", "iw_cxgb4"}};
  const auto is_adapter = [](const fs::path& each) { return is_there(each / "vendor"); };
  std::vector<std::string> missing;
  for (const auto& [driver, needed] : known) {
    if (std::ranges::any_of(entries_of(fs::path("/sys/bus/pci/drivers") / driver), is_adapter) &&
        !is_there(fs::path("/sys/module") / needed)) {
      missing.emplace_back(needed);
    }
  }
  return missing;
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
    if (known == all.end()) {
      known = all.insert(known, {.name = name,
                                 .is_up = (each->ifa_flags & IFF_UP) != 0,
                                 .has_carrier = (each->ifa_flags & IFF_RUNNING) != 0,
                                 .is_loopback = (each->ifa_flags & IFF_LOOPBACK) != 0});
    }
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

// ---- limits

/// The capability counts only outside a container's user namespace, which maps fewer users.
bool may_lock_any_amount() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  const std::string users = line_of("/proc/self/uid_map");
  return (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0 &&
         (users.empty() || users.ends_with(" 4294967295"));
}

std::optional<std::uint64_t> locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount()) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace

machine_facts examine_machine() {
  const std::vector<device> opened = devices();  // First, as the kernel may load modules for it.
  machine_facts machine{.is_root = geteuid() == 0,
                        .interfaces = examine_interfaces(),
                        .missing_modules = missing_modules(),
                        .locked_memory_limit = locked_memory_limit()};
  for (const fs::path& each : entries_of("/sys/class/infiniband")) {
    machine.devices.push_back(examine_device(each, opened));
  }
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
