// Joining groups through the connection manager, and attaching QPs to them.
#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

/// The kernel's ENOTSUPP, which has no name in user space.
constexpr int kernel_not_supported = 524;

host group_gid(const device& dev, const address& requested) {
  const host where = requested.where();
  if (!dev.is(transport::infiniband) || !where.is_v4()) return where;
  host gid = host::parse("ff12:401b:ffff::");  // IPoIB's mapping
  std::copy_n(&where.bytes[12], 4, &gid.bytes[12]);
  gid.bytes[12] &= 0x0f;
  return gid;
}

int attach(queue_pair& qp, const host& group) {
  if (qp.qp_type != IBV_QPT_UD || !group.is_multicast()) return EINVAL;
  if (std::ranges::count(qp.groups, group) == 0) qp.groups.push_back(group);
  return 0;
}

int join(cm_id& id, const rdma_cm_join_mc_attr_ex& attr, void* context) {
  constexpr std::uint32_t needed = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
  if (attr.comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED) return ENOTSUP;
  if (attr.comp_mask != needed || attr.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) return EINVAL;
  const auto requested = address::copy_of(attr.addr);
  const bool in_time = id.state == phase::bound || id.state == phase::address_resolved;
  if (!requested || !requested->where().is_multicast() || !id.is_datagram() || id.dev == nullptr ||
      !in_time) {
    return EINVAL;
  }
  if (id.on(transport::iwarp)) return ENOSYS;
  if (id.on(transport::roce) && requested->family() != AF_INET) return kernel_not_supported;

  const membership& joined = world().memberships.emplace_back(
      membership{.serial = ++world().last_serial,
                 .id = &id,
                 .requested = requested->where(),
                 .group = group_gid(*id.dev, *requested),
                 .send_only = attr.join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
                 .context = context});
  cm_event event = make_event(id, RDMA_CM_EVENT_MULTICAST_JOIN);
  event.membership = joined.serial;
  event.param.ud = {.private_data = context,
                    .private_data_len = 0,
                    .ah_attr = path_to(*id.dev, id.local.where(), joined.group),
                    .qp_num = multicast_qp_num,
                    .qkey = RDMA_UDP_QKEY};
  report(std::move(event));
  return 0;
}

}  // namespace

int attach_own_queue_pair(call& c, cm_id& id, std::uint64_t serial) {
  const auto joined = std::ranges::find(world().memberships, serial, &membership::serial);
  if (!id.qp || joined->send_only) return 0;
  queue_pair* qp = c.find(world().qps, id.qp);
  return qp ? attach(*qp, joined->group) : EINVAL;
}

bool receives_group(const queue_pair& qp, const host& group) {
  // Attaching is local; only a full member's join makes the network forward to the port.
  return std::ranges::count(qp.groups, group) != 0 &&
         std::ranges::any_of(world().memberships, [&](const membership& m) {
           return m.group == group && m.id->dev == qp.dev && !m.send_only;
         });
}

extern "C" {

int rdma_join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* mc_join_attr, void* context) {
  call c("rdma_join_multicast_ex");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(join(*self, *mc_join_attr, context));
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  call c("rdma_leave_multicast");
  world_state& w = world();
  cm_id* self = c.find(w.ids, id);
  const auto requested = address::copy_of(addr);
  if (!self || !requested) return minus_one_if(EINVAL);
  const auto found = std::ranges::find_if(w.memberships, [&](const membership& m) {
    return m.id == self && m.requested == requested->where();
  });
  if (found == w.memberships.end()) return minus_one_if(EADDRNOTAVAIL);
  const membership left = *found;
  w.memberships.erase(found);
  if (self->qp && !left.send_only) {
    if (queue_pair* qp = c.find(w.qps, self->qp)) std::erase(qp->groups, left.group);
  }
  withdraw_events(*self, left.serial);
  c.await_acks([&] {
    return std::ranges::none_of(w.fetched_events, [&](const auto& entry) {
      return entry.second->membership == left.serial;
    });
  });
  return 0;
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t /*lid*/) {
  const call c("ibv_attach_mcast");
  queue_pair* found = c.find(world().qps, qp);
  if (!found) return errno_value(EINVAL);
  if (!found->dev->rules.multicast) return errno_value(EOPNOTSUPP);
  return errno_value(c.fault() ? c.fault() : attach(*found, host::of(*gid)));
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t /*lid*/) {
  const call c("ibv_detach_mcast");
  queue_pair* found = c.find(world().qps, qp);
  return errno_value(found && std::erase(found->groups, host::of(*gid)) != 0 ? 0 : EINVAL);
}

}  // extern "C"

}  // namespace rdmasio::fabric
