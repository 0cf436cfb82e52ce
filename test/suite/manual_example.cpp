// The plain-verbs client of docs/connections.md, against a server that hands out a remote buffer.
#include "support/duet.hpp"

namespace rdmasio::test {
namespace {

std::string reported;

void report(asio::const_buffer reason) { reported = unpadded(reason); }

asio::awaitable<void> fetch(rdmasio::endpoint server, std::string token) {
  rdmasio::connection c(co_await asio::this_coro::executor);
  co_await c.async_resolve(server);  // address, route, queue pair; optional
  rdmasio::memory_region memory = c.domain().allocate(8192);
  c.post_receive(memory.slice(0, 4096));  // posted before the peer can send
  auto [ec] = co_await c.async_connect(server, asio::buffer(token), asio::as_tuple(asio::deferred));
  if (ec == rdmasio::error::rejected) report(c.rejection().data());
  if (ec) co_return;
  co_await c.async_send(asio::buffer(token));  // small, so needs no registration
  rdmasio::received r = co_await c.async_receive(rdmasio::timeout(5s));  // the next filled slice
  co_await c.async_read(memory.slice(4096, 4096), rdmasio::remote_buffer::decode(r.data()));
  co_await c.async_disconnect();
  report(memory.slice(4096, 4096).buffer());
}

task serve(acceptor& listener, cue& /*other*/) {
  for (;;) {
    connection_request request = co_await listener.async_next_request();
    if (unpadded(request.private_data()) != "open sesame") {
      request.reject(asio::buffer(std::string_view("bad token")));
      continue;
    }
    connection link(std::move(request));
    const memory_region treasure = link.domain().allocate(4096, remote_access::read);
    put(treasure, pattern(4096));
    post_receives(link, 1);
    co_await link.async_accept();
    co_await link.async_receive();
    const auto description = treasure.remote().encode();
    co_await link.async_send(asio::buffer(description));
    co_await link.async_wait_disconnect();
    co_return;
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)

BOOST_FIXTURE_TEST_CASE(the_plain_verbs_example_runs, with_context) {
  duet(io, serve, [](endpoint where, cue& /*other*/) -> task {
    co_await fetch(where, "guess");
    BOOST_TEST(reported == "bad token");
    co_await fetch(where, "open sesame");
    BOOST_TEST(reported == pattern(4096));
  });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
