// The objects behind the connection manager's handles. Every function needs the world's lock held.
#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "fabric/verbs.hpp"

namespace rdmasio::fabric {

enum class phase {
  idle,
  bound,
  listening,
  address_resolved,
  route_resolved,
  connecting,  ///< active side: the request is out
  requested,   ///< passive side: not answered yet
  accepted,    ///< passive side: the reply is out
  responded,   ///< active side: the reply is in
  established,
  disconnecting,
  peer_disconnected,
  closed,
  removed,
};

using bytes = std::vector<std::uint8_t>;

struct cm_id : rdma_cm_id {
  bool is_datagram() const { return qp_type == IBV_QPT_UD; }
  bool on(transport kind) const { return dev != nullptr && dev->is(kind); }

  phase state = phase::idle;
  /// The kernel's view. `publish` copies it to the public fields when librdmacm would.
  device* dev = nullptr;
  address local;
  address remote;
  std::optional<ibv_sa_path_rec> path;

  bool holds_port = false;
  bool reuse_address = false;
  std::optional<bool> af_only;
  std::uint8_t tos = 0;
  std::uint8_t ack_timeout = 17;

  std::size_t backlog = 0;
  std::size_t unfetched_requests = 0;
  cm_id* listener = nullptr;  ///< set on a child until its request is fetched

  cm_id* peer = nullptr;
  bytes request_data;
  std::uint32_t qp_num = 0;
  std::uint32_t peer_qp_num = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  bool has_shared_queue = false;
  bool peer_has_shared_queue = false;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry_count = 0;       ///< for this side's sends, chosen by the peer
  std::uint8_t peer_rnr_retry_count = 0;  ///< for the peer's sends
  ibv_ece local_ece{};
  ibv_ece remote_ece{};

  doorbell* stall = nullptr;  ///< set while a thread is blocked in rdma_connect; a ring wakes it
  bool stall_aborted = false;
  bool peer_seems_to_close = false;   ///< An ending was injected, so a disconnect only answers.
  bool skipped_confirmation = false;  ///< established by rdma_notify
  std::size_t unacked_events = 0;
};

struct cm_event : rdma_cm_event {
  /// The number, which may be outside the enumeration's range.
  int type = 0;
  cm_id* subject = nullptr;
  /// The id whose channel reports it and whose destruction waits for its ack.
  cm_id* owner = nullptr;
  bytes data;
  bool from_peer = false;
  bool injected = false;
  std::uint64_t membership = 0;
};

struct event_channel : rdma_event_channel {
  doorbell bell;
  std::deque<cm_event> events;
};

struct membership {
  std::uint64_t serial = 0;
  cm_id* id = nullptr;
  host requested;
  host group;
  bool send_only = false;
  void* context = nullptr;
};

// ---- cm_events.cpp ----

cm_event make_event(cm_id& id, int type, int status = 0);
/// An event that crossed the wire, so that silence delays it.
cm_event make_peer_event(cm_id& id, int type, int status = 0);
void report(cm_event event);
/// Reports the parked events that nothing holds back any longer.
void report_parked_events();
/// Takes back the unfetched events that `id` owns: all of them, or those of one membership.
std::vector<cm_event> withdraw_events(cm_id& id, std::uint64_t membership = 0);

// ---- cm_ids.cpp; those returning int give 0 or an errno ----

/// Finds a usable id, or gives the call's injected fault, EINVAL or ENXIO.
int begin_id_call(call& c, rdma_cm_id* handle, cm_id*& out);
cm_id& make_id(rdma_event_channel* channel, void* context, rdma_port_space space);
void destroy_id(cm_id& id);
void publish(cm_id& id);
void remove_ids_of(device& dev);

// ---- cm_addressing.cpp ----

void release_port(cm_id& id);
ibv_sa_path_rec path_record(const cm_id& id);
struct listener_match {
  cm_id* listener = nullptr;
  bool port_in_use = false;  ///< somebody listens on the port, if only on another address
};
listener_match find_listener(const cm_id& client, const device& target);

// ---- cm_handshake.cpp ----

/// Sends again the requests that met silence or a full backlog.
void retry_requests();
int establish(cm_id& id);
/// The private data that the driver of `id` reports when `data` has arrived.
bytes as_reported(const cm_id& id, bytes data);

// ---- cm_teardown.cpp ----

enum reject_reason {
  lookup_unsupported = 1,
  lookup_rejected = 2,
  timed_out = 4,
  no_listener = 8,
  consumer_reject = 28,
  vendor_option = 35,
};

std::size_t reject_data_limit(const cm_id& id);
/// Ends the handshake of `id`, telling it why in its transport's terms.
void refuse(cm_id& id, reject_reason reason, bytes data = {});
void reject_peer(cm_id& id, reject_reason reason, bytes data = {});
/// Tells the peer what the kernel would when `id` goes away.
void abandon(cm_id& id);
/// Parts an iWARP id from its QP, which is returned if there was one.
queue_pair* release_stream(cm_id& id);
/// Ends an established iWARP connection on both sides.
enum class tcp_close { orderly, abortive };
void close_stream(cm_id& id, tcp_close how = tcp_close::orderly);
/// Waits as siw does for a connect in progress. `id` may be gone afterwards.
void wait_for_connect(call& c, cm_id& id);

// ---- dead_peers.cpp ----

bool is_dead(const device& dev, std::uint16_t port);

// ---- cm_queue_pairs.cpp ----

/// What librdmacm does to `id->qp`, if there is one.
int connect_own_queue_pair(call& c, cm_id& id);
void fail_own_queue_pair(call& c, cm_id& id);

// ---- multicast.cpp ----

int attach_own_queue_pair(call& c, cm_id& id, std::uint64_t serial);
bool receives_group(const queue_pair& qp, const host& group);

}  // namespace rdmasio::fabric
