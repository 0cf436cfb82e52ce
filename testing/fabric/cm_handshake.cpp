// Connecting, accepting and rejecting.
#include <infiniband/ib.h>
#include <sys/eventfd.h>

#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

constexpr std::size_t siw_data_limit = 251;

std::size_t request_data_limit(const cm_id& id) {
  const std::size_t room = id.is_datagram() ? 216 : 92;
  return id.remote.family() == AF_IB ? room : room - 36;  // less the header that carries IP
}

std::size_t reply_data_limit(const cm_id& id) { return id.is_datagram() ? 136 : 196; }

bytes copy_data(const void* data, std::uint8_t size) {
  const auto* first = static_cast<const std::uint8_t*>(data);
  return first ? bytes(first, first + size) : bytes();
}

/// What a null parameter stands for.
constexpr rdma_conn_param default_param{.private_data = nullptr,
                                        .private_data_len = 0,
                                        .responder_resources = RDMA_MAX_RESP_RES,
                                        .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                        .flow_control = 0,
                                        .retry_count = 7,
                                        .rnr_retry_count = 7,
                                        .srq = 0,
                                        .qp_num = 0};

/// Stores this side's choices. A depth of 0xFF becomes the device's maximum, or what was asked.
int take_param(const call& c, cm_id& id, const rdma_conn_param& param) {
  if (id.qp && !c.find(world().qps, id.qp)) return EINVAL;
  const std::uint8_t most = id.dev->rules.max_reads;
  const bool passive = id.state == phase::requested;
  const auto depth = [&](std::uint8_t given, std::uint8_t asked) {
    if (given != RDMA_MAX_RESP_RES) return given;
    return passive ? std::min(asked, most) : most;
  };
  const bool keeps_own = passive && id.dev->rules.ignores_incoming_depth;
  const std::uint8_t responder =
      depth(keeps_own ? std::uint8_t{RDMA_MAX_RESP_RES} : param.responder_resources,
            id.responder_resources);
  const std::uint8_t initiator = depth(param.initiator_depth, id.initiator_depth);
  if (!id.is_datagram() && std::max(responder, initiator) > most) return EINVAL;
  id.responder_resources = responder;
  id.initiator_depth = initiator;
  id.qp_num = id.qp ? id.qp->qp_num : param.qp_num;
  id.has_shared_queue = id.qp ? id.qp->srq != nullptr : param.srq != 0;
  if (const queue_pair* qp = find_queue_pair(id.qp_num); qp && qp->srq && !id.has_shared_queue) {
    c.violate("tells the peer that the QP has no shared receive queue");
  }
  id.peer_rnr_retry_count = std::min<std::uint8_t>(param.rnr_retry_count, 7);
  if (!passive) id.retry_count = std::min<std::uint8_t>(param.retry_count, 7);
  return 0;
}

/// `to` learns what `from` chose, turned to its own point of view.
void adopt(cm_id& to, const cm_id& from) {
  to.peer_qp_num = from.qp_num;
  to.responder_resources = from.initiator_depth;
  to.initiator_depth = from.responder_resources;
  to.retry_count = from.retry_count;
  to.rnr_retry_count = from.peer_rnr_retry_count;
  to.remote_ece = from.local_ece;
  to.peer_has_shared_queue = from.has_shared_queue;
}

cm_event handshake_event(cm_id& id, int type, bytes data) {
  cm_event event = make_peer_event(id, type);
  event.data = as_reported(id, std::move(data));
  if (id.is_datagram()) return event;
  rdma_conn_param& param = event.param.conn;
  param.responder_resources = id.responder_resources;
  param.initiator_depth = id.initiator_depth;
  if (id.on(transport::iwarp)) return event;
  param.retry_count = id.retry_count;
  param.rnr_retry_count = id.rnr_retry_count;
  param.srq = id.peer_has_shared_queue ? 1 : 0;
  param.qp_num = id.peer_qp_num;
  return event;
}

void make_child(cm_id& listener, cm_id& client, device& target) {
  cm_id& child = make_id(listener.channel, nullptr, listener.ps);
  child.state = phase::requested;
  child.listener = &listener;
  child.dev = &target;
  child.local = client.remote;
  child.remote = client.local;
  child.tos = client.tos;
  if (!target.is(transport::iwarp)) {
    child.path = path_record(child);
    if (client.path) child.path->mtu = client.path->mtu;  // cm_req_handler adopts it unchecked
  }
  child.peer = &client;
  client.peer = &child;
  adopt(child, client);
  ++listener.unfetched_requests;
  cm_event event = handshake_event(child, RDMA_CM_EVENT_CONNECT_REQUEST, client.request_data);
  if (target.rules.hides_incoming_depth) event.param.conn.responder_resources = 0;
  event.owner = &listener;
  report(std::move(event));
}

device* target_of(const cm_id& client) {
  return client.remote.where().is_wildcard() ? client.dev : owner_of(client.remote.where());
}

bool meets_silence(const cm_id& id) {
  return is_silent(id.local.where()) || is_silent(id.remote.where());
}

void send_request(cm_id& client) {
  device* target = target_of(client);
  if (meets_silence(client)) {
    world().undelivered_requests.push_back(&client);
    return;
  }
  const listener_match match = target ? find_listener(client, *target) : listener_match{};
  if (!match.listener) {
    const bool other_address = match.port_in_use && !client.on(transport::iwarp);
    refuse(client, other_address ? consumer_reject : no_listener);
    return;
  }
  const bool full = match.listener->unfetched_requests >= match.listener->backlog;
  if (client.on(transport::iwarp) && (full || client.request_data.size() > siw_data_limit)) {
    refuse(client, timed_out);
  } else if (full) {
    world().undelivered_requests.push_back(&client);
  } else {
    make_child(*match.listener, client, *target);
  }
}

/// siw's TCP connect. It sleeps in read, so that a signal interrupts it unless SA_RESTART is set.
int connect_tcp(call& c, cm_id& id) {
  world_state& w = world();
  while (meets_silence(id)) {
    doorbell wake;
    if (wake.fd() < 0) return EMFILE;
    id.stall = &wake;
    ++w.blocked_calls;
    c.lock().unlock();
    eventfd_t rings = 0;
    const int error = eventfd_read(wake.fd(), &rings) == 0 ? 0 : errno;
    c.lock().lock();
    --w.blocked_calls;
    id.stall = nullptr;
    w.changed.notify_all();
    if (id.state == phase::removed) return ENXIO;
    if (std::exchange(id.stall_aborted, false)) return ECONNABORTED;
    if (error != 0) return error;
  }
  const device* target = target_of(id);
  return target && find_listener(id, *target).listener ? 0 : ECONNREFUSED;
}

/// The QP that an iWARP id names, if it can still be connected.
queue_pair* unconnected_qp(const cm_id& id) {
  queue_pair* qp = find_queue_pair(id.qp_num);
  const bool usable = qp != nullptr && qp->dev == id.dev && qp->attr.qp_state <= IBV_QPS_RTR &&
                      (qp->stream == nullptr || qp->stream == &id);
  return usable ? qp : nullptr;
}

int connect_iwarp(call& c, cm_id& id) {
  c.may_block("a TCP connect");
  queue_pair* qp = unconnected_qp(id);
  if (!qp) return EINVAL;
  qp->stream = &id;
  const int error = id.dev->is_siw() ? connect_tcp(c, id) : 0;
  if (error != 0) release_stream(id);
  return error;
}

int connect_id(call& c, cm_id& id, const rdma_conn_param* given) {
  if (!id.verbs) {
    c.violate("crashes while id->verbs is null");
    return EINVAL;
  }
  if (id.state != phase::route_resolved || id.stall) return EINVAL;
  if (!given && !id.qp && id.ps == RDMA_PS_TCP) return EINVAL;
  const rdma_conn_param& param = given ? *given : default_param;
  if (const int error = take_param(c, id, param)) return error;
  id.request_data = copy_data(param.private_data, param.private_data_len);
  if (id.on(transport::iwarp)) {
    if (const int error = connect_iwarp(c, id)) return error;
  } else {
    if (id.request_data.size() > request_data_limit(id)) return EINVAL;
    id.request_data.resize(request_data_limit(id));
    if (id.remote.family() == AF_IB) id.request_data[0] = 0;  // the header's version goes there
  }
  id.state = phase::connecting;
  send_request(id);
  return 0;
}

void open_stream(cm_id& id, queue_pair& qp) {
  id.state = phase::established;
  qp.stream = &id;
  qp.was_connected = true;
  qp.here = id.local.where();
  qp.there = id.remote.where();
  qp.attr.qp_state = IBV_QPS_RTS;
  qp.attr.dest_qp_num = id.peer_qp_num;
  qp.attr.max_rd_atomic = id.initiator_depth;
  qp.attr.max_dest_rd_atomic = id.responder_resources;
}

int accept_iwarp(cm_id& id, bytes data) {
  cm_id& client = *id.peer;
  queue_pair* qp = unconnected_qp(id);
  queue_pair* client_qp = unconnected_qp(client);
  if (!qp || !client_qp || data.size() > siw_data_limit) {
    reject_peer(id, timed_out);
    return qp ? ECONNRESET : EINVAL;
  }
  adopt(client, id);
  open_stream(id, *qp);
  open_stream(client, *client_qp);
  report(make_event(id, RDMA_CM_EVENT_ESTABLISHED));
  cm_event event = handshake_event(client, RDMA_CM_EVENT_ESTABLISHED, std::move(data));
  rdma_conn_param& agreed = event.param.conn;
  if (client.dev->rules.depths == reply_depths::swapped) {
    std::swap(agreed.responder_resources, agreed.initiator_depth);
  } else if (client.dev->rules.depths == reply_depths::zero) {
    agreed.responder_resources = agreed.initiator_depth = 0;
  }
  report(std::move(event));
  return 0;
}

void answer_lookup(cm_id& id, bytes data) {
  cm_id& client = *std::exchange(id.peer, nullptr);
  client.peer = nullptr;
  id.state = client.state = phase::closed;  // a lookup leaves no connection behind
  cm_event event = handshake_event(client, RDMA_CM_EVENT_ESTABLISHED, std::move(data));
  event.param.ud.ah_attr = path_to(*client.dev, client.local.where(), client.remote.where());
  event.param.ud.qp_num = id.qp_num;
  event.param.ud.qkey = RDMA_UDP_QKEY;
  report(std::move(event));
}

int accept_id(call& c, cm_id& id, const rdma_conn_param* given) {
  if (!given && !id.qp) {
    c.violate("crashes without either a parameter or id->qp");
    return EINVAL;
  }
  if (id.state != phase::requested || !id.peer) return EINVAL;
  const rdma_conn_param& param = given ? *given : default_param;
  if (const int error = take_param(c, id, param)) return error;
  bytes data = copy_data(param.private_data, param.private_data_len);
  if (id.on(transport::iwarp)) return accept_iwarp(id, std::move(data));
  if (data.size() > reply_data_limit(id)) {
    fail_own_queue_pair(c, id);
    reject_peer(id, consumer_reject);
    return EINVAL;
  }
  data.resize(reply_data_limit(id));
  if (id.is_datagram()) {
    answer_lookup(id, std::move(data));
    return 0;
  }
  if (const int error = connect_own_queue_pair(c, id)) return error;
  cm_id& client = *id.peer;
  adopt(client, id);
  id.state = phase::accepted;
  client.state = phase::responded;
  report(handshake_event(client, RDMA_CM_EVENT_CONNECT_RESPONSE, std::move(data)));
  return 0;
}

int reject_id(call& c, rdma_cm_id* handle, reject_reason reason, bytes data) {
  cm_id* id = nullptr;
  if (const int error = begin_id_call(c, handle, id)) return error;
  if (!id->peer || (id->state != phase::requested && id->state != phase::responded)) return EINVAL;
  if (!id->on(transport::iwarp) && data.size() > reject_data_limit(*id)) return EINVAL;
  if (data.size() > siw_data_limit) data.clear();  // the handshake is corrupted
  reject_peer(*id, reason, std::move(data));
  return 0;
}

}  // namespace

bytes as_reported(const cm_id& id, bytes data) {
  data.resize(data.size() + id.dev->rules.private_data_excess, 0xee);
  return data;
}

void retry_requests() {
  for (cm_id* client : std::exchange(world().undelivered_requests, {})) send_request(*client);
}

int establish(cm_id& id) {
  if (id.state != phase::responded) return EINVAL;
  id.state = phase::established;
  if (id.peer->state == phase::accepted && !world().loses_confirmations) {
    id.peer->state = phase::established;
    report(make_peer_event(*id.peer, RDMA_CM_EVENT_ESTABLISHED));
  }
  return 0;
}

extern "C" {

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  call c("rdma_connect");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(connect_id(c, *self, conn_param));
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  call c("rdma_accept");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(accept_id(c, *self, conn_param));
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  call c("rdma_reject");
  return minus_one_if(reject_id(c, id, consumer_reject, copy_data(private_data, private_data_len)));
}

int rdma_reject_ece(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  call c("rdma_reject_ece");
  return minus_one_if(reject_id(c, id, vendor_option, copy_data(private_data, private_data_len)));
}

int rdma_establish(rdma_cm_id* id) {
  call c("rdma_establish");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  return minus_one_if(self->qp ? EINVAL : establish(*self));
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  call c("rdma_notify");
  cm_id* self = nullptr;
  if (const int error = begin_id_call(c, id, self)) return minus_one_if(error);
  if (self->on(transport::iwarp)) return 0;
  if (event != IBV_EVENT_COMM_EST) return minus_one_if(EINVAL);
  if (self->state == phase::established) return minus_one_if(EISCONN);
  if (self->state != phase::accepted) return minus_one_if(EINVAL);
  self->state = phase::established;
  self->skipped_confirmation = true;
  report(make_event(*self, RDMA_CM_EVENT_ESTABLISHED));
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
