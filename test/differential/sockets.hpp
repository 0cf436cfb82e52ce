// What lets one piece of code use a `tcp::socket` or a `stream`.
#pragma once

#include <future>

#include "support/site.hpp"

namespace rdmasio::test {

using tcp_socket = asio::ip::tcp::socket;

/// All that a program saw, line by line.
using transcript = std::vector<std::string>;

template <class Socket>
struct socket_kind;

template <>
struct socket_kind<tcp_socket> {
  using acceptor = asio::ip::tcp::acceptor;
  static asio::ip::tcp::endpoint any_port() { return {asio::ip::address_v4::loopback(), 0}; }

  /// A `stream` has no Nagle's algorithm to wait for.
  static void prepare(tcp_socket& socket) { socket.set_option(asio::ip::tcp::no_delay(true)); }
};

template <>
struct socket_kind<stream> {
  using acceptor = stream::acceptor;
  static endpoint any_port() { return site::here().local; }
  static void prepare(stream& /*socket*/) {}
};

/// Two connected sockets. It runs `io` while they connect, and any other context must be running.
template <class Socket>
struct socket_pair {
  socket_pair(asio::io_context& io, const asio::any_io_executor& of_first,
              const asio::any_io_executor& of_second)
      : first(of_first), second(of_second) {
    typename socket_kind<Socket>::acceptor listener(of_second, socket_kind<Socket>::any_port());
    std::future<void> accepted = listener.async_accept(second, asio::use_future);
    std::future<void> connected = first.async_connect(listener.local_endpoint(), asio::use_future);
    run_until(io, [&] {
      return accepted.wait_for(0s) == std::future_status::ready &&
             connected.wait_for(0s) == std::future_status::ready;
    });
    accepted.get();
    connected.get();
    socket_kind<Socket>::prepare(first);
    socket_kind<Socket>::prepare(second);
    io.restart();
    io.run();
    io.restart();
  }
  explicit socket_pair(asio::io_context& io)
      : socket_pair(io, io.get_executor(), io.get_executor()) {}

  Socket first;
  Socket second;
};

inline std::string line(std::string_view what, const error_code& code, std::size_t size) {
  return std::string(what) + ": " + code.message() + ", " + std::to_string(size);
}

inline std::string line(std::string_view what, std::size_t value) {
  return std::string(what) + ": " + std::to_string(value);
}

/// Reads until that fails, and describes what came. It runs `io`.
template <class Socket>
std::string read_to_end(asio::io_context& io, Socket& from, const std::string& expected) {
  std::string bytes;
  const error_code ending =
      wait_for(io, asio::async_read(from, asio::dynamic_buffer(bytes), asio::deferred));
  return line(bytes == expected ? "the right bytes, then" : "wrong bytes, then", ending,
              bytes.size());
}

inline void expect_same(const transcript& over_tcp, const transcript& over_stream) {
  BOOST_TEST(!over_tcp.empty());
  BOOST_TEST(over_stream == over_tcp, boost::test_tools::per_element());
}

}  // namespace rdmasio::test
