#include "transport/socket_core.hpp"

#include <algorithm>
#include <utility>

#include "cm/local_addresses.hpp"
#include "core/log.hpp"

namespace rdmasio::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto first_greeting_pause = 10ms;
constexpr auto longest_greeting_pause = 1000ms;

/// An rsocket client sends nothing until its application does, so its server cannot wait for that.
constexpr auto rsocket_client_wait = 100ms;

/// How long the end of a context waits for a close that no data depends on.
constexpr auto bare_close_limit = 250ms;

connection_options with_socket_settings(connection_options options,
                                        const socket_timeouts& timeouts) {
  options.parameters.not_ready_retries = 7;  // Without limit.
  options.timeouts = {timeouts.handshake, timeouts.close};
  return options;
}

}  // namespace

void check_socket_options(const socket_timeouts& timeouts,
                          const connection_parameters& parameters) {
  check_parameters(parameters);
  if (timeouts.handshake <= 0ms || timeouts.close <= 0ms || timeouts.keepalive < 0ms) {
    fail(error::invalid_option, "check the timeouts", {},
         "handshake and close must be above zero, and keepalive not below");
  }
}

socket_core::socket_core(io_engine& engine, const handshake_codec& codec,
                         const socket_timeouts& timeouts, const connection_options& options,
                         connector::domain_choice domain)
    : counted_core(engine),
      codec_(codec),
      keepalive_timeout_(timeouts.keepalive != 0ms ? timeouts.keepalive
                                                   : socket_timeouts().keepalive),
      connection_(engine, *this, rc_connection::kind::with_protocol,
                  with_socket_settings(options, timeouts), std::move(domain)),
      has_keepalive_(timeouts.keepalive != 0ms) {}

// ---- Queries ----

bool socket_core::is_connected() const noexcept {
  return connection_.is_live() && !connection_.cause().code && !control_->is_ending();
}

diagnostics socket_core::explanation() const {
  diagnostics cause = connection_.cause().code ? connection_.cause() : last_failure();
  if (is_closing_ && ending_ == asio::error::eof && connection_.close_status()) {
    cause.code = connection_.close_status();
  }
  return cause;
}

const connection_info& socket_core::peer_info() const {
  if (control_ == nullptr && !lacks_queues()) {
    refuse_unusable("ask about the connection");
  }
  return connection_.info();
}

void socket_core::add_to(socket_totals& sum) const noexcept {
  connection_.add_to(sum.rdma);
  if (connection_.is_established() && control_ != nullptr) {
    sum.rdma.send_windows += protocol_->window_size(buffer_side::send);
    sum.rdma.receive_windows += protocol_->window_size(buffer_side::receive);
  }
}

void socket_core::refuse_unusable(std::string_view step) const {
  if (lacks_queues()) {
    fail(asio::error::not_connected, step, {},
         "locked memory is short, so its queues are made by async_accept");
  }
  fail(is_open() ? asio::error::not_connected : asio::error::bad_descriptor, step, {},
       is_open() ? "" : "it is closed");
}

// ---- The handshake ----

void socket_core::connect(operation& op, const endpoint& server, asio::const_buffer data) {
  if (!op.is_blocking) {
    protocol_->check_connect(server);
  }
  connection_.process_events();
  if (const state now = connection_.current(); now != state::closed) {
    const std::string step = "connect to " + server.to_string();
    if (now == state::request_lost || now == state::requested || lacks_queues()) {
      fail(error::wrong_state, step, {}, "this is a server's side; call async_accept");
    }
    fail(is_connecting() || is_closing_ ? asio::error::already_started
                                        : asio::error::already_connected,
         step);
  }
  rejection_ = {};
  connection_.connect(op, without_wildcard(server), data);
}

void socket_core::adopt(std::unique_ptr<managed_id>& request, queue_creation when) {
  // A client must not be able to make this throw, so that is for the accept to report.
  if (diagnostics problem = codec_.reject_if_incompatible(engine(), *request); problem.code) {
    connection_.adopt_rejected(std::move(problem));
  } else if (when == queue_creation::may_wait_for_accept &&
             request->info().traits().commands_sleep) {
    connection_.adopt_without_queues(request);
  } else {
    using policy = rc_connection::if_short_of_memory;
    connection_.adopt(request,
                      when == queue_creation::at_once ? policy::fail : policy::leave_to_accept);
  }
}

void socket_core::take_regions(connection_regions&& regions, const connection_info& info) {
  protocol_->take_regions(std::move(regions));
  if (info.offered) {
    control_ = &protocol_->negotiate(info);  // A server has the peer's hello already.
  }
}

void socket_core::require_request(asio::const_buffer data) {
  connection_.process_events();
  if (connection_.current() == state::request_lost) {
    diagnostics cause = connection_.cause();
    connection_.reset();
    throw diagnosed_error(std::move(cause));
  }
  if (connection_.current() != state::requested && !lacks_queues()) {
    fail(is_connecting() ? error_code(asio::error::already_started) : error::wrong_state, "accept",
         {}, "there is no request that waits for an answer");
  }
  codec_.check_length(connection_.info(), data, &private_data_limits::accept,
                      {"accept", connection_.peer()});
}

void socket_core::accept(operation& op, asio::const_buffer data) {
  if (std::exchange(was_accepted_ahead_, false)) {
    engine().complete(op);
    return;
  }
  require_request(data);
  connection_.accept(&op, data, event::accept);
}

void socket_core::accept_in_background(operation* op) {
  if (std::exchange(was_accepted_ahead_, false)) {
    return;
  }
  require_request({});
  accepts_in_background_ = true;
  connection_.accept(op, {}, event::accept_in_background);
  if (op == nullptr && connection_.current() == state::closed) {
    throw diagnosed_error(last_failure());
  }
  update_work();
}

private_bytes socket_core::private_data(asio::const_buffer of_application, const step_name& step) {
  if (!connection_.info().offered) {
    codec_.check_length(connection_.info(), of_application, &private_data_limits::connect, step);
  }
  return protocol_->hello(of_application);
}

void socket_core::on_established() {
  const connection_info& info = connection_.info();
  const bool is_client = !info.offered;
  if (is_client) {
    if (std::string problem = codec_.validate(info); !problem.empty()) {
      fail(error::protocol_error, "connect to " + connection_.peer().to_string(),
           info.device_name(), std::move(problem));
    }
    control_ = &protocol_->negotiate(info);
  }
  may_speak_ = is_client;
  serve_later();
  if (queues().traits().any_side_speaks_first || (is_client && peer_is_rsocket_)) {
    connection_.raise(event::peer_heard);
  } else if (is_client) {
    greet(first_greeting_pause);
  } else if (peer_is_rsocket_) {
    ping_timer_.set(engine(), rsocket_client_wait, [this] {
      connection_.raise(event::peer_heard);
      serve_later();
    });
  }
  take_arrivals();  // The peer may have sent everything and left, and that event comes next.
}

/// On iWARP the client must send first, and Soft-iWARP may leave that unread until more follows.
void socket_core::greet(std::chrono::milliseconds pause) {
  control_->request_ping();
  serve_later();
  ping_timer_.set(engine(), pause,
                  [this, pause] { greet(std::min(2 * pause, longest_greeting_pause)); });
}

void socket_core::on_open() {
  may_speak_ = true;
  serve_later();
  if (!engine().is_shut_down()) {  // Otherwise the timer may hold the limit that `shut_down` set.
    schedule_keepalive();
  }
}

void socket_core::discard_attempt() {
  queues().discard_messages();
  queues().release_receive_buffers();
  queues().fail_sends(asio::error::operation_aborted, asio::error::operation_aborted);
  control_ = nullptr;
  protocol_->forget();
  resumption_.unlink();
  ping_timer_.cancel();
  keepalive_ = {};
  ending_.clear();
  is_usable_ = may_speak_ = peer_is_rsocket_ = accepts_in_background_ = false;
  has_lost_arrival_ = false;
}

void socket_core::on_handshake_failed(const diagnostics& cause) {
  has_violation_ = false;
  record(cause);
}

// ---- While it is connected ----

void socket_core::run_deferred() {
  or_abort([this] { advance(); });
  if (is_closing_ && !connection_.is_live()) [[unlikely]] {
    if (is_orphan_) {
      destroy();
    } else if (engine().is_shut_down()) {
      close();
    }
  }
}

void socket_core::resumption::run_deferred() {
  socket.connection_.is_over() ? socket.protocol_->serve() : socket.serve_later();
}

void socket_core::take_arrivals() {
  if (has_lost_arrival_) [[unlikely]] {
    return;
  }
  try {
    if (protocol_->take_arrivals()) {
      keepalive_.note_heard();
      if (connection_.current() == state::greeting) [[unlikely]] {
        connection_.raise(event::peer_heard);
      }
    }
  } catch (const std::exception&) {
    has_lost_arrival_ = true;  // Whatever follows it would be delivered after a gap.
    const diagnostics failure = current_failure();
    record(failure);
    has_violation_ = failure.code == error::protocol_error;
    throw;
  }
}

void socket_core::advance() {
  if (connection_.current() < state::greeting || connection_.is_over()) [[unlikely]] {
    return;
  }
  take_arrivals();
  protocol_->serve();
  if (control_->is_ending()) [[unlikely]] {
    advance_close();
  }
}

void socket_core::poll_now() {
  if (connection_.current() >= state::open) {
    queues().poll_now();
    or_abort([this] { advance(); });
  }
}

/// An open socket keeps `run()` alive while it has data to send, and any other until it is over.
void socket_core::update_work() {
  const bool needed =
      connection_.current() == state::open ? protocol_->has_unsent() : connection_.is_live();
  if (needed != holds_work_) [[unlikely]] {
    holds_work_ = needed;
    needed ? engine().hold_work() : engine().release_work();
  }
}

void socket_core::set_keepalive(bool is_on) {
  if (std::exchange(has_keepalive_, is_on) != is_on && connection_.current() == state::open &&
      !engine().is_shut_down()) {
    keepalive_ = {};
    schedule_keepalive();
  }
}

void socket_core::schedule_keepalive() {
  ping_timer_.cancel();
  if (has_keepalive_) {
    ping_timer_.set(engine(), keepalive::tick_for(keepalive_timeout_), [this] {
      or_abort([this] { on_keepalive_tick(); });
      serve_later();
    });
  }
}

void socket_core::on_keepalive_tick() {
  queues().poll_now();
  take_arrivals();
  if (control_->has_sent_close()) {
    return;  // The close timeout takes over.
  }
  // Only an rsocket peer's device answers, and on iWARP it is TCP that will notice a dead host.
  const std::uint64_t finished = queues().finished_sends();
  if (std::exchange(finished_at_last_tick_, finished) != finished && peer_is_rsocket_) {
    keepalive_.note_heard();
  }
  const keepalive::step next = keepalive_.on_tick();
  if (next == keepalive::step::give_up) {
    fail(asio::error::timed_out, "keep the connection to " + connection_.peer().to_string(),
         queues().device_name(),
         fmt::format("the peer was silent for the keepalive timeout, {} ms",
                     keepalive_timeout_.count()));
  }
  if (next == keepalive::step::ping && !peer_is_rsocket_) {
    control_->request_ping();
  } else if (next == keepalive::step::ping && can_send()) {
    protocol_->ping_device();
  }
  schedule_keepalive();
}

// ---- Closing ----

void socket_core::wait_disconnect(operation& op) {
  process_events();
  if (connection_.current() == state::closed) {
    refuse_unusable("wait for a disconnect");
  }
  connection_.wait_for_end(op);
}

void socket_core::close_in_order(operation& op) {
  process_events();
  if (is_unopened()) {
    refuse_unusable("close");
  }
  if (!connection_.is_live() && !connection_.is_over()) {
    close();
    settings_ = {};
    engine().complete(op);
    return;
  }
  connection_.close(&op);
  begin_close();
}

void socket_core::begin_close() {
  is_closing_ = true;
  is_usable_ = false;
  or_abort([this] {
    protocol_->stop_input();
    if (connection_.is_live()) {
      control_->begin_close();
      protocol_->serve();
      advance_close();
    }
  });
  serve_later();
}

void socket_core::advance_close() {
  connection_.raise(event::close);
  // An rsocket peer does not answer a close. Unless a completion shows that ours has arrived, only
  // the peer's disconnect does.
  const bool needs_no_answer =
      !awaits_close_answer_ || (peer_is_rsocket_ && queues().traits().completion_proves_delivery);
  if (control_->is_over() || (control_->has_sent_close() && needs_no_answer) ||
      (peer_is_rsocket_ && control_->peer_has_closed())) {
    connection_.raise(event::close_exchanged);
  }
}

/// The peer's answer to a ping shows whether its application has read anything, which the flow
/// control alone would show only for every half of its buffer.
void socket_core::on_close_tick() {
  if (!control_->has_sent_close() && !peer_is_rsocket_) {
    control_->request_ping();
  }
  serve_later();
}

std::uint64_t socket_core::close_progress() const noexcept {
  // The close may be queued behind one-sided transfers, and no pings follow it.
  const std::uint64_t finished = control_->has_sent_close() ? queues().finished_sends() : 0;
  return protocol_->delivery_progress() + finished;
}

std::optional<protocol_evidence> socket_core::gather_evidence() {
  protocol_evidence evidence{.did_one_sided_work = did_one_sided_work_};
  if (control_ == nullptr) {
    attempt([this] { rejection_ = handshake_codec::unwrap(connection_.info().rejection); });
    evidence.server_is_incompatible = handshake_codec::is_incompatibility(rejection_);
  } else {
    attempt([this] { take_arrivals(); });  // What had completed when the QP was released.
    evidence.peer_has_closed = control_->peer_has_closed();
    evidence.disconnect_means_close =
        control_->has_sent_close() && (peer_is_rsocket_ || !awaits_close_answer_);
    if (peer_is_rsocket_) {
      evidence.peer_has_all = protocol_->has_finished_data();
    } else {
      evidence.peer_has_all =
          evidence.peer_has_closed ? control_->peer_has_all() : !queues().has_unproven_sends();
    }
  }
  evidence.violation = has_violation_ ? &last_failure() : nullptr;
  return evidence;
}

void socket_core::on_ended() {
  ending_ = connection_.cause().code;
  may_speak_ = false;
  ping_timer_.cancel();
  queues().discard_messages();
  protocol_->on_ended();
  serve_later();  // An orphan destroys itself there.
  const error_code& status = connection_.close_status();
  const bool is_expected = !status || status == asio::error::operation_aborted;
  report_end(connection_.cause(), is_expected ? error_code() : status, queues().traffic());
}

void socket_core::abort(diagnostics cause) {
  connection_.abort(std::move(cause));
  update_work();
}

void socket_core::abort_for_cancel() {
  abort(connection_.local_cause(
      asio::error::connection_aborted,
      "it was cancelled while closing, or while the device held its memory"));
}

void socket_core::cancel(operation& op, asio::cancellation_type type) {
  // An acceptor's cancellation must lose no client, and that accept waits only for our own device.
  const bool is_acceptors = accepts_in_background_ && connection_.is_handshake_operation(op);
  if (!is_acceptors && !connection_.cancel(op, type)) {
    protocol_->cancel_transfer(op, type);
    if (op.owner != nullptr && is_terminal(type)) {
      or_abort([this] { protocol_->limit_cancellations(); });
    }
  }
  serve_later();
}

void socket_core::cancel_all() {
  const bool was_closing = connection_.abort_waits();
  if (!is_in_blocking_connect()) {
    connection_.cancel_handshake();
  }
  const bool device_holds_memory = protocol_->cancel_transfers();
  if (was_closing) {
    abort_for_cancel();
  } else if (device_holds_memory) {
    or_abort([this] { protocol_->limit_cancellations(); });
  }
  serve_later();
}

/// Leaves the connection open. Returns whether a transfer stays pending, because the device holds
/// its memory.
bool socket_core::abort_operations() {
  connection_.abort_waits();
  protocol_->stop_input();
  return protocol_->cancel_transfers();
}

/// Aborts every operation, and begins an orderly close that needs no handle. Returns false if the
/// connection is over, or can end at once without a loss. If it waits, it releases the lock.
bool socket_core::close_in_background(bool may_wait) {
  if (!connection_.is_live()) {
    return false;
  }
  // The operations go first, as their buffers may be gone already.
  const bool device_holds_memory = abort_operations();
  process_events();
  if (!connection_.is_live() || (device_holds_memory && !protocol_->has_unconfirmed_writes())) {
    return false;
  }
  if (device_holds_memory || engine().is_shut_down()) {
    // Someone waits for the end, so it comes as soon as the peer's device has everything.
    awaits_close_answer_ = false;
  }
  begin_close();
  // The application may free its own memory as soon as this returns. Halting the QP would make that
  // safe, but lose the writes that have completed.
  while (may_wait && device_holds_memory && connection_.is_live() &&
         protocol_->holds_borrowed_memory()) {
    engine().drive_and_wait();
  }
  return connection_.is_live();
}

bool socket_core::outlive_handle() {
  is_orphan_ = close_in_background();
  return is_orphan_;
}

void socket_core::close() {
  if (control_ != nullptr) {
    protocol_->stop_input();
  }
  protocol_->cancel_transfers();
  connection_.reset();
  settings_.opened_as.reset();
  settings_.linger.reset();
  update_work();
  deferred_task::unlink();
}

bool socket_core::begin_shutdown() {
  if (!connection_.is_live() || is_connecting()) {
    return false;
  }
  abort_operations();
  serve_later();
  return true;
}

void socket_core::shut_down() {
  const bool was_orphan = std::exchange(is_orphan_, false);  // Nothing may destroy it meanwhile.
  // At the exit of the process, another thread may still own this, and destroy it during a wait.
  bool is_still_closing = close_in_background(!engine().is_exiting());
  if (is_still_closing && !protocol_->has_unconfirmed_writes()) {
    // Only the close itself is at stake, which is not worth a long wait for a peer that is gone.
    is_still_closing = !attempt([this] {
                          ping_timer_.set(engine(), bare_close_limit, [this] {
                            abort(connection_.local_cause(asio::error::operation_aborted,
                                                          "its context has ended"));
                          });
                        }).code;
  }
  is_orphan_ = was_orphan;
  if (!is_still_closing) {
    is_orphan_ ? destroy() : close();
  }
}

}  // namespace rdmasio::detail
