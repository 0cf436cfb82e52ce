#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/socket_base.hpp>
#include <chrono>
#include <cstddef>
#include <optional>
#include <rdmasio/basic_acceptor.hpp>
#include <rdmasio/connected_socket.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/socket_members.hpp>
#include <span>

namespace rdmasio {

struct stream_options {
  /// The buffers for written bytes that are not sent yet, and for received bytes that are not read
  /// yet. Each is locked memory, from 64 bytes to 256 MiB. One that has its default size grows
  /// while it limits the speed, and shrinks again. Any other size stays fixed.
  std::size_t send_buffer_size = std::size_t{64} * 1024;
  std::size_t receive_buffer_size = std::size_t{128} * 1024;

  socket_timeouts timeouts{};

  /// The protocol overrides the read depths and `not_ready_retries`.
  connection_parameters parameters{};

  /// Where to connect from. By default the routing table decides.
  std::optional<endpoint> local{};

  /// What the buffers may grow to, 256 MiB at most. Zero keeps one from growing.
  std::size_t max_send_buffer_size = std::size_t{8} << 20U;
  std::size_t max_receive_buffer_size = std::size_t{8} << 20U;
};

/// A byte stream that behaves like a TCP socket, and has the members of `tcp::socket` and of
/// Beast's `tcp_stream`. Its peer is another `stream`, or any program that uses rsockets. It
/// copies, so buffers need no registration, and the peer reaches nothing but the stream's own
/// receive buffer, and the list in which the peer advertises its buffers.
///
/// Reads and writes take every type of cancellation. One that is cancelled or times out has moved
/// no byte, and leaves the stream usable.
class stream : public connected_socket, public socket_members<stream> {
 public:
  using acceptor = basic_acceptor<stream>;
  using options_type = stream_options;
  using native_handle_type = rdma_cm_id*;

  /// Throws `invalid_option`.
  explicit stream(const executor_argument& executor, const stream_options& options = {});

  /// Opens it.
  template <std::same_as<protocol_type> Protocol>
  stream(const executor_argument& executor, const Protocol& protocol) : stream(executor) {
    open(protocol);
  }

  /// Opens and binds it.
  template <detail::endpoint_variable Endpoint = endpoint_type>
  stream(const executor_argument& executor, const Endpoint& local)
      : stream(executor, local.protocol()) {
    bind(local);
  }

  /// The server's side of `request`, ready for `async_accept`. The executor may be of another
  /// context. If this throws, as for `locked_memory_limit`, the request stays valid.
  explicit stream(connection_request&& request, const stream_options& options = {});
  stream(const executor_argument& executor, connection_request&& request,
         const stream_options& options = {});

  stream(stream&&) noexcept = default;
  stream& operator=(stream&&) noexcept = default;
  ~stream() override = default;

  using connected_socket::async_connect;
  using socket_members::async_connect;
  using socket_members::at_mark;
  using socket_members::available;
  using socket_members::bind;
  using socket_members::connect;
  using socket_members::open;
  using socket_members::shutdown;

  /// Needed only to set options or to bind before a connect. It then stays open if that fails.
  void open(const protocol_type& protocol = protocol_type::v4());

  /// Chooses where to connect from. It checks that the address can be used; the connect takes it.
  void bind(const endpoint& local);

  /// The blocking twin of `async_connect`.
  void connect(const endpoint& server) { connect_to(server, nullptr); }
  error_code connect(const endpoint& server, error_code& ec) {
    connect_to(server, &ec);
    return ec;
  }

  /// Given one of Asio's endpoints, a connect opens the stream first, as Asio's does. Programs test
  /// `is_open` to tell a connect that has failed from one that they have closed.
  template <detail::tcp_address Where, token_for<> Token = default_token>
  auto async_connect(const Where& server, Token&& token = {}) {
    open_if_closed(server);
    return async_connect(endpoint(server), std::forward<Token>(token));
  }
  template <detail::tcp_address Where, std::same_as<error_code>... Code>
  auto connect(const Where& server, Code&... ec) {
    open_if_closed(server);
    return connect(endpoint(server), ec...);
  }

  /// Completes with `(error_code, std::size_t)` when it has filled at least one byte, or at once if
  /// `buffers` are empty. After the last byte it is `eof` if the peer shut down or closed,
  /// `connection_reset` if it died or aborted, and `timed_out` if it went silent. The memory must
  /// stay valid until then. Any cancellation loses nothing.
  template <detail::mutable_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_read_some(const Buffers& buffers, Token&& token = {}) {
    return async_transfer<boost::asio::mutable_buffer>(std::forward<Token>(token), buffers);
  }

  /// Completes with `(error_code, std::size_t)` when it has copied at least one byte, or at once if
  /// `buffers` are empty. It is `broken_pipe` after `shutdown`, or once the peer has closed. The
  /// memory must stay valid until then. After any cancellation, no byte has been sent.
  template <detail::const_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_write_some(const Buffers& buffers, Token&& token = {}) {
    return async_transfer<boost::asio::const_buffer>(std::forward<Token>(token), buffers);
  }

  /// Completes with `(error_code)` when a read or a write would not wait, if only because it would
  /// fail. `wait_error` ends with a fault, or when both directions have ended. Any cancellation
  /// loses nothing.
  template <token_for<> Token = default_token>
  auto async_wait(wait_type what, Token&& token = {}) {
    return detail::initiate<>(
        io_, std::forward<Token>(token), [this](auto& op, wait_type kind) { start_wait(op, kind); },
        what);
  }

  /// After `shutdown_send` the peer reads what was written, then `eof`. After `shutdown_receive`
  /// reads are `eof`, and what arrives is dropped. After a fault it fails with `not_connected`.
  void shutdown(shutdown_type what);

  /// The bytes that a read would find now.
  [[nodiscard]] std::size_t available() const;

  /// False, as no out-of-band data ever comes.
  [[nodiscard]] bool at_mark() const;

 private:
  friend acceptor;
  friend class any_stream;
  friend socket_members;
  friend option_members;
  template <class, class>
  friend class detail::connect_attempts;

  using sized_operation = detail::operation_for<std::size_t>;
  using read_buffers = std::span<const boost::asio::mutable_buffer>;
  using write_buffers = std::span<const boost::asio::const_buffer>;

  /// `flags` are none or one.
  template <class Buffer, class Token, class Buffers, class... Flags>
  auto async_transfer(Token&& token, const Buffers& buffers, Flags... flags) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this](sized_operation& op, const Buffers& held, Flags... how) {
          if constexpr (detail::is_null_buffers<Buffers>) {
            start_wait(op, detail::wait_type_for<Buffer>);
          } else {
            detail::visit_sequence<Buffer>(
                held, detail::most_stream_buffers,
                [&](std::span<const Buffer> view) { start(op, view, how...); });
          }
        },
        buffers, flags...);
  }

  static const detail::handshake_codec& codec() noexcept;
  [[nodiscard]] detail::socket_core* make_core(detail::io_engine& engine) const override;
  void start(sized_operation& op, read_buffers buffers);
  void start(sized_operation& op, write_buffers buffers);
  void start(sized_operation& op, read_buffers buffers, message_flags flags);
  void start(sized_operation& op, write_buffers buffers, message_flags flags);
  void start_wait(detail::operation& op, wait_type what);

  void open_if_closed(const endpoint& server);
  void connect_to(const endpoint& server, error_code* ec);
  std::size_t transfer(read_buffers buffers, message_flags flags, error_code* ec);
  std::size_t transfer(write_buffers buffers, message_flags flags, error_code* ec);
  void wait_for(wait_type what, error_code* ec);

  /// Closes and opens it, and keeps the expiry.
  void reopen();
  void set_expiry(std::optional<std::chrono::steady_clock::time_point> when);
  void set_erased(const detail::socket_option& option);
  void get_erased(detail::socket_option& option) const;
  void set_non_blocking(bool mode);
  [[nodiscard]] bool is_non_blocking() const;
  [[nodiscard]] static protocol_type option_protocol() noexcept { return protocol_type::v4(); }

  stream_options options_;
};

}  // namespace rdmasio
