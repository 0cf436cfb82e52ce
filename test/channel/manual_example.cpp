// The server of docs/channels.md, which decides whom to admit.
#include "support/site.hpp"

namespace rdmasio::test {
namespace {

bool authorised(asio::const_buffer token) { return text_of(token) == "open sesame"; }

asio::awaitable<void> admit_one(rdmasio::channel::acceptor& acceptor) {
  rdmasio::connection_request request = co_await acceptor.async_next_request();
  if (!authorised(request.private_data())) {
    request.reject(asio::buffer(std::string_view("bad token")));
    co_return;
  }
  rdmasio::channel c(std::move(request));
  co_await c.async_accept();
  rdmasio::message m = co_await c.async_receive();  // owns its bytes until destroyed
  co_await c.async_send(m.data());
  co_await c.async_close();  // succeeds only if the peer has it all
}

task expect_echo(endpoint server, std::string sent, channel_options options) {
  channel client(co_await asio::this_coro::executor, options);
  co_await client.async_connect(server, asio::buffer(std::string_view("open sesame")));
  co_await client.async_send(asio::buffer(sent));
  const message echoed = co_await client.async_receive();
  BOOST_TEST((text_of(echoed.data()) == sent));
  co_await client.async_close();
}

}  // namespace

BOOST_FIXTURE_TEST_CASE(the_channel_example_runs, with_context) {
  channel::acceptor listener(io, site::here().local);
  channel stranger(io);
  spawn(io, admit_one(listener));
  BOOST_TEST(is(wait_for(io, stranger.async_connect(listener.local_endpoint())), error::rejected));
  BOOST_TEST(text_of(stranger.rejection().data()) == "bad token");

  for (const channel_options& options :
       {channel_options(), channel_options{.shared_receives = shared_receive_queue()}}) {
    for (const std::size_t size : {0U, 5U, 5'000U, 50'000U, 2'500'000U}) {
      spawn(io, admit_one(listener));
      run(io, expect_echo(listener.local_endpoint(), pattern(size), options));
    }
  }
}

}  // namespace rdmasio::test
