#include "stream/stream_core.hpp"

namespace rdmasio::detail {

std::unique_ptr<socket_core> stream_core::make_socket(io_engine& engine,
                                                      const stream_options& options) {
  auto socket = std::make_unique<socket_core>(engine, stream_codec(), options.timeouts,
                                              stream_link::connection_options_for(options),
                                              connector::domain_choice{.is_isolated = true});
  socket->attach(std::make_unique<stream_core>(*socket, options));
  return socket;
}

stream_core::stream_core(socket_core& socket, const stream_options& options)
    : socket_(socket),
      engine_(socket.engine()),
      link_(socket.queues(), socket.task(), options),
      reads_(engine_),
      writes_(engine_) {}

void stream_core::check_connect(const endpoint& server) const {
  if (writes_.has_expired) {
    fail(asio::error::timed_out, "connect to " + server.to_string(), {}, "the expiry has passed");
  }
}

private_bytes stream_core::hello(asio::const_buffer /*application_data*/) const {
  return link_.hello(socket_.id().info());
}

control_protocol& stream_core::negotiate(const connection_info& info) {
  if (!link_.negotiate(info)) {
    socket_.note_rsocket_peer();
  }
  return protocol().control();
}

bool stream_core::has_unsent() const noexcept {
  return protocol().unsent() != 0 || protocol().owes_shutdown();
}

bool stream_core::has_unconfirmed_writes() const noexcept {
  const bool completions_prove_nothing = !socket_.queues().traits().completion_proves_delivery;
  return !link_.has_finished_data() || (completions_prove_nothing && protocol().total_sent() != 0);
}

template <std::size_t Count>
bool stream_core::try_finish(sized_operation& op,
                             std::span<const asio::mutable_buffer, Count> buffers) {
  if (protocol().readable() != 0) {
    std::size_t total = 0;
    for (const asio::mutable_buffer& buffer : buffers) {
      total += protocol().read(buffer);
    }
    op.results = {total};
    engine_.complete(op);
  } else if (protocol().input_has_ended()) {
    engine_.complete(op, asio::error::eof);
  } else if (socket_.ending()) {
    engine_.complete(op, socket_.ending());
  } else {
    return false;
  }
  return true;
}

template <std::size_t Count>
bool stream_core::try_finish(sized_operation& op,
                             std::span<const asio::const_buffer, Count> buffers) {
  if (socket_.ending() || !protocol().accepts_writes()) {
    engine_.complete(op, socket_.code_for_sends());
    return true;
  }
  std::size_t total = 0;
  for (const asio::const_buffer& buffer : buffers) {
    const std::size_t taken = protocol().write(buffer);
    total += taken;
    if (taken != buffer.size()) {
      break;  // There may be room for more, but only the rest of this buffer can come next.
    }
  }
  if (total != 0) {
    op.results = {total};
    engine_.complete(op);
  } else {
    link_.note_full();
  }
  return total != 0;
}

template <class Buffer, std::size_t Count>
bool stream_core::begin(direction<Buffer>& way, sized_operation& op,
                        std::span<const Buffer, Count> buffers) {
  if (buffers.empty()) [[unlikely]] {
    engine_.complete(op);
    return false;
  }
  if (!socket_.is_usable()) [[unlikely]] {
    socket_.refuse_unusable(std::is_same_v<Buffer, asio::const_buffer> ? "write" : "read");
  }
  if (way.has_expired) [[unlikely]] {
    engine_.complete(op, asio::error::timed_out);
    return false;
  }
  if (way.waiting.empty() && try_finish(op, buffers)) {
    return !socket_.ending();
  }
  wait(way, op, buffers);
  return false;
}

template <class Buffer, std::size_t Count>
void stream_core::wait(direction<Buffer>& way, sized_operation& op,
                       std::span<const Buffer, Count> buffers) {
  auto& entry = way.pool.take();
  entry.op = &op;
  entry.buffers.clear();
  std::ranges::copy(buffers, std::back_inserter(entry.buffers));
  way.waiting.push(entry);
  socket_.queues().expect_message();
}

template <std::size_t Count>
void stream_core::start_some(sized_operation& op,
                             std::span<const asio::mutable_buffer, Count> buffers) {
  if (begin(reads_, op, buffers) && protocol().has_free_buffer()) {
    socket_.or_abort([this] { serve(); });
  }
}

bool stream_core::can_send_alone(std::size_t size) const noexcept {
  return socket_.is_usable() && socket_.can_send() && writes_.waiting.empty() &&
         !writes_.has_expired && protocol().accepts_writes() && link_.can_send_alone(size);
}

template <std::size_t Count>
void stream_core::start_some(sized_operation& op,
                             std::span<const asio::const_buffer, Count> buffers) {
  // A write that comes alone goes at once. Those that follow it gather.
  const bool is_alone = socket_.starts_burst();
  if constexpr (Count == 1) {
    if (is_alone && can_send_alone(buffers.front().size())) {
      op.results = {buffers.front().size()};
      engine_.complete(op);
      socket_.post_or_abort([&] { link_.send_alone(buffers.front()); });
      return;
    }
  }
  if (!begin(writes_, op, buffers)) {
    return;
  }
  if (is_alone || protocol().unsent() >= link_.batch_size()) {
    socket_.or_abort([this] { transmit(); });
  } else {
    socket_.serve_later();
  }
}

[[gnu::flatten]] void stream_core::start(sized_operation& op, asio::mutable_buffer buffer) {
  engine_.start(op, socket_,
                [&] { start_some(op, std::span<const asio::mutable_buffer, 1>(&buffer, 1)); });
}

[[gnu::flatten]] void stream_core::start(sized_operation& op, asio::const_buffer buffer) {
  engine_.start(op, socket_,
                [&] { start_some(op, std::span<const asio::const_buffer, 1>(&buffer, 1)); });
}

[[gnu::noinline]] void stream_core::start(sized_operation& op,
                                          std::span<const asio::mutable_buffer> buffers) {
  engine_.start(op, socket_, [&] { start_some(op, buffers); });
}

[[gnu::noinline]] void stream_core::start(sized_operation& op,
                                          std::span<const asio::const_buffer> buffers) {
  engine_.start(op, socket_, [&] { start_some(op, buffers); });
}

template <class Buffer>
bool stream_core::serve_waiting(direction<Buffer>& way) {
  bool any = false;
  while (!way.waiting.empty()) {
    if (engine_.is_in_background()) [[unlikely]] {
      socket_.serve_in_context();
      break;
    }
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
  if (!writes_.waiting.empty() || !link_.is_at_rest()) {
    serve_sending();
  }
}

[[gnu::flatten, gnu::noinline]] void stream_core::serve_sending() {
  link_.release_finished();
  link_.resize();
  serve_waiting(writes_);
  do {
    transmit();
  } while (serve_waiting(writes_));
}

template <class Buffer>
void stream_core::fail_waiting(direction<Buffer>& way, const error_code& cause) {
  while (!way.waiting.empty()) {
    auto& entry = way.waiting.pop();
    engine_.complete(*entry.op, cause);
    way.pool.give_back(entry);
  }
}

template <class Buffer>
bool stream_core::cancel_waiting(direction<Buffer>& way, operation& op) {
  auto* const entry = way.waiting.find(op);
  if (entry != nullptr) {
    way.waiting.erase(*entry);
    engine_.complete(op, asio::error::operation_aborted);
    way.pool.give_back(*entry);
  }
  return entry != nullptr;
}

void stream_core::cancel_transfer(operation& op, asio::cancellation_type /*type*/) {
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
  if (socket_.ending()) {
    link_.release_rings();
  }
}

void stream_core::on_ended() {
  serve_waiting(reads_);
  serve_waiting(writes_);
  link_.release_rings();
}

void stream_core::shut_down(stream::shutdown_type what) {
  if (!socket_.is_usable()) {
    socket_.refuse_unusable("shut down");
  }
  if (socket_.ending() && socket_.ending() != asio::error::eof) {
    fail(asio::error::not_connected, "shut down");
  }
  if (what != stream::shutdown_send) {
    protocol().drop_input();
  }
  if (what != stream::shutdown_receive) {
    protocol().shut_down_output();
  }
  if (!socket_.ending()) {
    socket_.or_abort([this] { serve(); });
    socket_.serve_later();
  }
}

bool stream_core::is_read_to_end() const noexcept {
  return socket_.is_usable() && protocol().readable() == 0 && protocol().input_has_ended();
}

std::size_t stream_core::available() {
  if (!socket_.is_usable()) {
    socket_.refuse_unusable("ask what is available");
  }
  socket_.poll_now();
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
    way.expiry.set(engine_, std::chrono::ceil<std::chrono::milliseconds>(*limit), [this, &way] {
      way.has_expired = true;
      fail_waiting(way, asio::error::timed_out);
      if (socket_.is_connecting()) {
        socket_.abort({asio::error::timed_out, "connect", {}, "the expiry has passed"});
      }
    });
  }
}

void stream_core::set_expiry(std::optional<deadline::clock::duration> limit) {
  if (!socket_.is_connecting()) {
    set_expiry(reads_, limit);
    set_expiry(writes_, limit);
  }
}

}  // namespace rdmasio::detail
