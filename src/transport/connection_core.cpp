#include "transport/connection_core.hpp"

#include <utility>

#include "core/log.hpp"

namespace rdmasio::detail {

connection_core::connection_core(io_engine& engine, const connection_options& options,
                                 std::shared_ptr<domain_state> domain)
    : counted_core(engine),
      uses_shared_queue_(options.shared_receives.has_value()),
      connection_(engine, *this, rc_connection::kind::plain, options, {std::move(domain)}) {}

void connection_core::refuse(std::string_view step, const error_code& code) const {
  fail(connection_.current() < state::open ? asio::error::not_connected : code, step,
       queues().device_name());
}

bool connection_core::can_post_after_events() {
  connection_.process_events();
  return connection_.can_post();
}

void connection_core::require_unconnected(const step_name& step) {
  // A failure of a resolved connection stays queued, so that the new operation reports it.
  if (connection_.current() != state::resolved) {
    connection_.process_events();
  }
  const auto refuse_with = [&](const error_code& code, const char* detail) {
    fail(code, step.text(), queues().device_name(), detail);
  };
  if (connection_.has_handshake_operation()) {
    refuse_with(asio::error::already_started, "");
  } else if (connection_.current() == state::requested) {
    refuse_with(error::wrong_state, "this is a server's side; call async_accept");
  } else if (connection_.is_live()) {
    refuse_with(asio::error::already_connected, "");
  } else if (connection_.is_over()) {
    if (queues().has_messages() || connection_.has_close_operation()) {
      refuse_with(error::wrong_state, "the last connection is not done with; close() first");
    }
    close();
  }
}

void connection_core::require_established(std::string_view step) {
  connection_.process_events();
  if (connection_.current() < state::open) {
    refuse(step, {});
  }
}

void connection_core::resolve(operation& op, const endpoint& server) {
  require_unconnected({"resolve", server});
  connection_.resolve(op, server);
}

void connection_core::connect(operation& op, const endpoint& server,
                              asio::const_buffer private_data) {
  require_unconnected({"connect to", server});
  connection_.connect(op, server, private_data);
}

void connection_core::accept(operation& op, asio::const_buffer private_data) {
  connection_.process_events();
  if (connection_.current() == state::request_lost) {
    throw diagnosed_error(connection_.cause());
  }
  if (connection_.current() != state::requested) {
    fail(connection_.has_handshake_operation() ? error_code(asio::error::already_started)
                                               : error::wrong_state,
         "accept", queues().device_name(), "there is no request that waits for an answer");
  }
  connection_.info().check_private_data(private_data, &private_data_limits::accept,
                                        {"accept", connection_.peer()});
  connection_.accept(&op, private_data, lifecycle::event::accept);
}

private_bytes connection_core::private_data(asio::const_buffer of_application,
                                            const step_name& step) {
  const connection_info& info = connection_.info();
  if (!info.offered) {
    info.check_private_data(of_application, &private_data_limits::connect, step);
  }
  return copy_of(of_application);
}

/// The application's receives wait for the next QP.
void connection_core::discard_attempt() {
  uses_shared_queue_ ? queues().discard_messages() : queues().requeue_receives();
}

void connection_core::on_handshake_failed(const diagnostics& cause) {
  queues().fail_receives(cause.code);
  record(cause);
}

void connection_core::on_ended() {
  const diagnostics& cause = connection_.cause();
  queues().fail_receives(cause.code);
  const bool is_orderly = cause.code == asio::error::eof;
  // On these adapters the end was a TCP reset, which discards sends that had completed.
  const bool was_reset = !is_orderly && queues().traits().destroy_may_block;
  const bool lost = queues().has_unfinished_sends() || (was_reset && queues().has_posted_sends());
  const bool is_expected = is_orderly || cause.code == asio::error::operation_aborted;
  const error_code if_expected = lost ? error::undelivered : error_code();
  report_end(cause, is_expected ? if_expected : cause.code, queues().traffic());
}

void connection_core::atomic(atomic_operation& op, const atomic_transfer& what) {
  if (!can_transfer()) {
    refuse("transfer", connection_.code_for_sends());
  }
  queues().atomic(op, what);
}

memory_window connection_core::grant(const memory_slice& range, remote_access access) {
  if (!can_transfer()) {
    refuse("grant access", connection_.code_for_sends());
  }
  return queues().grant(range, access);
}

void connection_core::flush(operation& op) {
  require_established("flush");
  if (!connection_.is_over()) {
    queues().flush(op);
  } else if (!queues().has_unfinished_sends()) {
    engine().complete(op);
  } else {
    const error_code& cause = connection_.cause().code;
    engine().complete(op, cause == asio::error::eof ? error::undelivered : cause);
  }
}

void connection_core::disconnect(operation& op) {
  require_established("disconnect");
  if (connection_.is_over() && !connection_.close_status() && queues().has_unfinished_sends()) {
    engine().complete(op, error::undelivered);  // A `post_send` was dropped after the end.
  } else {
    connection_.close(&op);
  }
}

void connection_core::wait_disconnect(operation& op) {
  connection_.process_events();
  if (connection_.current() <= state::request_lost) {
    refuse("wait for a disconnect", {});
  }
  connection_.wait_for_end(op);
}

/// Only the end of the connection makes the device let go of a cancelled operation's memory.
void connection_core::abort_for_cancel() {
  connection_.abort(
      connection_.local_cause(asio::error::connection_aborted,
                              "an operation was cancelled while the device held its work"));
}

void connection_core::cancel(operation& op, asio::cancellation_type type) {
  if (!queues().cancel(op)) {
    connection_.cancel(op, type);
  } else if (op.owner != nullptr && is_terminal(type)) {
    op.outcome = asio::error::operation_aborted;
    abort_for_cancel();
  }
}

void connection_core::cancel_all() {
  queues().fail_receives(asio::error::operation_aborted);
  const bool was_disconnecting = connection_.abort_waits();
  connection_.cancel_handshake();
  if (queues().cancel_sends() || was_disconnecting) {
    abort_for_cancel();
  }
}

void connection_core::close() {
  queues().fail_receives(asio::error::operation_aborted);
  if (connection_.is_live()) {
    // Small sends have completed already, so they are posted before the end.
    queues().cancel_sends();
    queues().post_waiting_sends();
  }
  connection_.reset();
}

bool connection_core::is_connected() const noexcept {
  return connection_.is_live() && !connection_.cause().code;
}

const diagnostics& connection_core::explanation() const noexcept {
  return connection_.cause().code ? connection_.cause() : last_failure();
}

void connection_core::require_device() const {
  if (!queues().domain()) {
    fail(error::wrong_state, "ask about the device", {},
         "there is none until the server's address is resolved; call async_resolve first");
  }
}

const capabilities& connection_core::limits() const {
  require_device();
  return queues().limits();
}

std::shared_ptr<domain_state> connection_core::domain() const {
  if (connection_.chosen_domain()) {
    return connection_.chosen_domain();
  }
  require_device();
  return queues().domain();
}

}  // namespace rdmasio::detail
