// The life of an id, and its options.
#include <arpa/inet.h>

#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

void await_acks(call& c, const rdma_cm_id* handle) {
  c.await_acks([&] {
    const cm_id* id = world().ids.find(handle);
    return !id || id->unacked_events == 0;
  });
}

/// Takes back the id's unfetched events. The requests among them are refused.
std::vector<cm_event> withdraw_and_refuse(cm_id& id) {
  std::vector<cm_event> others;
  for (cm_event& event : withdraw_events(id)) {
    if (event.subject == &id) {
      others.push_back(std::move(event));
    } else {
      destroy_id(*event.subject);
    }
  }
  return others;
}

template <class Value>
std::optional<Value> option_value(const void* data, std::size_t size) {
  if (size != sizeof(Value)) return std::nullopt;
  Value value;
  std::memcpy(&value, data, size);
  return value;
}

int set_id_option(cm_id& id, int name, const void* data, std::size_t size) {
  const auto byte = option_value<std::uint8_t>(data, size);
  const auto flag = option_value<int>(data, size);
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      if (!byte) return EINVAL;
      id.tos = *byte;
      return 0;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      if (!byte || id.is_datagram()) return EINVAL;
      id.ack_timeout = *byte;
      return 0;
    case RDMA_OPTION_ID_REUSEADDR:
      if (!flag || id.state == phase::listening || (*flag == 0 && id.state != phase::idle)) {
        return EINVAL;
      }
      id.reuse_address = *flag != 0;
      return 0;
    case RDMA_OPTION_ID_AFONLY:
      if (!flag || id.state > phase::bound) return EINVAL;
      id.af_only = *flag != 0;
      return 0;
    default:
      return ENOSYS;
  }
}

int set_path(cm_id& id, const void* data, std::size_t size) {
  constexpr std::uint32_t usable =
      IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
  if (size % sizeof(ibv_path_data) != 0 || id.state != phase::address_resolved) return EINVAL;
  const std::span paths(static_cast<const ibv_path_data*>(data), size / sizeof(ibv_path_data));
  const auto found = std::ranges::find(paths, usable, &ibv_path_data::flags);
  if (found == paths.end()) return EINVAL;
  if (!id.on(transport::infiniband)) return ENODEV;

  const ibv_path_record& given = found->path;
  ibv_sa_path_rec path = path_record(id);
  path.dgid = given.dgid;
  path.sgid = given.sgid;
  path.dlid = given.dlid;
  path.slid = given.slid;
  path.pkey = given.pkey;
  path.traffic_class = given.tclass;
  path.sl = ntohs(given.qosclass_sl) & 0xf;
  path.mtu = given.mtu & 0x3f;
  path.rate = given.rate & 0x3f;
  path.packet_life_time = given.packetlifetime & 0x3f;
  id.path = path;
  id.state = phase::route_resolved;
  report(make_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED));
  return 0;
}

__be16 port_of(const sockaddr& where) {
  const auto copy = address::copy_of(&where);
  return copy ? htons(copy->port()) : 0;
}

}  // namespace

int begin_id_call(call& c, rdma_cm_id* handle, cm_id*& out) {
  out = c.find(world().ids, handle);
  if (!out) return EINVAL;
  return out->state == phase::removed && c.fault() == 0 ? ENXIO : c.fault();
}

cm_id& make_id(rdma_event_channel* channel, void* context, rdma_port_space space) {
  cm_id& id = world().ids.add();
  id.channel = channel;
  id.context = context;
  id.ps = space;
  id.qp_type = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC;
  return id;
}

void destroy_id(cm_id& id) {
  world_state& w = world();
  abandon(id);
  release_port(id);
  withdraw_and_refuse(id);
  if (id.listener) --id.listener->unfetched_requests;
  std::erase_if(w.memberships, [&](const membership& m) { return m.id == &id; });
  for (const auto& [handle, event] : w.fetched_events) {
    if (event->owner == &id) event->owner = nullptr;
  }
  if (id.verbs) release_for_id(*id.dev);
  w.ids.retire(id);
}

void publish(cm_id& id) {
  id.route.addr.src_storage = id.local.storage();
  id.route.addr.dst_storage = id.remote.storage();
  if (!id.dev || id.dev->closed || id.dev->defects.lacks_guid) return;
  if (!id.verbs) {
    hold_for_id(*id.dev);
    id.verbs = id.dev;
    id.pd = id.dev->default_pd;
    id.port_num = 1;
  }
  id.route.addr.addr.ibaddr = {.sgid = id.dev->gid_for(id.local.where()).gid(),
                               .dgid = id.dev->gid_for(id.remote.where()).gid(),
                               .pkey = 0xffff};
  if (id.path) {
    id.route.path_rec = &*id.path;
    id.route.num_paths = 1;
  }
}

void remove_ids_of(device& dev) {
  std::vector<cm_id*> affected;
  std::vector<cm_id*> unfetched;
  for (const auto& [handle, id] : world().ids) {
    if (id->dev == &dev) (id->listener ? unfetched : affected).push_back(id.get());
  }
  // A peer on the same device hears of the removal, not of a disconnect.
  for (const auto* list : {&affected, &unfetched}) {
    for (cm_id* id : *list) {
      if (id->peer && id->peer->dev == &dev) id->peer = nullptr;
    }
  }
  for (cm_id* id : unfetched) destroy_id(*id);
  for (cm_id* id : affected) {
    const bool unanswered = id->state == phase::requested;  // such a child gets no events
    if (id->on(transport::iwarp) && !id->peer) id->state = phase::closed;
    abandon(*id);
    release_port(*id);
    id->state = phase::removed;
    if (id->stall) id->stall->ring();
    if (!unanswered) report(make_event(*id, RDMA_CM_EVENT_DEVICE_REMOVAL));
  }
}

extern "C" {

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  const call c("rdma_create_id");
  if (!c.find(world().event_channels, channel)) return minus_one_if(EINVAL);
  if (c.fault()) return minus_one_if(c.fault());
  *id = &make_id(channel, context, ps);
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  call c("rdma_destroy_id");
  await_acks(c, id);
  if (cm_id* self = world().ids.find(id)) wait_for_connect(c, *self);
  cm_id* self = c.find(world().ids, id);
  if (!self) return minus_one_if(EINVAL);
  if (self->skipped_confirmation) c.may_block("the resending of a reply, after rdma_notify");
  destroy_id(*self);
  retry_requests();
  return 0;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  call c("rdma_migrate_id");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  if (!c.find(world().event_channels, channel)) return minus_one_if(EINVAL);
  if (self->unfetched_requests != 0) c.violate("the listener's unfetched requests are lost");
  std::vector<cm_event> events = withdraw_and_refuse(*self);
  self->channel = channel;
  for (cm_event& event : events) report(std::move(event));
  // Those that the new channel hands out meanwhile are not waited for.
  std::vector<const rdma_cm_event*> earlier;
  for (const auto& [handle, event] : world().fetched_events) {
    if (event->owner == self) earlier.push_back(handle);
  }
  c.await_acks([&] {
    return std::ranges::none_of(earlier, [](auto* e) { return world().fetched_events.find(e); });
  });
  return 0;
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, std::size_t optlen) {
  call c("rdma_set_option");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  if (level == RDMA_OPTION_ID) return minus_one_if(set_id_option(*self, optname, optval, optlen));
  const bool is_path = level == RDMA_OPTION_IB && optname == RDMA_OPTION_IB_PATH;
  return minus_one_if(is_path ? set_path(*self, optval, optlen) : ENOSYS);
}

__be16 rdma_get_src_port(rdma_cm_id* id) { return port_of(id->route.addr.src_addr); }

__be16 rdma_get_dst_port(rdma_cm_id* id) { return port_of(id->route.addr.dst_addr); }

}  // extern "C"

}  // namespace rdmasio::fabric
