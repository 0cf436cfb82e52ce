// An Asio TCP echo server with the socket's type changed. Its clients are other streams, or
// programs that use rsockets.

#include <array>
#include <boost/asio/write.hpp>

#include "common.hpp"

namespace {

asio::awaitable<void> echo(rdmasio::stream client) {
  std::array<char, 4096> data{};
  try {
    for (;;) {
      const std::size_t size = co_await client.async_read_some(asio::buffer(data));
      co_await asio::async_write(client, asio::buffer(data, size), asio::deferred);
    }
  } catch (const boost::system::system_error& failure) {
    if (!sample::is_disconnect(failure.code())) {
      throw rdmasio::diagnosed_error(sample::explain(client, failure.code()));
    }
  }
}  // What is still unsent goes on to the client in the background.

asio::awaitable<void> serve(std::string address) {
  const auto executor = co_await asio::this_coro::executor;
  rdmasio::stream::acceptor acceptor(executor, co_await sample::resolve(address));
  sample::announce(acceptor.local_endpoint());
  for (;;) asio::co_spawn(executor, echo(co_await acceptor.async_accept()), sample::print_failure);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return sample::usage("stream_echo ADDRESS");
  return sample::run_until_signal(serve(argv[1]));
}
