#pragma once

#include <memory>
#include <rdmasio/connection.hpp>

#include "cm/managed_id.hpp"
#include "core/core.hpp"
#include "core/deadline.hpp"
#include "verbs/queue_pair.hpp"
#include "verbs/transfers.hpp"

namespace rdmasio::detail {

/// One id joined to one queue pair. `connection_handshake.cpp` takes it up to `connected`,
/// `connection_ending.cpp` from there to `ended`, and the data path is here.
class connection_core final : public core,
                              private id_observer,
                              private queue_observer,
                              private chore {
 public:
  explicit connection_core(loop& where, const connection_options& options = {},
                           std::shared_ptr<domain_state> domain = nullptr);

  /// Takes `child`, unless it throws.
  connection_core(loop& where, const connection_options& options,
                  std::shared_ptr<domain_state> domain, std::unique_ptr<managed_id>& child);

  void resolve(operation& op, const endpoint& server);
  void connect(operation& op, const endpoint& server, asio::const_buffer private_data);
  void accept(operation& op, asio::const_buffer private_data);

  template <class Memory>
  void lend(Memory&& memory) {
    if (phase_ < phase::ending) {
      queues_.receives.lend(std::forward<Memory>(memory));
    }
  }

  std::optional<received> take_message() noexcept { return queues_.receives.take(); }

  void receive(receive_queue::receive_operation& op) {
    if (queues_.receives.try_receive(op)) {
      return;
    }
    if (phase_ == phase::closed || phase_ == phase::ended) {
      refuse("receive", cause_.code);
    }
    queues_.receives.wait(op);
  }

  template <class Buffers>
  void transfer(transfer_operation* op, const detail::transfer& what, Buffers buffers) {
    if (phase_ == phase::connected) {
      submit_transfer(queues_.link, queues_.sends, op, what, buffers);
    } else if (op == nullptr && phase_ > phase::connected) {
      queues_.sends.note_dropped();  // For the next flush to report.
    } else {
      refuse("transfer", code_for_transfers());
    }
  }

  void atomic(atomic_operation& op, const atomic_transfer& what) {
    if (phase_ != phase::connected) {
      refuse("transfer", code_for_transfers());
    }
    submit_atomic(queues_.link, queues_.sends, op, what);
  }

  void flush(operation& op);
  void disconnect(operation& op);
  void wait_disconnect(operation& op);

  void cancel(operation& op, asio::cancellation_type type) override;
  void cancel_all();
  void close() override;

  void add_traffic_to(counters& total) const override { total += queues_.link.traffic; }

  [[nodiscard]] bool is_connected() const noexcept {
    return phase_ == phase::connected || phase_ == phase::draining;
  }
  [[nodiscard]] const diagnostics& explanation() const noexcept {
    return cause_.code ? cause_ : last_failure();
  }
  [[nodiscard]] const managed_id& id() const noexcept { return *id_; }
  [[nodiscard]] const queue_pair& queues() const noexcept { return queues_; }

  /// The queue pair's link, once it has had a device. Throws `wrong_state` before.
  [[nodiscard]] const queue_link& known_link() const;
  [[nodiscard]] std::shared_ptr<domain_state> domain() const;

 private:
  enum class phase : std::uint8_t {
    closed,
    resolving,
    resolved,   ///< The client has its queue pair.
    requested,  ///< The server has its queue pair.
    shaking_hands,
    connected,
    draining,  ///< `async_disconnect` waits for the send queue.
    ending,    ///< The cause is known; the queue pair is still there.
    ended,
  };

  /// Throws `not_connected`, or for a connection that was up, `code`.
  [[noreturn]] void refuse(std::string_view step, const error_code& code) const;

  // The handshake.
  void require_unconnected(std::string_view step);
  void begin_handshake(operation& op, std::string step);
  void start_resolving(const endpoint& server);
  void on_address_resolved();
  void on_route_resolved();
  void open_queues(managed_id& id);
  void start_connecting();
  void on_response();
  void make_ready_then(std::function<void()> next);
  void on_established();
  void finish_handshake(const error_code& outcome);
  void fail_handshake(diagnostics cause);  // By value: it may be a member that this clears.
  void drop_native_objects();
  continuation then(std::function<void()> next);
  void nudge_later(std::chrono::milliseconds delay);

  // The ending.
  void on_later_event(const received_event& event, const diagnostics& ending) override;
  void on_fault(const diagnostics& cause) override;
  void on_sends_settled() override;
  void on_first_contact() override;
  void do_chore() override;
  void begin_ending(const diagnostics& cause);
  bool settle_sends();
  void finish_ending();
  void on_disconnect_answered(const diagnostics& outcome);
  void on_disconnect_overdue();
  void abort(const std::function<bool(const operation&)>& chosen);
  [[nodiscard]] bool may_be_removal() const;
  [[nodiscard]] error_code code_for_transfers() const;
  [[nodiscard]] error_code verdict() const;
  void report_verdict();
  [[nodiscard]] diagnostics local_cause(error_code code, std::string detail) const;

  connection_options options_;
  std::shared_ptr<domain_state> chosen_domain_;
  std::unique_ptr<managed_id> id_;
  queue_pair queues_;
  phase phase_ = phase::closed;

  operation* handshake_ = nullptr;
  std::string handshake_step_;
  endpoint server_;
  private_bytes private_data_;
  bool connects_when_resolved_ = false;
  blocking_call transitions_;
  deadline limit_;
  deadline nudge_;
  deadline settling_;

  diagnostics cause_;         // Why it ended.
  diagnostics early_fault_;   // Seen before the handshake's own outcome.
  diagnostics lost_request_;  // For the accept that is yet to come.
  bool peer_spoke_ = false;
  bool probed_ = false;
  fifo<operation> disconnects_;
  fifo<operation> end_waits_;
};

}  // namespace rdmasio::detail
