#include "sysfs_devices.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>

namespace rdmasio::command {
namespace {

using names = std::vector<std::string>;

/// "4: ACTIVE" is "active".
std::string state_in(const fs::path& file) {
  const std::string line = line_of(file);
  return boost::to_lower_copy(line.substr(line.find(' ') + 1));
}

void add_once(names& all, const std::string& name) {
  if (!name.empty() && std::ranges::find(all, name) == all.end()) all.push_back(name);
}

/// `unknown` for a port that the kernel's connection manager does not serve.
transport transport_of(const fs::path& device, const fs::path& port) {
  const std::string node_type = state_in(device / "node_type");
  if (node_type == "rnic") return transport::iwarp;
  if (node_type == "unspecified" || node_type.starts_with("usnic")) return transport::unknown;
  if (line_of(port / "link_layer") == "InfiniBand") return transport::infiniband;
  // An Ethernet port without a GID table carries only raw packets.
  return is_there(port / "gids/0") ? transport::roce : transport::unknown;
}

names own_interfaces(const fs::path& device, const fs::path& port, int number, transport over) {
  names found;
  add_once(found, line_of(device / "parent"));
  // RoCE's table may have a thousand entries, and the kernel fills the lowest that is free.
  const int longest_gap = over == transport::roce ? 64 : 1;
  for (int index = 0, unused = 0; unused < longest_gap; ++index) {
    const std::string name = line_of(port / "gid_attrs/ndevs" / std::to_string(index));
    unused = name.empty() ? unused + 1 : 0;
    add_once(found, name);
  }
  if (found.empty()) {  // InfiniBand's GIDs name none.
    for (const fs::path& each : entries_of(device / "device/net")) {
      if (line_of(each / "dev_port") == std::to_string(number - 1)) {
        add_once(found, each.filename());
      }
    }
  }
  return found;
}

/// The last 8 bytes of a GID or an IPoIB hardware address, which are the port's GUID. Empty for
/// anything shorter.
std::string port_guid_in(const fs::path& file) {
  constexpr std::size_t digits = 16;
  const std::string hex = boost::erase_all_copy(line_of(file), ":");
  return hex.size() < 2 * digits ? "" : hex.substr(hex.size() - digits);
}

/// An IPoIB child has no link in sysfs to its parent or its device, but it has their address.
void add_ipoib_children(names& found, const fs::path& net, const fs::path& port) {
  const std::string guid = port_guid_in(port / "gids/0");
  if (guid.empty()) return;
  for (const fs::path& each : entries_of(net)) {
    if (port_guid_in(each / "address") == guid) add_once(found, each.filename());
  }
}

/// The interfaces directly above or below one, by the `prefix` of their links.
names linked_to(const fs::path& interface, std::string_view prefix) {
  names linked;
  for (const fs::path& each : entries_of(interface)) {
    const std::string name = each.filename();
    if (name.starts_with(prefix)) linked.push_back(name.substr(prefix.size()));
  }
  return linked;
}

bool is_vlan(const fs::path& interface) { return line_of(interface / "uevent") == "DEVTYPE=vlan"; }

/// For iWARP the connection manager accepts the VLANs of a port's interface, and no other upper.
void add_uppers(names& found, const fs::path& net, transport over) {
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const std::string& each : linked_to(net / found[next], "upper_")) {
      if (over != transport::iwarp || is_vlan(net / each)) add_once(found, each);
    }
  }
}

port_facts port_in(const fs::path& net, const fs::path& device, const fs::path& port) {
  const int number = std::stoi(port.filename());
  port_facts facts{.number = static_cast<std::uint8_t>(number),
                   .transport = transport_of(device, port),
                   .state = state_in(port / "state"),
                   .physical_state = state_in(port / "phys_state"),
                   .rate = line_of(port / "rate")};
  facts.interfaces = own_interfaces(device, port, number, facts.transport);
  if (facts.transport == transport::infiniband) add_ipoib_children(facts.interfaces, net, port);
  add_uppers(facts.interfaces, net, facts.transport);
  return facts;
}

}  // namespace

std::string below_vlans(const fs::path& interface) {
  std::string name;
  for (fs::path folder = interface; is_vlan(folder); folder.replace_filename(name)) {
    const names lower = linked_to(folder, "lower_");
    if (lower.empty()) break;  // It is in another namespace.
    name = lower.front();
  }
  return name;
}

std::vector<device_facts> devices_in(const fs::path& sys) {
  std::vector<device_facts> all;
  for (const fs::path& folder : entries_of(sys / "class/infiniband")) {
    device_facts facts{.name = folder.filename(), .guid = line_of(folder / "node_guid")};
    if (target_of(folder / "device/subsystem") == "pci") {
      facts.driver = target_of(folder / "device/driver");
      facts.bus_address = target_of(folder / "device");
    }
    for (const fs::path& each : entries_of(folder / "ports")) {
      facts.ports.push_back(port_in(sys / "class/net", folder, each));
    }
    if (!facts.ports.empty() && facts.ports.front().transport == transport::roce) {
      facts.parent = line_of(folder / "parent");
    }
    all.push_back(std::move(facts));
  }
  return all;
}

}  // namespace rdmasio::command
