#include "cm/local_addresses.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <vector>

namespace rdmasio::detail {
namespace {

bool is_link_local(const endpoint& where) {
  return where.family() == address_family::ipv6 && where.address().to_v6().is_link_local();
}

/// The addresses of the interfaces that are up, link-local ones last.
std::vector<endpoint> interface_addresses() {
  ifaddrs* first = nullptr;
  check(getifaddrs(&first), "list this machine's addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  std::vector<endpoint> found;
  std::vector<endpoint> link_local;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const sockaddr* const address = each->ifa_addr;
    if (address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
        (each->ifa_flags & IFF_UP) != 0 && (each->ifa_flags & IFF_LOOPBACK) == 0) {
      const endpoint where = endpoint::from_native(*address);
      (is_link_local(where) ? link_local : found).push_back(where);
    }
  }
  found.insert(found.end(), link_local.begin(), link_local.end());
  return found;
}

}  // namespace

bool is_loopback(const endpoint& where) {
  return where.family() != address_family::infiniband && where.address().is_loopback();
}

bool is_bindable(event_channel& channel, endpoint where) {
  where.port(0);
  const shared_id probe = channel.create_id(port_space::reliable);
  return rdma_bind_addr(probe.get(), native_address(where)) == 0;
}

endpoint without_loopback(event_channel& channel, const endpoint& where, const step_name& step) {
  if (!is_loopback(where)) {
    return where;
  }
  for (endpoint candidate : interface_addresses()) {
    if (candidate.family() == where.family() && is_bindable(channel, candidate)) {
      candidate.port(where.port());
      return candidate;
    }
  }
  fail(error::no_device_for_address, step.text(), {},
       "loopback needs an RDMA address of the same family; " + usable_addresses_advice(channel));
}

std::string usable_addresses_advice(event_channel& channel) {
  std::string list;
  attempt([&] {
    for (const endpoint& candidate : interface_addresses()) {
      if (is_bindable(channel, candidate)) {
        list += (list.empty() ? "" : ", ") + candidate.address().to_string();
      }
    }
  });
  return list.empty() ? "no interface with an RDMA device has an address"
                      : "this machine's RDMA addresses are " + list;
}

}  // namespace rdmasio::detail
