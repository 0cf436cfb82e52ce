// What the tests of Beast and TLS share. Each kind of token instantiates a layer again, which is
// slow to compile, so they use only `use_awaitable`.
#pragma once

#include <boost/beast/core.hpp>
#include <boost/beast/websocket.hpp>
#include <rdmasio/websocket.hpp>

#include "support/site.hpp"

namespace rdmasio::test {

namespace beast = boost::beast;
namespace websocket = beast::websocket;
using asio::use_awaitable;
using namespace asio::experimental::awaitable_operators;

/// Several times what a stream's buffers hold.
inline constexpr std::size_t large = 700'001;

/// The two ends of a connection.
struct with_streams : with_context {
  with_streams() {
    stream::acceptor listener(io, site::here().local);
    run(io, [](stream::acceptor& from, stream& accepted, stream& connecting) -> task {
      co_await (from.async_accept(accepted, use_awaitable) &&
                connecting.async_connect(from.local_endpoint(), use_awaitable));
    }(listener, server, client));
  }

  /// Runs both parts to their ends. They are coroutines, and may capture.
  void play(const std::function<task()>& one, const std::function<task()>& other) {
    run(io, one() && other());
  }

  stream server{io};
  stream client{io};
};

template <class Result>
task expect_error(asio::awaitable<Result> operation, error_code expected) {
  error_code actual;
  try {
    co_await std::move(operation);
  } catch (const boost::system::system_error& failure) {
    actual = failure.code();
  }
  BOOST_TEST(is(actual, expected));
}

template <class Layer>
task shake_hands(websocket::stream<Layer>& server, websocket::stream<Layer>& client) {
  co_await (server.async_accept(use_awaitable) &&
            client.async_handshake("example.test", "/", use_awaitable));
}

template <class Layer>
task send(websocket::stream<Layer>& from, std::string message) {
  co_await from.async_write(asio::buffer(message), use_awaitable);
}

template <class Layer>
asio::awaitable<std::string> receive(websocket::stream<Layer>& at) {
  beast::flat_buffer message;
  co_await at.async_read(message, use_awaitable);
  co_return text_of(message.data());
}

template <class Layer>
task expect_delivery(websocket::stream<Layer>& from, websocket::stream<Layer>& to,
                     std::string message) {
  const std::string arrived = co_await (send(from, message) && receive(to));
  BOOST_TEST((arrived == message));
}

/// The closing handshake, after which the teardown has closed the streams at both ends.
template <class Layer>
task expect_clean_close(websocket::stream<Layer>& closing, websocket::stream<Layer>& other) {
  co_await (closing.async_close(websocket::close_code::going_away, use_awaitable) &&
            expect_error(receive(other), websocket::error::closed));
  BOOST_TEST(other.reason().code == websocket::close_code::going_away);
  BOOST_TEST(!beast::get_lowest_layer(closing).is_open());
  BOOST_TEST(!beast::get_lowest_layer(other).is_open());
}

/// Beast's own idle timeout must end a read, which it does by closing the lowest layer.
template <class Layer>
task expect_idle_timeout(websocket::stream<Layer>& waiting) {
  const websocket::stream_base::timeout limits{.handshake_timeout = websocket::stream_base::none(),
                                               .idle_timeout = 20ms,
                                               .keep_alive_pings = false};
  waiting.set_option(limits);
  co_await expect_error(receive(waiting), beast::error::timeout);
  BOOST_TEST(!beast::get_lowest_layer(waiting).is_open());
}

}  // namespace rdmasio::test
