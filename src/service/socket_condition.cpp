#include "service/socket_condition.hpp"

#include "channel/channel_core.hpp"
#include "service/any_stream_state.hpp"
#include "service/tcp_state.hpp"
#include "stream/stream_core.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {
namespace {

/// `add` gives what only the protocol knows.
template <class Protocol, class Add>
socket_condition condition_over_rdma(connected_socket& socket, Add add) {
  socket_core& self = internals::core_of(socket);
  return self.locked([&] {
    socket_condition now;
    if (self.is_connected()) {
      self.poll_now();
    }
    if (self.is_connected() && self.is_usable()) {
      now.is_over = now.has_peer_left = false;
      now.has_unconfirmed_writes = self.protocol().has_unconfirmed_writes();
      add(now, static_cast<Protocol&>(self.protocol()));
    } else {
      now.was_dropped = self.ending() == asio::error::connection_reset && !self.has_had_data();
    }
    return now;
  });
}

socket_condition condition_over_tcp(int descriptor, const any_stream_state& state) {
  const bool has_shut_down = state.has_shut_down;
  const std::optional<error_code> ending = ending_of(descriptor, has_shut_down);
  const tcp_direction& reads = state.directions[0];
  socket_condition now{
      .is_over = ending && (*ending || has_shut_down),
      .has_peer_left = ending.has_value(),
      .is_half_closed = ending || has_shut_down,
      .has_unread = unread_bytes(descriptor) != 0,
      .has_reported_end = reads.has_reported_end,
      .has_unconfirmed_writes = unacknowledged_bytes(descriptor, has_shut_down) != 0};
  if (reads.bytes == 0 && !now.has_unread) {
    now.has_reported_end |= ending.has_value();  // The reads may have gone through `tcp()`.
    now.is_unanswered = !ending;
    now.was_dropped =
        ending && (*ending ? *ending == asio::error::connection_reset : now.has_unconfirmed_writes);
  }
  return now;
}

}  // namespace

socket_condition condition_of(stream& socket) {
  return condition_over_rdma<stream_core>(socket, [](socket_condition& now, stream_core& core) {
    now.is_half_closed = core.is_half_closed();
    now.has_reported_end = core.is_read_to_end();
    now.has_unread = core.has_unread();
  });
}

socket_condition condition_of(channel& socket) {
  return condition_over_rdma<channel_core>(socket, [](socket_condition& now, channel_core& core) {
    now.has_unread = core.has_unread();
  });
}

socket_condition condition_of(any_stream& socket) {
  if (stream* const over_rdma = socket.rdma()) {
    return condition_of(*over_rdma);
  }
  tcp_socket* const over_tcp = socket.tcp();
  return over_tcp != nullptr && over_tcp->is_open()
             ? condition_over_tcp(over_tcp->native_handle(), *internals::state_of(socket))
             : socket_condition();
}

socket_condition condition_of(connection& socket) {
  const bool is_over = !socket.is_connected();
  return {.is_over = is_over, .has_peer_left = is_over};
}

}  // namespace rdmasio::detail
