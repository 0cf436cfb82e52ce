// A server with a thread for each processor, and a client with a pool of connections. Both take a
// list of addresses, and use TCP where there is no RDMA. Restart the server under the client to see
// the pool recover.

#include <array>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <chrono>

#include "common.hpp"

namespace {

using namespace std::chrono_literals;
using rdmasio::any_stream;

asio::awaitable<void> echo(any_stream& client) {
  std::array<char, 4096> data{};
  for (;;) {
    const std::size_t size = co_await client.async_read_some(asio::buffer(data));
    co_await asio::async_write(client, asio::buffer(data, size), asio::deferred);
  }
}

void print(const rdmasio::diagnostics& trouble) { std::cerr << trouble.message() + '\n'; }

int serve(const rdmasio::address_list& addresses) {
  rdmasio::server<any_stream> server(rdmasio::server_threads(), addresses, echo,
                                     {.max_connections = 1000, .on_failure = print});
  asio::signal_set signals(server.get_executor(), SIGINT, SIGTERM);
  signals.async_wait([&server](const rdmasio::error_code& ec, int) {
    if (!ec) server.stop(2s);
  });
  std::ranges::for_each(server.passed_over(), print);
  std::cout << "listening on " << server.local_addresses() << '\n' << std::flush;
  server.wait();
  std::cout << "served " << server.counters().admitted << " clients\n";
  return 0;
}

/// If this throws, the lease is not given back, and so nobody else meets the late reply.
asio::awaitable<void> request(rdmasio::lease<any_stream> lease, std::string text) {
  std::string reply(text.size(), '\0');
  co_await asio::async_write(*lease, asio::buffer(text), rdmasio::timeout(5s));
  co_await asio::async_read(*lease, asio::buffer(reply), rdmasio::timeout(5s));
  if (reply != text) throw std::runtime_error("the reply differs");
  lease.give_back();
}

asio::awaitable<void> make_requests(rdmasio::connection_pool<any_stream>& pool, unsigned& left,
                                    unsigned& answered) {
  while (left != 0) {
    const std::string text = "request " + std::to_string(left--);
    rdmasio::lease<any_stream> lease = co_await pool.async_checkout();
    try {
      co_await request(std::move(lease), text);
      ++answered;
    } catch (const boost::system::system_error& failure) {
      std::cerr << text << " failed: " << failure.code().message() << '\n';
    }
  }
}

int call(const rdmasio::address_list& addresses, unsigned requests) {
  asio::io_context io;
  rdmasio::connection_pool<any_stream> pool(io, addresses, {.limits = {.max_size = 4}});
  unsigned left = requests;
  unsigned answered = 0;
  for (int i = 0; i < 8; ++i) {
    asio::co_spawn(io, make_requests(pool, left, answered), sample::print_failure);
  }
  io.run();
  std::cout << answered << " of " << requests << " requests answered\n";
  return answered == requests ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (role == "server" && argc == 3) return serve(argv[2]);
  if (role == "client" && argc == 4) {
    if (const auto requests = sample::positive_number(argv[3])) return call(argv[2], *requests);
  }
  return sample::usage(
      "pooled_echo server ADDRESSES\n"
      "       pooled_echo client ADDRESSES REQUESTS\n"
      "ADDRESSES is a list such as rdma://ADDRESS,tcp://ADDRESS.");
} catch (const std::exception& failure) {
  std::cerr << "error: " << failure.what() << '\n';
  return 1;
}
