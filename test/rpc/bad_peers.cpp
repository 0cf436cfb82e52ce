// Peers that break the rules, or stop reading or sending.
#include "rpc/raw_end.hpp"

namespace rdmasio::test {
namespace {

using script = std::vector<std::string>;

BOOST_FIXTURE_TEST_SUITE(bad_peers, rpc_scene)

BOOST_AUTO_TEST_CASE(a_client_that_is_written_from_the_manual_is_served) {
  start();
  raw_end peer(io);
  peer.connect(host->local_addresses());
  BOOST_TEST(peer.receive(16) == wire::server_hello());
  peer.send(wire::client_hello(7));
  peer.send(wire::call_of("echo", 3, 2, "hi"));
  BOOST_TEST(peer.receive(18) == wire::frame(wire::reply, {.slot = 3}, "hi"));
  peer.send(wire::frame(wire::cancel, {.slot = 3}));  // It has crossed the reply.

  const std::string large = pattern((64 * kib) + 1);
  const script parts{wire::frame(wire::data, {}, large.substr(0, 64 * kib)),
                     wire::frame(wire::data, {}, large.substr(64 * kib))};
  peer.send(wire::call_of("echo", 0, large.size()));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::pull));
  peer.send(parts[0]);
  peer.send(parts[1]);
  for (const std::string& expected : {wire::frame(wire::begin, {.size = large.size()}), parts[0],
                                      parts[1], wire::frame(wire::reply)}) {
    BOOST_TEST((peer.receive(expected.size()) == expected));
  }
  host->stop(1h);
  BOOST_TEST(peer.receive(16) == wire::frame(wire::goodbye));
}

BOOST_AUTO_TEST_CASE(a_client_that_breaks_a_rule_loses_only_its_own_connection) {
  start({.max_request_size = 200 * kib, .max_calls_per_client = 4});
  answer healthy;
  client->async_call("hold", asio::buffer("healthy", 7), healthy.handler());
  run_until(io, [&] { return started.size() == 1; });
  const std::string hello = wire::client_hello();
  const std::string held = wire::call_of("hold", 0, 0);
  const std::vector<std::pair<script, std::string_view>> cases{
      {{"GET / HTTP/1.1\r\n\r\n"}, "not an rdmasio::rpc::client"},
      {{wire::server_hello()}, "not an rdmasio::rpc::client"},
      {{wire::client_hello(0)}, "speaks version 0"},
      {{hello, std::string(16, '\xff')}, "length is out of range"},
      {{hello, wire::frame(99)}, "kind or status is unknown"},
      {{hello, wire::frame(wire::call)}, "lacks its method's name"},
      {{hello, wire::call_of("echo", 4, 0)}, "more calls than the server allows"},
      {{hello, held, held}, "not answered"},
      {{hello, wire::call_of("echo", 0, 300 * kib)}, "above the server's limit"},
      {{hello, wire::call_of("echo", 0, 5, "four")}, "does not fit its size"},
      {{hello, held, wire::frame(wire::data, {}, "x")}, "not due"},
      {{hello, held, wire::frame(wire::offer, {}, std::string(20, '\1'))}, "not due"},
      {{hello, held, wire::frame(wire::taken)}, "for no offer"},
      {{hello, held, wire::frame(wire::reply)}, "only the other side sends"},
      {{hello, wire::frame(wire::cancel, {.slot = 9})}, "for no call"},
      {{hello, wire::frame(wire::goodbye), held}, "follows goodbye"}};
  for (const auto& [frames, rule] : cases) {
    raw_end peer(io);
    peer.connect(host->local_addresses());
    for (const std::string& each : frames) {
      peer.send(each);
    }
    run_until(io, [&] { return !failures.empty() && host->counters().open == 1; });
    BOOST_TEST(is(failures.back().code, error::protocol_error));
    BOOST_TEST(mentions(failures.back(), rule));
    failures.clear();
  }
  release(0);
  BOOST_TEST(healthy.await(io).text == "healthy");
}

BOOST_AUTO_TEST_CASE(a_server_that_breaks_a_rule_fails_the_call_and_writes_nowhere) {
  const std::string begun = wire::frame(wire::begin, {.size = 100 * kib});
  const std::string part = wire::frame(wire::data, {}, pattern(64 * kib));
  const std::vector<std::pair<script, std::string_view>> cases{
      {{wire::frame(wire::reply, {.slot = 1})}, "for no call"},
      {{wire::frame(wire::reply, {.detail = 1})}, "lacks its code"},
      {{wire::frame(wire::reply, {.detail = 9})}, "status is unknown"},
      {{wire::frame(wire::pull)}, "no request that is held"},
      {{wire::frame(wire::begin, {.size = 1U << 30U})}, "out of range"},
      {{begun, part, part}, "not due"},
      {{begun, part, wire::frame(wire::reply)}, "before all of it was sent"},
      {{begun, wire::frame(wire::offer, {}, std::string(20, '\1'))}, "not due"},
      {{wire::call_of("echo", 0, 0)}, "only the other side sends"}};
  for (const auto& [frames, rule] : cases) {
    raw_end peer(io);
    std::string room(101 * kib, '-');
    std::future<std::size_t> result;
    peer.accept([&](const address_list& where) {
      client = std::make_unique<rpc::client>(io, where, patient);
      result = client->async_call("echo", asio::const_buffer(),
                                  rpc::into(asio::buffer(room, 100 * kib)), asio::use_future);
    });
    peer.send(wire::server_hello());
    BOOST_TEST(peer.receive(16) == wire::client_hello());
    BOOST_TEST(peer.receive(24) == wire::call_of("echo", 0, 0));
    for (const std::string& each : frames) {
      peer.send(each);
    }
    run_until(io, [&] { return result.wait_for(0s) == std::future_status::ready; });
    const diagnostics failure = failure_of([&] { result.get(); });
    BOOST_TEST(is(failure.code, rpc::error::outcome_unknown));
    BOOST_TEST(mentions(failure, rule));
    BOOST_TEST(room.substr(100 * kib) == std::string(kib, '-'));
  }
}

BOOST_AUTO_TEST_CASE(a_server_of_another_protocol_or_version_is_refused_in_words) {
  for (const auto& [greeting, words] :
       {std::pair(wire::server_hello(2), "speaks version 2 of the protocol"),
        std::pair(std::string("220 mail.example ESMTP\r\n"), "not an rdmasio::rpc::server")}) {
    raw_end peer(io);
    std::future<message> result;
    peer.accept([&](const address_list& where) {
      client = std::make_unique<rpc::client>(io, where, patient);
      result = client->async_call("echo", asio::const_buffer(), asio::use_future);
    });
    peer.send(greeting);
    run_until(io, [&] { return result.wait_for(0s) == std::future_status::ready; });
    const diagnostics failure = failure_of([&] { result.get(); });
    BOOST_TEST(is(failure.code, rpc::error::not_sent));
    BOOST_TEST(mentions(failure, words));
  }
}

BOOST_AUTO_TEST_CASE(a_client_that_never_reads_holds_only_its_own_calls_and_not_for_ever) {
  const std::string large(32 * kib * kib, 'x');
  std::size_t running = 0;
  methods.on("get", [&](rpc::call& call) -> task {
    ++running;
    co_await call.async_reply(asio::buffer(large), checked);
    --running;
  });
  start({.max_calls_per_client = 3, .rdma = {.timeouts = {.close = 1s}}});
  for (const bool goes_on : {false, true}) {
    raw_end peer(io, {.max_buffer_size = 0});
    peer.greet(host->local_addresses());
    for (unsigned slot = 0; slot < 3; ++slot) {
      peer.send(wire::call_of("get", slot, 0));
    }
    run_until(io, [&] { return running == 3; });
    BOOST_TEST(ask("echo", "healthy").text == "healthy");
    if (goes_on) {
      peer.send(wire::call_of("get", 0, 0));
    }
    run_until(io, [&] { return !failures.empty(); });
    BOOST_TEST((mentions(failures.back(), "read none of its replies") ||
                (goes_on && mentions(failures.back(), "not answered"))));
    BOOST_TEST(running == 0U);
    failures.clear();
  }
}

BOOST_AUTO_TEST_CASE(a_client_that_falls_silent_gives_its_place_and_its_bytes_back) {
  start({.max_request_size = 200 * kib,
         .max_bytes = 200 * kib,
         .rdma = {.timeouts = {.handshake = 3s, .close = 200ms}}});
  raw_end mute(io);
  mute.connect(host->local_addresses());
  raw_end stalled(io);
  stalled.greet(host->local_addresses());
  stalled.send(wire::call_of("echo", 0, 200 * kib));
  run_until(io, [&] { return failures.size() == 2 && host->counters().open == 0; });
  std::ranges::sort(failures, {}, &diagnostics::detail);
  BOOST_TEST(mentions(failures[0], "sent no more of a request"));
  BOOST_TEST(mentions(failures[1], "hello"));
  BOOST_TEST(is(failures[1].code, asio::error::timed_out));
  BOOST_TEST(is(ask("echo", pattern(kib)).code, {}));
}

BOOST_AUTO_TEST_CASE(small_calls_do_not_keep_a_stalled_request_alive) {
  start({.rdma = {.timeouts = {.close = 200ms}}});
  raw_end peer(io);
  peer.greet(host->local_addresses());
  peer.send(wire::call_of("echo", 0, 200 * kib));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::pull));
  const auto limit = std::chrono::steady_clock::now() + 1min;
  while (!peer.try_send(wire::call_of("echo", 1, 0)) && !peer.receive(16).empty()) {
    BOOST_TEST_REQUIRE((std::chrono::steady_clock::now() < limit));
  }
  run_until(io, [&] { return !failures.empty(); });
  BOOST_TEST(mentions(failures[0], "sent no more of a request"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
