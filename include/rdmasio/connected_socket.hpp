#pragma once

#include <boost/asio/buffer.hpp>
#include <chrono>
#include <rdmasio/connection_request.hpp>
#include <rdmasio/counters.hpp>
#include <rdmasio/detail/io_object.hpp>
#include <rdmasio/detail/socket_option.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/rejection.hpp>

namespace rdmasio {

namespace detail {
class managed_id;
class socket_core;
class socket_listener;
struct internals;

/// On hardware, creating a server's queues is slow enough to be worth a helper thread.
enum class queue_creation : std::uint8_t { at_once, unless_memory_is_short, may_wait_for_accept };
}  // namespace detail

template <class Socket>
class basic_acceptor;

struct socket_timeouts {
  /// The longest that a connect or accept takes before it is `timed_out`.
  std::chrono::milliseconds handshake{30'000};

  /// The longest that closing goes on without progress, in the background or not.
  std::chrono::milliseconds close{30'000};

  /// A peer that has gone silent is `timed_out` within this; zero turns that off. As with TCP, an
  /// answer shows that the peer's process lives, not that its handlers run.
  std::chrono::milliseconds keepalive{30'000};
};

/// What `stream` and `channel` have in common: connecting, keepalive, and closing without loss.
///
/// A call that is refused for its arguments changes nothing. Any other failure ends the connection,
/// and every later operation reports that first cause. As with TCP, a transfer or query on one that
/// is not open is `bad_descriptor`, and on one that is still connecting `not_connected`. Distinct
/// objects are thread-safe, a shared one is not.
class connected_socket : public detail::io_object {
 public:
  virtual ~connected_socket() = default;

  /// Completes with `(error_code)` when the server has accepted. It fails with `rejected`,
  /// `connection_refused` if nobody listens, `protocol_error` if the server uses another protocol,
  /// `timed_out`, `no_device`, `no_device_for_address`, `host_unreachable`, `locked_memory_limit`,
  /// `already_started` or `already_connected`, and can then be called again. It takes terminal
  /// cancellation.
  template <token_for<> Token = default_token>
  auto async_connect(const endpoint& server, Token&& token = {}) {
    return initiate_connect(server, {}, std::forward<Token>(token));
  }

  /// Accepts the request that this was made from. Completes with `(error_code)` when the client has
  /// confirmed: `connection_aborted` if it has left, `protocol_error`, `timed_out`, or
  /// `wrong_state` without a request. It takes terminal cancellation.
  template <token_for<> Token = default_token>
  auto async_accept(Token&& token = {}) {
    return initiate_accept({}, std::forward<Token>(token));
  }

  /// Sends what is left and closes, unless that stalls for `socket_timeouts::close`. It waits for a
  /// channel's pending sends, and aborts a connect, reads, receives and a stream's pending writes.
  /// Completes with `(error_code)`, clear only if the peer has it all: otherwise `undelivered`, or
  /// the fault that ended the connection. Terminal cancellation is an `abort`.
  template <token_for<> Token = default_token>
  auto async_close(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_close(op); });
  }

  /// Completes with `(error_code)` when the connection has ended: clear after a close by either
  /// side, otherwise the fault. What has arrived can still be read. Any cancellation loses nothing.
  template <token_for<> Token = default_token>
  auto async_wait_disconnect(Token&& token = {}) {
    return detail::initiate<>(io_, std::forward<Token>(token),
                              [this](auto& op) { start_wait_disconnect(op); });
  }

  /// Aborts pending operations and resets the object to its initial state, as destruction does.
  /// What was sent goes on to the peer in the background, and keeps `run()` alive until it is there
  /// or has stalled for `socket_timeouts::close`. A `channel` can block here; see docs/channels.md.
  void close() noexcept;
  error_code close(error_code& ec) noexcept;

  /// Like `close`, but ends the connection at once. The peer gets `connection_reset`.
  void abort();

  /// Gives every pending operation terminal cancellation.
  void cancel();
  error_code cancel(error_code& ec);

  /// From a connect or a request until the handshake fails or this side closes. Once a stream
  /// has been opened, until this side closes.
  [[nodiscard]] bool is_open() const;

  /// Whether it is open, and neither a fault nor the peer has ended it.
  [[nodiscard]] bool is_connected() const;

  /// These fail while there is no peer.
  [[nodiscard]] endpoint local_endpoint() const;
  [[nodiscard]] endpoint local_endpoint(error_code& ec) const;
  [[nodiscard]] endpoint remote_endpoint() const;
  [[nodiscard]] endpoint remote_endpoint(error_code& ec) const;

  /// Why the last connect was refused, valid until the next connect or `close`. The data of an
  /// rdmasio server has its exact length.
  [[nodiscard]] const rdmasio::rejection& rejection() const;

  /// What ended the connection; until then, the last failure.
  [[nodiscard]] rdmasio::diagnostics diagnostics() const;

  /// Its traffic so far.
  [[nodiscard]] rdmasio::counters counters() const;

  /// Null while there is none. Query it, but leave changes to the library.
  [[nodiscard]] rdma_cm_id* native_handle() const;

 protected:
  explicit connected_socket(const executor_type& executor) : io_object(executor) {}
  connected_socket(connected_socket&&) noexcept = default;
  connected_socket& operator=(connected_socket&&) noexcept = default;

  template <class Token>
  auto initiate_connect(const endpoint& server, boost::asio::const_buffer data, Token&& token) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, const endpoint& to, boost::asio::const_buffer bytes) {
          start_connect(op, to, bytes);
        },
        server, data);
  }

  template <class Token>
  auto initiate_accept(boost::asio::const_buffer data, Token&& token) {
    return detail::initiate<>(
        io_, std::forward<Token>(token),
        [this](auto& op, boost::asio::const_buffer bytes) { start_accept(op, bytes); }, data);
  }

  /// Consumes the request, unless this throws.
  void adopt(connection_request& request,
             detail::queue_creation when = detail::queue_creation::unless_memory_is_short,
             const detail::option_list& inherited = {});

  [[nodiscard]] detail::socket_core& core() const;

  /// The same, but a new one in place of one that `async_close` has finished with.
  [[nodiscard]] detail::socket_core& unspent_core();

 private:
  template <class Socket>
  friend class basic_acceptor;
  friend class any_stream;
  friend detail::internals;
  friend detail::socket_listener;

  /// Needs the engine's lock.
  [[nodiscard]] virtual detail::socket_core* make_core(detail::io_engine& engine) const = 0;

  struct admission {
    rdmasio::diagnostics failure;
    bool lacks_queues = false;  ///< The handshake then waits for `async_finish_admitting`.

    /// The client was accepted ahead on another context. That is the accept's failure, and not the
    /// client's.
    bool is_misplaced = false;
  };

  /// Adopts the request and lets the handshake go on in the background.
  admission admit(connection_request request, detail::queue_creation when,
                  const detail::option_list& inherited);

  /// A core that has taken `request`, unless this throws. Needs the engine's lock.
  [[nodiscard]] detail::socket_core* make_core_for(detail::io_engine& engine,
                                                   std::unique_ptr<detail::managed_id>& request,
                                                   detail::queue_creation when,
                                                   const detail::option_list& inherited) const;

  /// The handler may own this socket, and so move it.
  template <class Handler>
  void async_finish_admitting(Handler&& handler) {
    const detail::bound_executor io = io_;
    detail::initiate<>(io, std::forward<Handler>(handler),
                       [&self = core()](auto& op) { finish_admitting(self, op); });
  }
  static void finish_admitting(detail::socket_core& self, detail::operation& op);

  void open_core() const;
  void linger() noexcept;
  void start_connect(detail::operation& op, const endpoint& server, boost::asio::const_buffer data);
  void start_accept(detail::operation& op, boost::asio::const_buffer data);
  void start_close(detail::operation& op);
  void start_wait_disconnect(detail::operation& op);
};

}  // namespace rdmasio
