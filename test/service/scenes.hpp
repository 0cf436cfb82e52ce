// What the tests of servers and clients share.
#pragma once

#include <array>
#include <rdmasio/any_stream.hpp>

#include "support/site.hpp"

namespace rdmasio::test {

/// The device under test, with a port yet to be picked.
inline std::string rdma_here() { return address_list(site::here().local).to_string(); }
inline constexpr const char* tcp_here = "tcp://127.0.0.1:0";

/// Addresses at which something listened a moment ago.
inline address_list vacated(asio::io_context& io, const std::string& addresses) {
  return any_stream::acceptor(io, addresses).local_addresses();
}

template <class Socket>
task say(Socket& socket, std::string text) {
  co_await asio::async_write(socket, asio::buffer(text), asio::deferred);
}

template <class Socket>
asio::awaitable<std::string> hear(Socket& socket, std::size_t size) {
  std::string text(size, '\0');
  co_await asio::async_read(socket, asio::buffer(text), asio::deferred);
  co_return text;
}

/// The error that the next read ends with.
template <class Socket>
asio::awaitable<error_code> ending_of(Socket& socket) {
  std::array<char, 1> byte{};
  co_return co_await code_of(socket.async_read_some(asio::buffer(byte)));
}

template <class Socket>
task echo(Socket& socket) {
  std::array<char, 4096> data{};
  for (;;) {
    const std::size_t size = co_await socket.async_read_some(asio::buffer(data));
    co_await asio::async_write(socket, asio::buffer(data, size), asio::deferred);
  }
}

template <class Socket>
asio::awaitable<std::string> ask(Socket& socket, std::string text) {
  co_await say(socket, text);
  co_return co_await hear(socket, text.size());
}

struct stream_pair {
  any_stream client;
  any_stream server;
};

inline stream_pair connect_to(asio::io_context& io, any_stream::acceptor& listener,
                              const std::string& addresses,
                              const any_stream_options& options = {}) {
  stream_pair ends{any_stream(io, options), any_stream(io)};
  listener.async_accept([&](error_code /*shows as not open*/, any_stream accepted) {
    ends.server = std::move(accepted);
  });
  BOOST_TEST_REQUIRE(is(wait_for(io, ends.client.async_connect(addresses)), {}));
  run_until(io, [&] { return ends.server.is_open(); });
  return ends;
}

}  // namespace rdmasio::test
