// Sends a line to a server of its own at the address given, and prints what comes back.
#include <rdmasio/rdmasio.hpp>

#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/asio/write.hpp>
#include <iostream>
#include <string>

namespace asio = boost::asio;

namespace {

asio::awaitable<void> echo(rdmasio::stream& client) {
  std::array<char, 64> data{};
  for (;;) {
    const std::size_t size = co_await client.async_read_some(asio::buffer(data));
    co_await asio::async_write(client, asio::buffer(data, size), asio::deferred);
  }
}

asio::awaitable<void> ask(asio::io_context& io, rdmasio::endpoint server, std::string line) {
  rdmasio::stream link(io);
  co_await link.async_connect(server, rdmasio::timeout(std::chrono::seconds(30)));
  co_await asio::async_write(link, asio::buffer(line), asio::deferred);
  std::string answer(line.size(), '?');
  co_await asio::async_read(link, asio::buffer(answer), asio::deferred);
  co_await link.async_close();
  std::cout << answer << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const rdmasio::server<rdmasio::stream> server({.count = 1}, argv[1], echo);
  asio::io_context io;
  auto asked = asio::co_spawn(
      io, ask(io, rdmasio::make_endpoint(server.local_addresses()[0].where), "there and back"),
      asio::use_future);
  io.run();
  asked.get();
}
