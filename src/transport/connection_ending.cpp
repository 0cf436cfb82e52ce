#include <algorithm>
#include <utility>

#include "core/log.hpp"
#include "transport/connection_core.hpp"

namespace rdmasio::detail {
namespace {

/// A queue pair in the error state flushes at once. This bounds a device that does not.
constexpr std::chrono::seconds settling_limit{1};

bool is_device_fault(const error_code& code) {
  return code == error::device_removed || code == error::device_failure;
}

/// Whether a request's failure is the reason for `ending`. A timeout is instead its result.
bool explains(const error_code& failure, const error_code& ending) {
  return failure && failure != asio::error::timed_out &&
         (ending == asio::error::eof || ending == asio::error::connection_reset);
}

}  // namespace

diagnostics connection_core::local_cause(error_code code, std::string detail) const {
  return {code, "end the connection to " + id_->info().addresses.remote.to_string(),
          std::string(queues_.link.device_name()), std::move(detail)};
}

error_code connection_core::code_for_transfers() const {
  return !cause_.code || cause_.code == asio::error::eof ? asio::error::broken_pipe : cause_.code;
}

void connection_core::refuse_transfer(std::string_view step) {
  if (phase_ == phase::ending && may_be_removal()) {
    run_deferred();  // Finds out, so that the refusal names the cause.
  }
  refuse(step, code_for_transfers());
}

error_code connection_core::close_status() const {
  if (cause_.code != asio::error::eof) {
    return cause_.code;
  }
  return queues_.sends.has_unfinished() ? error::undelivered : error_code();
}

void connection_core::flush(operation& op) {
  if (phase_ < phase::connected) {
    refuse("flush", {});
  }
  if (phase_ == phase::ended) {
    engine().complete(op, queues_.sends.has_unfinished() ? close_status() : error_code());
  } else {
    queues_.sends.flush(&op);
  }
}

void connection_core::wait_disconnect(operation& op) {
  if (phase_ == phase::closed) {
    refuse("wait for a disconnect", {});
  }
  if (phase_ == phase::ended) {
    engine().complete(op, cause_.code == asio::error::eof ? error_code() : cause_.code);
  } else {
    end_waits_.push(op);
  }
}

void connection_core::begin_disconnect() {
  if (phase_ != phase::connected) {
    return;
  }
  limit_.set(engine(), options_.timeouts.disconnect, [this] { on_disconnect_overdue(); });
  send_queue& sends = queues_.sends;
  sends.flush(nullptr);
  // A finished send may be only in TCP's buffer, which a close can lose. The answer to a read shows
  // that it has arrived.
  if (!queues_.link.traits->completion_proves_delivery && queues_.link.limits.reads &&
      sends.has_posted()) {
    sends.post_delivery_read();
  }
  if (phase_ == phase::connected) {
    phase_ = phase::draining;
    sends.report_when_settled();
  }
}

void connection_core::poll_now() {
  queues_.poll_now();
  id_->poll_now();
}

void connection_core::disconnect(operation& op) {
  if (phase_ < phase::connected) {
    refuse("disconnect", {});
  }
  begin_disconnect();
  const bool is_first = disconnects_.empty();
  disconnects_.push(op);
  if (phase_ == phase::ended && is_first) {
    report_close_status();
  }
}

void connection_core::on_later_event(const received_event& /*event*/, const diagnostics& ending) {
  if (!ending.code) {
    return;
  }
  if (phase_ >= phase::connected) {
    queues_.poll_now();  // A failed completion came first, and names the cause better.
    begin_ending(ending);
  } else if (ending.code == asio::error::eof) {
    fail_handshake(
        {asio::error::connection_reset, handshake_step_.text(), ending.device, ending.detail});
  } else {
    fail_handshake(ending);
  }
}

void connection_core::on_fault(const diagnostics& cause) {
  if (phase_ >= phase::connected) {
    begin_ending(cause);
  } else if (!early_fault_.code) {
    early_fault_ = cause;
    engine().defer(*this);
  }
}

void connection_core::on_sends_settled() {
  if (phase_ == phase::draining) {
    begin_ending(local_cause(asio::error::eof, "this side disconnected"));
  }
  settling_.cancel();
  engine().defer(*this);
}

void connection_core::on_first_contact() {
  peer_spoke_ = true;
  wakeup_probe_.cancel();
  id_->notify();
}

void connection_core::begin_ending(diagnostics cause) {
  if (phase_ < phase::ending) {
    phase_ = phase::ending;
    cause_ = std::move(cause);
    queues_.sends.stop();
    engine().defer(*this);
  }
}

/// A removal can first show as any failure of a request or a post, here or at a peer on the same
/// device, and on iWARP as a disconnect. So only the causes that the library decides are ruled out.
bool connection_core::may_be_removal() const {
  const error_code& code = cause_.code;
  if (code == asio::error::eof) {
    return code == queues_.link.code_for_flush();
  }
  return code != asio::error::operation_aborted && code != asio::error::connection_aborted &&
         code != error::undelivered && code != error::protocol_error &&
         code != error::device_removed;
}

void connection_core::run_deferred() {
  if (phase_ == phase::ending) {
    if (id_->state() == cm_state::established && may_be_removal()) {
      id_->poll_now();
    }
    if (settle_sends()) {
      finish_ending();
    }
  } else if (phase_ < phase::connected && early_fault_.code &&
             (is_device_fault(early_fault_.code) || phase_ != phase::shaking_hands)) {
    // Otherwise the handshake's own event is on its way, and says more than a flush does.
    fail_handshake(early_fault_);
  }
}

/// After a peer's disconnect, finds out whether the sends that asked for no completion arrived.
/// Returns whether there is nothing more to learn.
bool connection_core::settle_sends() {
  queues_.poll_now();
  if (cause_.code != asio::error::eof || !queues_.link.traits->flush_is_exact ||
      !queues_.sends.has_posted_unfinished()) {
    return true;
  }
  if (!std::exchange(probed_, true)) {
    settling_.set(engine(), settling_limit, [this] { engine().defer(*this); });
    queues_.halt();
    queues_.sends.probe_after_error();
    engine().keep_polling(*queues_.link.completions);
  }
  return !settling_.is_set();
}

/// On some iWARP adapters a close waits for the peer, which may be gone, and cannot be cut short.
bool connection_core::ends_with_reset() const noexcept {
  return queues_.link.traits->destroy_may_block && cause_.code != asio::error::eof;
}

/// On iWARP a halt resets the connection, so a disconnect must come before it.
void connection_core::tell_peer_of_ending() {
  const auto disconnect = [this] {
    id_->disconnect([this](const diagnostics& outcome) { on_disconnect_answered(outcome); });
  };
  if (ends_with_reset()) {
    queues_.halt();
  } else if (id_->state() == cm_state::established) {
    if (!attempt(disconnect).code) {
      queues_.note_orderly_close();
      return;
    }
    if (queues_.link.traits->destroy_may_block) {
      queues_.halt();  // Closing the id would begin a close that waits for the peer.
    }
  }
  id_->close();
}

void connection_core::finish_ending() {
  // A reset discards the sends that TCP still holds, though they have completed.
  const bool may_discard_sends = ends_with_reset() && queues_.sends.has_posted();
  tell_peer_of_ending();
  queues_.release();
  phase_ = phase::ended;
  deferred_task::unlink();
  wakeup_probe_.cancel();
  settling_.cancel();
  // A garbled receipt also raises an event, which may have come first.
  if (queues_.sends.is_delivery_confirmed() && (cause_.code == asio::error::connection_reset ||
                                                cause_.code == error::remote_access_denied)) {
    cause_ = local_cause(asio::error::eof, "this side disconnected");
  }
  if (explains(queues_.failed_request().code, cause_.code)) {
    cause_ = queues_.failed_request();
  }
  // A peer on the same device may hear of its removal first, and disconnect.
  if ((may_be_removal() || cause_.code == asio::error::eof) &&
      queues_.link.domain->device()->context_or_null() == nullptr) {
    cause_ = local_cause(error::device_removed, {});
  }

  const bool is_orderly = cause_.code == asio::error::eof;
  queues_.sends.fail_all(code_for_transfers(), is_orderly ? error::undelivered : cause_.code);
  queues_.receives.release_buffers();
  queues_.receives.fail_waiting(cause_.code);
  engine().complete_all(end_waits_, is_orderly ? error_code() : cause_.code);
  const bool lost = queues_.sends.has_unfinished() || may_discard_sends;
  const bool is_expected = is_orderly || cause_.code == asio::error::operation_aborted;
  if (queues_.link.watcher == nullptr) {
    log(engine(), is_expected && !lost ? log_level::info : log_level::warning, "{}{}", cause_,
        lost ? "; some transfers were not known to have finished" : "");
  }
  queues_.link.notify_watcher();
  if (close_status() || id_->state() == cm_state::closed) {
    report_close_status();
  }
}

void connection_core::report_close_status() {
  limit_.cancel();
  engine().complete_all(disconnects_, close_status());
}

void connection_core::on_disconnect_answered(const diagnostics& outcome) {
  id_->close();
  if (outcome.code && !disconnects_.empty()) {
    cause_.detail += "; every transfer had finished, but the peer did not answer";
    engine().complete_all(disconnects_, outcome.code);
  }
  report_close_status();
}

void connection_core::on_disconnect_overdue() {
  if (phase_ == phase::ended) {
    on_disconnect_answered({.code = asio::error::timed_out});
    return;
  }
  begin_ending(local_cause(error::undelivered,
                           fmt::format("the peer did not take it within timeouts.disconnect, {} ms",
                                       options_.timeouts.disconnect.count())));
  finish_ending();
  report_close_status();
}

/// Ends the connection now, because the device must let go of a cancelled operation's memory.
void connection_core::abort() {
  end(local_cause(asio::error::connection_aborted,
                  "an operation was cancelled while the device held its work"));
}

void connection_core::end(const diagnostics& cause) {
  begin_ending(cause);
  if (phase_ == phase::ending) {
    finish_ending();
  }
}

void connection_core::cancel(operation& op, asio::cancellation_type type) {
  if (queues_.receives.cancel(op) || engine().abort_if_in(end_waits_, op)) {
    return;
  }
  if (&op == handshake_) {
    if (is_terminal(type)) {
      fail_handshake({asio::error::operation_aborted, handshake_step_.text()});
    }
  } else if (disconnects_.find(op) != nullptr) {
    if (is_terminal(type)) {
      engine().abort_if_in(disconnects_, op);
      abort();
    }
  } else if (queues_.sends.cancel(op) && op.owner != nullptr && is_terminal(type)) {
    op.outcome = asio::error::operation_aborted;
    abort();
  }
}

void connection_core::cancel_all() {
  queues_.receives.fail_waiting(asio::error::operation_aborted);
  engine().complete_all(end_waits_, asio::error::operation_aborted);
  if (handshake_ != nullptr) {
    cancel(*handshake_, asio::cancellation_type::terminal);
  }
  const bool was_disconnecting = !disconnects_.empty();
  engine().complete_all(disconnects_, asio::error::operation_aborted);
  if (queues_.sends.cancel_all() || was_disconnecting) {
    abort();
  }
}

void connection_core::close() {
  const error_code aborted = asio::error::operation_aborted;
  engine().complete_all(disconnects_, aborted);
  if (phase_ >= phase::connected && phase_ != phase::ended) {
    // Small sends have completed already, so they are posted before the end.
    queues_.sends.cancel_all();
    queues_.sends.post_waiting();
    queues_.receives.fail_waiting(aborted);
    phase_ = phase::ending;
    cause_ = local_cause(aborted, "it was closed");
    finish_ending();
  }
  drop_native_objects();
  finish_handshake(aborted);
  queues_.receives.fail_waiting(aborted);
  engine().complete_all(end_waits_, aborted);
  queues_.forget();
  id_->forget_info();
  if (is_isolated_) {
    chosen_domain_.reset();
  }
  phase_ = phase::closed;
  cause_ = {};
  probed_ = false;
}

}  // namespace rdmasio::detail
