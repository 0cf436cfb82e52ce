// The ways in which a handshake or a connection ends.
#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

/// Parts `id` from its peer, which is returned if there was one.
cm_id* unlink(cm_id& id) {
  cm_id* peer = std::exchange(id.peer, nullptr);
  if (peer) peer->peer = nullptr;
  return peer;
}

void send_disconnect_request(cm_id& id) {
  id.state = phase::disconnecting;
  if (!id.peer) return;
  id.peer->state = phase::peer_disconnected;
  report(make_peer_event(*id.peer, RDMA_CM_EVENT_DISCONNECTED));
}

void send_disconnect_reply(cm_id& id) {
  id.state = phase::closed;
  cm_id* initiator = unlink(id);
  if (!initiator) return;
  initiator->state = phase::closed;
  report(make_peer_event(*initiator, RDMA_CM_EVENT_DISCONNECTED));
  report(make_peer_event(*initiator, RDMA_CM_EVENT_TIMEWAIT_EXIT));
}

int disconnect(call& c, cm_id& id) {
  if (!id.verbs) return EINVAL;
  if (!id.on(transport::iwarp)) fail_own_queue_pair(c, id);
  if (id.state < phase::connecting) return EINVAL;
  if (id.on(transport::iwarp)) {
    close_stream(id);
  } else if (id.state == phase::established) {
    send_disconnect_request(id);
  } else if (id.state == phase::peer_disconnected) {
    send_disconnect_reply(id);
    report(make_event(id, RDMA_CM_EVENT_TIMEWAIT_EXIT));
  }
  return 0;
}

}  // namespace

std::size_t reject_data_limit(const cm_id& id) { return id.is_datagram() ? 136 : 148; }

void refuse(cm_id& id, reject_reason reason, bytes data) {
  // A child hears nothing before it accepts; its accept fails instead.
  if (id.state == phase::requested) return;
  id.state = phase::closed;
  cm_event event = make_peer_event(id, RDMA_CM_EVENT_REJECTED, reason);
  if (id.on(transport::iwarp)) {
    release_stream(id);
    const bool by_consumer = reason == consumer_reject || reason == vendor_option;
    event.status = by_consumer && id.dev->rules.names_rejects ? -ECONNREFUSED : -ECONNRESET;
    if (by_consumer) data = as_reported(id, std::move(data));
  } else {
    data.resize(reject_data_limit(id));
  }
  if (id.is_datagram()) {
    event.type = RDMA_CM_EVENT_UNREACHABLE;
    event.status = reason == no_listener ? lookup_unsupported : lookup_rejected;
  }
  event.data = std::move(data);
  report(std::move(event));
}

void reject_peer(cm_id& id, reject_reason reason, bytes data) {
  id.state = phase::closed;
  if (cm_id* peer = unlink(id)) refuse(*peer, reason, std::move(data));
}

void abandon(cm_id& id) {
  std::erase(world().undelivered_requests, &id);
  switch (id.state) {
    case phase::connecting:
      reject_peer(id, timed_out);
      break;
    case phase::requested:
    case phase::accepted:
    case phase::responded:
      reject_peer(id, consumer_reject);
      break;
    case phase::established:
      if (id.on(transport::iwarp)) {
        close_stream(id);
      } else {
        send_disconnect_request(id);
      }
      break;
    case phase::peer_disconnected:
      send_disconnect_reply(id);
      break;
    default:
      break;
  }
  unlink(id);
  release_stream(id);
}

queue_pair* release_stream(cm_id& id) {
  queue_pair* qp = find_queue_pair(id.qp_num);
  if (!qp || qp->stream != &id) return nullptr;
  qp->stream = nullptr;
  return qp;
}

void close_stream(cm_id& id, tcp_close how) {
  if (queue_pair* own = find_queue_pair(id.qp_num);
      own != nullptr && std::exchange(own->misses_close, false)) {
    enter_error(*own);
  }
  if (id.state != phase::established) return;
  const std::array ends{&id, unlink(id)};
  for (cm_id* end : ends) {
    if (!end) continue;
    end->state = phase::closed;
    if (queue_pair* qp = release_stream(*end)) {
      qp->is_closing = how == tcp_close::orderly;
      qp->began_close = end == &id && !id.peer_seems_to_close;
      qp->misses_close = end != &id && is_cut(*qp);
      if (!qp->misses_close) enter_error(*qp);
    }
    if (!end->dev->present) continue;  // it gets DEVICE_REMOVAL instead
    const bool is_reset = how == tcp_close::abortive && end->dev->rules.reports_reset;
    cm_event event = make_event(*end, RDMA_CM_EVENT_DISCONNECTED, is_reset ? -ECONNRESET : 0);
    event.from_peer = end != &id;
    report(std::move(event));
  }
}

void wait_for_connect(call& c, cm_id& id) {
  if (!id.stall) {
    const bool unanswered = id.state == phase::connecting && id.dev->is_siw();
    if (unanswered) c.may_block("an unanswered iWARP handshake");
    return;
  }
  if (c.may_block("a stalled iWARP connect")) {
    id.stall_aborted = true;  // the test has its verdict, and need not hang
    id.stall->ring();
  }
  world_state& w = world();
  const rdma_cm_id* handle = &id;
  ++w.blocked_calls;
  w.changed.wait(c.lock(), [&] {
    const cm_id* found = w.ids.find(handle);
    return !found || !found->stall;
  });
  --w.blocked_calls;
}

extern "C" int rdma_disconnect(rdma_cm_id* id) {
  call c("rdma_disconnect");
  if (cm_id* self = world().ids.find(id)) wait_for_connect(c, *self);
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(disconnect(c, *self));
}

}  // namespace rdmasio::fabric
