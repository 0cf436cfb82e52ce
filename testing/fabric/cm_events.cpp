// Event channels, and what librdmacm does to an event as it is fetched.
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

event_channel& channel_of(const cm_id& id) { return static_cast<event_channel&>(*id.channel); }

bool is_held(const cm_event& event) {
  const std::set<int>& held = world().held_events;
  const cm_id& id = *event.subject;
  return held.contains(event.type) ||
         // It follows a disconnect by a long way, so it never overtakes one.
         (event.type == RDMA_CM_EVENT_TIMEWAIT_EXIT && held.contains(RDMA_CM_EVENT_DISCONNECTED)) ||
         (event.from_peer && (is_silent(id.local.where()) || is_silent(id.remote.where())));
}

/// With a QP of its own on the id, librdmacm finishes the handshake itself.
void answer_response(call& c, cm_event& event) {
  cm_id& id = *event.subject;
  if (!id.qp) return;
  int error = connect_own_queue_pair(c, id);
  if (error == 0) error = establish(id);
  event.type = error == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
  event.status = minus_one_if(error);
  if (error != 0) fail_own_queue_pair(c, id);
}

void apply(call& c, cm_event& event) {
  cm_id& id = *event.subject;
  switch (event.type) {
    case RDMA_CM_EVENT_DISCONNECTED:
      if (queue_pair* qp = find_queue_pair(id.qp_num)) qp->is_closing = false;
      break;
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      // ucma_process_addr_resolved, before rdma-core 56
      if (id.dev->defects.lacks_guid) c.violate("crashes on a device whose node GUID is zero");
      [[fallthrough]];
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      publish(id);
      break;
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      event.listen_id = std::exchange(id.listener, nullptr);
      id.channel = event.listen_id->channel;
      id.context = event.listen_id->context;
      --event.owner->unfetched_requests;
      publish(id);
      retry_requests();
      break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      answer_response(c, event);
      break;
    case RDMA_CM_EVENT_REJECTED:
      fail_own_queue_pair(c, id);
      break;
    case RDMA_CM_EVENT_MULTICAST_JOIN:
      event.status = minus_one_if(attach_own_queue_pair(c, id, event.membership));
      if (event.status != 0) event.type = RDMA_CM_EVENT_MULTICAST_ERROR;
      break;
    default:
      break;
  }
}

rdma_cm_event* fetch(call& c, event_channel& channel) {
  cm_event& event = world().fetched_events.add();
  event = std::move(channel.events.front());
  channel.events.pop_front();
  if (channel.events.empty()) channel.bell.clear();
  ++event.owner->unacked_events;
  if (!event.injected) apply(c, event);
  static_assert(sizeof event.event == sizeof event.type);
  std::memcpy(&event.event, &event.type, sizeof event.type);
  if (!event.data.empty()) {
    // The two kinds of parameter begin alike.
    event.param.conn.private_data = event.data.data();
    event.param.conn.private_data_len = static_cast<std::uint8_t>(event.data.size());
  }
  return &event;
}

}  // namespace

cm_event make_event(cm_id& id, int type, int status) {
  cm_event event{};
  event.param.ud = {};  // the larger member
  event.id = event.subject = event.owner = &id;
  event.type = type;
  event.status = status;
  return event;
}

cm_event make_peer_event(cm_id& id, int type, int status) {
  cm_event event = make_event(id, type, status);
  event.from_peer = true;
  return event;
}

void report(cm_event event) {
  if (is_held(event)) {
    world().parked_events.push_back(std::move(event));
    return;
  }
  event_channel& channel = channel_of(*event.owner);
  channel.events.push_back(std::move(event));
  channel.bell.ring();
}

void report_parked_events() {
  for (cm_event& event : std::exchange(world().parked_events, {})) report(std::move(event));
}

std::vector<cm_event> withdraw_events(cm_id& id, std::uint64_t membership) {
  const auto wanted = [&](const cm_event& event) {
    return (event.owner == &id || event.subject == &id) &&
           (membership == 0 || event.membership == membership);
  };
  std::vector<cm_event> taken;
  event_channel& channel = channel_of(id);
  std::ranges::copy_if(channel.events, std::back_inserter(taken), wanted);
  std::ranges::copy_if(world().parked_events, std::back_inserter(taken), wanted);
  std::erase_if(channel.events, wanted);
  std::erase_if(world().parked_events, wanted);
  if (channel.events.empty()) channel.bell.clear();
  return taken;
}

void hold_cm_events(rdma_cm_event_type type) {
  const std::scoped_lock lock(world().mutex);
  world().held_events.insert(type);
}

void release_cm_events(rdma_cm_event_type type) {
  const std::scoped_lock lock(world().mutex);
  world().held_events.erase(type);
  report_parked_events();
}

void inject_cm_event(rdma_cm_id* id, int type, int status) {
  const std::scoped_lock lock(world().mutex);
  cm_id* found = world().ids.find(id);
  if (!found || type == RDMA_CM_EVENT_CONNECT_REQUEST) {
    throw std::invalid_argument("inject_cm_event needs a live id, and cannot make a request");
  }
  cm_event event = make_event(*found, type, status);
  event.injected = true;
  if (type == RDMA_CM_EVENT_MULTICAST_ERROR) ++world().group_lid;
  found->peer_seems_to_close |=
      type == RDMA_CM_EVENT_DISCONNECTED || type == RDMA_CM_EVENT_REJECTED ||
      type == RDMA_CM_EVENT_UNREACHABLE || type == RDMA_CM_EVENT_CONNECT_ERROR;
  if (type == RDMA_CM_EVENT_MULTICAST_JOIN || type == RDMA_CM_EVENT_MULTICAST_ERROR) {
    const auto joined = std::ranges::find(world().memberships, found, &membership::id);
    if (joined != world().memberships.end()) {
      event.membership = joined->serial;
      event.param.ud.private_data = joined->context;
    }
  }
  report(std::move(event));
}

extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  const call c("rdma_create_event_channel");
  if (c.fault()) return null_with(c.fault());
  if (!first_device()) return null_with(ENODEV);
  event_channel& channel = world().event_channels.add();
  channel.fd = channel.bell.fd();
  if (channel.fd >= 0) return &channel;
  world().event_channels.retire(channel);
  return null_with(EMFILE);
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  const call c("rdma_destroy_event_channel");
  event_channel* found = c.find(world().event_channels, channel);
  if (!found) return;
  if (std::ranges::any_of(world().ids,
                          [&](const auto& e) { return e.first->channel == channel; })) {
    c.violate("the event channel is in use");
    return;
  }
  if (!found->bell.close()) c.violate("its descriptor had been closed already");
  world().event_channels.retire(*found);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  call c("rdma_get_cm_event");
  if (c.fault()) return minus_one_if(c.fault());
  while (event_channel* found = c.find(world().event_channels, channel)) {
    if (!found->events.empty()) {
      *event = fetch(c, *found);
      return 0;
    }
    if (const int error = c.await_readable(found->fd)) return minus_one_if(error);
  }
  return minus_one_if(EINVAL);
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  const call c("rdma_ack_cm_event");
  cm_event* found = c.find(world().fetched_events, event);
  if (!found) return minus_one_if(EINVAL);
  if (found->owner) --found->owner->unacked_events;
  // The real ack frees all this, so whoever reads it afterwards gets rubbish.
  std::ranges::fill(found->data, 0xdd);
  found->id = found->listen_id = nullptr;
  found->status = -EFAULT;
  world().fetched_events.retire(*found);
  world().changed.notify_all();
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
