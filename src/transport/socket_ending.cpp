#include <algorithm>
#include <thread>
#include <utility>

#include "core/log.hpp"
#include "transport/socket_core.hpp"

namespace rdmasio::detail {
namespace {

using namespace std::chrono_literals;
using wire_phase = connection_core::phase;

/// A part of a loop: how long its shutdown waits, in all, for sockets that were closing.
struct last_call {
  deadline::clock::time_point ends = deadline::clock::now() + 250ms;
};

/// The connection below cannot tell a crash from a close, and knows nothing of the protocol.
diagnostics as_fault(diagnostics cause) {
  if (cause.code == asio::error::eof || cause.code == asio::error::broken_pipe ||
      cause.code == asio::error::not_connected) {
    cause.code = asio::error::connection_reset;
    cause.detail = "the peer went away without closing";
  } else if (cause.code == error::message_too_long) {
    cause.code = error::protocol_error;
  }
  return cause;
}

/// A process that is killed loses its memory a moment before its connections.
diagnostics without_refusal(diagnostics cause) {
  if (cause.code == error::remote_access_denied || cause.code == error::remote_operation_failed) {
    cause.code = asio::error::connection_reset;
    cause.detail = "the peer's device refused memory that it had offered, as when a process dies";
  }
  return cause;
}

}  // namespace

bool socket_core::is_live() const noexcept {
  return phase_ == phase::open ||
         (phase_ > phase::requested && phase_ < phase::open && handshake_ == nullptr);
}

bool socket_core::is_connected() const noexcept {
  return is_live() && !control_->is_ending() && connection_.current_phase() < wire_phase::ending;
}

error_code socket_core::code_for_sends() const noexcept {
  return !ending_.code || ending_.code == asio::error::eof ? asio::error::broken_pipe
                                                           : ending_.code;
}

diagnostics socket_core::explanation() const {
  if (is_closing_ && ending_.code == asio::error::eof && close_status_) {
    return describe(close_status_, "close the connection to", ending_.detail);
  }
  return ending_.code ? ending_ : last_failure();
}

void socket_core::refuse_unusable(std::string_view step) const {
  fail(is_open() ? asio::error::not_connected : asio::error::bad_descriptor, step, {},
       is_open() ? "" : "it is closed");
}

void socket_core::run_deferred() {
  or_end([this] { advance(); });
  if (is_orphan_ && !is_live()) {
    destroy();
  }
}

void socket_core::advance() {
  if (phase_ != phase::open) [[unlikely]] {
    if (phase_ == phase::resolving || phase_ == phase::shaking_hands) {
      advance_handshake();
    }
    if (phase_ != phase::greeting && phase_ != phase::open) {
      return;
    }
  }
  heard_ |= take_arrivals();
  if (phase_ == phase::greeting && heard_) [[unlikely]] {
    become_open();
  }
  serve();
  if (control_->is_ending() || connection_.current_phase() == wire_phase::ended) [[unlikely]] {
    advance_ending();
  }
}

void socket_core::poll_now() {
  if (phase_ == phase::open) {
    queues().poll_now();
    or_end([this] { advance(); });
  }
}

void socket_core::update_work() {
  const bool needed = phase_ == phase::open ? close_limit_.is_set() || has_unsent() : is_live();
  if (needed != holds_work_) [[unlikely]] {
    holds_work_ = needed;
    needed ? engine().hold_work() : engine().release_work();
  }
}

void socket_core::wait_disconnect(operation& op) {
  if (phase_ == phase::idle) {
    refuse_unusable("wait for a disconnect");
  }
  if (phase_ == phase::ended) {
    engine().complete(op, ending_.code == asio::error::eof ? error_code() : ending_.code);
  } else {
    end_waits_.push(op);
  }
}

void socket_core::close_in_order(operation& op) {
  if (phase_ == phase::idle) {
    refuse_unusable("close");
  }
  if (phase_ == phase::ended) {
    begin_close();
    engine().complete(op, close_status_);
  } else if (is_live()) {
    closes_.push(op);
    begin_close();
  } else {
    fail_handshake({asio::error::operation_aborted});
    engine().complete(op);
  }
}

void socket_core::begin_close() {
  is_closing_ = true;
  is_usable_ = false;
  stop_input();
  if (phase_ != phase::ended) {
    control_->begin_close();
    or_end([this] {
      serve();
      advance_ending();
    });
    look_again();
  }
}

bool socket_core::has_ended_in_order(const error_code& below) const noexcept {
  return control_->peer_has_closed() ||
         (peer_is_rsocket_ && control_->has_sent_close() && below == asio::error::eof);
}

void socket_core::advance_ending() {
  if (connection_.current_phase() == wire_phase::ended) {
    end(connection_.explanation());
    return;
  }
  if (!close_limit_.is_set()) {
    close_limit_.set(engine(), timeouts_.close, [this] {
      end(describe(error::undelivered, "close the connection to",
                   fmt::format("the peer did not confirm within the close timeout, {} ms",
                               timeouts_.close.count())));
    });
  }
  // Unless a completion shows that our last word has arrived, only a stock peer's disconnect does.
  const bool rsocket_is_done =
      control_->peer_has_closed() ||
      (control_->has_sent_close() && queues().link.traits->completion_proves_delivery);
  if (peer_is_rsocket_ ? rsocket_is_done : control_->is_over()) {
    connection_.begin_disconnect();
  }
}

void socket_core::end(diagnostics cause) {
  if (cause.device.empty()) {
    cause.device = connection_.id().info().device_name();
  }
  if (is_live()) {
    finish(std::move(cause));
  } else if (phase_ != phase::ended) {
    fail_handshake(as_fault(std::move(cause)));
  }
}

void socket_core::finish(diagnostics cause) {
  if (connection_.current_phase() >= wire_phase::connected) {
    connection_.end(cause);
    if (cause.code != error::protocol_error) {
      attempt([this] { take_arrivals(); });  // What had completed when the queue pair went.
    }
  } else {
    connection_.drop_handshake();
  }
  if (cause.code != error::protocol_error && has_ended_in_order(cause.code)) {
    const bool has_all = peer_is_rsocket_ ? has_finished_data() : control_->peer_has_all();
    close_status_ = has_all ? error_code() : error::undelivered;
    cause = describe(asio::error::eof, "keep the connection to",
                     has_all ? "it was closed" : "the peer closed before it had taken everything");
  } else {
    cause = as_fault(had_one_sided_work_ ? std::move(cause) : without_refusal(std::move(cause)));
    close_status_ = cause.code;
  }
  ending_ = std::move(cause);
  phase_ = phase::ended;
  may_speak_ = false;
  handshake_limit_.cancel();
  close_limit_.cancel();
  prompt_.cancel();

  on_ended();
  engine().complete_all(end_waits_, ending_.code == asio::error::eof ? error_code() : ending_.code);
  engine().complete_all(closes_, close_status_);
  const bool is_expected = !close_status_ || close_status_ == asio::error::operation_aborted;
  log(engine(), is_expected ? log_level::info : log_level::warning, "{}", ending_);
  update_work();
  look_again();  // An orphan destroys itself there.
}

void socket_core::abort(std::string why) {
  end(describe(asio::error::connection_aborted, "end the connection to", std::move(why)));
}

void socket_core::cancel(operation& op, asio::cancellation_type type) {
  if (engine().abort_if_in(end_waits_, op)) {
    return;
  }
  if (&op == handshake_) {
    // An acceptor's cancellation must lose no client, and this waits for nothing but our device.
    if (is_terminal(type) && !accepts_in_background_) {
      fail_handshake({asio::error::operation_aborted});
    }
  } else if (closes_.find(op) != nullptr) {
    if (is_terminal(type)) {
      engine().abort_if_in(closes_, op);
      abort("closing was cancelled");
    }
  } else if (cancel_transfer(op); op.owner != nullptr && is_terminal(type)) {
    op.outcome = asio::error::operation_aborted;
    abort("an operation was cancelled while the device held its memory");
  }
  look_again();
}

void socket_core::cancel_all() {
  engine().complete_all(end_waits_, asio::error::operation_aborted);
  if (handshake_ != nullptr) {
    fail_handshake({asio::error::operation_aborted});
  }
  const bool was_closing = !closes_.empty();
  engine().complete_all(closes_, asio::error::operation_aborted);
  if (cancel_transfers() || was_closing) {
    abort("it was cancelled while closing, or while the device held its memory");
  }
  look_again();
}

bool socket_core::outlive_handle() {
  if (engine().is_shut_down() || !is_live()) {
    return false;
  }
  engine().complete_all(end_waits_, asio::error::operation_aborted);
  engine().complete_all(closes_, asio::error::operation_aborted);
  if (cancel_transfers()) {
    log(engine(), log_level::warning,
        "closed the connection to {} while the device held an operation's memory; what was sent "
        "before may be lost",
        peer_.to_string());
    return false;
  }
  is_orphan_ = true;
  begin_close();
  look_again();
  return true;
}

void socket_core::close() {
  const error_code aborted = asio::error::operation_aborted;
  engine().complete_all(end_waits_, aborted);
  engine().complete_all(closes_, aborted);
  cancel_transfers();
  if (is_live()) {
    finish(describe(aborted, "end the connection to", "it was aborted"));
  }
  fail_handshake({aborted});
  deferred_task::unlink();
}

void socket_core::shut_down() {
  if (!is_orphan_) {
    close();
    return;
  }
  attempt([this] { final_flush(); });
  if (is_live() && !control_->has_sent_close()) {
    log(engine(), log_level::warning, "the context ended before {} had been sent everything",
        peer_.to_string());
  }
  destroy();
}

/// A program that closes a socket and returns from `main` gives it no further turn of the loop.
void socket_core::final_flush() {
  const deadline::clock::time_point ends = engine().service<last_call>().ends;
  while (phase_ == phase::open && connection_.is_connected() && deadline::clock::now() < ends) {
    take_arrivals();
    serve();
    if (control_->has_sent_close()) {
      connection_.begin_disconnect();
    }
    queues().sends.post_waiting();
    connection_.poll_now();
    if (connection_.is_connected()) {
      std::this_thread::sleep_for(100us);
    }
  }
}

}  // namespace rdmasio::detail
