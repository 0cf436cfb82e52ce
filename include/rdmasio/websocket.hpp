// Lets Beast's `websocket::stream` run over a `stream` or an `any_stream`. Beast finds both
// functions by itself.
#pragma once

#include <array>
#include <boost/asio/compose.hpp>
#include <boost/asio/error.hpp>
#include <boost/beast/core/role.hpp>
#include <cstddef>
#include <memory>
#include <rdmasio/any_stream.hpp>
#include <rdmasio/stream.hpp>

namespace rdmasio {

namespace detail {

template <class Socket>
class websocket_teardown {
 public:
  websocket_teardown(boost::beast::role_type role, Socket& socket) : role_(role), socket_(socket) {}

  template <class Self>
  void operator()(Self& self) {
    self.reset_cancellation_state(boost::asio::enable_total_cancellation());
    if (role_ == boost::beast::role_type::server) {
      error_code ignored;  // If the connection has failed, the read says why.
      socket_.shutdown(Socket::shutdown_send, ignored);
    }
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
  using sink = std::array<std::byte, 2048>;

  template <class Self>
  void discard_some(Self& self) {
    socket_.async_read_some(boost::asio::buffer(*sink_), std::move(self));
  }

  boost::beast::role_type role_;
  Socket& socket_;
  std::unique_ptr<sink> sink_ = std::make_unique<sink>();  // A read outlasts moves of this object.
};

// Beast has an `async_teardown` for any type, so ours must name theirs to be preferred.
template <class Token, class Socket>
auto tear_down(boost::beast::role_type role, Socket& socket, Token& token) {
  return boost::asio::async_compose<Token, void(error_code)>(websocket_teardown(role, socket),
                                                             token, socket);
}

}  // namespace detail

/// Ends the connection under a WebSocket as Beast does for TCP: the server shuts down its sending
/// side, and each end discards what arrives until `eof`, then closes. Completes with
/// `(error_code)`: that of a read, which leaves `socket` open. It takes every type of cancellation.
template <token_for<> Token = default_token>
auto async_teardown(boost::beast::role_type role, stream& socket, Token&& token = {}) {
  return detail::tear_down<Token>(role, socket, token);
}
template <token_for<> Token = default_token>
auto async_teardown(boost::beast::role_type role, any_stream& socket, Token&& token = {}) {
  return detail::tear_down<Token>(role, socket, token);
}

/// What Beast does when one of a WebSocket's timeouts expires.
inline void beast_close_socket(stream& socket) noexcept { socket.close(); }
inline void beast_close_socket(any_stream& socket) noexcept { socket.close(); }

}  // namespace rdmasio
