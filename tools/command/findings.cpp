#include "findings.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <boost/asio/error.hpp>

#include "address_faults.hpp"
#include "remedies.hpp"
#include "stream_memory.hpp"

namespace rdmasio::command {
namespace {

constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20U;

// Releases of rdma-core.
constexpr unsigned mana_connects_from = 53;
constexpr unsigned mana_reports_errors_from = 57;

bool has_routable_address(const interface_facts& each) {
  return std::ranges::any_of(
      each.addresses, [](const interface_address& own) { return !is_link_local(own.address); });
}

bool is_ready(const interface_facts& each) {
  return each.is_up && each.has_carrier && has_routable_address(each);
}

/// A port that cannot be queried has no state in sysfs either.
bool is_failing(const device_facts& device) {
  return !device.failure.empty() ||
         std::ranges::any_of(device.ports, [](const auto& port) { return port.state.empty(); });
}

class examiner {
 public:
  examiner(const machine_facts& machine, const std::optional<address_facts>& address)
      : machine_(machine), needed_(address ? machine.find_interface(address->interface) : nullptr) {
    if (needed_ != nullptr && needed_->is_loopback) needed_ = nullptr;  // It stands for any.
    is_asked_ = address.has_value();
    check_devices();
    check_error_completions();
    check_locked_memory();
    check_fork_safety();
    if (address) check_address(*address);
  }

  std::vector<finding> take() { return std::move(findings_); }

 private:
  [[nodiscard]] std::string as_root(const std::string& command) const {
    return command::as_root(machine_, command);
  }

  [[nodiscard]] bool has_problem() const {
    return std::ranges::any_of(findings_, &finding::is_problem);
  }

  [[nodiscard]] bool has_supported_device() const {
    return std::ranges::any_of(machine_.devices, &device_facts::is_supported);
  }

  /// Whether a port or device serves the address that was asked about.
  [[nodiscard]] bool is_needed(const auto& port_or_device) const {
    return needed_ != nullptr && port_or_device.serves(needed_->name);
  }

  struct survey {
    std::vector<finding> faults;  ///< Marked as problems if the address needs what has them.
    std::vector<finding> address_faults;
    bool any_works = false;
    bool any_needed_works = false;
  };

  /// Spare ports and devices are common, so a fault of one matters only if it is needed, and no
  /// other member of a bond takes its place.
  void check_devices() {
    survey found;
    for (const device_facts& each : machine_.devices) check_device(each, found);
    if (has_supported_device()) {
      if (auto fault =
              fault_of(machine_.connection_manager, "the connection manager", "rdma_ucm")) {
        findings_.push_back(std::move(*fault));
      }
    }
    for (finding& each : found.faults) {
      each.is_problem = (each.is_problem && !found.any_needed_works) || !found.any_works;
      findings_.push_back(std::move(each));
    }
    for (finding& each : found.address_faults) {
      each.is_problem = is_asked_ || !found.any_works;  // If asked, no other address was tried.
      if (std::ranges::count(findings_, each.message, &finding::message) == 0) {
        findings_.push_back(std::move(each));
      }
    }
    if (!has_supported_device()) {
      findings_.push_back(
          {"no_device",
           fmt::format("this {} has no {}RDMA device",
                       machine_.is_initial_namespace ? "machine" : "network namespace",
                       machine_.devices.empty() ? "" : "other "),
           commands_for_a_device(needed_)});
    }
  }

  void check_device(const device_facts& device, survey& found) const {
    const auto add = [&found](finding fault, bool matters) {
      fault.is_problem = matters;
      found.faults.push_back(std::move(fault));
    };
    if (!device.is_supported()) {
      add(explain_unsupported(device), false);
      return;
    }
    std::optional<finding> device_fault = fault_of(device);
    if (!device_fault) device_fault = fault_of_provider(device);
    for (const port_facts& port : device.ports) {
      if (!port.is_supported() || is_failing(device)) continue;
      if (std::optional<finding> fault = fault_of(device, port)) {
        add(std::move(*fault), is_needed(port));
      } else if (!device_fault && !device.has_zero_guid()) {
        found.any_works |= check_addresses(port, found);
        found.any_needed_works |= is_needed(port);
      }
    }
    if (device_fault) add(std::move(*device_fault), is_needed(device));
    if (device.has_zero_guid()) add(explain_zero_guid(device), is_needed(device));
  }

  /// Returns whether one of them works, or none was tried.
  bool check_addresses(const port_facts& port, survey& found) const {
    bool any_fails = false;
    bool any_works = false;
    for (const self_connect& attempt : machine_.self_connects) {
      if (!port.serves(attempt.interface)) continue;
      const std::vector<finding> faults = faults_of(machine_, attempt);
      (faults.empty() ? any_works : any_fails) = true;
      std::ranges::copy(faults, std::back_inserter(found.address_faults));
    }
    return any_works || !any_fails;
  }

  [[nodiscard]] finding explain_unsupported(const device_facts& device) const {
    const std::string verdict = fmt::format(
        "rdmasio cannot work on {}, because the kernel's connection manager does not serve it",
        device.name);
    if (device.driver != "mlx5_core") {
      return {"unsupported_device",
              verdict + "; it serves InfiniBand, RoCE and iWARP, and not EFA or usNIC",
              {}};
    }
    const std::string function = shell_word("pci/" + device.bus_address);
    return {
        "unsupported_device",
        verdict + " while RoCE is switched off",
        {as_root(fmt::format(
             "devlink dev param set {} name enable_roce value true cmode driverinit", function)),
         as_root("devlink dev reload " + function)}};
  }

  /// The driver reads the GUID once, so it has to be bound again.
  [[nodiscard]] finding explain_zero_guid(const device_facts& device) const {
    const std::string set = as_root("ip link set PF_INTERFACE vf VF_NUMBER ");
    std::vector<std::string> fix{set + "mac MAC"};  // mlx5 derives the GUID from it.
    if (device.ports.front().transport == transport::infiniband) {
      fix = {set + "node_guid GUID", set + "port_guid GUID"};
    }
    const std::string driver = device.driver.empty() ? "DRIVER" : shell_word(device.driver);
    const std::string function =
        device.bus_address.empty() ? "PCI_ADDRESS" : shell_word(device.bus_address);
    for (const std::string_view action : {"unbind", "bind"}) {
      fix.push_back(
          fmt::format("echo {} | {}", function,
                      as_root(fmt::format("tee /sys/bus/pci/drivers/{}/{}", driver, action))));
    }
    return {"no_node_guid",
            fmt::format("{} has a node GUID of zero, so librdmacm cannot use it; an "
                        "SR-IOV virtual function gets one from the host of its physical function, "
                        "where the ip commands must run",
                        device.name),
            fix};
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
      case node_state::withheld:
        return finding{
            "no_permission",
            fmt::format("a control group or a mount with nodev withholds {0}, which {1} "
                        "needs; a container needs --device {0}, and a service DeviceAllow",
                        node.path, owner),
            {}};
      case node_state::usable:
        break;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<finding> fault_of(const device_facts& device) const {
    if (device.is_open && !is_failing(device)) return std::nullopt;
    if (auto fault = fault_of(device.node, device.name, "ib_uverbs")) return fault;
    if (device.has_provider || is_failing(device)) {
      return finding{
          "device_failure",
          fmt::format("{} is failing: {}; the kernel's log may say why", device.name,
                      device.failure.empty() ? "it did not answer a query" : device.failure),
          {as_root("dmesg --level=err,warn")}};
    }
    return finding{"no_provider",
                   fmt::format("libibverbs has no provider for {}", device.name),
                   {as_root("apt-get install ibverbs-providers")}};
  }

  [[nodiscard]] bool is_mana_before(const device_facts& device, unsigned version) const {
    return device.driver == "mana" && machine_.rdma_core_version.value_or(version) < version;
  }

  [[nodiscard]] finding explain_old_mana(const device_facts& device, std::string_view lack) const {
    return {"old_provider",
            fmt::format("in rdma-core {}, the provider for {} {}; install rdma-core {} or later",
                        machine_.rdma_core_version.value_or(0), device.name, lack,
                        mana_reports_errors_from),
            {}};
  }

  [[nodiscard]] std::optional<finding> fault_of_provider(const device_facts& device) const {
    if (!is_mana_before(device, mana_connects_from)) return std::nullopt;
    return explain_old_mana(device, "cannot make reliable connections");
  }

  void check_error_completions() {
    for (const device_facts& each : machine_.devices) {
      if (each.is_supported() && is_mana_before(each, mana_reports_errors_from) &&
          !is_mana_before(each, mana_connects_from)) {
        findings_.push_back(explain_old_mana(each, "does not report failed transfers"));
        findings_.back().is_problem = false;
      }
    }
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

    const interface_facts& own = *links.front();
    const interface_facts& link = link_in_use(links);
    const bool is_working = link.is_up && link.has_carrier && port.state == "active";
    if (const interface_facts& lowest = own.is_up ? link : own; !is_working && !lowest.is_up) {
      std::vector fix{as_root(fmt::format("ip link set {} up", shell_word(lowest.name)))};
      if (lowest.name == device.parent) {  // Going down has put its GSI queue pair in error.
        std::ranges::copy(commands_to_renew(machine_, device), std::back_inserter(fix));
      }
      return finding{"port_down", fmt::format("{} is down, because {} is", name, lowest.name), fix};
    }
    if (!is_working) {
      return finding{"port_down",
                     fmt::format("{} has no link; check the cable and the switch", name),
                     {as_root("ethtool " + shell_word(own.name))}};
    }
    // A link-local address is tried only if it was asked about, and then it is enough.
    const auto was_tried = [&port](const self_connect& each) {
      return port.serves(each.interface);
    };
    if (std::ranges::none_of(links, [](const auto* each) { return has_routable_address(*each); }) &&
        std::ranges::none_of(machine_.self_connects, was_tried)) {
      return fault_without_address(name, port, link);
    }
    return std::nullopt;
  }

  /// Of a port's interfaces, the one to judge it by.
  [[nodiscard]] const interface_facts& link_in_use(
      const std::vector<const interface_facts*>& links) const {
    if (std::ranges::find(links, needed_) != links.end()) return *needed_;
    for (const auto is_fit : {is_ready, has_routable_address}) {
      for (const interface_facts* const each : links) {
        if (is_fit(*each)) return *each;
      }
    }
    return *links.front();
  }

  [[nodiscard]] finding fault_without_address(const std::string& name, const port_facts& port,
                                              const interface_facts& link) const {
    const std::string message = name + " has no IP address, beyond any link-local one";
    if (!link.master.empty() && port.transport == transport::iwarp) {
      // No command, since taking the interface out could cut this machine off.
      return {"no_address",
              fmt::format("{0}; iWARP cannot use an address of {1}, so {2} must leave {1} and get "
                          "its own",
                          message, link.master, link.name),
              {}};
    }
    return {"no_address",
            message,
            {as_root("ip address add ADDRESS/PREFIX dev " +
                     shell_word(port.serves(link.master) ? link.master : link.name))}};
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
    return {command_for_soft_device(machine_, on)};
  }

  /// On the devices that the address needs, or else on any.
  [[nodiscard]] std::uint64_t most_locked_by_a_stream() const {
    const bool is_narrowed = needed_ != nullptr && has_device(*needed_);
    std::uint64_t most = 0;
    for (const device_facts& each : machine_.devices) {
      if (is_narrowed ? is_needed(each) : each.is_supported()) {
        most = std::max(most, locked_by_a_stream(each, machine_.page_size));
      }
    }
    return most != 0 ? most : locked_by_a_stream({}, machine_.page_size);
  }

  void check_locked_memory() {
    const std::uint64_t limit = machine_.locked_memory_limit.value_or(UINT64_MAX);
    if (limit >= 64 * mebibyte) return;
    const std::uint64_t each = most_locked_by_a_stream();
    findings_.push_back(
        {"locked_memory_low",
         fmt::format("the locked-memory limit, {} KiB, is enough for about {} streams of {} KiB; "
                     "to raise it for good, set memlock in /etc/security/limits.conf, or "
                     "LimitMEMLOCK for a service",
                     limit / 1024, limit / each, each / 1024),
         {as_root("prlimit --pid $$ --memlock=unlimited")},
         limit < mebibyte});
  }

  /// Without a device the kernel may lack the module that answers this question.
  void check_fork_safety() {
    if (machine_.is_fork_safe || !has_supported_device()) return;
    findings_.push_back({"fork_unsafe",
                         "this kernel does not copy pinned pages at a fork, so a program that "
                         "registers memory of its own and then forks can corrupt it, unless "
                         "RDMAV_FORK_SAFE is set; other programs need nothing",
                         {"export RDMAV_FORK_SAFE=1"},
                         false});
  }

  void check_address(const address_facts& address) {
    const std::string host = shell_word(address.host);
    if (address.failure.code == boost::asio::error::service_not_found) {
      findings_.push_back(
          {"host_not_found", address.failure.message() + "; leave the port out", {}});
    } else if (!address.is_found) {
      findings_.push_back({"host_not_found", address.failure.message(), {"getent hosts " + host}});
    } else if (!address.failure.code || !has_supported_device()) {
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
    return std::ranges::any_of(
        machine_.devices, [&link](const device_facts& each) { return each.serves(link.name); });
  }

  const machine_facts& machine_;
  const interface_facts* needed_;  // For the address that was asked about.
  bool is_asked_ = false;
  std::vector<finding> findings_;
};

}  // namespace

std::vector<finding> diagnose(const machine_facts& machine,
                              const std::optional<address_facts>& address) {
  return examiner(machine, address).take();
}

}  // namespace rdmasio::command
