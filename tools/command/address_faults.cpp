#include "address_faults.hpp"

#include <spdlog/fmt/fmt.h>

#include <boost/asio/error.hpp>
#include <boost/asio/ip/network_v4.hpp>
#include <rdmasio/error.hpp>

#include "remedies.hpp"

namespace rdmasio::command {
namespace {

constexpr std::uint32_t soft_iwarp_vendor = 0x626d74;

/// The kernel picks the oldest device that has an address, so that one has to go.
finding explain_namespace(const machine_facts& machine, const device_facts& device,
                          const interface_facts& link) {
  const std::string cause = fmt::format(
      "{} cannot serve {}: Soft-RoCE works only in the initial network namespace, and a connect "
      "from this one would stop the device for every program; use --network host, or ",
      device.name, link.name);
  if (device.parent != link.name) {
    // No command, since the device may be in use outside.
    return {"wrong_namespace",
            cause + fmt::format("Soft-iWARP on an interface that is not above {}", device.parent),
            {}};
  }
  return {"wrong_namespace",
          cause + "Soft-iWARP",
          {as_root(machine, "rdma link delete " + shell_word(device.name)),
           command_for_soft_device(machine, &link)}};
}

finding explain_failed_gsi(const machine_facts& machine, const device_facts& device) {
  const std::string cause =
      fmt::format("{} cannot connect, because its GSI queue pair is in error", device.name);
  if (!device.is_soft_roce()) {
    return {"gsi_failed",
            cause + "; the kernel's log may say why",
            {as_root(machine, "dmesg --level=err,warn")}};
  }
  return {"gsi_failed",
          cause +
              "; Soft-RoCE stays so once its interface has been down, or a packet could not "
              "be sent, and adding the device again ends its connections",
          commands_to_renew(machine, device)};
}

finding explain_failure(const machine_facts& machine, const device_facts* device,
                        const self_connect& attempt) {
  const std::string what =
      fmt::format("this machine cannot connect to itself at {}", attempt.address.to_string());
  const auto loopback = std::ranges::find_if(machine.interfaces, &interface_facts::is_loopback);
  if (loopback != machine.interfaces.end() && !loopback->is_up) {
    return {"self_connect_failed",
            fmt::format("{}, because {} is down", what, loopback->name),
            {as_root(machine, fmt::format("ip link set {} up", shell_word(loopback->name)))}};
  }
  const std::string message = fmt::format("{}: {}", what, attempt.failure.message());
  if (device == nullptr || device->is_soft_roce() ||
      attempt.failure.code != boost::asio::error::timed_out) {
    return {"self_connect_failed", message, {as_root(machine, "dmesg --level=err,warn")}};
  }
  return {"self_connect_failed",
          fmt::format("{}; {}", message,
                      device->vendor_id == soft_iwarp_vendor
                          ? "a firewall may drop TCP on the loopback interface"
                          : "in case the adapter only lacks loopback, try 'rdmasio ping' from "
                            "another machine"),
          {}};
}

/// Soft-RoCE has the addresses of every interface above its own, but takes packets only from its
/// own and from VLANs of that (`rxe_udp_encap_recv`). Those to itself never reach an interface.
std::optional<finding> fault_of_stacking(const machine_facts& machine, const device_facts& device,
                                         const interface_facts& link) {
  const std::string& base = link.without_vlans();
  if (!device.is_soft_roce() || device.parent == base) return std::nullopt;
  std::vector<std::string> fix;
  if (std::ranges::find(machine.devices, base, &device_facts::parent) == machine.devices.end()) {
    fix.push_back(as_root(machine, fmt::format("rdma link add {} type rxe netdev {}",
                                               shell_word("rxe_" + base), shell_word(base))));
  }
  for (const device_facts& each : machine.devices) {
    if (each.is_soft_roce() && each.parent != base && each.serves(link.name)) {
      std::ranges::copy(commands_to_renew(machine, each), std::back_inserter(fix));
    }
  }
  return finding{"stacked_interface",
                 fmt::format("other machines cannot connect with {0}: the kernel gives its "
                             "addresses to {1}, which receives only from {2}; {3} needs an older "
                             "device of its own, and adding {1} again ends its connections",
                             link.name, device.name, device.parent, base),
                 fix};
}

/// Whether a packet for `own` passes the checks of `link` against the route back.
bool passes_filters(const interface_facts& link, const interface_address& own) {
  return own.leaves_by == link.index || (!link.arp.filters && !link.arp.is_path_strict);
}

/// Whether `other` gives peers its own hardware address for `own`, in an answer or a question.
bool claims(const interface_facts& other, const interface_address& own) {
  return other.arp.is_on && ((!other.arp.answers_only_for_own && passes_filters(other, own)) ||
                             (!other.arp.asks_only_as_own && own.leaves_by == other.index));
}

/// IP takes a packet on any interface, and an RDMA device only on the one that has the address.
std::optional<finding> fault_of_subnet(const machine_facts& machine, const interface_facts& link,
                                       const interface_address& own) {
  std::vector<std::string> causes;
  std::vector<std::string> fix;
  const std::string address = own.address.to_string();
  const std::string subnet =
      boost::asio::ip::network_v4(own.address.to_v4(),
                                  static_cast<unsigned short>(own.prefix_length))
          .canonical()
          .to_string();
  for (const interface_facts* const other : machine.others_in_subnet(link, own)) {
    if (!claims(*other, own)) continue;
    causes.push_back(other->name + " claims the address in ARP");
    // With slashes, since the name of a VLAN has a dot.
    const std::string folder = "net/ipv4/conf/" + other->name;
    fix.push_back(
        as_root(machine, fmt::format("sysctl -w {} {}", shell_word(folder + "/arp_ignore=1"),
                                     shell_word(folder + "/arp_announce=2"))));
  }
  if (!passes_filters(link, own)) {
    causes.push_back(fmt::format("{} on {} drops their packets, as the route back leaves elsewhere",
                                 link.arp.is_path_strict ? "rp_filter" : "arp_filter", link.name));
    const unsigned table = 1000 + link.index;
    fix.push_back(as_root(machine, fmt::format("ip route replace {} dev {} table {}", subnet,
                                               shell_word(link.name), table)));
    fix.push_back(as_root(machine, fmt::format("ip rule add from {} table {}", address, table)));
  }
  if (causes.empty()) return std::nullopt;
  return finding{"shared_subnet",
                 fmt::format("{} shares {} with another interface, so connects between other "
                             "machines and {} can time out: {}",
                             link.name, subnet, address, fmt::join(causes, "; ")),
                 fix};
}

}  // namespace

std::vector<finding> faults_of(const machine_facts& machine, const self_connect& attempt) {
  const device_facts* const device = machine.find_device(attempt.device);
  const interface_facts* const link = machine.find_interface(attempt.interface);
  if (attempt.failure.code == error::locked_memory_limit) return {};  // It has its own finding.
  if (attempt.outcome == self_connect::failed || device == nullptr || link == nullptr) {
    return {explain_failure(machine, device, attempt)};
  }
  if (attempt.outcome == self_connect::wrong_namespace) {
    return {explain_namespace(machine, *device, *link)};
  }
  if (attempt.outcome == self_connect::failed_gsi) return {explain_failed_gsi(machine, *device)};

  std::vector<finding> faults;
  if (auto fault = fault_of_stacking(machine, *device, *link)) faults.push_back(std::move(*fault));
  const auto own = std::ranges::find(link->addresses, attempt.address, &interface_address::address);
  // Soft-iWARP is TCP, on whichever interface that takes.
  if (own != link->addresses.end() && own->leaves_by && device->vendor_id != soft_iwarp_vendor) {
    if (auto fault = fault_of_subnet(machine, *link, *own)) faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace rdmasio::command
