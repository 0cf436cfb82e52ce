#include "cm/local_addresses.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>

#include <optional>
#include <vector>

#include "core/shortage.hpp"
#include "core/unique_descriptor.hpp"
#include "verbs/device_registry.hpp"

namespace rdmasio::detail {
namespace {

bool is_link_local(const endpoint& where) {
  return where.family() == address_family::ipv6 && where.address().to_v6().is_link_local();
}

bool lacks_scope(const endpoint& where) {
  return is_link_local(where) && where.address().to_v6().scope_id() == 0;
}

enum class binding : std::uint8_t { refused, usable, lacks_guid };

binding try_binding(event_channel& channel, endpoint where) {
  where.port(0);
  const shared_id probe = channel.create_id(port_space::reliable);
  if (rdma_bind_addr(probe.get(), native_address(where)) != 0) {
    if (const error_code cause = system_error_from(-1); cause == asio::error::try_again ||
                                                        cause == asio::error::no_memory ||
                                                        is_descriptor_shortage(cause)) {
      fail_call(cause, "look for a device at " + where.address().to_string());
    }
    return binding::refused;
  }
  return probe->verbs == nullptr && names_a_device(where) ? binding::lacks_guid : binding::usable;
}

/// The address that the kernel would send from. Connecting a UDP socket sends nothing.
std::optional<endpoint> source_for(const endpoint& remote) {
  const unique_descriptor probe(socket(remote.data()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                                "look up a route");
  sockaddr_storage source{};
  socklen_t size = sizeof source;
  auto* const address = reinterpret_cast<sockaddr*>(&source);
  if (connect(probe.get(), remote.data(), static_cast<socklen_t>(remote.size())) != 0 ||
      getsockname(probe.get(), address, &size) != 0) {
    return std::nullopt;
  }
  return endpoint::from_native(*address);
}

}  // namespace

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

endpoint without_wildcard(endpoint where) {
  namespace ip = asio::ip;
  if (where.family() != address_family::infiniband && where.address().is_unspecified() &&
      where.port() != 0) {
    where.address(where.address().is_v4() ? ip::address(ip::address_v4::loopback())
                                          : ip::address(ip::address_v6::loopback()));
  }
  return where;
}

void require_scope(const endpoint& where, const step_name& step) {
  if (lacks_scope(where)) {
    fail(error::malformed_address, step.text(), {},
         fmt::format(
             "a link-local address needs a scope, which is its interface, as in [{}%eth0]:{}",
             where.address().to_string(), where.port()));
  }
}

endpoint with_scope_of(const endpoint& local, endpoint where) {
  if (lacks_scope(where) && is_link_local(local)) {
    where.address(asio::ip::address_v6(where.address().to_v6().to_bytes(),
                                       local.address().to_v6().scope_id()));
  }
  return where;
}

endpoint with_own_scope(const endpoint& where) {
  if (lacks_scope(where)) {
    for (const endpoint& own : interface_addresses()) {
      if (const endpoint scoped = with_scope_of(own, where); scoped.address() == own.address()) {
        return scoped;
      }
    }
  }
  return where;
}

bool names_a_device(const endpoint& where) {
  return where.family() != address_family::infiniband && !where.address().is_unspecified() &&
         !where.address().is_loopback();
}

void fail_for_missing_guid(const step_name& step) {
  fail(error::no_device_for_address, step.text(), {},
       "its device has a node GUID of zero, which librdmacm cannot use; give the device one, as "
       "'rdmasio doctor' describes");
}

void require_guid_on_route(event_channel& channel, const endpoint& remote, const step_name& step) {
  if (!names_a_device(remote) || !device_registry::has_device_without_guid()) {
    return;
  }
  binding found = try_binding(channel, remote);
  if (found == binding::refused) {
    const std::optional<endpoint> source = source_for(remote);
    found = source ? try_binding(channel, *source) : found;
  }
  if (found == binding::lacks_guid) {
    fail_for_missing_guid(step);
  }
}

bool is_loopback(const endpoint& where) {
  return where.family() != address_family::infiniband && where.address().is_loopback();
}

bool is_bindable(event_channel& channel, const endpoint& where) {
  return try_binding(channel, where) == binding::usable;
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
  const diagnostics failure = attempt([&] {
    for (const endpoint& candidate : interface_addresses()) {
      if (is_bindable(channel, candidate)) {
        list += (list.empty() ? "" : ", ") + candidate.address().to_string();
      }
    }
  });
  if (failure.code) {
    return "could not " + failure.message();
  }
  return list.empty() ? "no interface with an RDMA device has an address"
                      : "this machine's RDMA addresses are " + list;
}

}  // namespace rdmasio::detail
