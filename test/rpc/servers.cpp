// A server's limits and its stop, and how a client finds a server.
#include <unistd.h>

#include <sys/wait.h>

#include "rpc/raw_end.hpp"
#include "support/backend.hpp"

namespace rdmasio::test {
namespace {

constexpr rpc::client_options eager{.unreachable_timeout = 1h,
                                    .connect_timeout = 1h,
                                    .first_backoff = 1ms,
                                    .longest_backoff = 10ms};

BOOST_FIXTURE_TEST_SUITE(servers, rpc_scene)

BOOST_AUTO_TEST_CASE(calls_beyond_a_clients_limit_wait_for_their_turn) {
  start({.max_calls_per_client = 2});
  std::array<answer, 5> answers;
  for (answer& each : answers) {
    client->async_call("hold", asio::const_buffer(), each.handler());
  }
  rpc::client other(io, host->local_addresses(), patient);
  for (std::size_t done = 0; done < answers.size(); ++done) {
    const std::size_t most = std::min(done + 2, answers.size());
    run_until(io, [&] { return started.size() >= most; });
    BOOST_TEST(is(test::ask(io, other, "echo").code, {}));
    BOOST_TEST(started.size() == most);
    release(done);
  }
  for (const answer& each : answers) {
    BOOST_TEST(is(each.await(io).code, {}));
  }
}

BOOST_AUTO_TEST_CASE(handlers_that_go_on_after_their_answer_count_against_the_limit) {
  std::size_t running = 0;
  bool may_return = false;
  methods.on("linger", [&](rpc::call& call) -> task {
    ++running;
    co_await call.async_reply(asio::const_buffer());
    co_await until([&] { return may_return; });
  });
  start({.max_calls_per_client = 2});
  BOOST_TEST((!ask("linger").code && !ask("linger").code));
  answer third;
  client->async_call("linger", asio::const_buffer(), third.handler());
  BOOST_TEST(is(ask("absent").code, rpc::error::unknown_method));
  BOOST_TEST(running == 2U);
  may_return = true;
  BOOST_TEST(is(third.await(io).code, {}));
  end_handlers();
}

BOOST_AUTO_TEST_CASE(large_requests_beyond_a_clients_bytes_wait_and_small_ones_pass) {
  start({.max_bytes_per_client = 1024 * kib});
  const std::array requests{pattern(200 * kib), pattern(200 * kib), pattern(2048 * kib)};
  std::array<answer, 3> answers;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    client->async_call("hold", asio::buffer(requests.at(i)), answers.at(i).handler());
  }
  run_until(io, [&] { return started.size() == 2; });
  release(0);
  BOOST_TEST(ask("echo", "small").text == "small");
  BOOST_TEST(started.size() == 2U);
  release(1);
  run_until(io, [&] { return started.size() == 3; });
  release(2);
  BOOST_TEST((answers[2].await(io).text == requests[2]));
}

BOOST_AUTO_TEST_CASE(a_full_server_is_overloaded_but_keeps_room_for_other_clients) {
  start({.max_calls = 8});
  std::array<answer, 7> held;
  for (answer& each : held) {
    client->async_call("hold", asio::const_buffer(), each.handler());
  }
  BOOST_TEST(is(ask("hold").code, rpc::error::overloaded));
  rpc::client second(io, host->local_addresses(), patient);
  rpc::client third(io, host->local_addresses(), patient);
  answer last;
  second.async_call("hold", asio::const_buffer(), last.handler());
  run_until(io, [&] { return started.size() == 8; });
  BOOST_TEST(is(test::ask(io, third, "hold").code, rpc::error::overloaded));
  for (std::size_t i = 0; i < started.size(); ++i) {
    release(i);
  }
  for (const answer& each : held) {
    BOOST_TEST(is(each.await(io).code, {}));
  }
  BOOST_TEST(is(last.await(io).code, {}));
  BOOST_TEST(is(test::ask(io, third, "echo").code, {}));
}

BOOST_AUTO_TEST_CASE(a_server_without_bytes_to_spare_is_overloaded_until_it_has_some) {
  start({.max_request_size = 400 * kib, .max_bytes = 400 * kib});
  const std::string request = pattern(390 * kib);
  answer held;
  client->async_call("hold", asio::buffer(request), held.handler());
  run_until(io, [&] { return started.size() == 1; });
  rpc::client other(io, host->local_addresses(), patient);
  BOOST_TEST(is(test::ask(io, other, "echo", request).code, rpc::error::overloaded));
  BOOST_TEST(is(test::ask(io, other, "echo", pattern(11 * kib)).code, rpc::error::overloaded));
  BOOST_TEST(is(test::ask(io, other, "echo", pattern(10 * kib)).code, {}));
  release(0);
  BOOST_TEST(is(held.await(io).code, {}));
  BOOST_TEST(is(test::ask(io, other, "echo", request).code, {}));
}

BOOST_AUTO_TEST_CASE(the_last_of_a_servers_bytes_are_kept_for_other_clients) {
  start({.max_request_size = 80 * kib, .max_bytes = 80 * kib});
  const std::string request = pattern(35 * kib);
  std::array<answer, 2> held;
  for (answer& each : held) {
    client->async_call("hold", asio::buffer(request), each.handler());
  }
  BOOST_TEST(is(ask("echo", "x").code, rpc::error::overloaded));
  rpc::client other(io, host->local_addresses(), patient);
  BOOST_TEST(is(test::ask(io, other, "echo", pattern(10 * kib)).code, {}));
  client.reset();
  run_until(io, [&] { return held[0].calls + held[1].calls == 2; });
}

BOOST_AUTO_TEST_CASE(a_client_that_is_not_admitted_sends_nothing) {
  start({.admit = [](const endpoint& /*client*/) { return false; }}, {.unreachable_timeout = 2s});
  const diagnostics thrown = thrown_by(io, client->async_call("hold", asio::const_buffer()));
  BOOST_TEST(is(thrown.code, rpc::error::not_sent));
  BOOST_TEST(mentions(thrown, is_over_tcp() ? "connect to tcp://" : "rejected"));
  BOOST_TEST(is(wait_for(io, client->async_connect()),
                is_over_tcp() ? asio::error::timed_out : error_code(error::rejected)));
  BOOST_TEST((started.empty() && host->counters().refused != 0));
}

BOOST_AUTO_TEST_CASE(a_call_waits_until_a_server_has_room_for_its_client) {
  start({.max_connections = 1});
  BOOST_TEST(is(ask("echo").code, {}));
  rpc::client second(io, host->local_addresses(), eager);
  answer waiting;
  second.async_call("echo", asio::buffer("x", 1), waiting.handler());
  run_until(io, [&] { return host->counters().refused >= 2; });
  client.reset();
  BOOST_TEST(waiting.await(io).text == "x");
}

BOOST_AUTO_TEST_CASE(without_a_server_a_call_is_not_sent_and_says_why) {
  const address_list nobody = vacated(io, here());
  rpc::client caller(io, nobody, eager);
  diagnostics thrown;
  for (auto limit = 20ms; !mentions(thrown, "refused"); limit *= 2) {
    thrown = thrown_by(io, caller.async_call("echo", asio::const_buffer(), timeout(limit)));
    BOOST_TEST_REQUIRE(is(thrown.code, rpc::error::not_sent));
  }
  rpc::client brief(io, nobody, {.unreachable_timeout = 50ms});
  answer unsent;
  brief.async_call("echo", asio::const_buffer(), unsent.handler());
  io.restart();
  io.run();
  BOOST_TEST(is(unsent.code, rpc::error::not_sent));

  answer later;
  caller.async_call("echo", asio::buffer("x", 1), later.handler());
  start({}, patient, nobody.to_string());
  BOOST_TEST(later.await(io).text == "x");
}

BOOST_AUTO_TEST_CASE(a_stop_drains_the_calls_that_were_sent_and_the_others_go_elsewhere) {
  start({.max_calls_per_client = 2});
  rpc::service spare;
  spare.on("hold", [](rpc::call& call) {
    return call.async_reply(asio::buffer("spare", 5), asio::use_awaitable);
  });
  const rpc::server second(io, here(), spare);
  client = std::make_unique<rpc::client>(
      io, host->local_addresses().to_string() + ',' + second.local_addresses().to_string(),
      patient);
  const std::string request = pattern(300 * kib);
  std::array<answer, 3> answers;
  for (answer& each : answers) {
    client->async_call("hold", asio::buffer(request), each.handler());
  }
  run_until(io, [&] { return started.size() == 2; });
  host->stop(1h);
  outcome stopped;
  host->async_wait(stopped.handler());
  BOOST_TEST(answers[2].await(io).text == "spare");
  BOOST_TEST((stopped.calls == 0 && cancelled == 0U));
  release(0);
  release(1);
  BOOST_TEST((answers[0].await(io).text == request && answers[1].await(io).text == request));
  run_until(io, [&] { return stopped.calls != 0; });
  BOOST_TEST((failures.empty() && host->counters().cut_off == 0));
}

BOOST_AUTO_TEST_CASE(a_stop_reaches_a_handler_that_asks_for_it) {
  bool is_waiting = false;
  methods.on("poll", [&](rpc::call& call) -> task {
    co_await asio::this_coro::reset_cancellation_state(asio::enable_partial_cancellation());
    is_waiting = true;
    asio::steady_timer news(call.get_executor(), 1h);
    co_await news.async_wait(checked);
    call.fail(503, "stopping");
  });
  start();
  answer polled;
  client->async_call("poll", asio::const_buffer(), polled.handler());
  run_until(io, [&] { return is_waiting; });
  host->stop(1h);
  BOOST_TEST(is(polled.await(io).code, rpc::application_error(503)));
  BOOST_TEST(is(wait_for(io, host->async_wait()), {}));
}

BOOST_AUTO_TEST_CASE(a_handler_that_has_answered_outlasts_its_client_but_not_the_grace) {
  std::vector<asio::cancellation_type> seen;
  methods.on("linger", [&](rpc::call& call) -> task {
    co_await call.async_reply(asio::const_buffer());
    while (seen.empty() || seen.back() != asio::cancellation_type::terminal) {
      co_await asio::this_coro::reset_cancellation_state(asio::enable_partial_cancellation());
      asio::steady_timer slow_work(call.get_executor(), 1h);
      co_await slow_work.async_wait(checked);
      seen.push_back((co_await asio::this_coro::cancellation_state).cancelled());
    }
  });
  start();
  BOOST_TEST(is(ask("linger").code, {}));
  answer held;
  client->async_call("hold", asio::const_buffer(), held.handler());
  run_until(io, [&] { return started.size() == 1; });
  client.reset();
  run_until(io, [&] { return cancelled == 1 && held.calls == 1; });
  BOOST_TEST(seen.empty());
  host->stop(1h);
  run_until(io, [&] { return !seen.empty(); });
  host->stop(10ms);
  BOOST_TEST(is(wait_for(io, host->async_wait()), {}));
  using enum asio::cancellation_type;
  BOOST_TEST((seen == std::vector{partial, terminal} && host->counters().cut_off == 1));
}

BOOST_AUTO_TEST_CASE(a_stop_between_the_hellos_says_goodbye) {
  start();
  raw_end peer(io);
  peer.connect(host->local_addresses());
  BOOST_TEST(peer.receive(16) == wire::server_hello());
  host->stop(1h);
  peer.send(wire::client_hello());
  BOOST_TEST(peer.receive(16) == wire::frame(wire::goodbye));
}

BOOST_AUTO_TEST_CASE(a_client_that_stands_still_neither_holds_up_a_stop_nor_loses_its_next_call) {
  std::optional<rpc::server> remote(std::in_place, server_threads{.count = 1}, here(), methods);
  const address_list where = remote->local_addresses();
  rpc::client caller(io, where, eager);
  BOOST_TEST(is(test::ask(io, caller, "echo").code, {}));
  remote->stop(1h);
  remote->wait();
  BOOST_TEST(remote->counters().cut_off == 0U);
  remote.emplace(server_threads{.count = 1}, where, methods);
  BOOST_TEST(test::ask(io, caller, "echo", "again").text == "again");
}

BOOST_AUTO_TEST_CASE(a_client_whose_handler_blocks_through_a_stop_does_not_lose_its_next_call) {
  // Without background progress, the old server's close would wait for this end of a channel.
  configure(io, {.background_progress = !is_over_tcp()});
  rpc::server remote({.count = 1}, here(), methods);
  const rpc::server spare({.count = 1}, here(), methods);
  rpc::client caller(
      io, remote.local_addresses().to_string() + ',' + spare.local_addresses().to_string(), eager);
  answer before;
  answer after;
  caller.async_call("echo", asio::const_buffer(), [&](error_code /*code*/, message /*reply*/) {
    caller.async_call("echo", asio::const_buffer(), before.handler());
    remote.stop(1h);
    remote.wait();
    caller.async_call("echo", asio::buffer("x", 1), after.handler());
  });
  BOOST_TEST(after.await(io).text == "x");
  BOOST_TEST((before.calls == 1 && spare.counters().admitted == 1U));
}

BOOST_AUTO_TEST_CASE(a_call_that_is_cut_off_has_an_unknown_outcome_and_is_not_sent_again) {
  start({.max_calls_per_client = 1}, eager);
  const address_list where = host->local_addresses();
  answer sent;
  answer unsent;
  client->async_call("hold", asio::const_buffer(), sent.handler());
  client->async_call("echo", asio::buffer("x", 1), unsent.handler());
  run_until(io, [&] { return started.size() == 1; });
  host->stop({});
  BOOST_TEST(is(sent.await(io).code, rpc::error::outcome_unknown));
  BOOST_TEST(is(wait_for(io, host->async_wait()), {}));
  BOOST_TEST((cancelled == 1U && host->counters().cut_off == 1));
  host = std::make_unique<rpc::server>(io, where, methods);
  BOOST_TEST(unsent.await(io).text == "x");
  BOOST_TEST(started.size() == 1U);
}

BOOST_AUTO_TEST_CASE(a_forked_child_makes_its_own_connection) {
  if (backend::is_simulated()) {
    return;  // A child has its own copy of the fabric.
  }
  const rpc::server remote({.count = 1}, here(), methods);
  rpc::client caller(io, remote.local_addresses(), patient);
  BOOST_TEST(is(test::ask(io, caller, "echo").code, {}));
  io.notify_fork(asio::io_context::fork_prepare);
  const pid_t child = fork();
  io.notify_fork(child == 0 ? asio::io_context::fork_child : asio::io_context::fork_parent);
  if (child == 0) {
    _exit(test::ask(io, caller, "echo", "child").text == "child" ? 0 : 1);
  }
  int status = -1;
  BOOST_TEST((waitpid(child, &status, 0) == child && status == 0));
  BOOST_TEST(test::ask(io, caller, "echo", "parent").text == "parent");
  BOOST_TEST(remote.counters().admitted == 2U);
}

BOOST_AUTO_TEST_CASE(a_forked_child_serves_its_parents_tcp_clients_only_if_it_runs_the_context) {
  if (!is_over_tcp()) {
    return;
  }
  configure(io, {.background_progress = false});  // It would read what is meant for the child.
  const auto in_child = [this](const std::function<void()>& act) {
    io.notify_fork(asio::io_context::fork_prepare);
    const pid_t child = fork();
    io.notify_fork(child == 0 ? asio::io_context::fork_child : asio::io_context::fork_parent);
    if (child == 0) {
      act();
      _exit(0);
    }
    BOOST_TEST(waitpid(child, nullptr, 0) == child);
  };
  methods.on("fork", [&](rpc::call& call) -> task {
    co_await call.async_reply(call.request());
    in_child([&] { static_cast<void>(counters_of(io.get_executor())); });
  });
  start();
  raw_end peer(io);
  peer.greet(host->local_addresses());
  // The second reply is still gathered when its handler forks.
  peer.send(wire::call_of("echo", 0, 0) + wire::call_of("fork", 1, 0));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply));
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply, {.slot = 1}));
  peer.send(wire::call_of("hold", 2, 0));
  run_until(io, [&] { return started.size() == 1; });
  in_child([&] {
    peer.send(wire::call_of("echo", 3, 0));
    peer.send(wire::call_of("hold", 4, 0));
    run_until(io, [&] { return started.size() == 2; });
  });
  BOOST_TEST(peer.receive(16) == wire::frame(wire::reply, {.slot = 3}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
