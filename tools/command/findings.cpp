#include "findings.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/asio/error.hpp>
#include <cctype>

namespace rdmasio::command {
namespace {

constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20U;

/// A stream's buffers with the default options, and its odds and ends.
constexpr std::uint64_t locked_by_a_stream = std::uint64_t{200} * 1024;

/// `word` as a shell reads it back.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view("-_.:/%").find(static_cast<char>(each)) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  return "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

bool has_routable_address(const interface_facts& each) {
  return std::ranges::any_of(each.addresses, [](const interface_address& own) {
    return own.address.is_v4() || !own.address.to_v6().is_link_local();
  });
}

bool is_on(const port_facts& port, const std::string& interface) {
  return std::ranges::find(port.interfaces, interface) != port.interfaces.end();
}

class examiner {
 public:
  examiner(const machine_facts& machine, const std::optional<address_facts>& address)
      : machine_(machine), needed_(address ? machine.find_interface(address->interface) : nullptr) {
    if (needed_ != nullptr && needed_->is_loopback) needed_ = nullptr;  // It stands for any.
    check_devices();
    check_locked_memory();
    if (address) check_address(*address);
  }

  std::vector<finding> take() { return std::move(findings_); }

 private:
  [[nodiscard]] std::string as_root(const std::string& command) const {
    return machine_.is_root ? command : "sudo " + command;
  }

  [[nodiscard]] bool has_problem() const {
    return std::ranges::any_of(findings_, &finding::is_problem);
  }

  /// Spare ports and devices are common, so a fault of one matters only if it is needed.
  void check_devices() {
    if (machine_.devices.empty()) {
      findings_.push_back(
          {"no_device", "this machine has no RDMA device", commands_for_a_device(needed_)});
      return;
    }
    if (auto fault = fault_of(machine_.connection_manager, "the connection manager", "rdma_ucm")) {
      findings_.push_back(std::move(*fault));
    }
    std::vector<finding> faults;
    bool any_works = false;
    for (const device_facts& each : machine_.devices) any_works |= check_device(each, faults);
    for (finding& each : faults) {
      each.is_problem |= !any_works;
      findings_.push_back(std::move(each));
    }
  }

  /// Returns whether any of its ports works.
  bool check_device(const device_facts& device, std::vector<finding>& faults) const {
    const auto is_needed = [this](const port_facts& port) {
      return needed_ != nullptr && is_on(port, needed_->name);
    };
    bool any_works = false;
    for (const port_facts& port : device.ports) {
      if (std::optional<finding> fault = fault_of(device, port)) {
        fault->is_problem = is_needed(port);
        faults.push_back(std::move(*fault));
      } else {
        any_works = true;
      }
    }
    if (std::optional<finding> fault = fault_of(device)) {
      fault->is_problem = std::ranges::any_of(device.ports, is_needed);
      faults.push_back(std::move(*fault));
      return false;
    }
    return any_works;
  }

  [[nodiscard]] std::optional<finding> fault_of(const device_node& node, const std::string& owner,
                                                const std::string& kernel_module) const {
    switch (node.state) {
      case node_state::no_module:
        return finding{"module_not_loaded",
                       fmt::format("{} needs the module {}", owner, kernel_module),
                       {as_root("modprobe " + kernel_module)}};
      case node_state::missing:
        return finding{
            "no_device_file",
            fmt::format("{} is missing; a container needs --device /dev/infiniband", node.path),
            {as_root("udevadm trigger --action=add --subsystem-match=infiniband_verbs "
                     "--subsystem-match=misc")}};
      case node_state::forbidden:
        return finding{"no_permission",
                       fmt::format("this user may not open {}, which {} needs", node.path, owner),
                       {as_root("chmod a+rw " + node.path)}};
      case node_state::usable:
        break;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<finding> fault_of(const device_facts& device) const {
    if (device.is_open) return std::nullopt;
    if (auto fault = fault_of(device.node, device.name, "ib_uverbs")) return fault;
    return finding{"no_provider",
                   fmt::format("libibverbs has no provider for {}", device.name),
                   {as_root("apt-get install ibverbs-providers")}};
  }

  [[nodiscard]] std::optional<finding> fault_of(const device_facts& device,
                                                const port_facts& port) const {
    const std::string name = fmt::format("{} port {}", device.name, port.number);
    std::vector<const interface_facts*> links;
    for (const std::string& each : port.interfaces) {
      if (const interface_facts* const known = machine_.find_interface(each))
        links.push_back(known);
    }
    if (port.transport == transport::infiniband && port.state != "active") {
      return infiniband_fault(name, device, port);
    }
    if (links.empty()) return fault_without_interface(name, port);

    const bool has_needed = std::ranges::find(links, needed_) != links.end();
    const interface_facts& link = has_needed ? *needed_ : *links.front();
    if (!link.is_up) {
      return finding{"port_down",
                     fmt::format("{} is down, because {} is", name, link.name),
                     {as_root(fmt::format("ip link set {} up", shell_word(link.name)))}};
    }
    if (!link.has_carrier || port.state != "active") {
      return finding{"port_down",
                     fmt::format("{} has no link; check the cable and the switch", name),
                     {as_root("ethtool " + shell_word(link.name))}};
    }
    if (std::ranges::none_of(links, [](const auto* each) { return has_routable_address(*each); })) {
      return finding{"no_address",
                     fmt::format("{} has no IP address, beyond any link-local one", name),
                     {as_root("ip address add ADDRESS/PREFIX dev " + shell_word(link.name))}};
    }
    return std::nullopt;
  }

  [[nodiscard]] finding infiniband_fault(const std::string& name, const device_facts& device,
                                         const port_facts& port) const {
    if (port.state != "down") {
      return {"no_subnet_manager",
              fmt::format("{} has a link, but no subnet manager has set it up", name),
              {as_root("systemctl start opensm")}};
    }
    if (port.physical_state == "disabled") {
      return {"port_down",
              name + " is disabled",
              {as_root(fmt::format("ibportstate -C {0} -P {1} -D 0 {1} enable",
                                   shell_word(device.name), port.number))}};
    }
    return {"port_down",
            fmt::format("{} has no link; check the cable and the switch", name),
            {fmt::format("ibstat {} {}", shell_word(device.name), port.number)}};
  }

  [[nodiscard]] finding fault_without_interface(const std::string& name,
                                                const port_facts& port) const {
    if (port.transport == transport::infiniband) {
      return {"module_not_loaded",
              name + " needs the module ib_ipoib for IP addresses",
              {as_root("modprobe ib_ipoib")}};
    }
    return {"no_interface",
            name + " has no interface in this network namespace; a container needs --network host",
            {"rdma link show"}};
  }

  /// An adapter's own module if one is missing, and otherwise Soft-RoCE.
  [[nodiscard]] std::vector<std::string> commands_for_a_device(const interface_facts* on) const {
    std::vector<std::string> commands;
    commands.reserve(machine_.missing_modules.size());
    for (const std::string& each : machine_.missing_modules) {
      commands.push_back(as_root("modprobe " + each));
    }
    if (!commands.empty()) return commands;

    for (const interface_facts& each : machine_.interfaces) {
      if (on == nullptr && each.is_up && !each.is_loopback && has_routable_address(each))
        on = &each;
    }
    const auto is_taken = [this](unsigned number) {
      return std::ranges::find(machine_.devices, fmt::format("rxe{}", number),
                               &device_facts::name) != machine_.devices.end();
    };
    unsigned number = 0;
    while (is_taken(number)) ++number;
    // The kernel loads rdma_rxe by itself.
    return {as_root(fmt::format("rdma link add rxe{} type rxe netdev {}", number,
                                on != nullptr ? shell_word(on->name) : "INTERFACE"))};
  }

  void check_locked_memory() {
    const std::uint64_t limit = machine_.locked_memory_limit.value_or(UINT64_MAX);
    if (limit >= 64 * mebibyte) return;
    findings_.push_back(
        {"locked_memory_low",
         fmt::format("the locked-memory limit, {} KiB, is enough for about {} streams; to raise it "
                     "for good, set memlock in /etc/security/limits.conf, or LimitMEMLOCK for a "
                     "service",
                     limit / 1024, limit / locked_by_a_stream),
         {as_root("prlimit --pid $$ --memlock=unlimited")},
         limit < mebibyte});
  }

  void check_address(const address_facts& address) {
    const std::string host = shell_word(address.host);
    if (!address.is_found) {
      findings_.push_back({"host_not_found", address.failure.message(), {"getent hosts " + host}});
    } else if (!address.failure.code || machine_.devices.empty()) {
      return;
    } else if (needed_ != nullptr && !has_device(*needed_)) {
      std::vector<std::string> fix = commands_for_a_device(needed_);
      if (!needed_->is_up) {
        fix.insert(fix.begin(),
                   as_root(fmt::format("ip link set {} up", shell_word(needed_->name))));
      }
      findings_.push_back({"no_device_for_address",
                           fmt::format("the way to {} is {}, which has no RDMA device",
                                       address.host, needed_->name),
                           fix});
    } else if (!has_problem()) {  // Otherwise that is the cause.
      findings_.push_back(explain_unreachable(address));
    }
  }

  [[nodiscard]] finding explain_unreachable(const address_facts& address) const {
    const std::string host = shell_word(address.host);
    if (address.failure.code == boost::asio::error::network_unreachable) {
      return {"no_route",
              "there is no route to " + address.host,
              {as_root(fmt::format("ip route add {} dev INTERFACE", host))}};
    }
    return {"unreachable",
            address.failure.message(),
            {needed_ != nullptr ? "ping -c 3 " + host : "rdma link show"}};
  }

  [[nodiscard]] bool has_device(const interface_facts& link) const {
    return std::ranges::any_of(machine_.devices, [&link](const device_facts& device) {
      return std::ranges::any_of(
          device.ports, [&link](const port_facts& port) { return is_on(port, link.name); });
    });
  }

  const machine_facts& machine_;
  const interface_facts* needed_;  // For the address that was asked about.
  std::vector<finding> findings_;
};

}  // namespace

std::vector<finding> diagnose(const machine_facts& machine,
                              const std::optional<address_facts>& address) {
  return examiner(machine, address).take();
}

}  // namespace rdmasio::command
