// Ports, binding, listening, and resolving addresses and routes.
#include <arpa/inet.h>
#include <infiniband/ib.h>

#include <ranges>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

constexpr std::uint16_t first_ephemeral_port = 32768;
constexpr std::uint16_t ephemeral_ports = 28232;
constexpr int largest_backlog = 1024;

auto users_of(rdma_port_space space, std::uint16_t port) {
  const auto [first, last] = world().ports.equal_range({space, port});
  return std::ranges::subrange(first, last);
}

bool is_af_only(const cm_id& id, const address& local) {
  return id.af_only.value_or(local.family() == AF_INET);
}

int port_clash(const cm_id& id, const address& wanted, bool reuse) {
  for (const auto& [key, other] : users_of(id.ps, wanted.port())) {
    if (other == &id) continue;
    if (reuse && other->reuse_address && other->state != phase::listening) continue;
    if (wanted.family() != other->local.family() && is_af_only(id, wanted) &&
        is_af_only(*other, other->local)) {
      continue;
    }
    if (wanted.where().is_wildcard() || other->local.where().is_wildcard()) return EADDRNOTAVAIL;
    if (wanted.where() == other->local.where()) return EADDRINUSE;
  }
  return 0;
}

std::uint16_t free_port(rdma_port_space space) {
  std::uint16_t& last = world().last_port;
  for (unsigned tries = 0; tries < ephemeral_ports; ++tries) {
    last = static_cast<std::uint16_t>((last + 1) % ephemeral_ports);
    const auto port = static_cast<std::uint16_t>(first_ephemeral_port + last);
    if (!world().ports.contains({space, port})) return port;
  }
  return 0;
}

int device_for_binding(const address& local, device*& out) {
  const host where = local.where();
  if (where.is_wildcard()) return 0;
  out = owner_of(where);
  const bool is_native_gid =
      out != nullptr && out->is(transport::infiniband) && where == out->gids.front();
  if (local.family() == AF_IB) return is_native_gid ? 0 : ENODEV;
  if (is_native_gid) return EADDRNOTAVAIL;
  if (out) return 0;
  return is_plain_interface(where) ? ENODEV : EADDRNOTAVAIL;
}

int bind_id(cm_id& id, address local) {
  if (id.state != phase::idle) return EINVAL;
  device* dev = nullptr;
  if (const int error = device_for_binding(local, dev)) return error;
  if (!local.fits(id.ps)) return EPROTONOSUPPORT;
  const std::uint16_t port = local.port() != 0 ? local.port() : free_port(id.ps);
  if (port == 0) return EADDRNOTAVAIL;
  local.set_port(port, id.ps);
  if (const int error = port_clash(id, local, id.reuse_address)) return error;
  world().ports.emplace(std::pair(id.ps, port), &id);
  id.holds_port = true;
  id.local = local;
  id.dev = dev;
  id.state = phase::bound;
  return 0;
}

/// The device that reaches an IP address, or the status of ADDR_ERROR as an errno.
int look_up_neighbour(const cm_id& id, const host& to, device*& out) {
  out = route_to(to);
  if (!out) return is_plain_subnet(to) ? ENODEV : ENETUNREACH;
  // A silent host has an entry in the neighbour table.
  if (!out->owns(to) && !is_silent(to)) return ETIMEDOUT;
  if (id.dev && !id.dev->is(out->rules.kind)) return ETIMEDOUT;
  if (id.dev) out = id.dev;
  return 0;
}

device* device_for_gid(const cm_id& id, const host& to) {
  if (id.dev) return id.dev;
  if (device* owner = owner_of(to); owner && !owner->is(transport::iwarp)) return owner;
  device& native = device_named("ib0");
  return native.present && native.gids.front().shares_subnet(to) ? &native : nullptr;
}

int resolve_address(cm_id& id, const address& remote) {
  if (id.state != phase::bound || id.local.family() != remote.family()) return EINVAL;
  const host to = remote.where();
  device* dev = nullptr;
  if (to.is_wildcard() || to.is_multicast()) {
    dev = id.dev ? id.dev : first_device();  // as if it had the default route
  } else if (remote.family() == AF_IB) {
    dev = device_for_gid(id, to);
  } else if (const int error = look_up_neighbour(id, to, dev)) {
    report(make_event(id, RDMA_CM_EVENT_ADDR_ERROR, -error));
    return 0;
  }
  if (!dev) return ENODEV;
  id.dev = dev;
  id.remote = remote;
  if (id.local.where().is_wildcard()) {
    id.local.set_host(to.is_wildcard() ? to : dev->address_for(remote.family()));
  }
  id.state = phase::address_resolved;
  report(make_event(id, RDMA_CM_EVENT_ADDR_RESOLVED));
  return 0;
}

int resolve_route(const call& c, cm_id& id, int timeout_ms) {
  if (!id.verbs) {
    c.violate("crashes while id->verbs is null");
    return EINVAL;
  }
  if (!id.on(transport::iwarp)) c.may_block("ibacm");
  if (timeout_ms == 0 || id.state != phase::address_resolved) return EINVAL;
  const host to = id.remote.where();
  // Neither kind of address names the network interface that a RoCE path needs.
  if (id.on(transport::roce) && (id.remote.family() == AF_IB || to.is_wildcard())) return ENODEV;
  if (id.on(transport::infiniband) && world().unanswered_path_queries != 0) {
    --world().unanswered_path_queries;
    report(make_event(id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT));
    return 0;
  }
  // recv_handler, in core/sa_query.c, gives this for any answer but a path.
  if (id.remote.family() == AF_IB && !to.is_wildcard() && !owner_of(to) && !is_silent(to)) {
    report(make_event(id, RDMA_CM_EVENT_ROUTE_ERROR, -EINVAL));
    return 0;
  }
  if (!id.on(transport::iwarp)) id.path = path_record(id);
  id.state = phase::route_resolved;
  report(make_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED));
  return 0;
}

bool serves(const cm_id& listener, const address& wanted, const device& target) {
  const address& local = listener.local;
  if (local.family() == wanted.family()) {
    return local.where().is_wildcard() || local.where() == wanted.where();
  }
  return local.family() == AF_INET6 && wanted.family() == AF_INET && local.where().is_wildcard() &&
         !is_af_only(listener, local) && !target.is(transport::iwarp);
}

}  // namespace

void release_port(cm_id& id) {
  if (!std::exchange(id.holds_port, false)) return;
  const auto users = users_of(id.ps, id.local.port());
  world().ports.erase(std::ranges::find_if(users, [&](auto& user) { return user.second == &id; }));
}

ibv_sa_path_rec path_record(const cm_id& id) {
  ibv_sa_path_rec path{};
  path.sgid = id.dev->gid_for(id.local.where()).gid();
  path.dgid = id.dev->gid_for(id.remote.where()).gid();
  if (id.on(transport::infiniband)) path.slid = path.dlid = htons(infiniband_lid);
  path.hop_limit = 64;
  path.traffic_class = id.tos;
  path.reversible = 1;
  path.numb_path = 1;
  path.pkey = 0xffff;
  path.mtu_selector = path.rate_selector = path.packet_life_time_selector = 2;  // "exactly"
  path.mtu = static_cast<std::uint8_t>(id.dev->mtu);
  path.rate = IBV_RATE_10_GBPS;
  path.packet_life_time = 16;
  return path;
}

listener_match find_listener(const cm_id& client, const device& target) {
  listener_match match;
  if (is_dead(target, client.remote.port())) return match;
  for (const auto& [key, id] : users_of(client.ps, client.remote.port())) {
    if (id->state != phase::listening || (id->dev && id->dev != &target)) continue;
    match.port_in_use = true;
    if (serves(*id, client.remote, target)) match.listener = id;
  }
  return match;
}

extern "C" {

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  call c("rdma_bind_addr");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  const auto local = address::copy_of(addr);
  if (const int error = local ? bind_id(*self, *local) : EINVAL) return minus_one_if(error);
  publish(*self);
  return 0;
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  call c("rdma_listen");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  if (self->state == phase::idle) {
    if (const int error = bind_id(*self, address(AF_INET))) return minus_one_if(error);
  }
  if (self->state != phase::bound) return minus_one_if(EINVAL);
  if (self->reuse_address) {
    if (const int error = port_clash(*self, self->local, false)) return minus_one_if(error);
  }
  self->backlog = static_cast<std::size_t>(
      backlog > 0 && backlog < largest_backlog ? backlog : largest_backlog);
  self->state = phase::listening;
  publish(*self);
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  call c("rdma_resolve_addr");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  const auto remote = address::copy_of(dst_addr);
  if (!remote) return minus_one_if(EINVAL);
  if (self->state == phase::idle) {
    const address local = address::copy_of(src_addr).value_or(address(remote->family()));
    if (const int error = bind_id(*self, local)) return minus_one_if(error);
  }
  return minus_one_if(resolve_address(*self, *remote));
}

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) {
  call c("rdma_resolve_route");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(resolve_route(c, *self, timeout_ms));
}

}  // extern "C"

}  // namespace rdmasio::fabric
