#pragma once

#include <memory>
#include <rdmasio/connection.hpp>

#include "cm/managed_id.hpp"
#include "core/core.hpp"
#include "core/deadline.hpp"
#include "transport/connection_resources.hpp"
#include "verbs/queue_pair.hpp"
#include "verbs/transfers.hpp"

namespace rdmasio::detail {

/// One id joined to one queue pair. `connection_handshake.cpp` takes it up to `connected`,
/// `connection_ending.cpp` from there to `ended`, and the data path is here.
class connection_core final : public core,
                              private id_observer,
                              private queue_observer,
                              private deferred_task {
 public:
  enum class phase : std::uint8_t {
    closed,
    resolving,  ///< Or creating its queue pair.
    resolved,   ///< The client has its queue pair.
    requested,  ///< The server has its queue pair.
    shaking_hands,
    connected,
    draining,  ///< A disconnect waits for the send queue.
    ending,    ///< The cause is known; the queue pair is still there.
    ended,
  };

  explicit connection_core(io_engine& engine, const connection_options& options = {},
                           std::shared_ptr<domain_state> domain = nullptr);

  /// Makes this a part of a protocol's core. That passes no operations: `watcher` is deferred at
  /// every change instead. It also does the logging, and closes this when the context ends.
  void serve(deferred_task& watcher, region_user& user);

  /// Gives each connection a domain that no other shares.
  void isolate() noexcept { is_isolated_ = true; }

  /// Takes `child`, unless it or `prepare` throws. That runs once there is a queue pair.
  void adopt(std::unique_ptr<managed_id>& child, const std::function<void()>& prepare = {});

  /// The same in two steps, so that a helper thread can do the slow part. The second ends with the
  /// phase `requested` again, or as a failed handshake.
  void adopt_without_queues(std::unique_ptr<managed_id>& child);
  void create_queues_for_request();

  void resolve(operation* op, const endpoint& server);
  void connect(operation* op, const endpoint& server, asio::const_buffer private_data);
  void accept(operation* op, asio::const_buffer private_data);

  template <class Memory>
  void post_receive(Memory&& memory) {
    if (phase_ < phase::ending && !options_.shared_receives) {
      queues_.receives.post_receive(std::forward<Memory>(memory));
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
      refuse_transfer("transfer");
    }
  }

  void atomic(atomic_operation& op, const atomic_transfer& what) {
    if (phase_ != phase::connected) {
      refuse_transfer("transfer");
    }
    submit_atomic(queues_.link, queues_.sends, op, what);
  }

  memory_window grant(const memory_slice& range, remote_access access) {
    if (phase_ != phase::connected) {
      refuse_transfer("grant access");
    }
    return window_state::grant(queues_, range, access);
  }

  void flush(operation& op);
  void disconnect(operation& op);
  void wait_disconnect(operation& op);

  /// Finishes every transfer and disconnects, if it is still connected.
  void begin_disconnect();

  /// Ends an established connection now. An earlier cause stands.
  void end(const diagnostics& cause);

  /// Gives up a handshake, and what was lent for it. What it has learnt stays.
  void drop_handshake();

  /// Takes the completions and events that the loop has not come round to yet.
  void poll_now();

  void cancel(operation& op, asio::cancellation_type type) override;
  void cancel_all();
  void close() override;

  void add_traffic_to(counters& total) const override { total += queues_.link.traffic; }

  [[nodiscard]] phase current_phase() const noexcept { return phase_; }
  [[nodiscard]] bool is_connected() const noexcept {
    return phase_ == phase::connected || phase_ == phase::draining;
  }
  [[nodiscard]] const diagnostics& explanation() const noexcept {
    return cause_.code ? cause_ : last_failure();
  }
  [[nodiscard]] const managed_id& id() const noexcept { return *id_; }
  [[nodiscard]] queue_pair& queues() noexcept { return queues_; }
  [[nodiscard]] const queue_pair& queues() const noexcept { return queues_; }

  /// The queue pair's link, once it has had a device. Throws `wrong_state` before.
  [[nodiscard]] const queue_link& known_link() const;
  [[nodiscard]] std::shared_ptr<domain_state> domain() const;

 private:
  /// Throws `not_connected`, or for a connection that was up, `code`.
  [[noreturn]] void refuse(std::string_view step, const error_code& code) const;
  [[noreturn]] void refuse_transfer(std::string_view step);

  // The handshake.
  void require_unconnected(const step_name& step);
  void begin_handshake(operation* op, const step_name& step);
  void start_resolving(const endpoint& server);
  void on_address_resolved();
  void check_request(managed_id& child) const;
  connection_resources reserve_queues(const managed_id& id);
  void open_queues(connection_resources& created);
  void create_queues();
  void on_queues_created();
  void start_connecting();
  void on_response();
  void make_ready();
  void on_ready();
  void on_established();
  void finish_handshake(const error_code& outcome);
  void fail_handshake(diagnostics cause);  // By value: it may be a member that this clears.
  bool retry_from_another_port(const diagnostics& cause);
  void drop_native_objects();
  template <void (connection_core::*Next)()>
  continuation then();
  template <class Step>
  void or_fail(Step step);
  void schedule_wakeup_probe(std::chrono::milliseconds delay);

  // The ending.
  void on_later_event(const received_event& event, const diagnostics& ending) override;
  void on_fault(const diagnostics& cause) override;
  void on_sends_settled() override;
  void on_first_contact() override;
  void run_deferred() override;
  void begin_ending(diagnostics cause);
  bool settle_sends();
  [[nodiscard]] bool ends_with_reset() const noexcept;
  void tell_peer_of_ending();
  void finish_ending();
  void on_disconnect_answered(const diagnostics& outcome);
  void on_disconnect_overdue();
  void abort();
  [[nodiscard]] bool may_be_removal() const;
  [[nodiscard]] error_code code_for_transfers() const;
  [[nodiscard]] error_code close_status() const;
  void report_close_status();
  [[nodiscard]] diagnostics local_cause(error_code code, std::string detail) const;

  connection_options options_;
  std::shared_ptr<domain_state> chosen_domain_;
  region_user* region_user_ = nullptr;
  std::unique_ptr<managed_id> id_;
  queue_pair queues_;
  phase phase_ = phase::closed;

  operation* handshake_ = nullptr;
  step_name handshake_step_;
  endpoint server_;
  private_bytes private_data_;
  bool connects_when_resolved_ = false;
  bool is_isolated_ = false;
  std::uint8_t port_tries_ = 0;
  blocking_call helper_job_;  // Creates the queue pair, or makes its transitions.
  deadline limit_;
  deadline wakeup_probe_;
  deadline settling_;

  diagnostics cause_;         // Why it ended.
  diagnostics early_fault_;   // Seen before the handshake's own outcome.
  diagnostics lost_request_;  // For the accept that is yet to come.
  bool peer_spoke_ = false;
  bool probed_ = false;
  operation_queue<> disconnects_;
  operation_queue<> end_waits_;
};

}  // namespace rdmasio::detail
