#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/socket_base.hpp>
#include <chrono>
#include <concepts>
#include <optional>
#include <rdmasio/detail/buffer_views.hpp>
#include <rdmasio/detail/range_connect.hpp>
#include <rdmasio/detail/rebound.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <rdmasio/option_members.hpp>
#include <span>

namespace rdmasio {

// `Derived` has `async_transfer` and `set_expiry`. Its `transfer` blocks, and throws if given no
// `error_code`.

/// The members of `tcp::socket` and `beast::tcp_stream` that `stream` and `any_stream` share.
template <class Derived>
class socket_members : public option_members<Derived> {
  using option_members<Derived>::self;

 public:
  using lowest_layer_type = Derived;
  using socket_type = Derived;
  using message_flags = boost::asio::socket_base::message_flags;
  using wait_type = boost::asio::socket_base::wait_type;

  /// For `as_default_on_t`.
  template <class Executor>
  struct rebind_executor {
    using other = detail::rebound_socket<Derived, Executor>;
  };

  /// As Beast's `tcp_stream` has them: over a range of endpoints or between two iterators, with a
  /// condition or without. They close the socket first, and keep the first address that works.
  template <detail::range_for<Derived> Range, class... Rest>
  auto connect(const Range& endpoints, Rest&&... rest) {
    return detail::connect_range(self(), endpoints, std::forward<Rest>(rest)...);
  }
  template <detail::range_for<Derived> Range, class... Rest>
  auto async_connect(const Range& endpoints, Rest&&... rest) {
    return detail::async_connect_range(self(), endpoints, std::forward<Rest>(rest)...);
  }

  /// The blocking twins of `async_read_some` and `async_write_some`. They work whether the context
  /// runs or not, and inside its handlers. Several threads may be in them and in `shutdown` at
  /// once.
  template <detail::mutable_buffers Buffers>
  std::size_t read_some(const Buffers& buffers) {
    return receive(buffers);
  }
  template <detail::mutable_buffers Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& ec) {
    return receive(buffers, 0, ec);
  }
  template <detail::const_buffers Buffers>
  std::size_t write_some(const Buffers& buffers) {
    return send(buffers);
  }
  template <detail::const_buffers Buffers>
  std::size_t write_some(const Buffers& buffers, error_code& ec) {
    return send(buffers, 0, ec);
  }

  /// The same four with flags. `message_peek` works; over RDMA, one that would change anything else
  /// is `operation_not_supported`.
  template <detail::mutable_buffers Buffers>
  std::size_t receive(const Buffers& buffers, message_flags flags = 0) {
    return transfer_sequence<boost::asio::mutable_buffer>(buffers, flags, nullptr);
  }
  template <detail::mutable_buffers Buffers>
  std::size_t receive(const Buffers& buffers, message_flags flags, error_code& ec) {
    return transfer_sequence<boost::asio::mutable_buffer>(buffers, flags, &ec);
  }
  template <detail::const_buffers Buffers>
  std::size_t send(const Buffers& buffers, message_flags flags = 0) {
    return transfer_sequence<boost::asio::const_buffer>(buffers, flags, nullptr);
  }
  template <detail::const_buffers Buffers>
  std::size_t send(const Buffers& buffers, message_flags flags, error_code& ec) {
    return transfer_sequence<boost::asio::const_buffer>(buffers, flags, &ec);
  }

  template <detail::mutable_buffers Buffers, detail::not_flags Token = default_token>
  auto async_receive(const Buffers& buffers, Token&& token = {}) {
    return self().async_read_some(buffers, std::forward<Token>(token));
  }
  template <detail::mutable_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_receive(const Buffers& buffers, message_flags flags, Token&& token = {}) {
    return self().template async_transfer<boost::asio::mutable_buffer>(std::forward<Token>(token),
                                                                       buffers, flags);
  }
  template <detail::const_buffers Buffers, detail::not_flags Token = default_token>
  auto async_send(const Buffers& buffers, Token&& token = {}) {
    return self().async_write_some(buffers, std::forward<Token>(token));
  }
  template <detail::const_buffers Buffers, token_for<std::size_t> Token = default_token>
  auto async_send(const Buffers& buffers, message_flags flags, Token&& token = {}) {
    return self().template async_transfer<boost::asio::const_buffer>(std::forward<Token>(token),
                                                                     buffers, flags);
  }

  /// The twins of the calls that throw.
  error_code shutdown(boost::asio::socket_base::shutdown_type what, error_code& ec) {
    return detail::returning_error_code(ec, [&] { self().shutdown(what); });
  }
  [[nodiscard]] std::size_t available(error_code& ec) const {
    return detail::with_error_code(ec, [this] { return self().available(); });
  }
  [[nodiscard]] bool at_mark(error_code& ec) const {
    return detail::with_error_code(ec, [this] { return self().at_mark(); });
  }

  /// Asio's one command, which gives what `available` does.
  void io_control(boost::asio::socket_base::bytes_readable& command) {
    command.set(self().available());
  }
  error_code io_control(boost::asio::socket_base::bytes_readable& command, error_code& ec) {
    return detail::returning_error_code(ec, [&] { io_control(command); });
  }

  /// As for Beast's `tcp_stream`: from then on, asynchronous connects, reads and writes are
  /// `timed_out`, until the next of these calls. A direction that has an operation pending keeps
  /// its old expiry.
  template <class Rep, class Period>
  void expires_after(std::chrono::duration<Rep, Period> limit) {
    self().set_expiry(std::chrono::steady_clock::now() + detail::saturate(limit));
  }
  void expires_at(std::chrono::steady_clock::time_point when) {
    const auto now = std::chrono::steady_clock::now();
    expires_after(std::max(when, now) - now);
  }
  void expires_never() { self().set_expiry(std::nullopt); }

  /// This object is its own socket.
  [[nodiscard]] Derived& socket() noexcept { return self(); }
  [[nodiscard]] const Derived& socket() const noexcept { return self(); }
  [[nodiscard]] Derived& lowest_layer() noexcept { return self(); }
  [[nodiscard]] const Derived& lowest_layer() const noexcept { return self(); }

  /// Cancels what is pending, and moves the connection out, without its expiry.
  Derived release_socket() {
    self().cancel();
    expires_never();
    return std::move(self());
  }

 private:
  friend Derived;

  socket_members() = default;
  ~socket_members() = default;

  template <class Buffer, class Buffers>
  std::size_t transfer_sequence(const Buffers& buffers, message_flags flags, error_code* ec) {
    std::size_t size = 0;
    if constexpr (detail::is_null_buffers<Buffers>) {
      self().wait_for(detail::wait_type_for<Buffer>, ec);
    } else {
      detail::visit_sequence<Buffer>(
          buffers, detail::most_stream_buffers,
          [&](std::span<const Buffer> view) { size = self().transfer(view, flags, ec); });
    }
    return size;
  }
};

namespace detail {

template <class Derived>
void require_socket_members(socket_members<Derived>& socket);

/// `stream`, `any_stream`, or what `rebind_executor` makes of one.
template <class T>
concept tcp_like = requires(T& socket) { detail::require_socket_members(socket); };

}  // namespace detail
}  // namespace rdmasio
