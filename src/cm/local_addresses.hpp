#pragma once

#include <rdmasio/endpoint.hpp>
#include <string>
#include <vector>

#include "cm/event_channel.hpp"
#include "core/step_name.hpp"

/// Which of this machine's addresses have an RDMA device behind them.
namespace rdmasio::detail {

/// The addresses of the interfaces that are up, link-local ones last.
std::vector<endpoint> interface_addresses();

/// Where a socket connects to: as for TCP, a wildcard with a port stands for this machine.
endpoint without_wildcard(endpoint where);

/// librdmacm only reads the addresses that it is given, but does not declare them const.
inline sockaddr* native_address(const endpoint& where) noexcept {
  return const_cast<sockaddr*>(where.data());
}

/// Throws `malformed_address` for a link-local address that does not name its interface.
void require_scope(const endpoint& where, const step_name& step);

/// `where`, with the scope of `local` if it is link-local and has none.
endpoint with_scope_of(const endpoint& local, endpoint where);

/// The same for an address of this machine, with the scope of the interface that has it.
endpoint with_own_scope(const endpoint& where);

bool is_loopback(const endpoint& where);

/// Whether `where` is an IP address that binds an id to one device, unlike a wildcard or loopback.
bool names_a_device(const endpoint& where);

/// The kernel takes a loopback address for a wildcard, and Soft-RoCE cannot reach one. This returns
/// `where` with the first RDMA address of its family in place of loopback, or throws with advice.
endpoint without_loopback(event_channel& channel, const endpoint& where, const step_name& step);

/// Whether an id can be bound to the address of `where`, on any port.
bool is_bindable(event_channel& channel, const endpoint& where);

/// Throws for an address whose device has a node GUID of zero, which librdmacm cannot use.
[[noreturn]] void fail_for_missing_guid(const step_name& step);

/// Throws if the route to `remote` uses a device whose node GUID is zero. Before rdma-core 56,
/// resolving would crash.
void require_guid_on_route(event_channel& channel, const endpoint& remote, const step_name& step);

/// Names the addresses that would work.
std::string usable_addresses_advice(event_channel& channel);

}  // namespace rdmasio::detail
