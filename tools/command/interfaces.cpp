#include "interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <bit>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/network_v4.hpp>
#include <boost/asio/ip/udp.hpp>
#include <charconv>
#include <system_error>

#include "netlink.hpp"
#include "sysfs_devices.hpp"

namespace rdmasio::command {
namespace {

namespace ip = boost::asio::ip;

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

/// The kernel takes the larger of an interface's value and that for all.
int ipv4_setting(const std::string& interface, const char* name) {
  int largest = 0;
  for (const char* const owner : {"all", interface.c_str()}) {
    const std::string text = line_of(fs::path("/proc/sys/net/ipv4/conf") / owner / name);
    int value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    largest = std::max(largest, value);
  }
  return largest;
}

arp_settings arp_of(const std::string& interface, unsigned flags) {
  constexpr int ignore_all = 8;
  const int ignores = ipv4_setting(interface, "arp_ignore");
  return {.is_on = (flags & IFF_NOARP) == 0,
          .answers_only_for_own = ignores == 1 || ignores == 2 || ignores == ignore_all,
          .asks_only_as_own = ipv4_setting(interface, "arp_announce") == 2,
          .filters = ipv4_setting(interface, "arp_filter") != 0,
          .is_path_strict = ipv4_setting(interface, "rp_filter") == 1};
}

interface_facts examine_interface(const std::string& name, unsigned flags) {
  const fs::path folder = fs::path("/sys/class/net") / name;
  const std::string mtu = line_of(folder / "mtu");
  return {.name = name,
          .is_up = (flags & IFF_UP) != 0,
          .has_carrier = (flags & IFF_RUNNING) != 0,
          .is_loopback = (flags & IFF_LOOPBACK) != 0,
          .mtu = mtu.empty() ? std::nullopt : std::optional(static_cast<unsigned>(std::stoul(mtu))),
          .master = target_of(folder / "master"),
          .below_vlans = below_vlans(folder),
          .index = if_nametoindex(name.c_str()),
          .arp = arp_of(name, flags)};
}

std::vector<interface_facts> list_interfaces() {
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

/// Connecting a UDP socket asks the routing table, and sends nothing.
std::optional<ip::address> source_for(const ip::address& destination) {
  boost::asio::io_context io;
  ip::udp::socket probe(io);
  error_code no_route;
  std::ignore = probe.connect({destination, 9}, no_route);
  return no_route ? std::nullopt : std::optional(probe.local_endpoint().address());
}

std::vector<const interface_facts*> others_in_subnet(const std::vector<interface_facts>& all,
                                                     const interface_facts& link,
                                                     const interface_address& own) {
  const auto is_near = [&own](const auto& each) { return each.has_in_subnet(own.address); };
  std::vector<const interface_facts*> others;
  for (const interface_facts& each : all) {
    if (&each != &link && each.is_up && !each.is_loopback &&
        std::ranges::any_of(each.addresses, is_near)) {
      others.push_back(&each);
    }
  }
  return others;
}

/// Asks the routing table about the first host of the subnet that is not this machine.
std::optional<unsigned> way_to_neighbours(const std::vector<interface_facts>& all,
                                          const interface_address& own) {
  const ip::network_v4 subnet(own.address.to_v4(), static_cast<unsigned short>(own.prefix_length));
  for (const ip::address_v4& host : subnet.hosts()) {
    const auto has_it = [&host](const interface_facts& each) {
      return std::ranges::count(each.addresses, ip::address(host), &interface_address::address) !=
             0;
    };
    if (std::ranges::none_of(all, has_it)) return interface_of_route(own.address.to_v4(), host);
  }
  return std::nullopt;
}

}  // namespace

bool interface_address::has_in_subnet(const ip::address& other) const {
  const std::vector<unsigned char> own = bytes_of(address);
  const std::vector<unsigned char> theirs = bytes_of(other);
  if (own.size() != theirs.size()) return false;
  for (unsigned bit = 0; bit < prefix_length; ++bit) {
    if (((own[bit / 8] ^ theirs[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

std::vector<const interface_facts*> machine_facts::others_in_subnet(
    const interface_facts& link, const interface_address& own) const {
  return command::others_in_subnet(interfaces, link, own);
}

std::vector<interface_facts> examine_interfaces() {
  constexpr unsigned longest_prefix_with_neighbours = 30;
  std::vector<interface_facts> all = list_interfaces();
  for (interface_facts& link : all) {
    for (interface_address& own : link.addresses) {
      if (own.address.is_v4() && own.prefix_length <= longest_prefix_with_neighbours &&
          !others_in_subnet(all, link, own).empty()) {
        own.leaves_by = way_to_neighbours(all, own);
      }
    }
  }
  return all;
}

std::string interface_towards(const machine_facts& machine, const endpoint& where) {
  if (where.family() == address_family::infiniband) return {};
  const ip::address target = where.address();
  if (is_link_local(target)) {
    const auto scope =
        std::ranges::find(machine.interfaces, target.to_v6().scope_id(), &interface_facts::index);
    return scope != machine.interfaces.end() ? scope->name : "";
  }
  const std::optional<ip::address> source = source_for(target);
  std::string routed;
  std::string would_be_direct;  // A default route must not hide an interface that is down.
  for (const interface_facts& each : machine.interfaces) {
    for (const interface_address& own : each.addresses) {
      const bool is_near = own.has_in_subnet(target);
      if (own.address == target || (own.address == source && is_near)) return each.name;
      if (own.address == source) routed = each.name;
      if (is_near && !each.is_up) would_be_direct = each.name;
    }
  }
  return would_be_direct.empty() ? routed : would_be_direct;
}

}  // namespace rdmasio::command
