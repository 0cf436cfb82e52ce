// An echo client with coroutines. It checks every byte that comes back, and prints timings.

#include <boost/asio/as_tuple.hpp>

#include "echo.hpp"

namespace {

using namespace std::chrono_literals;

asio::awaitable<void> run_client(std::string address, std::string token) {
  rdmasio::connection server(co_await asio::this_coro::executor);
  auto start = echo::clock::now();
  const rdmasio::endpoint remote = co_await sample::resolve(address);
  co_await server.async_resolve(remote);  // Finds the device, which memory is registered with.
  const auto resolving = echo::clock::now() - start;

  const rdmasio::memory_region outbox = server.domain().allocate(echo::max_message);
  const rdmasio::memory_region inbox = server.domain().allocate(echo::max_message);

  start = echo::clock::now();
  const auto [ec] =
      co_await server.async_connect(remote, asio::buffer(token), asio::as_tuple(asio::deferred));
  const auto connecting = echo::clock::now() - start;
  if (ec) {
    echo::print_refusal(server.rejection());
    throw boost::system::system_error(ec);
  }
  echo::print_time("resolve", resolving);
  echo::print_time("connect", connecting);

  for (const std::size_t size : echo::sizes) {
    const rdmasio::memory_slice message = outbox.slice(0, size);
    echo::clock::duration total{};
    for (unsigned round = 0; round < echo::rounds; ++round) {
      echo::fill(message, round);
      server.post_receive(inbox);  // Before sending, so that the reply finds a buffer.
      start = echo::clock::now();
      co_await server.async_send(message);
      const rdmasio::received reply = co_await server.async_receive(rdmasio::timeout(10s));
      total += echo::clock::now() - start;
      echo::check(message, reply);
    }
    echo::print_round_trips(size, total);
  }
  co_await server.async_disconnect();
  echo::print_success();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return sample::usage("echo_client ADDRESS TOKEN");
  return sample::run(run_client(argv[1], argv[2]));
}
