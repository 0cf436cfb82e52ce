// The echo server of docs/streams.md.
#include "support/site.hpp"

namespace rdmasio::test {
namespace {

asio::awaitable<void> echo(rdmasio::stream s) {
  std::array<char, 4096> data;
  for (;;) {
    std::size_t n = co_await s.async_read_some(asio::buffer(data));
    co_await asio::async_write(s, asio::buffer(data, n), asio::deferred);
  }
}

asio::awaitable<void> serve(rdmasio::endpoint where) {
  auto ex = co_await asio::this_coro::executor;
  rdmasio::stream::acceptor acceptor(ex, where);
  for (;;) asio::co_spawn(ex, echo(co_await acceptor.async_accept()), asio::detached);
}

task expect_echo(endpoint server, std::string sent) {
  using namespace asio::experimental::awaitable_operators;
  stream client(co_await asio::this_coro::executor);
  co_await client.async_connect(server);
  std::string echoed(sent.size(), '\0');
  co_await (asio::async_write(client, asio::buffer(sent), asio::use_awaitable) &&
            asio::async_read(client, asio::buffer(echoed), asio::use_awaitable));
  BOOST_TEST((echoed == sent));
  co_await client.async_close();
}

}  // namespace

BOOST_FIXTURE_TEST_CASE(the_stream_example_runs, with_context) {
  using namespace asio::experimental::awaitable_operators;
  const endpoint where = stream::acceptor(io, site::here().local).local_endpoint();
  run(io, [](endpoint server) -> task {
    co_await (serve(server) ||
              (expect_echo(server, "hello") && expect_echo(server, pattern(1'000'000))));
  }(where));
}

}  // namespace rdmasio::test
