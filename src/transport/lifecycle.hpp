#pragma once

#include <boost/container/static_vector.hpp>
#include <cstdint>

namespace rdmasio::detail {

/// The states of a reliable connection, from resolving to its end, for `connection`, `stream` and
/// `channel` alike. It does no I/O: it takes an event, and returns the actions that `rc_connection`
/// must perform, in order. An event that means nothing in the current state is ignored.
class lifecycle {
 public:
  /// The order matters: a connection only moves forward, until it is `closed` again.
  enum class state : std::uint8_t {
    closed,
    request_lost,  ///< A server's request failed before the accept, which will report that.
    resolving,     ///< A client resolves the address and the route, and creates its queues.
    resolved,
    requested_without_queues,  ///< A server has a request, and will create its queues to accept it.
    requested,
    creating_queues,
    handshaking,  ///< The request or the reply is on its way.
    greeting,     ///< With a protocol: established, and waiting until both sides may send.
    open,
    closing,        ///< With a protocol: the close messages are being exchanged.
    draining,       ///< The send queue is finishing, before this side disconnects.
    flushing,       ///< It has failed, and the flush may still show which sends had arrived.
    disconnecting,  ///< The QP is gone, and the peer has not answered the disconnect yet.
    ended,
  };

  enum class event : std::uint8_t {
    // From the application.
    resolve,
    connect,
    connect_resolved,  ///< To the server that is resolved already.
    adopt,
    adopt_without_queues,
    accept,
    accept_in_background,  ///< The application may use it as soon as the reply is on its way.
    close,                 ///< In order. Also raised when the peer's protocol begins to close.
    abort,                 ///< At once.
    reset,                 ///< After `abort`: makes the object as good as new.

    // From the connection manager, the QP and the timer.
    queues_ready,
    reply_sent,
    data_too_long,
    port_taken,        ///< The kernel chose a local port that TCP has.
    peer_spoke_early,  ///< Soft-iWARP fails a connect if data follows the reply too closely.
    established,
    failed,  ///< Anything that ends the connection from below, the peer's disconnect included.
    sends_settled,
    disconnect_answered,
    timeout,

    // From the protocol.
    peer_heard,
    close_exchanged,
  };

  enum class action : std::uint8_t {
    start_handshake_timer,
    start_close_timer,
    stop_timer,
    note_handshake_timeout,  ///< These two make the timeout the cause.
    note_close_timeout,

    resolve,
    create_queues,
    send_request,
    send_reply,
    start_transfers,
    complete_handshake,  ///< Completes the pending resolve, connect or accept.
    refuse_data,         ///< Fails the pending connect, and nothing else.
    notify_open,

    drop_native_objects,  ///< Of a connection that the application could not send on.
    discard_attempt,      ///< Undoes what the owner built on those objects.
    fail_handshake,

    drain_sends,
    flush_sends,
    disconnect,  ///< Tells the peer, and releases the QP.
    report_ending,
    report_missing_answer,
    release_id,
    forget,  ///< Drops what is known about the device and the peer.
  };

  using actions = boost::container::static_vector<action, 5>;

  static constexpr std::uint8_t max_tries_for_port = 16;
  static constexpr std::uint8_t max_tries_for_early_data = 5;

  /// `has_protocol` is for `stream` and `channel`, which add a greeting and a close exchange.
  explicit lifecycle(bool has_protocol) noexcept : has_protocol_(has_protocol) {}

  actions on(event what) noexcept;

  [[nodiscard]] state current() const noexcept { return state_; }
  [[nodiscard]] bool has_protocol() const noexcept { return has_protocol_; }

  /// Whether the application has had the connection. A failure then ends it, where it would
  /// otherwise fail the handshake.
  [[nodiscard]] bool is_in_use() const noexcept { return is_in_use_; }

 private:
  actions before_handshake(event what) noexcept;
  actions in_handshake(event what) noexcept;
  actions connected(event what) noexcept;
  actions after_end(event what) noexcept;

  actions time_out(action note) noexcept;
  actions retry(std::uint8_t max_tries) noexcept;
  actions fail_handshake() noexcept;
  actions become_open() noexcept;
  actions end() noexcept;
  actions go(state next, actions to_do = {}) noexcept;

  state state_ = state::closed;
  std::uint8_t tries_ = 0;
  bool has_protocol_;
  bool connects_when_resolved_ = false;
  bool accepts_in_background_ = false;
  bool is_in_use_ = false;
  bool closes_when_open_ = false;
};

}  // namespace rdmasio::detail
