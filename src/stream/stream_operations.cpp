#include "stream/stream_core.hpp"

namespace rdmasio::detail {

void stream_core::connect(operation& op, const endpoint& server, asio::const_buffer data) {
  if (writes_.has_expired) {
    fail(asio::error::timed_out, "connect to " + server.to_string(), {}, "the expiry has passed");
  }
  socket_core::connect(op, server, data);
}

bool stream_core::try_finish(sized_operation& op, std::span<const asio::mutable_buffer> buffers) {
  if (protocol().readable() != 0) {
    std::size_t total = 0;
    for (const asio::mutable_buffer& buffer : buffers) {
      total += protocol().read(buffer);
    }
    op.results = {total};
    engine().complete(op);
  } else if (protocol().input_has_ended()) {
    engine().complete(op, asio::error::eof);
  } else if (ending()) {
    engine().complete(op, ending());
  } else {
    return false;
  }
  return true;
}

bool stream_core::try_finish(sized_operation& op, std::span<const asio::const_buffer> buffers) {
  if (ending() || !protocol().accepts_writes()) {
    engine().complete(op, code_for_sends());
    return true;
  }
  std::size_t total = 0;
  for (const asio::const_buffer& buffer : buffers) {
    total += protocol().write(buffer);
  }
  if (total != 0) {
    op.results = {total};
    engine().complete(op);
  }
  return total != 0;
}

template <class Buffer>
bool stream_core::begin(direction<Buffer>& way, sized_operation& op,
                        std::span<const Buffer> buffers) {
  if (buffers.empty()) [[unlikely]] {
    engine().complete(op);
    return false;
  }
  if (!is_usable()) [[unlikely]] {
    refuse_unusable(std::is_same_v<Buffer, asio::const_buffer> ? "write" : "read");
  }
  if (way.has_expired) [[unlikely]] {
    engine().complete(op, asio::error::timed_out);
    return false;
  }
  if (way.waiting.empty() && try_finish(op, buffers)) {
    return !ending();
  }
  auto& entry = way.pool.take();
  entry.op = &op;
  entry.buffers.assign(buffers.begin(), buffers.end());
  way.waiting.push(entry);
  if (queues().link.completions != nullptr) {
    engine().expect(*queues().link.completions);
  }
  return false;
}

void stream_core::start_some(sized_operation& op, std::span<const asio::mutable_buffer> buffers) {
  if (begin(reads_, op, buffers) && protocol().has_free_buffer()) {
    or_end([this] { serve(); });
  }
}

void stream_core::start_some(sized_operation& op, std::span<const asio::const_buffer> buffers) {
  if (!begin(writes_, op, buffers)) {
    return;
  }
  // A write that comes alone goes at once. Those that follow it gather, up to half the ring.
  if (starts_burst() || 2 * protocol().unsent() >= send_size_) {
    or_end([this] { transmit(); });
  } else {
    look_again();
  }
}

template <class Buffer>
bool stream_core::serve_waiting(direction<Buffer>& way) {
  bool any = false;
  while (!way.waiting.empty()) {
    const auto& first = way.waiting.front();
    if (!try_finish(*first.op,
                    std::span<const Buffer>(first.buffers.data(), first.buffers.size()))) {
      break;
    }
    way.pool.give_back(way.waiting.pop());
    any = true;
  }
  return any;
}

[[gnu::flatten, gnu::noinline]] void stream_core::serve() {
  serve_waiting(reads_);
  release_finished();
  serve_waiting(writes_);
  do {
    transmit();
  } while (serve_waiting(writes_));
}

template <class Buffer>
void stream_core::fail_waiting(direction<Buffer>& way, const error_code& cause) {
  while (!way.waiting.empty()) {
    auto& entry = way.waiting.pop();
    engine().complete(*entry.op, cause);
    way.pool.give_back(entry);
  }
}

template <class Buffer>
bool stream_core::cancel_waiting(direction<Buffer>& way, operation& op) {
  auto* const entry = way.waiting.find(op);
  if (entry != nullptr) {
    way.waiting.erase(*entry);
    engine().complete(op, asio::error::operation_aborted);
    way.pool.give_back(*entry);
  }
  return entry != nullptr;
}

void stream_core::cancel_transfer(operation& op) {
  if (!cancel_waiting(reads_, op)) {
    cancel_waiting(writes_, op);
  }
}

bool stream_core::cancel_transfers() {
  fail_waiting(reads_, asio::error::operation_aborted);
  fail_waiting(writes_, asio::error::operation_aborted);
  return false;
}

void stream_core::stop_input() {
  cancel_transfers();
  protocol().drop_input();
  if (ending()) {
    incoming_ = {};
  }
}

void stream_core::on_ended() {
  serve_waiting(reads_);
  serve_waiting(writes_);
  outgoing_ = {};
  if (protocol().readable() == 0) {
    incoming_ = {};
  }
}

void stream_core::shut_down_stream(stream::shutdown_type what) {
  if (!is_usable()) {
    refuse_unusable("shut down");
  }
  if (ending() && ending() != asio::error::eof) {
    fail(asio::error::not_connected, "shut down");
  }
  if (what != stream::shutdown_send) {
    protocol().drop_input();
  }
  if (what != stream::shutdown_receive) {
    protocol().shut_down_output();
  }
  if (!ending()) {
    or_end([this] { serve(); });
    look_again();
  }
}

bool stream_core::is_read_to_end() const noexcept {
  return is_usable() && protocol().readable() == 0 && protocol().input_has_ended();
}

std::size_t stream_core::available() {
  if (!is_usable()) {
    refuse_unusable("ask what is available");
  }
  poll_now();
  return protocol().readable();
}

template <class Buffer>
void stream_core::set_expiry(direction<Buffer>& way,
                             std::optional<deadline::clock::duration> limit) {
  if (!way.waiting.empty()) {
    return;
  }
  way.expiry.cancel();
  way.has_expired = limit == deadline::clock::duration::zero();
  if (limit && !way.has_expired) {
    way.expiry.set(engine(), std::chrono::ceil<std::chrono::milliseconds>(*limit), [this, &way] {
      way.has_expired = true;
      fail_waiting(way, asio::error::timed_out);
      if (is_connecting()) {
        fail_handshake({asio::error::timed_out, "connect", {}, "the expiry has passed"});
      }
    });
  }
}

void stream_core::set_expiry(std::optional<deadline::clock::duration> limit) {
  if (!is_connecting()) {
    set_expiry(reads_, limit);
    set_expiry(writes_, limit);
  }
}

}  // namespace rdmasio::detail
