#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/socket_base.hpp>
#include <chrono>
#include <cstddef>
#include <optional>
#include <rdmasio/basic_acceptor.hpp>
#include <rdmasio/connected_socket.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/detail/buffer_views.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <span>

namespace rdmasio {

class stream;

namespace detail {
/// Whether the peer has finished sending, and every byte was read.
bool is_read_to_end(const stream& socket);
}  // namespace detail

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

/// A byte stream that behaves like a TCP socket: an AsyncReadStream and AsyncWriteStream. Its peer
/// is another `stream`, or any program that uses rsockets. It copies, so buffers need no
/// registration, and the peer reaches nothing but the stream's own receive buffer, and the list in
/// which the peer advertises its buffers.
///
/// Reads and writes take every type of cancellation. One that is cancelled or times out has moved
/// no byte, and leaves the stream usable.
class stream : public connected_socket {
 public:
  using acceptor = basic_acceptor<stream>;
  using options_type = stream_options;
  using lowest_layer_type = stream;
  using shutdown_type = boost::asio::socket_base::shutdown_type;

  // Not `using enum`: g++ 12 crashes on a template that names such an enumerator.
  static constexpr shutdown_type shutdown_receive = boost::asio::socket_base::shutdown_receive;
  static constexpr shutdown_type shutdown_send = boost::asio::socket_base::shutdown_send;
  static constexpr shutdown_type shutdown_both = boost::asio::socket_base::shutdown_both;

  /// Throws `invalid_option`.
  explicit stream(const executor_argument& executor, const stream_options& options = {});

  /// The server's side of `request`, ready for `async_accept`. The executor may be of another
  /// context. If this throws, as for `locked_memory_limit`, the request stays valid.
  explicit stream(connection_request&& request, const stream_options& options = {});
  stream(const executor_argument& executor, connection_request&& request,
         const stream_options& options = {});

  stream(stream&&) noexcept = default;
  stream& operator=(stream&&) noexcept = default;
  ~stream() override = default;

  /// Completes with `(error_code, std::size_t)` when it has filled at least one byte, or at once if
  /// `buffers` are empty. After the last byte it is `eof` if the peer shut down or closed,
  /// `connection_reset` if it died or aborted, and `timed_out` if it went silent. The memory must
  /// stay valid until then. Any cancellation loses nothing.
  template <class Buffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_mutable_buffer_sequence<Buffers>::value
  auto async_read_some(const Buffers& buffers, Token&& token = {}) {
    return initiate_some<boost::asio::mutable_buffer>(buffers, std::forward<Token>(token));
  }

  /// Completes with `(error_code, std::size_t)` when it has copied at least one byte, or at once if
  /// `buffers` are empty. It is `broken_pipe` after `shutdown`, or once the peer has closed. The
  /// memory must stay valid until then. After any cancellation, no byte has been sent.
  template <class Buffers, token_for<std::size_t> Token = default_token>
    requires boost::asio::is_const_buffer_sequence<Buffers>::value
  auto async_write_some(const Buffers& buffers, Token&& token = {}) {
    return initiate_some<boost::asio::const_buffer>(buffers, std::forward<Token>(token));
  }

  /// After `shutdown_send` the peer reads what was written, then `eof`. After `shutdown_receive`
  /// reads are `eof`, and what arrives is dropped. After a fault it fails with `not_connected`.
  void shutdown(shutdown_type what);
  void shutdown(shutdown_type what, error_code& ec);

  /// The bytes that a read would find now.
  [[nodiscard]] std::size_t available() const;
  [[nodiscard]] std::size_t available(error_code& ec) const;

  /// As for Beast's `tcp_stream`: from then on, connects, reads and writes are `timed_out` until
  /// the next of these calls. A direction that has an operation pending keeps its old expiry.
  template <class Rep, class Period>
  void expires_after(std::chrono::duration<Rep, Period> limit) {
    set_expiry(detail::saturate(limit));
  }
  void expires_at(std::chrono::steady_clock::time_point when);
  void expires_never() { set_expiry(std::nullopt); }

  [[nodiscard]] stream& lowest_layer() noexcept { return *this; }
  [[nodiscard]] const stream& lowest_layer() const noexcept { return *this; }

 private:
  friend acceptor;
  friend bool detail::is_read_to_end(const stream& socket);

  template <class Buffer, class Buffers, class Token>
  auto initiate_some(const Buffers& buffers, Token&& token) {
    return detail::initiate<std::size_t>(
        io_, std::forward<Token>(token),
        [this](detail::operation_for<std::size_t>& op, const Buffers& held) {
          detail::visit_sequence<Buffer>(held, detail::most_stream_buffers,
                                         [&](std::span<const Buffer> view) { start(op, view); });
        },
        buffers);
  }

  static const detail::handshake_codec& codec() noexcept;
  [[nodiscard]] detail::socket_core* make_core(detail::io_engine& engine) const override;
  void start(detail::operation_for<std::size_t>& op,
             std::span<const boost::asio::mutable_buffer> buffers);
  void start(detail::operation_for<std::size_t>& op,
             std::span<const boost::asio::const_buffer> buffers);
  void set_expiry(std::optional<std::chrono::steady_clock::duration> limit);

  stream_options options_;
};

}  // namespace rdmasio
