#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <rdmasio/connected_socket.hpp>

#include "cm/handshake_codec.hpp"
#include "transport/connection_core.hpp"
#include "transport/control_protocol.hpp"
#include "verbs/work_chain.hpp"

namespace rdmasio::detail {

/// Throws `invalid_option`.
void check_socket_options(const socket_timeouts& timeouts, const connection_parameters& parameters);

/// The life of a connection that carries one of the library's protocols. `socket_handshake.cpp`
/// takes it up to `open`, `socket_keepalive.cpp` watches it, and `socket_ending.cpp` ends it.
///
/// Whatever happens below only defers this chore, which looks at the state and does what is due.
class socket_core : public core, private deferred_task, private region_user {
 public:
  virtual void connect(operation& op, const endpoint& server, asio::const_buffer data);

  /// Takes `child`, unless it throws.
  void adopt(std::unique_ptr<managed_id>& child, queue_creation when);

  /// Whether it was adopted, and has left creating its queues to the accept.
  [[nodiscard]] bool lacks_queues() const noexcept {
    return phase_ == phase::requested && control_ == nullptr && !ending_.code &&
           connection_.current_phase() == connection_core::phase::requested;
  }

  /// Without `op`, the socket can be used at once. That needs its queues.
  void accept(operation* op, asio::const_buffer data);

  /// For one that `lacks_queues`: completes `op` as soon as it has them and can be used.
  void accept_in_background(operation& op);

  void close_in_order(operation& op);
  void wait_disconnect(operation& op);

  void cancel(operation& op, asio::cancellation_type type) final;
  void cancel_all();
  void close() final;
  bool outlive_handle() final;
  void shut_down() final;
  void add_traffic_to(counters& total) const final { connection_.add_traffic_to(total); }

  [[nodiscard]] bool is_open() const noexcept { return phase_ != phase::idle && !is_closing_; }
  [[nodiscard]] bool is_connected() const noexcept;
  [[nodiscard]] bool is_spent() const noexcept { return is_closing_ && phase_ == phase::ended; }
  [[nodiscard]] diagnostics explanation() const;
  [[nodiscard]] const rejection& last_rejection() const noexcept { return rejection_; }
  [[nodiscard]] const connection_core& wire() const noexcept { return connection_; }

  /// Throws while there is no peer.
  [[nodiscard]] const connection_info& peer_info() const;

 protected:
  socket_core(io_engine& engine, const handshake_codec& codec, const socket_timeouts& timeouts,
              const connection_options& options);

  // ---- What the protocol supplies, besides the members of `region_user` ----

  [[nodiscard]] virtual private_bytes hello(asio::const_buffer application_data) const = 0;

  /// Starts the protocol from the peer's hello, to which the dialect has no objection.
  virtual control_protocol& negotiate(const connection_info& info) = 0;

  /// Undoes `take_regions` and `negotiate`.
  virtual void forget() noexcept = 0;

  /// Returns whether there were any. Throws `protocol_error`.
  virtual bool take_arrivals() = 0;

  /// Completes the operations that can complete, and sends what is due if it `can_send`.
  virtual void serve() = 0;

  /// The application has closed: aborts its reads, and drops what it has not read.
  virtual void stop_input() = 0;

  /// Aborts `op`, unless the device holds its memory. Then `op` stays pending.
  virtual void cancel_transfer(operation& op) = 0;

  /// Aborts every transfer. Returns whether the device holds the memory of some, which end as
  /// aborted in `on_ended`.
  virtual bool cancel_transfers() = 0;

  /// The queue pair has stopped: completes every operation, and gives back what is of no more use.
  virtual void on_ended() = 0;

  /// Whether something that the application has handed over still needs the loop.
  [[nodiscard]] virtual bool has_unsent() const noexcept = 0;

  /// For a peer without `control_protocol`, whether the device has finished all the data.
  [[nodiscard]] virtual bool has_finished_data() const noexcept { return false; }

  // ---- What it can use ----

  [[nodiscard]] connection_core& connection() noexcept { return connection_; }
  [[nodiscard]] queue_pair& queues() noexcept { return connection_.queues(); }
  [[nodiscard]] const queue_pair& queues() const noexcept { return connection_.queues(); }
  [[nodiscard]] work_chain chain() noexcept { return {queues().link, queues().sends}; }

  /// Whether the application may start transfers. They may still find that the connection is over.
  [[nodiscard]] bool is_usable() const noexcept { return is_usable_; }
  [[nodiscard]] bool can_send() const noexcept {
    return may_speak_ && connection_.current_phase() == connection_core::phase::connected;
  }

  /// `eof` after an orderly end, else the fault; clear until the queue pair has gone.
  [[nodiscard]] const error_code& ending() const noexcept { return ending_.code; }
  [[nodiscard]] error_code code_for_sends() const noexcept;
  [[noreturn]] void refuse_unusable(std::string_view step) const;

  /// A stock rsocket answers neither pings nor a close.
  void note_rsocket_peer() noexcept { peer_is_rsocket_ = true; }

  /// The application has named memory of the peer, and so may be to blame for a refusal.
  void note_one_sided_work() noexcept { had_one_sided_work_ = true; }

  /// Whether this is the first call since the handlers that were ready last ran out.
  bool starts_burst() noexcept {
    return std::exchange(last_burst_, engine().burst()) != engine().burst();
  }

  /// Takes what has arrived, for a caller that does not wait for the loop.
  void poll_now();

  void look_again() { engine().defer(*this); }
  [[nodiscard]] bool is_connecting() const noexcept { return handshake_ != nullptr; }
  void fail_handshake(diagnostics cause);
  void end(diagnostics cause);

  /// Runs `step`, and ends the connection if it throws. For what follows an operation's completion.
  template <class Step>
  void or_end(Step&& step) {
    try {
      std::forward<Step>(step)();
    } catch (const std::exception&) {
      end(current_failure());
    }
    update_work();
  }

 private:
  enum class phase : std::uint8_t {
    idle,
    requested,
    resolving,  ///< Or creating its queues.
    shaking_hands,
    greeting,  ///< On iWARP: waits for the peer's first word.
    open,
    ended,
  };

  void run_deferred() final;
  void advance();

  // The handshake.
  void begin_handshake(operation* op, phase first);
  void advance_handshake();
  void start_connecting();
  void start_accepting();
  void on_established();
  void on_handshake_refused();
  void greet(std::chrono::milliseconds pause);
  void become_open();
  void start_over() noexcept;

  // Keepalive and the ending.
  void watch_for_silence();
  void on_silence_tick();
  void begin_close();
  void advance_ending();
  void finish(diagnostics cause);
  void abort(std::string why);
  void final_flush();
  void update_work();
  [[nodiscard]] bool is_live() const noexcept;
  [[nodiscard]] bool has_ended_in_order(const error_code& below) const noexcept;
  [[nodiscard]] diagnostics describe(error_code code, std::string_view what,
                                     std::string detail) const;

  const handshake_codec& codec_;
  socket_timeouts timeouts_;
  connection_core connection_;
  control_protocol* control_ = nullptr;
  std::uint64_t last_burst_ = 0;
  phase phase_ = phase::idle;
  bool is_client_ = false;
  bool accepts_in_background_ = false;
  bool is_usable_ = false;
  bool may_speak_ = false;
  bool peer_is_rsocket_ = false;
  bool heard_ = false;
  bool had_one_sided_work_ = false;
  bool is_closing_ = false;  // By the application.
  bool is_orphan_ = false;
  bool holds_work_ = false;
  std::uint8_t connect_tries_ = 0;
  std::uint8_t silent_ticks_ = 0;
  std::uint64_t finished_at_last_tick_ = 0;

  operation* handshake_ = nullptr;
  endpoint peer_;
  private_bytes application_data_;
  rejection rejection_;
  deadline handshake_limit_;
  deadline close_limit_;
  deadline prompt_;  // The greeting's, then the keepalive's.

  diagnostics ending_;
  error_code close_status_;
  operation_queue<> closes_;
  operation_queue<> end_waits_;
};

}  // namespace rdmasio::detail
