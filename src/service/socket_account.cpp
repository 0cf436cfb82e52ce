#include "service/socket_account.hpp"

#include "service/any_stream_state.hpp"
#include "transport/connection_core.hpp"
#include "transport/socket_core.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

connection_label socket_account::add(connected_socket& socket) {
  return add(internals::core_of(socket));
}

connection_label socket_account::add(connection& socket) { return add(internals::core_of(socket)); }

connection_label socket_account::add(any_stream& socket) {
  if (stream* const over_rdma = socket.rdma()) {
    return add(*over_rdma);
  }
  return socket.tcp() != nullptr ? add(internals::state_of(socket)->meter()) : connection_label();
}

/// A pool's `connect` may have put a socket of another context in the place of its own.
connection_label socket_account::add(counted_core& socket) {
  return socket.locked([&] {
    if (&socket.engine() == engine_.get()) {
      socket.account = past_;
    }
    return socket.label();
  });
}

void socket_account::add_to(socket_totals& sum) const noexcept {
  if (!engine_->is_abandoned()) {
    const auto held = engine_->lock();
    engine_->sockets().add_to(sum, *past_);
  }
}

}  // namespace rdmasio::detail
