// What `doctor` knows about this machine. It comes from the kernel as well as from the library,
// which cannot see a device that it may not open.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <rdmasio/device.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/endpoint.hpp>
#include <string>
#include <vector>

namespace rdmasio::command {

/// Whether a file in /dev/infiniband can be opened, and if not, why.
enum class node_state : std::uint8_t {
  usable,
  no_module,
  missing,
  forbidden,  ///< By its mode.
  withheld    ///< By a control group or a mount, whatever its mode.
};

struct device_node {
  std::string path{};
  node_state state = node_state::no_module;
};

struct interface_address {
  boost::asio::ip::address address{};
  unsigned prefix_length = 0;

  /// Where the IPv4 subnet has other interfaces too: the index of the one by which a packet from
  /// this address to a neighbour leaves, or 0 if there is no route.
  std::optional<unsigned> leaves_by{};

  [[nodiscard]] bool has_in_subnet(const boost::asio::ip::address& other) const;
};

inline bool is_link_local(const boost::asio::ip::address& address) {
  return address.is_v6() && address.to_v6().is_link_local();
}

struct arp_settings {
  bool is_on = true;
  bool answers_only_for_own = false;  ///< arp_ignore
  bool asks_only_as_own = false;      ///< arp_announce
  bool filters = false;               ///< arp_filter
  bool is_path_strict = false;        ///< rp_filter
};

struct interface_facts {
  std::string name{};
  bool is_up = false;
  bool has_carrier = false;
  bool is_loopback = false;
  std::vector<interface_address> addresses{};
  std::optional<unsigned> mtu{};
  std::string master{};       ///< The bond or bridge that it belongs to. Empty if none.
  std::string below_vlans{};  ///< For a VLAN, the first interface below it that is none.
  unsigned index = 0;
  arp_settings arp{};

  [[nodiscard]] const std::string& without_vlans() const {
    return below_vlans.empty() ? name : below_vlans;
  }
};

struct port_facts {
  std::uint8_t number = 1;
  rdmasio::transport transport = rdmasio::transport::unknown;
  std::string state{};           ///< The kernel's word, in lower case: "active", "init", "down".
  std::string physical_state{};  ///< The same: "linkup", "polling", "disabled".
  std::string rate{};
  std::vector<std::string> interfaces{};  ///< Its own first, then those above it that it serves.
  std::optional<rdmasio::capabilities> capabilities{};  ///< Of a device that could be opened.
  std::optional<unsigned> active_mtu{};

  /// Whether the connection manager serves it.
  [[nodiscard]] bool is_supported() const { return transport != rdmasio::transport::unknown; }

  [[nodiscard]] bool serves(std::string_view interface) const {
    return is_supported() && std::ranges::find(interfaces, interface) != interfaces.end();
  }
};

struct device_facts {
  std::string name{};
  std::string guid{};
  std::string driver{};       ///< Of its PCI function, such as "mlx5_core". Empty if it has none.
  std::string bus_address{};  ///< The same, such as "0000:03:00.0".
  std::string parent{};  ///< The interface that Soft-RoCE was added to. Empty for other devices.
  std::uint32_t vendor_id = 0;
  device_node node{};
  bool has_provider = false;
  std::string failure{};  ///< Why libibverbs could not open or query it. Empty if it could.
  bool is_open = false;   ///< By the library.
  std::vector<port_facts> ports{};

  [[nodiscard]] bool is_supported() const {
    return std::ranges::any_of(ports, &port_facts::is_supported);
  }

  [[nodiscard]] bool serves(std::string_view interface) const {
    return std::ranges::any_of(ports, [&](const auto& port) { return port.serves(interface); });
  }

  [[nodiscard]] bool is_soft_roce() const { return !parent.empty(); }
  [[nodiscard]] bool has_zero_guid() const { return guid == "0000:0000:0000:0000"; }
};

/// What became of connecting to an address of this machine.
struct self_connect {
  /// With `wrong_namespace`, no connect was made.
  enum outcome_type : std::uint8_t { failed, connected, wrong_namespace, failed_gsi };

  boost::asio::ip::address address{};
  std::string interface{};
  std::string device{};  ///< The one that the kernel chose. Empty if none.
  outcome_type outcome = failed;
  diagnostics failure{};
};

struct machine_facts {
  bool is_root = false;
  bool is_initial_namespace = true;  ///< Of the network.
  bool can_use_soft_roce = true;     ///< In this namespace.
  std::vector<device_facts> devices{};
  std::vector<interface_facts> interfaces{};
  device_node connection_manager{};

  /// Of the libibverbs that is loaded, such as 44. Nothing if its file name does not tell.
  std::optional<unsigned> rdma_core_version{};

  /// The RDMA modules that adapters of this machine have, and that are not loaded.
  std::vector<std::string> missing_modules{};

  /// Nothing if there is none, or this process is exempt.
  std::optional<std::uint64_t> locked_memory_limit{};
  std::uint64_t page_size = 4096;

  /// Whether registered memory survives a `fork` in the parent.
  bool is_fork_safe = true;

  std::vector<self_connect> self_connects{};

  /// The interfaces but `link` that are up, and have `own` in a subnet of theirs.
  [[nodiscard]] std::vector<const interface_facts*> others_in_subnet(
      const interface_facts& link, const interface_address& own) const;

  /// These return null if there is none.
  [[nodiscard]] const device_facts* find_device(std::string_view name) const {
    const auto found = std::ranges::find(devices, name, &device_facts::name);
    return found == devices.end() ? nullptr : &*found;
  }
  [[nodiscard]] const interface_facts* find_interface(std::string_view name) const {
    const auto found = std::ranges::find(interfaces, name, &interface_facts::name);
    return found == interfaces.end() ? nullptr : &*found;
  }
};

machine_facts examine_machine();

/// What became of trying to reach an address.
struct address_facts {
  std::string host{};       ///< As typed, or in numbers once it is found.
  std::string interface{};  ///< The one that has the address, or leads to it. Empty if none.
  std::string source{};     ///< With `device`, set if RDMA has a route.
  std::string device{};
  bool is_found = false;
  diagnostics failure{};
};

/// Whether this process lacks descriptors, memory or threads, which says nothing about the machine.
bool is_shortage(const error_code& code);

}  // namespace rdmasio::command
