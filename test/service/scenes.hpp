// What the tests of servers and clients share.
#pragma once

#include <unistd.h>

#include <array>
#include <future>
#include <tuple>

#include "support/link.hpp"

namespace rdmasio::test {

/// The device under test, with a port yet to be picked.
inline std::string rdma_here() { return address_list(site::here().local).to_string(); }
inline constexpr const char* tcp_here = "tcp://127.0.0.1:0";

inline constexpr connection_pool_limits unhurried{
    .max_size = 4, .checkout_timeout = 1h, .connect_timeout = 1h};

/// A loopback address of this process's own, so that runs side by side can all have one port.
inline asio::ip::address_v4 own_loopback() {
  return asio::ip::address_v4(0x7f40'0000U + static_cast<unsigned>(getpid()));
}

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
  co_return co_await code_of(socket.async_read_some(asio::buffer(byte), asio::deferred));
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

inline task echo(channel& socket) {
  for (;;) {
    const message heard = co_await socket.async_receive();
    co_await socket.async_send(heard.data());
  }
}

inline task echo(connection& socket) {
  post_receives(socket, 2);
  co_await socket.async_accept();
  for (;;) {
    const received heard = co_await socket.async_receive();
    co_await socket.async_send(heard.data());
    socket.post_receive(heard.slice());
  }
}

inline asio::awaitable<std::string> ask(channel& socket, std::string text) {
  co_await socket.async_send(asio::buffer(text));
  const message heard = co_await socket.async_receive();
  co_return text_of(heard.data());
}

inline asio::awaitable<std::string> ask(connection& socket, std::string text) {
  post_receives(socket, 1);
  co_await socket.async_send(asio::buffer(text));
  const received heard = co_await socket.async_receive();
  co_return text_of(heard.data());
}

/// `echo`, as the handler of any server.
inline constexpr auto echoing = [](auto& socket) { return echo(socket); };

using socket_types = std::tuple<stream, channel, connection, any_stream>;

/// The coroutine's result, while other work keeps the context busy.
template <class Result>
Result result_of(asio::io_context& io, asio::awaitable<Result> work) {
  std::future<Result> result = asio::co_spawn(io, std::move(work), asio::use_future);
  run_until(io, [&] { return result.wait_for(0s) == std::future_status::ready; });
  return result.get();
}

inline endpoint endpoint_of(const server_base& host) {
  return make_endpoint(host.local_addresses()[0].where);
}

template <class Socket = stream>
Socket client_of(asio::io_context& io, const server_base& host) {
  Socket client(io);
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect(endpoint_of(host))), {}));
  return client;
}

/// A server and a pool carry on by themselves after the device at `address` has been away.
inline void outlast_device(asio::io_context& io, const endpoint& address,
                           const std::function<void()>& remove, const std::function<void()>& add) {
  std::vector<diagnostics> failures;
  server<stream> host(io, address, echoing,
                      {.on_failure = [&](const diagnostics& each) { failures.push_back(each); }});
  const address_list before = host.local_addresses();
  connection_pool<stream> pool(io, before, {.limits = {.min_size = 1, .check_interval = 10ms}});
  run_until(io, [&] { return pool.counters().idle == 1 && host.counters().open == 1; });

  remove();
  run_until(io, [&] { return host.local_addresses().empty() && pool.counters().found_dead == 1; });
  run_until(io, [&] { return host.counters().open == 0 && pool.counters().failed_connects != 0; });
  BOOST_TEST(host.passed_over().size() == 1U);
  BOOST_TEST(std::ranges::any_of(failures, [](const diagnostics& each) {
    return each.code == error::device_removed && each.step.starts_with("listen on");
  }));

  add();
  run_until(io, [&] { return pool.counters().idle == 1; });
  BOOST_TEST(host.local_addresses().to_string() == before.to_string());
  BOOST_TEST(host.passed_over().empty());
  stream client = client_of(io, host);
  BOOST_TEST(result_of(io, ask(client, "again")) == "again");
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
