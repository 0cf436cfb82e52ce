// The library's end of rdma-core's rdma_client, rdma_server and ucmatose.

#include <boost/asio/use_awaitable.hpp>
#include <deque>
#include <stdexcept>

#include "common.hpp"

namespace {

using rdmasio::connection;

/// rdma_client and rdma_server each send this many zeros.
constexpr std::size_t greeting_size = 16;

/// What ucmatose is given as -c, -C and -S.
constexpr std::size_t connection_count = 4;
constexpr std::size_t message_count = 10;
constexpr std::size_t message_size = 1000;

constexpr std::byte unwritten{0xff};

rdmasio::memory_region filled(const connection& peer, std::size_t size, std::byte value) {
  rdmasio::memory_region memory = peer.domain().allocate(size);
  std::fill_n(memory.data(), size, value);
  return memory;
}

/// The buffers are too long, so that a longer message shows.
void post_receives(connection& peer, std::size_t count, std::size_t size) {
  const rdmasio::memory_region memory = filled(peer, count * 2 * size, unwritten);
  for (std::size_t i = 0; i < count; ++i) peer.post_receive(memory.slice(i * 2 * size, 2 * size));
}

asio::awaitable<void> expect(connection& peer, std::size_t size, std::optional<std::byte> value) {
  const rdmasio::received message = co_await peer.async_receive(asio::use_awaitable);
  if (message.size() != size) {
    throw std::runtime_error("a message has " + std::to_string(message.size()) + " bytes");
  }
  const std::span bytes(message.slice().data(), size);
  if (value && std::cmp_not_equal(std::ranges::count(bytes, *value), size)) {
    throw std::runtime_error("a message has the wrong contents");
  }
}

asio::awaitable<void> expect_disconnect(connection& peer) {
  co_await peer.async_wait_disconnect(asio::use_awaitable);
}

asio::awaitable<rdmasio::acceptor> listen_at(std::string address) {
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::acceptor acceptor(co_await asio::this_coro::executor, local);
  sample::announce(acceptor.local_endpoint());
  co_return acceptor;
}

asio::awaitable<connection> accept_one(rdmasio::acceptor& acceptor, std::size_t count,
                                       std::size_t size) {
  connection client(co_await acceptor.async_next_request());
  post_receives(client, count, size);
  co_await client.async_accept(asio::use_awaitable);
  std::cout << "connected to " << client.remote_endpoint() << '\n';
  co_return client;
}

asio::awaitable<connection> connect_to(std::string address, std::size_t count, std::size_t size) {
  const rdmasio::endpoint remote = co_await sample::resolve(address);
  connection server(co_await asio::this_coro::executor);
  co_await server.async_resolve(remote, asio::use_awaitable);
  post_receives(server, count, size);
  co_await server.async_connect(remote, asio::use_awaitable);
  co_return server;
}

asio::awaitable<void> serve_rdma_client(std::string address) {
  rdmasio::acceptor acceptor = co_await listen_at(address);
  connection client = co_await accept_one(acceptor, 1, greeting_size);
  co_await expect(client, greeting_size, std::byte{0});
  client.post_send(filled(client, greeting_size, std::byte{0}));
  co_await expect_disconnect(client);
}

asio::awaitable<void> call_rdma_server(std::string address) {
  connection server = co_await connect_to(address, 1, greeting_size);
  server.post_send(filled(server, greeting_size, std::byte{0}));
  co_await expect(server, greeting_size, std::byte{0});
  co_await expect_disconnect(server);
}

/// Sends only after SIGUSR1. ucmatose replies from the one buffer that it receives into, so every
/// reply repeats the last message of its connection.
asio::awaitable<void> serve_ucmatose(std::string address) {
  asio::signal_set go_ahead(co_await asio::this_coro::executor, SIGUSR1);
  rdmasio::acceptor acceptor = co_await listen_at(address);
  std::deque<connection> clients;
  while (clients.size() < connection_count) {
    clients.push_back(co_await accept_one(acceptor, message_count, message_size));
  }
  co_await go_ahead.async_wait(asio::deferred);

  std::size_t sent = 0;
  for (connection& client : clients) {
    for (std::size_t i = 0; i < message_count; ++i) {
      client.post_send(filled(client, message_size, static_cast<std::byte>(++sent)));
    }
  }
  std::size_t last = 0;
  for (connection& client : clients) {
    last += message_count;
    for (std::size_t i = 0; i < message_count; ++i) {
      co_await expect(client, message_size, static_cast<std::byte>(last));
    }
  }
  for (connection& client : clients) {
    co_await client.async_disconnect(asio::use_awaitable);
  }
}

/// Makes its last connection to `last_address`. ucmatose's server sends uninitialised memory, and
/// disconnects once it has every reply.
asio::awaitable<void> call_ucmatose(std::string address, std::string last_address) {
  std::deque<connection> servers;
  while (servers.size() < connection_count) {
    const std::string& next = servers.size() + 1 < connection_count ? address : last_address;
    servers.push_back(co_await connect_to(next, message_count, message_size));
  }
  for (connection& server : servers) {
    for (std::size_t i = 0; i < message_count; ++i) co_await expect(server, message_size, {});
  }
  for (connection& server : servers) {
    const rdmasio::memory_region reply = filled(server, message_size, std::byte{1});
    for (std::size_t i = 0; i < message_count; ++i) server.post_send(reply);
  }
  for (connection& server : servers) co_await expect_disconnect(server);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (argc == 3 && role == "serve-rdma_client") return sample::run(serve_rdma_client(argv[2]));
  if (argc == 3 && role == "call-rdma_server") return sample::run(call_rdma_server(argv[2]));
  if (argc == 3 && role == "serve-ucmatose") return sample::run(serve_ucmatose(argv[2]));
  if (argc == 4 && role == "call-ucmatose") return sample::run(call_ucmatose(argv[2], argv[3]));
  return sample::usage(
      "interop_peer serve-rdma_client|call-rdma_server|serve-ucmatose ADDRESS\n"
      "       interop_peer call-ucmatose ADDRESS LAST_ADDRESS");
}
