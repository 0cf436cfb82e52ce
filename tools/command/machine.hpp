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
enum class node_state : std::uint8_t { usable, no_module, missing, forbidden };

struct device_node {
  std::string path{};
  node_state state = node_state::no_module;
};

struct interface_address {
  boost::asio::ip::address address{};
  unsigned prefix_length = 0;
};

struct interface_facts {
  std::string name{};
  bool is_up = false;
  bool has_carrier = false;
  bool is_loopback = false;
  std::vector<interface_address> addresses{};
};

struct port_facts {
  std::uint8_t number = 1;
  rdmasio::transport transport = rdmasio::transport::unknown;
  std::string state{};           ///< The kernel's word, in lower case: "active", "init", "down".
  std::string physical_state{};  ///< The same: "linkup", "polling", "disabled".
  std::string rate{};
  std::vector<std::string> interfaces{};
  std::optional<rdmasio::capabilities> capabilities{};  ///< Of a device that could be opened.
};

struct device_facts {
  std::string name{};
  std::string guid{};
  device_node node{};
  bool is_open = false;
  std::vector<port_facts> ports{};
};

struct machine_facts {
  bool is_root = false;
  std::vector<device_facts> devices{};
  std::vector<interface_facts> interfaces{};
  device_node connection_manager{};

  /// The RDMA modules that adapters of this machine have, and that are not loaded.
  std::vector<std::string> missing_modules{};

  /// Nothing if there is none, or this process is exempt.
  std::optional<std::uint64_t> locked_memory_limit{};

  /// Null if there is none.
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

/// The interface that has `where`, or by which IP would leave for it.
std::string interface_towards(const machine_facts& machine, const endpoint& where);

}  // namespace rdmasio::command
