// Either end of rdma-core's rping. Only the server reads and writes:
//
//   client: here is my text      server reads it, then: go on
//   client: here is my inbox     server writes the text there, then: go on

#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/endian/buffers.hpp>
#include <cstring>
#include <stdexcept>

#include "common.hpp"

namespace {

/// rping's only message. The contents of the server's are ignored.
struct advertisement {
  boost::endian::big_uint64_buf_t address;
  boost::endian::big_uint32_buf_t key;
  boost::endian::big_uint32_buf_t size;
};

constexpr std::size_t max_ping_size = 65'535;

asio::awaitable<void> advertise(rdmasio::connection& peer, rdmasio::remote_buffer buffer) {
  advertisement message{};
  message.address = buffer.address;
  message.key = buffer.key;
  message.size = static_cast<std::uint32_t>(buffer.size);
  co_await peer.async_send(asio::buffer(&message, sizeof message));
}

/// Reposts the message's buffer, which is in time because the two ends send alternately.
rdmasio::remote_buffer take_advertisement(rdmasio::connection& peer,
                                          const rdmasio::received& arrival) {
  advertisement message{};
  if (arrival.data().size() != sizeof message) throw std::runtime_error("the peer is not rping");
  std::memcpy(&message, arrival.data().data(), sizeof message);
  peer.post_receive(arrival.slice());
  return {message.address.value(), message.size.value(), message.key.value()};
}

asio::awaitable<void> answer_pings(rdmasio::connection& client) {
  const rdmasio::memory_region text = client.domain().allocate(max_ping_size);
  client.post_receive(client.domain().allocate(sizeof(advertisement)));
  co_await client.async_accept();
  std::cout << "connected to " << client.remote_endpoint() << '\n';

  for (;;) {
    const auto [ec, arrival] = co_await client.async_receive(asio::as_tuple(asio::deferred));
    if (ec == asio::error::eof) break;
    if (ec) throw boost::system::system_error(ec);
    const std::size_t size = co_await client.async_read(text, take_advertisement(client, arrival));
    const rdmasio::memory_slice ping = text.slice(0, size);
    std::cout << "ping: " << sample::printable(ping.buffer()) << '\n';
    co_await advertise(client, {});

    const rdmasio::remote_buffer inbox =
        take_advertisement(client, co_await client.async_receive());
    co_await client.async_write(ping, inbox);
    co_await advertise(client, {});  // A send arrives after the write before it.
  }
  std::cout << "the client has disconnected\n";
}

asio::awaitable<void> run_server(std::string address) {
  const rdmasio::endpoint local = co_await sample::resolve(address);
  rdmasio::acceptor acceptor(co_await asio::this_coro::executor, local);
  sample::announce(acceptor.local_endpoint());
  rdmasio::connection client(co_await acceptor.async_next_request());
  acceptor.close();
  co_await answer_pings(client);
}

/// rping's server takes a ping for a C string, so only its last byte is zero.
void compose(const rdmasio::memory_region& text, unsigned number) {
  std::string line = "ping-" + std::to_string(number) + '-';
  while (line.size() < text.size()) line += static_cast<char>('a' + ((number + line.size()) % 26));
  line[text.size() - 1] = '\0';
  asio::buffer_copy(text.buffer(), asio::buffer(line));
}

asio::awaitable<void> send_pings(rdmasio::connection& server, rdmasio::endpoint remote,
                                 unsigned count, std::size_t size) {
  co_await server.async_resolve(remote);
  const rdmasio::memory_region text = server.domain().allocate(size, rdmasio::remote_access::read);
  const rdmasio::memory_region inbox =
      server.domain().allocate(size, rdmasio::remote_access::write);
  const std::array steps{text.remote(), inbox.remote()};
  server.post_receive(server.domain().allocate(sizeof(advertisement)));
  co_await server.async_connect(remote);

  for (unsigned number = 0; number < count; ++number) {
    compose(text, number);
    for (const rdmasio::remote_buffer& buffer : steps) {
      co_await advertise(server, buffer);
      take_advertisement(server, co_await server.async_receive());
    }
    if (std::memcmp(text.data(), inbox.data(), size) != 0) {
      throw std::runtime_error("ping " + std::to_string(number) + " came back changed");
    }
    std::cout << "pong: " << sample::printable(inbox.buffer()) << '\n';
  }
  co_await server.async_disconnect();
}

asio::awaitable<void> run_client(std::string address, unsigned count, std::size_t size) {
  const rdmasio::endpoint remote = co_await sample::resolve(address);
  rdmasio::connection server(co_await asio::this_coro::executor);
  co_await send_pings(server, remote, count, size);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() == 2 && args[0] == "server") return sample::run(run_server(args[1]));
  if (args.size() == 4 && args[0] == "client") {
    const auto count = sample::positive_number(args[2]);
    const auto size = sample::positive_number(args[3]);
    if (count && size && *size <= max_ping_size) {
      return sample::run(run_client(args[1], *count, *size));
    }
  }
  return sample::usage(
      "rping_peer server ADDRESS\n"
      "       rping_peer client ADDRESS COUNT SIZE\n"
      "SIZE is at most the server's: 65535, or rping's -S, which is 64 by default.");
}
