// Lets Beast's `websocket::stream` run over a `stream` or an `any_stream`. Beast finds these
// functions by itself.
#pragma once

#include <array>
#include <boost/asio/error.hpp>
#include <boost/beast/core/role.hpp>
#include <cstddef>
#include <memory>
#include <rdmasio/any_stream.hpp>
#include <rdmasio/stream.hpp>
#include <tuple>

namespace rdmasio {

namespace detail {

using teardown_sink = std::array<std::byte, 2048>;

template <class Socket>
void begin_teardown(boost::beast::role_type role, Socket& socket) {
  if (role == boost::beast::role_type::server) {
    error_code ignored;  // If the connection has failed, the read says why.
    std::ignore = socket.shutdown(Socket::shutdown_send, ignored);
  }
}

template <class Socket>
class websocket_teardown {
 public:
  websocket_teardown(boost::beast::role_type role, Socket& socket) : role_(role), socket_(socket) {}

  template <class Self>
  void operator()(Self& self) {
    self.reset_cancellation_state(boost::asio::enable_total_cancellation());
    begin_teardown(role_, socket_);
    discard_some(self);
  }

  template <class Self>
  void operator()(Self& self, const error_code& outcome, std::size_t /*discarded*/) {
    if (outcome == boost::asio::error::eof) {
      socket_.close();
      self.complete(error_code());
    } else if (outcome) {
      self.complete(outcome);
    } else if (!self.cancelled()) {
      discard_some(self);
    } else {
      self.complete(error_code(boost::asio::error::operation_aborted));
    }
  }

 private:
  template <class Self>
  void discard_some(Self& self) {
    socket_.async_read_some(boost::asio::buffer(*sink_), std::move(self));
  }

  boost::beast::role_type role_;
  Socket& socket_;
  // A read outlasts moves of this object.
  std::unique_ptr<teardown_sink> sink_ = std::make_unique<teardown_sink>();
};

}  // namespace detail

// Beast has both functions for any type. It is the `requires` that makes it prefer ours.

/// Ends the connection under a WebSocket as Beast does for TCP: the server shuts down its sending
/// side, and each end discards what arrives until `eof`, then closes. Completes with
/// `(error_code)`: that of a read, which leaves `socket` open. It takes every type of cancellation.
template <class Socket, class Token = default_token>
  requires detail::tcp_like<Socket>
auto async_teardown(boost::beast::role_type role, Socket& socket, Token&& token = {}) {
  return detail::compose<>(socket.get_executor(), std::forward<Token>(token),
                           detail::websocket_teardown(role, socket));
}

/// Its blocking twin.
template <class Socket>
  requires detail::tcp_like<Socket>
void teardown(boost::beast::role_type role, Socket& socket, error_code& ec) {
  detail::begin_teardown(role, socket);
  detail::teardown_sink sink;
  do {
    socket.read_some(boost::asio::buffer(sink), ec);
  } while (!ec);
  if (ec == boost::asio::error::eof) {
    ec = socket.close(ec);
  }
}

/// What Beast does when one of a WebSocket's timeouts expires.
template <detail::tcp_like Socket>
void beast_close_socket(Socket& socket) noexcept {
  socket.close();
}

}  // namespace rdmasio
