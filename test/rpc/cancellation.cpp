// Deadlines and cancellation.
#include <latch>

#include "rpc/raw_end.hpp"

namespace rdmasio::test {
namespace {

using namespace std::string_literals;
using clock = std::chrono::steady_clock;

struct cancellable : answer {
  void start(rpc::client& client, std::string_view method, asio::const_buffer request) {
    client.async_call(method, request, asio::bind_cancellation_slot(signal.slot(), handler()));
  }

  asio::cancellation_signal signal;
};

BOOST_FIXTURE_TEST_SUITE(cancellation, rpc_scene)

BOOST_AUTO_TEST_CASE(cancelling_ends_one_call_and_reaches_its_handler) {
  start();
  answer other;
  client->async_call("hold", asio::buffer("other", 5), other.handler());
  run_until(io, [&] { return started.size() == 1; });
  using enum asio::cancellation_type;
  for (const asio::cancellation_type type : {terminal, partial}) {
    const std::size_t before = cancelled;
    cancellable doomed;
    doomed.start(*client, "hold", asio::buffer("doomed", 6));
    run_until(io, [&] { return started.size() == before + 2; });
    doomed.signal.emit(total);
    BOOST_TEST((ask("echo").calls == 1 && doomed.calls == 0));
    doomed.signal.emit(type);
    BOOST_TEST(is(doomed.await(io).code, asio::error::operation_aborted));
    run_until(io, [&] { return cancelled == before + 1; });
  }
  release(0);
  BOOST_TEST(other.await(io).text == "other");
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(a_timeout_gives_the_handler_its_deadline) {
  std::optional<clock::time_point> seen;
  methods.on("look", [&](rpc::call& call) -> task {
    seen = call.deadline();
    co_return;
  });
  start();
  const auto before = clock::now();
  answer looked;
  client->async_call("look", asio::const_buffer(), timeout(1h, looked.handler()));
  BOOST_TEST(is(looked.await(io).code, {}));
  BOOST_TEST((seen >= before + 1h && seen <= clock::now() + 1h + 1ms));
  result_of(io, [](rpc::client& caller) -> task {
    co_await caller.async_call("look", asio::const_buffer(), timeout(2h));
  }(*client));
  BOOST_TEST((seen >= before + 2h && seen <= clock::now() + 2h + 1ms));

  // On a slow machine a call may run out of time before it is sent, or before its handler starts.
  diagnostics thrown;
  for (auto limit = 20ms; started.empty(); limit *= 2) {
    thrown = thrown_by(io, client->async_call("hold", asio::const_buffer(), timeout(limit)));
  }
  BOOST_TEST(is(thrown.code, asio::error::timed_out));
  BOOST_TEST(mentions(thrown, "call 'hold' at "));
  run_until(io, [&] { return cancelled == started.size(); });
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(the_server_keeps_a_deadline_while_the_client_stands_still) {
  start();
  asio::io_context elsewhere;
  rpc::client idle(elsewhere, host->local_addresses(), patient);
  outcome connected;
  idle.async_connect(connected.handler());
  run_until(io, [&] { return elsewhere.poll(), connected.calls != 0; });
  answer result;
  idle.async_call("hold", asio::const_buffer(), timeout(1s, result.handler()));
  run_until(io, [&] { return cancelled == 1; });
  BOOST_TEST(is(result.await(elsewhere).code, asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(a_request_that_expires_or_is_cancelled_behind_a_blocking_handler_is_not_run) {
  std::atomic<int> runs = 0;
  std::atomic<bool> is_blocked = false;
  std::latch unblock(1);
  rpc::service slow;
  slow.on("block", [&](rpc::call& /*call*/) -> task {
    is_blocked = true;
    unblock.wait();
    co_return;
  });
  slow.on("count", [&](rpc::call& /*call*/) -> task {
    ++runs;
    co_return;
  });
  const rpc::server remote({.count = 1}, here(), slow);
  raw_end peer(io);
  peer.greet(remote.local_addresses());
  peer.send(wire::call_of("block", 0, 0));
  run_until(io, [&] { return is_blocked.load(); });
  constexpr unsigned given_up = 6;
  peer.send(wire::frame(wire::call, {.detail = 5, .slot = 1, .argument = 1}, "count\0\0\0"s));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply, {.detail = given_up, .slot = 1}));
  peer.send(wire::call_of("count", 1, 0));
  peer.send(wire::frame(wire::cancel, {.slot = 1}));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply, {.detail = given_up, .slot = 1}));
  unblock.count_down();
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply));
  peer.send(wire::call_of("count", 0, 0));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply));
  BOOST_TEST(runs == 1);
}

BOOST_AUTO_TEST_CASE(a_client_whose_context_has_run_out_still_finishes_what_it_gave_up) {
  asio::io_context elsewhere;
  std::optional<rpc::client> idle;
  cancellable doomed;
  std::future<void> running;
  raw_end peer(io);
  peer.accept([&](const address_list& where) {
    doomed.start(idle.emplace(elsewhere, where, patient), "get", {});
    running = std::async(std::launch::async, [&] { elsewhere.run(); });
  });
  peer.send(wire::server_hello());
  BOOST_TEST(peer.receive(16) == wire::client_hello());
  BOOST_TEST(peer.receive(24) == wire::call_of("get", 0, 0));
  asio::post(elsewhere, [&] { doomed.signal.emit(asio::cancellation_type::terminal); });
  BOOST_TEST(peer.receive(16) == wire::frame(wire::cancel));
  running.get();

  constexpr std::size_t parts = 256;  // More than either transport buffers.
  peer.send(wire::frame(wire::begin, {.size = parts * 64 * kib}));
  const std::string part = wire::frame(wire::data, {}, pattern(64 * kib));
  for (std::size_t i = 0; i < parts; ++i) {
    BOOST_TEST_REQUIRE(is(peer.try_send(part), {}));
  }
  peer.send(wire::frame(wire::reply));
  peer.send(wire::frame(wire::goodbye));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::goodbye));
}

BOOST_AUTO_TEST_CASE(a_call_that_waits_for_its_turn_ends_unsent) {
  start({.max_calls_per_client = 1});
  answer first;
  client->async_call("hold", asio::buffer("first", 5), first.handler());
  run_until(io, [&] { return started.size() == 1; });
  const diagnostics thrown =
      thrown_by(io, client->async_call("hold", asio::const_buffer(), timeout(10ms)));
  BOOST_TEST(is(thrown.code, rpc::error::not_sent));
  BOOST_TEST(mentions(thrown, "waited for the server to take the calls before it"));
  cancellable gentle;
  gentle.start(*client, "hold", {});
  gentle.signal.emit(asio::cancellation_type::total);
  BOOST_TEST(is(gentle.await(io).code, asio::error::operation_aborted));
  release(0);
  expect_undisturbed();
  BOOST_TEST(started.size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_handlers_own_settings_do_not_reach_the_next_call) {
  methods.on("deaf", [](rpc::call& /*call*/) -> task {
    co_await asio::this_coro::reset_cancellation_state(asio::disable_cancellation());
    co_await asio::this_coro::throw_if_cancelled(false);
  });
  start({.max_calls_per_client = 1});
  for (std::size_t round = 1; round <= 2; ++round) {
    BOOST_TEST(is(ask("deaf").code, {}));
    cancellable doomed;
    doomed.start(*client, "hold", {});
    run_until(io, [&] { return started.size() == round; });
    doomed.signal.emit(asio::cancellation_type::terminal);
    run_until(io, [&] { return cancelled == round && doomed.calls == 1; });
  }
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(a_reply_that_its_handler_gives_up_is_no_success) {
  const std::string large(32 * kib * kib, 'x');
  methods.on("regret", [&](rpc::call& call) -> task {
    asio::cancellation_signal signal;
    outcome sent;
    call.async_reply(asio::buffer(large),
                     asio::bind_cancellation_slot(signal.slot(), sent.handler()));
    signal.emit(asio::cancellation_type::terminal);
    co_await until([&] { return sent.calls != 0; });
    BOOST_TEST(is(sent.code, asio::error::operation_aborted));
  });
  start();
  const answer got = ask("regret");
  BOOST_TEST(is(got.code, rpc::error::handler_failed));
  BOOST_TEST(got.text.empty());
  expect_undisturbed();
}

BOOST_AUTO_TEST_CASE(destroying_a_client_aborts_its_calls_and_cancels_their_handlers) {
  start({.max_calls_per_client = 1});
  std::array<answer, 2> sent_and_not;
  for (answer& each : sent_and_not) {
    client->async_call("hold", asio::const_buffer(), each.handler());
  }
  run_until(io, [&] { return started.size() == 1; });
  client.reset();
  for (const answer& each : sent_and_not) {
    BOOST_TEST(is(each.await(io).code, asio::error::operation_aborted));
  }
  run_until(io, [&] { return cancelled == 1 && host->counters().open == 0; });
  BOOST_TEST(failures.empty());
}

BOOST_AUTO_TEST_CASE(a_context_can_end_with_calls_at_every_stage) {
  const std::string large(kib * kib, 'x');
  for (std::size_t steps = 0; steps < 120; steps += 1 + (steps / 8)) {
    const auto alive = std::make_shared<int>();
    {
      asio::io_context doomed;
      rpc::service service;
      service.on("echo", echo_request).on("hold", [alive](rpc::call& call) -> task {
        co_await asio::steady_timer(call.get_executor(), 1h).async_wait(asio::use_awaitable);
      });
      const rpc::server remote(doomed, here(), service);
      const auto caller = std::make_shared<rpc::client>(doomed, remote.local_addresses(), patient);
      for (const char* const method : {"hold", "echo"}) {
        caller->async_call(method, asio::buffer(large), [alive, caller](error_code, message) {});
      }
      for (std::size_t step = 0; step < steps; ++step) {
        doomed.run_one_for(1ms);
      }
    }
    BOOST_TEST(alive.use_count() == 1, "after " << steps << " steps");
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
