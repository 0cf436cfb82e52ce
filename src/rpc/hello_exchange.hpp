#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <rdmasio/any_stream.hpp>
#include <rdmasio/channel.hpp>

#include "rpc/wire.hpp"

namespace rdmasio::detail::calls {

template <class Token>
auto async_send_hello(channel& socket, const hello::bytes& own, Token&& token) {
  return socket.async_send(asio::buffer(own), std::forward<Token>(token));
}

template <class Token>
auto async_send_hello(any_stream& socket, const hello::bytes& own, Token&& token) {
  return asio::async_write(socket, asio::buffer(own), std::forward<Token>(token));
}

/// These complete with the hello's size, which is also given with `message_too_long`.
template <class Token>
auto async_receive_hello(channel& socket, hello::bytes& peer, Token&& token) {
  return socket.async_receive(asio::buffer(peer), std::forward<Token>(token));
}

template <class Token>
auto async_receive_hello(any_stream& socket, hello::bytes& peer, Token&& token) {
  return asio::async_read(socket, asio::buffer(peer), std::forward<Token>(token));
}

/// The hello that `async_receive_hello` has given. Throws why there is none.
inline hello received_hello(const hello::bytes& peer, const error_code& outcome, std::size_t size,
                            side expected) {
  if (outcome && size == 0) {
    fail(outcome, "exchange hellos", {}, "the peer sent no hello");
  }
  return hello::decode(std::span(peer).first(outcome ? 0 : size), expected);
}

}  // namespace rdmasio::detail::calls
