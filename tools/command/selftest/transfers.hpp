// Connecting and sending, in the same way for `connection`, `channel` and `stream`. Both sides call
// each function that takes a `side`, and it does what their role needs.
#pragma once

#include "selftest/pattern.hpp"
#include "selftest/side.hpp"

namespace rdmasio::command::selftest {

/// The receive buffers that a `connection` posts before its handshake.
struct receive_buffers {
  std::size_t count = 4;
  std::size_t size = 8192;
};

void post_receives(connection& link, receive_buffers buffers);

/// Registered memory that holds `bytes`.
memory_region registered_copy(const protection_domain& domain, std::string_view bytes,
                              memory_options options = {});

/// Equal slices of `memory`, the last one first.
std::vector<memory_slice> reversed_slices(const memory_region& memory, std::size_t count);

/// A socket for the client, and for the server the first request from the client.
template <class Socket>
Socket& make_client(side& me, typename Socket::options_type options = {}) {
  options.local = me.source();
  return me.make<Socket>(me.executor(), options);
}

template <class Socket>
asio::awaitable<connection_request> wait_for_request(side& me) {
  return me.next_request(me.make<typename Socket::acceptor>(me.executor(), me.local()));
}

/// A connected socket, which `me` owns.
template <class Socket>
asio::awaitable<Socket*> establish(side& me, typename Socket::options_type options = {},
                                   receive_buffers buffers = {}) {
  constexpr bool is_plain = std::is_same_v<Socket, connection>;
  if (me.is_client()) {
    me.step("connect");
    auto& client = make_client<Socket>(me, options);
    const endpoint server = co_await me.server_endpoint();
    if constexpr (is_plain) {
      co_await client.async_resolve(server, use_awaitable);
      if (!options.shared_receives) post_receives(client, buffers);
    }
    co_await client.async_connect(server, use_awaitable);
    co_return &client;
  }
  me.step("accept");
  connection_request request = co_await wait_for_request<Socket>(me);
  auto& server = me.make<Socket>(std::move(request), options);
  if constexpr (is_plain) {
    if (!options.shared_receives) post_receives(server, buffers);
  }
  co_await server.async_accept(use_awaitable);
  co_return &server;
}

task send_bytes(connection& link, std::string bytes);
task send_bytes(channel& link, std::string bytes);
task send_bytes(stream& link, std::string bytes);

/// The next message; from a stream, `size` bytes. A `connection` posts its buffer again.
asio::awaitable<std::string> receive_bytes(connection& link, std::size_t size);
asio::awaitable<std::string> receive_bytes(channel& link, std::size_t size);
asio::awaitable<std::string> receive_bytes(stream& link, std::size_t size);

/// `sender` sends a pattern, and the other side checks it.
template <class Socket>
task transfer(side& me, Socket& link, role sender, std::size_t size) {
  me.step(fmt::format("{} {} bytes", me.is(sender) ? "send" : "receive", size));
  const std::string bytes = pattern(size, me.next_seed());
  if (me.is(sender)) {
    co_await send_bytes(link, bytes);
  } else {
    const std::string arrived = co_await receive_bytes(link, size);
    expect_bytes(asio::buffer(arrived), bytes);
  }
}

/// The client sends first, as iWARP requires.
template <class Socket>
task round_trip(side& me, Socket& link, std::size_t size = 100) {
  co_await transfer(me, link, role::client, size);
  co_await transfer(me, link, role::server, size);
}

/// The server sends `offered`, and both sides return it.
template <class Socket>
asio::awaitable<remote_buffer> share(side& me, Socket& link, remote_buffer offered) {
  co_await transfer(me, link, role::client, 1);
  me.step("pass the remote key");
  if (me.is_client()) {
    const std::string bytes = co_await receive_bytes(link, remote_buffer::encoded_size);
    co_return remote_buffer::decode(asio::buffer(bytes));
  }
  const auto bytes = offered.encode();
  co_await send_bytes(link, std::string(text_of(asio::buffer(bytes))));
  co_return offered;
}

/// Memory on each side, of which the server's is open to the client.
struct shared_memory {
  memory_region own;
  remote_buffer remote;
};

asio::awaitable<shared_memory> share_region(side& me, connection& link, std::string bytes,
                                            memory_options options);

/// The error that `work` ends with, if any.
template <class Value>
asio::awaitable<error_code> error_of(asio::awaitable<Value> work) {
  try {
    co_await std::move(work);
  } catch (const boost::system::system_error& failure) {
    co_return failure.code();
  }
  co_return error_code();
}

/// Fails the check unless `work` ends with `expected`.
template <class Value>
task expect_error(asio::awaitable<Value> work, error_code expected) {
  const error_code actual = co_await error_of(std::move(work));
  expect(actual == expected, R"(the outcome is "{}" instead of "{}")", actual.message(),
         expected.message());
}

}  // namespace rdmasio::command::selftest
