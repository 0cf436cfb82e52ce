#include "stream/stream_core.hpp"

#include <sys/socket.h>

#include "core/blocking_operation.hpp"

namespace rdmasio::detail {
namespace {

/// Throws for flags that would change what a transfer does, other than `message_peek` of a read.
/// Asio itself waits in spite of `MSG_DONTWAIT`.
void check_flags(stream::message_flags flags, stream::wait_type direction) {
  const int allowed = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE | MSG_EOR |
                      (direction == stream::wait_read ? MSG_PEEK : 0);
  if ((flags & ~allowed) != 0) [[unlikely]] {
    fail(asio::error::operation_not_supported, direction == stream::wait_read ? "read" : "write",
         {}, fmt::format("a stream has nothing like the message flags {:#x}", flags & ~allowed));
  }
}

}  // namespace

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
      writes_(engine_),
      request_pool_(engine_.service<node_pool<pending_request>>()) {}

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
    is_read_to_end_ = true;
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

bool stream_core::try_peek(sized_operation& op, std::span<const asio::mutable_buffer> buffers) {
  if (protocol().readable() == 0) {
    return try_finish(op, buffers);
  }
  op.results = {protocol().peek(buffers)};
  engine_.complete(op);
  return true;
}

template <class Buffer>
bool stream_core::may_begin(const direction<Buffer>& way, sized_operation& op, bool is_empty) {
  if (is_empty) [[unlikely]] {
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
  return true;
}

template <class Buffer, std::size_t Count>
bool stream_core::begin(direction<Buffer>& way, sized_operation& op,
                        std::span<const Buffer, Count> buffers) {
  if (!may_begin(way, op, buffers.empty())) [[unlikely]] {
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
                       std::span<const Buffer, Count> buffers, bool peeks) {
  auto& entry = way.pool.take();
  entry.op = &op;
  entry.peeks = peeks;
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

inline bool stream_core::try_send_alone(sized_operation& op, asio::const_buffer bytes) {
  if (!socket_.is_usable() || !socket_.can_send() || !writes_.waiting.empty() ||
      writes_.has_expired || !protocol().accepts_writes() || !link_.can_send_alone(bytes.size())) {
    return false;
  }
  op.results = {bytes.size()};
  engine_.complete(op);
  socket_.post_or_abort([&] { link_.send_alone(bytes); });
  return true;
}

template <std::size_t Count>
void stream_core::start_some(sized_operation& op,
                             std::span<const asio::const_buffer, Count> buffers) {
  // A write that comes alone goes at once. Those that follow it gather.
  const bool is_alone = socket_.starts_burst();
  if constexpr (Count == 1) {
    if (is_alone && try_send_alone(op, buffers.front())) {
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
void stream_core::start(sized_operation& op, std::span<const Buffer> buffers,
                        stream::message_flags flags) {
  engine_.start(op, socket_, [&] {
    check_flags(flags, wait_type_for<Buffer>);
    if ((flags & MSG_PEEK) == 0) {
      start_some(op, buffers);
    } else if constexpr (std::is_same_v<Buffer, asio::mutable_buffer>) {
      if (may_begin(reads_, op, buffers.empty()) &&
          !(reads_.waiting.empty() && try_peek(op, buffers))) {
        wait(reads_, op, buffers, true);
      }
    }
  });
}

template void stream_core::start(sized_operation&, std::span<const asio::mutable_buffer>,
                                 stream::message_flags);
template void stream_core::start(sized_operation&, std::span<const asio::const_buffer>,
                                 stream::message_flags);

// ---- Blocking calls and waits ----

bool stream_core::is_ready(stream::wait_type what) const noexcept {
  const error_code& ending = socket_.ending();
  switch (what) {
    case stream::wait_read:
      return ending || protocol().readable() != 0 || protocol().input_has_ended();
    case stream::wait_write:
      return ending || !protocol().accepts_writes() || protocol().writable() != 0;
    default:
      return (ending && ending != asio::error::eof) ||
             (protocol().is_shut_down() && (ending || protocol().input_has_ended()));
  }
}

/// The caller of a blocking transfer is waiting, so any thread may touch its buffers.
bool stream_core::try_finish(operation& op, const request& wanted) {
  if (!wanted.only_waits) {
    auto& sized = static_cast<sized_operation&>(op);
    if (wanted.what == stream::wait_write) {
      return try_finish(sized, wanted.from);
    }
    return (wanted.flags & MSG_PEEK) != 0 ? try_peek(sized, wanted.into)
                                          : try_finish(sized, wanted.into);
  }
  if (!is_ready(wanted.what)) {
    if (wanted.what == stream::wait_write) {
      link_.note_full();
    }
    return false;
  }
  engine_.complete(op);
  return true;
}

void stream_core::begin_request(operation& op, const request& wanted) {
  check_flags(wanted.flags, wanted.what);
  if (!wanted.only_waits && wanted.into.empty() && wanted.from.empty() && socket_.is_open()) {
    engine_.complete(op);
    return;
  }
  if (!socket_.is_usable()) [[unlikely]] {
    const char* const transfer = wanted.what == stream::wait_read ? "read" : "write";
    socket_.refuse_unusable(wanted.only_waits ? "wait" : transfer);
  }
  if (wanted.from.size() == 1 &&
      try_send_alone(static_cast<sized_operation&>(op), wanted.from.front())) {
    return;
  }
  if (!try_finish(op, wanted)) {
    pending_request& entry = request_pool_.take();
    entry.op = &op;
    entry.wanted = wanted;
    requests_.push(entry);
  } else if (!wanted.from.empty() && !socket_.ending()) {
    send_blocking_write();
  } else if (!socket_.ending() && protocol().has_free_buffer()) {
    socket_.or_abort([this] { serve(); });
  }
}

/// A thread that only writes may be the only one to poll, which frees the send queue.
void stream_core::send_blocking_write() {
  socket_.or_abort([this] { transmit(); });
  if (!socket_.ending() && protocol().unsent() != 0) {
    socket_.poll_now();
  }
}

void stream_core::start_wait(operation& op, stream::wait_type what) {
  engine_.start(op, socket_, [&] {
    begin_request(op, {.what = what, .only_waits = true});
    socket_.queues().expect_message();
  });
}

std::size_t stream_core::block(const request& wanted, error_code* ec) {
  using duration = blocking_wait<>::duration;
  blocking_wait<std::size_t> call;
  const auto begin = [&] {
    // A program that peeks until enough has come never has to wait, and so would never poll.
    if ((wanted.flags & MSG_PEEK) != 0) [[unlikely]] {
      engine_.drive();
    }
    engine_.run_in_background([&] { begin_request(call, wanted); });
  };
  call.run(engine_, socket_, begin,
           socket_.settings().is_non_blocking ? duration::zero() : duration::max(),
           [&] { end_request(*requests_.find(call), asio::error::would_block); });
  call.report(ec);
  return std::get<0>(call.results);
}

/// Returns whether any has completed.
bool stream_core::serve_requests() {
  bool any = false;
  requests_.for_each([&](pending_request& entry) {
    if (try_finish(*entry.op, entry.wanted)) {
      requests_.erase(entry);
      request_pool_.give_back(entry);
      any = true;
    }
  });
  return any;
}

void stream_core::end_request(pending_request& entry, const error_code& outcome) {
  requests_.erase(entry);
  engine_.complete(*entry.op, outcome);
  request_pool_.give_back(entry);
}

void stream_core::abort_requests(bool blocking_too) {
  requests_.for_each([&](pending_request& entry) {
    if (blocking_too || !entry.op->is_blocking) {
      end_request(entry, asio::error::operation_aborted);
    }
  });
}

// ---- Serving what waits ----

template <class Buffer>
bool stream_core::serve_waiting(direction<Buffer>& way) {
  bool any = false;
  while (!way.waiting.empty()) {
    if (engine_.is_in_background()) [[unlikely]] {
      socket_.serve_in_context();
      break;
    }
    const auto& first = way.waiting.front();
    const std::span<const Buffer> buffers(first.buffers.data(), first.buffers.size());
    bool is_finished = false;
    if constexpr (std::is_same_v<Buffer, asio::mutable_buffer>) {
      is_finished = first.peeks ? try_peek(*first.op, buffers) : try_finish(*first.op, buffers);
    } else {
      is_finished = try_finish(*first.op, buffers);
    }
    if (!is_finished) {
      break;
    }
    way.pool.give_back(way.waiting.pop());
    any = true;
  }
  return any;
}

[[gnu::flatten, gnu::noinline]] void stream_core::serve() {
  serve_waiting(reads_);
  requests_.empty() ? serve_sending_if_due() : serve_with_requests();
}

/// Sending makes room for a write, and what a request reads or writes gives more to send.
[[gnu::noinline]] void stream_core::serve_with_requests() {
  do {
    serve_sending_if_due();
  } while (serve_requests());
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
  if (pending_request* const entry = requests_.find(op)) {
    end_request(*entry, asio::error::operation_aborted);
  } else if (!cancel_waiting(reads_, op)) {
    cancel_waiting(writes_, op);
  }
}

bool stream_core::cancel_transfers() {
  fail_waiting(reads_, asio::error::operation_aborted);
  fail_waiting(writes_, asio::error::operation_aborted);
  abort_requests(false);
  return false;
}

void stream_core::stop_input() {
  cancel_transfers();
  abort_requests(true);
  protocol().drop_input();
  if (socket_.ending()) {
    link_.release_rings();
  }
}

void stream_core::on_ended() {
  serve_waiting(reads_);
  serve_waiting(writes_);
  serve_requests();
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
  } else {
    serve_requests();
  }
}

std::size_t stream_core::available() {
  if (!socket_.is_usable()) {
    socket_.refuse_unusable("ask what is available");
  }
  socket_.poll_now();
  return protocol().readable();
}

template <class Buffer>
void stream_core::set_expiry(direction<Buffer>& way) {
  if (!way.waiting.empty()) {
    return;
  }
  way.expiry.cancel();
  const auto left = expiry_ ? *expiry_ - deadline::clock::now() : deadline::clock::duration::max();
  way.has_expired = left.count() <= 0;
  if (expiry_ && !way.has_expired) {
    way.expiry.set(engine_, std::chrono::ceil<std::chrono::milliseconds>(left), [this, &way] {
      way.has_expired = true;
      fail_waiting(way, asio::error::timed_out);
      if (socket_.is_connecting() && !socket_.is_in_blocking_connect()) {
        socket_.abort({asio::error::timed_out, "connect", {}, "the expiry has passed"});
      }
    });
  }
}

void stream_core::set_expiry(std::optional<deadline::clock::time_point> when) {
  if (!socket_.is_connecting()) {
    expiry_ = when;
    set_expiry(reads_);
    set_expiry(writes_);
  }
}

}  // namespace rdmasio::detail
