#pragma once

#include <memory>
#include <rdmasio/connection.hpp>

#include "core/counted_core.hpp"
#include "transport/rc_connection.hpp"

namespace rdmasio::detail {

/// The state behind a `connection`: an `rc_connection` whose QP the application uses directly.
class connection_core final : public counted_core, private connection_owner {
 public:
  explicit connection_core(io_engine& engine, const connection_options& options = {},
                           std::shared_ptr<domain_state> domain = nullptr);

  /// Takes `request`, unless this throws.
  void adopt(std::unique_ptr<managed_id>& request) { connection_.adopt(request); }

  void resolve(operation& op, const endpoint& server);
  void connect(operation& op, const endpoint& server, asio::const_buffer private_data);
  void accept(operation& op, asio::const_buffer private_data);

  template <class Memory>
  void post_receive(Memory&& memory) {
    if (connection_.current() < state::flushing && !uses_shared_queue_) {
      queues().post_receive(std::forward<Memory>(memory));
    }
  }

  std::optional<received> take_message() noexcept { return queues().take_message(); }

  void receive(operation_for<received>& op) {
    if (queues().try_receive(op)) {
      return;
    }
    if (connection_.current() <= state::request_lost || connection_.is_over()) [[unlikely]] {
      refuse("receive", connection_.cause().code);
    }
    queues().wait_for_message(op);
  }

  template <class Buffers>
  void transfer(transfer_operation* op, const detail::transfer& what, Buffers buffers) {
    if (can_transfer()) {
      queues().transfer(op, what, buffers);
    } else if (op == nullptr && connection_.current() > state::open) {
      queues().note_dropped_send();  // For the next flush to report.
    } else {
      refuse("transfer", connection_.code_for_sends());
    }
  }

  void atomic(atomic_operation& op, const atomic_transfer& what);
  memory_window grant(const memory_slice& range, remote_access access);
  void flush(operation& op);
  void disconnect(operation& op);
  void wait_disconnect(operation& op);

  void cancel(operation& op, asio::cancellation_type type) override;
  void cancel_all();
  void close() override;

  void add_to(socket_totals& sum) const noexcept override { connection_.add_to(sum.rdma); }
  [[nodiscard]] connection_label label() const noexcept override { return connection_.label(); }

  [[nodiscard]] bool is_connected() const noexcept;
  [[nodiscard]] const diagnostics& explanation() const noexcept;
  [[nodiscard]] diagnostics explain(const error_code& code) const override {
    return connection_.explain(code, last_failure());
  }
  [[nodiscard]] diagnostics explain_wait(const operation& op) const override {
    return connection_.explain_wait(op);
  }
  [[nodiscard]] const managed_id& id() const noexcept { return connection_.id(); }
  [[nodiscard]] const queue_pair& queues() const noexcept { return connection_.queues(); }

  /// These throw `wrong_state` until there is a device.
  [[nodiscard]] const capabilities& limits() const;
  [[nodiscard]] std::shared_ptr<domain_state> domain() const;

 private:
  using state = lifecycle::state;

  private_bytes private_data(asio::const_buffer of_application, const step_name& step) override;
  void discard_attempt() override;
  [[nodiscard]] std::uint64_t close_progress() const noexcept override {
    return queues().finished_sends();
  }
  void on_handshake_failed(const diagnostics& cause) override;
  void on_ended() override;
  void run_deferred() override { connection_.process_events(); }

  [[nodiscard]] queue_pair& queues() noexcept { return connection_.queues(); }

  /// If not, the queued events are processed first, so that a refusal names the true cause.
  bool can_transfer() { return connection_.can_post() || can_post_after_events(); }
  [[gnu::cold, gnu::noinline]] bool can_post_after_events();

  /// Throws `not_connected`, or for a connection that was established, `code`.
  [[noreturn, gnu::noinline]] void refuse(std::string_view step, const error_code& code) const;
  void require_unconnected(const step_name& step);
  void require_established(std::string_view step);
  void require_device() const;
  void abort_for_cancel();

  bool uses_shared_queue_;
  rc_connection connection_;
};

}  // namespace rdmasio::detail
