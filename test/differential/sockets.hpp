// What lets one piece of code use a `tcp::socket`, a `stream` or an `any_stream`.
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
  static auto address_of(const acceptor& listener) { return listener.local_endpoint(); }

  /// A `stream` has no Nagle's algorithm to wait for.
  static void prepare(tcp_socket& socket) { socket.set_option(asio::ip::tcp::no_delay(true)); }
};

template <>
struct socket_kind<stream> {
  using acceptor = stream::acceptor;
  static endpoint any_port() { return site::here().local; }
  static endpoint address_of(const acceptor& listener) { return listener.local_endpoint(); }
  static void prepare(stream& /*socket*/) {}
};

template <>
struct socket_kind<any_stream> {
  using acceptor = any_stream::acceptor;
  static inline scheme over = scheme::rdma;

  static address_list any_port() {
    return {over == scheme::rdma ? site::here().local : at("127.0.0.1"), over};
  }
  static address_list address_of(const acceptor& listener) { return listener.local_addresses(); }
  static void prepare(any_stream& /*socket*/) {}
};

template <class Socket>
using acceptor_for = typename socket_kind<Socket>::acceptor;

template <class Socket>
acceptor_for<Socket> listen_here(asio::io_context& io) {
  return acceptor_for<Socket>(io, socket_kind<Socket>::any_port());
}

/// A context whose blocking calls must make their own progress.
struct unaided_context : asio::io_context {
  unaided_context() { configure(*this, {.background_progress = false}); }
};

/// Two connected sockets. It runs `io` while they connect, and any other context must be running.
template <class Socket>
struct socket_pair {
  socket_pair(asio::io_context& io, const asio::any_io_executor& of_first,
              const asio::any_io_executor& of_second)
      : first(of_first), second(of_second) {
    typename socket_kind<Socket>::acceptor listener(of_second, socket_kind<Socket>::any_port());
    std::future<void> accepted = listener.async_accept(second, asio::use_future);
    std::future<void> connected =
        first.async_connect(socket_kind<Socket>::address_of(listener), asio::use_future);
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

/// Plays `program.operator()<Socket>()` on a `tcp::socket`, and expects the same of a `stream`, and
/// of an `any_stream` over each transport.
template <class Program>
void expect_same_everywhere(Program program) {
  const transcript over_tcp = program.template operator()<tcp_socket>();
  BOOST_TEST_CONTEXT("stream") { expect_same(over_tcp, program.template operator()<stream>()); }
  for (const scheme over : {scheme::rdma, scheme::tcp}) {
    socket_kind<any_stream>::over = over;
    BOOST_TEST_INFO_SCOPE("any_stream over " << over);
    expect_same(over_tcp, program.template operator()<any_stream>());
  }
}

/// An address that `Socket` can listen on. An `any_stream` needs one that TCP has too.
template <class Socket>
asio::ip::tcp::endpoint any_port_for() {
  return std::is_same_v<Socket, stream> ? site::here().local : at("127.0.0.1");
}

/// For programs that use `any_port_for`, where an `any_stream` chooses its transport itself.
template <class Program>
void expect_same_from_endpoints(Program program) {
  const transcript over_tcp = program.template operator()<tcp_socket>();
  expect_same(over_tcp, program.template operator()<stream>());
  expect_same(over_tcp, program.template operator()<any_stream>());
}

inline std::string line(std::string_view what, const error_code& code) {
  return std::string(what) + ": " + code.message();
}

/// Notes how `call(error_code&)` ended.
template <class Call>
std::string outcome_of(std::string_view what, Call call) {
  error_code code;
  if constexpr (std::is_same_v<std::invoke_result_t<Call, error_code&>, std::size_t>) {
    const std::size_t size = call(code);
    return line(what, code, size);
  } else {
    call(code);
    return line(what, code);
  }
}

/// These three block, and throw a failure.
template <class Socket>
void write_all(Socket& to, std::string_view text) {
  asio::write(to, asio::buffer(text));
}

template <class Socket>
std::string read_exactly(Socket& from, std::size_t size) {
  std::string text(size, '\0');
  asio::read(from, asio::buffer(text));
  return text;
}

template <class Socket>
void echo_until_eof(Socket& socket) {
  std::array<char, 4096> data{};
  error_code ending;
  while (const std::size_t size = socket.read_some(asio::buffer(data), ending)) {
    asio::write(socket, asio::buffer(data, size));
  }
  if (ending != asio::error::eof) {
    throw boost::system::system_error(ending);
  }
}

}  // namespace rdmasio::test
