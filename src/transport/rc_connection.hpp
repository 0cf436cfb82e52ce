#pragma once

#include <memory>
#include <optional>

#include "core/deadline.hpp"
#include "transport/connector.hpp"
#include "transport/ending.hpp"
#include "transport/event_queue.hpp"
#include "transport/lifecycle.hpp"
#include "transport/stall_watch.hpp"
#include "transport/wakeup_probe.hpp"

namespace rdmasio::detail {

/// The layer above an `rc_connection`. Its deferred task must call `process_events`. The other
/// members are called only from there, and may `raise` events but not process them.
class connection_owner : public region_user, public deferred_task {
 public:
  /// The private data for the request or the reply, from the application's. Throws
  /// `private_data_too_long`.
  virtual private_bytes private_data(asio::const_buffer of_application, const step_name& step) = 0;

  /// The QP can send. A protocol raises `peer_heard` when its greeting is over.
  virtual void on_established() {}

  /// The application can use the connection from now on.
  virtual void on_usable() {}

  /// The greeting is over.
  virtual void on_open() {}

  /// The QP of a handshake is gone. Undoes `take_regions`, and whatever followed.
  virtual void discard_attempt() = 0;

  /// A number that changes whenever a close gets further.
  [[nodiscard]] virtual std::uint64_t close_progress() const noexcept = 0;

  /// A close has taken a quarter of its timeout, or another quarter, and goes on.
  virtual void on_close_tick() {}

  /// Called once the QP is gone, before the cause is decided.
  virtual std::optional<protocol_evidence> gather_evidence() { return std::nullopt; }

  virtual void on_handshake_failed(const diagnostics& cause) = 0;
  virtual void on_ended() = 0;
};

/// A reliable connection: one id and one QP. It performs the actions of a `lifecycle`, and holds
/// the operations that wait for a handshake or for the end.
///
/// The id, the QP and the timer only queue events, so nothing is re-entered. The events are
/// processed in the owner's deferred task, and before each call from the application.
class rc_connection final : private connector_observer,
                            private id_observer,
                            private queue_observer {
 public:
  using state = lifecycle::state;
  using event = lifecycle::event;

  /// For memory that other connections have grown by, and will give back.
  enum class if_short_of_memory : bool { fail, leave_to_accept };

  enum class kind : std::uint8_t { plain, with_protocol };

  rc_connection(io_engine& engine, connection_owner& owner, kind what,
                const connection_options& options, connector::domain_choice domain);

  rc_connection(const rc_connection&) = delete;
  rc_connection& operator=(const rc_connection&) = delete;
  ~rc_connection() override { BOOST_ASSERT(!is_counted_); }

  // ---- Calls from the application. The caller has checked that the state allows them. ----

  void resolve(operation& op, const endpoint& server);
  void connect(operation& op, const endpoint& server, asio::const_buffer private_data);

  /// Takes `request`, unless this throws. A client that has left is for the accept to report.
  void adopt(std::unique_ptr<managed_id>& request,
             if_short_of_memory policy = if_short_of_memory::fail);

  /// Leaves creating the queues to the accept, which can use a helper thread.
  void adopt_without_queues(std::unique_ptr<managed_id>& request);

  /// For a request that has been rejected already. The accept will report `cause`.
  void adopt_rejected(diagnostics cause);

  /// `how` is `accept` or `accept_in_background`; only the latter can do without `op`.
  void accept(operation* op, asio::const_buffer private_data, event how);

  /// Closes in order. `op`, if any, gets the close status.
  void close(operation* op);
  void wait_for_end(operation& op);

  /// Ends the connection, or fails the handshake, at once. An earlier cause stands.
  void abort(diagnostics cause);

  /// Aborts everything, and returns to the state of a new object.
  void reset();

  /// Returns false if `op` is none of the operations above.
  bool cancel(operation& op, asio::cancellation_type type);

  /// Gives the pending resolve, connect or accept, if any, terminal cancellation.
  void cancel_handshake();

  /// Aborts the operations that wait for a close or for the end. Returns whether one was a close.
  bool abort_waits();

  // ---- For the owner ----

  void process_events() {
    if (!events_.empty()) [[unlikely]] {
      run_lifecycle();
    }
  }

  /// These only queue an event, for the next `process_events`.
  void raise(event what) noexcept { events_.raise(what); }
  void raise_abort(diagnostics cause) noexcept;

  /// A cause that this side has decided on.
  [[nodiscard]] diagnostics local_cause(error_code code, std::string detail) const;

  [[nodiscard]] state current() const noexcept { return lifecycle_.current(); }
  [[nodiscard]] bool is_over() const noexcept { return current() >= state::disconnecting; }

  /// Whether the application has it, and it is not over.
  [[nodiscard]] bool is_live() const noexcept { return lifecycle_.is_in_use() && !is_over(); }

  /// Whether new work requests are welcome: it is established, and neither failed nor draining.
  [[nodiscard]] bool can_post() const noexcept { return can_post_; }

  [[nodiscard]] bool has_handshake_operation() const noexcept { return handshake_ != nullptr; }
  [[nodiscard]] bool has_blocking_handshake() const noexcept {
    return handshake_ != nullptr && handshake_->is_blocking;
  }
  [[nodiscard]] bool is_handshake_operation(const operation& op) const noexcept {
    return &op == handshake_;
  }
  [[nodiscard]] bool has_close_operation() const noexcept { return !closes_.empty(); }

  /// The first failure that was reported. Once it `is_over`, the cause that was decided.
  [[nodiscard]] const diagnostics& cause() const noexcept { return cause_; }
  [[nodiscard]] const error_code& close_status() const noexcept { return close_status_; }

  /// Explains the failure of an operation by `cause`, by the owner's `last` failure if that
  /// can be the same one, or else by naming the peer.
  [[nodiscard]] diagnostics explain(const error_code& code, const diagnostics& last) const;
  [[nodiscard]] diagnostics explain_wait(const operation& op) const;

  /// What a send fails with now.
  [[nodiscard]] error_code code_for_sends() const noexcept;

  [[nodiscard]] const endpoint& peer() const noexcept { return peer_; }
  [[nodiscard]] connection_label label() const noexcept { return {number_, {.where = peer_}}; }
  [[nodiscard]] bool is_established() const noexcept { return was_established_ && !is_over(); }
  void add_to(connection_totals& sum) const noexcept;

  [[nodiscard]] const managed_id& id() const noexcept { return connector_.id(); }
  [[nodiscard]] const connection_info& info() const noexcept { return id().info(); }
  [[nodiscard]] queue_pair& queues() noexcept { return queues_; }
  [[nodiscard]] const queue_pair& queues() const noexcept { return queues_; }
  [[nodiscard]] const connection_options& options() const noexcept { return connector_.options(); }
  [[nodiscard]] connection_options& options() noexcept { return connector_.options(); }
  [[nodiscard]] const std::shared_ptr<domain_state>& chosen_domain() const noexcept {
    return connector_.chosen_domain();
  }

 private:
  using action = lifecycle::action;

  // Events from below.
  void on_queues_ready() override { post(event::queues_ready); }
  void on_established() override { post(event::established); }
  void on_step_failed(const diagnostics& cause) override;
  void on_later_event(const received_event& event, const diagnostics& ending) override;
  void on_fault(const diagnostics& cause) override;
  void on_sends_settled() override;
  void on_first_contact() override;
  void post(event what);
  void report(event what, const diagnostics& cause);

  void dispatch(event what);
  void run_lifecycle();
  void perform(action what);
  void update_count();
  void set_peer(const endpoint& peer) noexcept;

  // Actions.
  void start_timer(std::chrono::milliseconds delay);
  void schedule_close_tick();
  void stop_timer() noexcept;
  void note_handshake_timeout();
  void note_close_timeout();
  void send_request();
  void send_reply();
  void refuse_data();
  void start_transfers();
  void complete_handshake();
  void drop_native_objects();
  void fail_handshake();
  void report_failed_handshake(const diagnostics& cause);
  void flush_sends();
  void disconnect();
  void report_ending();
  void decide_cause(bool is_handshake) noexcept;
  void report_missing_answer(const error_code& code);
  void release_id();

  [[nodiscard]] io_engine& engine() const noexcept { return queues_.engine(); }
  [[nodiscard]] step_name handshake_step() const noexcept { return {handshake_verb_, peer_}; }

  connection_owner& owner_;
  queue_pair queues_;
  connector connector_;
  lifecycle lifecycle_;
  event_queue events_;
  bool can_post_ = false;
  bool is_processing_ = false;
  bool was_established_ = false;
  bool is_counted_ = false;  // By the engine.
  deadline timer_;
  stall_watch stall_;
  wakeup_probe wakeup_probe_{queues_};

  operation* handshake_ = nullptr;
  const char* handshake_verb_ = "accept";
  endpoint peer_;
  std::uint64_t number_ = 0;
  std::uint64_t established_ = 0;  // A socket can connect again.
  private_bytes application_data_;

  diagnostics cause_;
  // Of the QP, while the handshake's own result is awaited. It is rare, so it takes no room here.
  std::unique_ptr<diagnostics> early_fault_;
  error_code close_status_;
  operation_queue<> closes_;
  operation_queue<> end_waits_;
};

}  // namespace rdmasio::detail
