#pragma once

#include <chrono>
#include <memory>
#include <rdmasio/connected_socket.hpp>

#include "cm/handshake_codec.hpp"
#include "core/counted_core.hpp"
#include "transport/keepalive.hpp"
#include "transport/rc_connection.hpp"
#include "transport/socket_protocol.hpp"
#include "transport/socket_settings.hpp"

namespace rdmasio::detail {

/// Throws `invalid_option`.
void check_socket_options(const socket_timeouts& timeouts, const connection_parameters& parameters);

/// What `stream` and `channel` share: it carries a `socket_protocol` over an `rc_connection`, and
/// adds the hello, the greeting, keepalive and the orderly close.
///
/// Its deferred task runs after every completion of the QP, and does whatever is due.
class socket_core final : public counted_core, private connection_owner {
 public:
  socket_core(io_engine& engine, const handshake_codec& codec, const socket_timeouts& timeouts,
              const connection_options& options, connector::domain_choice domain);

  /// Must be called once, before anything else.
  void attach(std::unique_ptr<socket_protocol> protocol) noexcept {
    protocol_ = std::move(protocol);
  }
  [[nodiscard]] socket_protocol& protocol() const noexcept { return *protocol_; }

  // ---- For `connected_socket` ----

  void connect(operation& op, const endpoint& server, asio::const_buffer data);

  /// Takes `request`, unless this throws.
  void adopt(std::unique_ptr<managed_id>& request, queue_creation when);

  /// Whether it was adopted, and has left creating its queues to the accept.
  [[nodiscard]] bool lacks_queues() const noexcept {
    return connection_.current() == state::requested_without_queues;
  }

  void accept(operation& op, asio::const_buffer data);

  /// The socket can be used as soon as it has its queues. If it `lacks_queues`, `op` completes
  /// then; otherwise `op` is null.
  void accept_in_background(operation* op);

  void close_in_order(operation& op);
  void wait_disconnect(operation& op);

  void cancel(operation& op, asio::cancellation_type type) override;
  void cancel_all();
  void close() override;
  bool outlive_handle() override;
  bool begin_shutdown() override;
  void shut_down() override;
  void add_to(socket_totals& sum) const noexcept override;
  [[nodiscard]] connection_label label() const noexcept override { return connection_.label(); }

  [[nodiscard]] bool is_open() const noexcept {
    return (has_peer() || settings_.opened_as) && !is_closing_;
  }

  /// Whether it was never opened, or a failed connect has closed it again.
  [[nodiscard]] bool is_unopened() const noexcept { return !is_open() && !has_peer(); }

  /// Whether a handshake has begun, and has not failed.
  [[nodiscard]] bool has_peer() const noexcept { return connection_.current() != state::closed; }
  [[nodiscard]] bool is_connected() const noexcept;

  /// Whether data has come from the peer. It is false again after each 65,536 arrivals.
  [[nodiscard]] bool has_had_data() const noexcept {
    return control_ != nullptr && control_->own_report().arrived != 0;
  }

  /// Whether the application has closed it, and that is over.
  [[nodiscard]] bool is_spent() const noexcept { return is_closing_ && connection_.is_over(); }
  [[nodiscard]] diagnostics explanation() const;
  [[nodiscard]] diagnostics explain(const error_code& code) const override {
    return connection_.explain(code, last_failure());
  }
  [[nodiscard]] diagnostics explain_wait(const operation& op) const override {
    return connection_.explain_wait(op);
  }
  [[nodiscard]] const rejection& last_rejection() const noexcept { return rejection_; }
  [[nodiscard]] const managed_id& id() const noexcept { return connection_.id(); }

  /// Throws while there is no peer.
  [[nodiscard]] const connection_info& peer_info() const;

  [[nodiscard]] const handshake_codec& codec() const noexcept { return codec_; }

  /// Gives up waiting for a close, which goes on.
  void abort_waits() { connection_.abort_waits(); }

  /// It was accepted before the application asked, so the application's first accept only succeeds.
  void note_accepted_ahead() noexcept { was_accepted_ahead_ = true; }

  // ---- For socket options ----

  [[nodiscard]] socket_settings& settings() noexcept { return settings_; }
  [[nodiscard]] const connection_options& options() const noexcept { return connection_.options(); }

  /// Null once it `has_peer`.
  [[nodiscard]] connection_options* options_for_next_connect() noexcept {
    return has_peer() ? nullptr : &connection_.options();
  }

  void set_keepalive(bool is_on);
  [[nodiscard]] bool has_keepalive() const noexcept { return has_keepalive_; }

  // ---- For the protocol ----

  [[nodiscard]] queue_pair& queues() noexcept { return connection_.queues(); }
  [[nodiscard]] const queue_pair& queues() const noexcept { return connection_.queues(); }
  [[nodiscard]] deferred_task& task() noexcept { return *this; }

  /// Whether the application may start transfers. They may still find that the connection is over.
  [[nodiscard]] bool is_usable() const noexcept { return is_usable_; }
  [[nodiscard]] bool can_send() const noexcept { return may_speak_ && connection_.can_post(); }

  /// `eof` after an orderly end, or else the failure. It is clear until the QP is gone.
  [[nodiscard]] const error_code& ending() const noexcept { return ending_; }
  [[nodiscard]] error_code code_for_sends() const noexcept { return connection_.code_for_sends(); }
  [[noreturn]] void refuse_unusable(std::string_view step) const;

  /// An rsocket peer answers neither pings nor a close.
  void note_rsocket_peer() noexcept { peer_is_rsocket_ = true; }

  /// The application has named memory of the peer, and so may be the cause of a refused access.
  void note_one_sided_work() noexcept { did_one_sided_work_ = true; }

  /// Whether this is the first call since the engine last ran its deferred tasks.
  bool starts_burst() noexcept {
    return std::exchange(last_burst_, engine().burst()) != engine().burst();
  }

  /// Takes what has arrived, for a caller that does not wait for the engine.
  void poll_now();

  /// Has the deferred task run, and with it the protocol's `serve`.
  void serve_later() { engine().defer(*this); }

  /// For a protocol that has left pending operations alone, because the engine `is_in_background`:
  /// its `serve` runs again in the context.
  void serve_in_context() { engine().defer_to_context(resumption_); }

  [[nodiscard]] bool is_connecting() const noexcept {
    return connection_.has_handshake_operation();
  }
  [[nodiscard]] bool is_in_blocking_connect() const noexcept {
    return connection_.has_blocking_handshake();
  }
  void abort(diagnostics cause);
  void abort_for_cancel();

  /// Runs `step`, and ends the connection if it throws. This is for work that follows an
  /// operation's completion, and so has no operation to fail.
  template <class Step>
  void or_abort(Step&& step) {
    try {
      std::forward<Step>(step)();
    } catch (const std::exception&) {
      connection_.raise_abort(current_failure());
    }
    process_events();
  }

  /// The same for a step that posts, and leaves nothing unsent.
  template <class Step>
  void post_or_abort(Step&& step) {
    try {
      std::forward<Step>(step)();
    } catch (const std::exception&) {
      abort(current_failure());
    }
  }

 private:
  using state = lifecycle::state;
  using event = lifecycle::event;

  struct resumption final : deferred_task {
    explicit resumption(socket_core& of) noexcept : socket(of) {}
    void run_deferred() override;

    socket_core& socket;
  };

  // For the connection.
  [[nodiscard]] region_plans plan_regions() const override { return protocol_->plan_regions(); }
  void take_regions(connection_regions&& regions, const connection_info& info) override;
  private_bytes private_data(asio::const_buffer of_application, const step_name& step) override;
  void on_established() override;
  void on_usable() override { is_usable_ = !is_closing_; }
  void on_open() override;
  void discard_attempt() override;
  [[nodiscard]] std::uint64_t close_progress() const noexcept override;
  void on_close_tick() override;
  std::optional<protocol_evidence> gather_evidence() override;
  void on_handshake_failed(const diagnostics& cause) override;
  void on_ended() override;
  void run_deferred() override;

  void require_request(asio::const_buffer data);
  void take_arrivals();
  void advance();
  void advance_close();
  void begin_close();
  void greet(std::chrono::milliseconds pause);
  void schedule_keepalive();
  void on_keepalive_tick();
  bool abort_operations();
  bool close_in_background(bool may_wait = true);
  void update_work();

  /// Brings the state up to date with the events that the connection has queued.
  void process_events() {
    connection_.process_events();
    update_work();
  }

  const handshake_codec& codec_;
  std::chrono::milliseconds keepalive_timeout_;
  rc_connection connection_;
  control_protocol* control_ = nullptr;  // The protocol's, once it has been negotiated.
  error_code ending_;
  std::uint64_t last_burst_ = 0;
  std::uint64_t finished_at_last_tick_ = 0;
  resumption resumption_{*this};
  keepalive keepalive_;
  deadline ping_timer_;  // For the greeting, and then for keepalive.
  rejection rejection_;
  socket_settings settings_;

  bool has_keepalive_;
  bool was_accepted_ahead_ = false;
  bool is_usable_ = false;
  bool may_speak_ = false;  // On iWARP a server must first hear from its client.
  bool peer_is_rsocket_ = false;
  bool did_one_sided_work_ = false;
  bool has_lost_arrival_ = false;
  bool has_violation_ = false;  // The last failure is a protocol error of the peer.
  bool accepts_in_background_ = false;
  bool awaits_close_answer_ = true;
  bool is_closing_ = false;  // By the application.
  bool is_orphan_ = false;   // Its handle is gone, and it destroys itself when it is over.
  bool holds_work_ = false;

  std::unique_ptr<socket_protocol> protocol_;
};

}  // namespace rdmasio::detail
