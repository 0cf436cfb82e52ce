// What a failed `co_await`, future or blocking call throws.
#include "support/site.hpp"

namespace rdmasio::test {
namespace {

struct with_vacant_port : with_context {
  /// What the coroutine throws.
  diagnostics thrown_by(const std::function<task()>& work) {
    return failure_of([&] { run(io, work()); });
  }

  void expect_refusal(const diagnostics& thrown) const {
    // Alibaba's adapters report a vacant port as a rejection.
    BOOST_TEST((thrown.code == asio::error::connection_refused || thrown.code == error::rejected));
    BOOST_TEST(mentions(thrown, vacant.to_string()));
  }

  endpoint vacant = stream::acceptor(io, site::here().local).local_endpoint();
  stream client{io};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(diagnoses, with_vacant_port)

BOOST_AUTO_TEST_CASE(every_way_to_await_a_connect_throws_the_whole_cause) {
  const std::vector<endpoint> range{vacant};
  channel other_kind(io);
  connection plain(io);
  any_stream either(io);
  const std::vector<std::function<task()>> ways{
      [&]() -> task { co_await client.async_connect(vacant); },
      [&]() -> task { co_await client.async_connect(vacant, asio::use_awaitable); },
      [&]() -> task { co_await client.async_connect(vacant, timeout(1h)); },
      [&]() -> task { co_await client.async_connect(vacant, timeout(1h, asio::use_awaitable)); },
      [&]() -> task { co_await asio::async_connect(client, range); },
      [&]() -> task { co_await asio::async_connect(client, range, asio::use_awaitable); },
      [&]() -> task { co_await other_kind.async_connect(vacant); },
      [&]() -> task { co_await plain.async_connect(vacant); },
      [&]() -> task { co_await either.async_connect(vacant); }};
  for (const auto& way : ways) {
    expect_refusal(thrown_by(way));
  }
}

BOOST_AUTO_TEST_CASE(so_does_a_coroutine_on_a_strand_or_a_future) {
  const auto connect = [&]() -> task { co_await client.async_connect(vacant); };
  std::future<void> spawned = asio::co_spawn(asio::make_strand(io), connect, asio::use_future);
  io.run();
  expect_refusal(failure_of([&] { spawned.get(); }));
  std::future<void> direct = client.async_connect(vacant, asio::use_future);
  io.restart();
  io.run();
  expect_refusal(failure_of([&] { direct.get(); }));
}

BOOST_AUTO_TEST_CASE(a_connect_that_times_out_says_what_it_waited_for) {
  const acceptor deaf(io, site::here().local);
  const endpoint where = deaf.local_endpoint();
  connection plain(io);
  const auto expect = [&](auto& socket) {
    // On a slow machine it may not get as far as the request in the time.
    diagnostics thrown;
    for (auto limit = 20ms; !mentions(thrown, "waited for the server to answer"); limit *= 2) {
      thrown = thrown_by([&]() -> task { co_await socket.async_connect(where, timeout(limit)); });
      BOOST_TEST_REQUIRE(is(thrown.code, asio::error::timed_out));
      BOOST_TEST_REQUIRE(mentions(thrown, "its timeout passed while it waited for "));
    }
    BOOST_TEST(mentions(thrown, "connect to " + where.to_string()));
    BOOST_TEST(socket.diagnostics().message() == thrown.message());
  };
  expect(client);
  expect(plain);

  asio::cancellation_signal signal;
  outcome result;
  client.async_connect(where, asio::bind_cancellation_slot(signal.slot(), result.handler()));
  signal.emit(asio::cancellation_type::terminal);
  run_until(io, [&] { return result.calls != 0; });
  BOOST_TEST(is(client.diagnostics().code, asio::error::operation_aborted));
  BOOST_TEST(mentions(client.diagnostics(), "it was cancelled while it waited for the host"));
}

BOOST_AUTO_TEST_CASE(so_does_a_blocking_call) {
  expect_refusal(failure_of([&] { client.connect(vacant); }));
  expect_refusal(failure_of([&] { asio::connect(client, std::vector{vacant}); }));
  expect_refusal(failure_of([&] { any_stream(io).connect(vacant); }));
}

BOOST_AUTO_TEST_CASE(a_read_names_its_peer_even_through_asios_own_operations) {
  stream::acceptor listener(io, site::here().local);
  client.connect(listener.local_endpoint());
  listener.accept().abort();
  char byte = 0;
  const auto into = asio::buffer(&byte, 1);
  for (const diagnostics& thrown :
       {thrown_by([&]() -> task { co_await client.async_read_some(into); }),
        thrown_by([&]() -> task { co_await asio::async_read(client, into, asio::deferred); }),
        failure_of([&] { client.read_some(into); })}) {
    BOOST_TEST(is(thrown.code, asio::error::connection_reset));
    BOOST_TEST(thrown.message() == client.diagnostics().message());
    BOOST_TEST(!thrown.device.empty());
  }
}

BOOST_AUTO_TEST_CASE(the_cause_outlives_the_socket) {
  asio::io_context elsewhere;
  auto doomed = std::make_unique<stream>(io);
  const auto connect = [&]() -> task { co_await doomed->async_connect(vacant); };
  std::future<void> result = asio::co_spawn(elsewhere, connect, asio::use_future);
  elsewhere.poll();
  io.run();
  doomed.reset();
  elsewhere.run();
  expect_refusal(failure_of([&] { result.get(); }));
}

BOOST_AUTO_TEST_CASE(an_earlier_failure_does_not_explain_a_later_one) {
  stream::acceptor listener(io, site::here().local);
  client.expires_after(0s);
  BOOST_TEST(
      mentions(thrown_by([&]() -> task { co_await client.async_connect(vacant); }), "connect to"));
  client.connect(listener.local_endpoint());
  char byte = 0;
  const diagnostics thrown =
      thrown_by([&]() -> task { co_await client.async_read_some(asio::buffer(&byte, 1)); });
  BOOST_TEST(is(thrown.code, asio::error::timed_out));
  BOOST_TEST(mentions(thrown, listener.local_endpoint().to_string()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
