#include <sys/prctl.h>

#include <csignal>
#include <set>

#include "service/backoff_table.hpp"
#include "service/child_process.hpp"
#include "service/scenes.hpp"
#include "support/backend.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

using clock = std::chrono::steady_clock;

/// Limits that a slow machine never reaches by accident.
connection_pool_options<stream> patient(std::size_t min_size = 0, std::size_t max_size = 4) {
  return {.limits = {.min_size = min_size,
                     .max_size = max_size,
                     .checkout_timeout = 1h,
                     .connect_timeout = 1h,
                     .first_backoff = 20ms,
                     .longest_backoff = 80ms,
                     .refusal_pause = 1h,
                     .idle_timeout = 1h,
                     .check_interval = 1h}};
}

template <class Socket>
lease<Socket> take(asio::io_context& io, connection_pool<Socket>& pool) {
  return result_of(io, pool.async_checkout(asio::use_awaitable));
}

/// A plain connect that notes when it was tried.
auto noting(std::vector<clock::time_point>& tries) {
  return [&tries](stream& socket, endpoint where) -> task {
    tries.push_back(clock::now());
    co_await socket.async_connect(where);
  };
}

struct with_server : with_context {
  server<stream> host{io, rdma_here(), echoing};
};

struct tally {
  std::size_t issued = 0;
  std::size_t answered = 0;
  std::size_t failed = 0;
  bool is_over = false;
};

task make_requests(connection_pool<any_stream>& pool, tally& counts) {
  while (!counts.is_over) {
    const std::string request = std::to_string(1'000'000 + ++counts.issued);
    lease<any_stream> held = co_await pool.async_checkout();
    try {
      const std::string reply = co_await ask(*held, request);
      BOOST_TEST(reply == request);
      held.give_back();
      ++counts.answered;
    } catch (const boost::system::system_error&) {
      ++counts.failed;
    }
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pools, with_server)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_connection_that_is_given_back_is_used_again, Socket, socket_types) {
  const server<Socket> own(io, rdma_here(), echoing);
  connection_pool<Socket> pool(io, own.local_addresses(), {.limits = patient().limits});
  for (const char* const text : {"one", "two"}) {
    lease<Socket> held = take(io, pool);
    BOOST_TEST(result_of(io, ask(*held, text)) == text);
    held.give_back();
    BOOST_TEST(is(failure_of([&] { std::ignore = *held; }).code, error::wrong_state));
  }
  BOOST_TEST((pool.counters().connects == 1 && pool.counters().idle == 1));
  BOOST_TEST(own.counters().admitted == 1U);
}

BOOST_AUTO_TEST_CASE(a_reply_that_was_not_read_never_reaches_the_next_borrower) {
  connection_pool<stream> pool(io, host.local_addresses(), patient(0, 1));
  lease<stream> held = take(io, pool);
  result_of(io, say(*held, "stale"));
  run_until(io, [&] { return held->available() == 5; });
  held = {};
  held = take(io, pool);
  BOOST_TEST(result_of(io, ask(*held, "fresh")) == "fresh");
  BOOST_TEST((pool.counters().discarded == 1 && pool.counters().connects == 2));
  run_until(io, [&] { return host.counters().open == 1; });
}

BOOST_AUTO_TEST_CASE(checkouts_beyond_the_bound_wait_in_order_and_can_be_cancelled) {
  connection_pool<stream> pool(io, host.local_addresses(), patient(0, 2));
  std::vector<int> order;
  std::deque<lease<stream>> held;
  outcome impatient;
  for (int i = 0; i < 4; ++i) {
    pool.async_checkout([&, i](error_code /*shows as empty*/, lease<stream> got) {
      order.push_back(got ? i : -1);
      held.push_back(std::move(got));
    });
    if (i == 1) {
      pool.async_checkout(timeout(1ms, impatient.handler()));
    }
  }
  run_until(io, [&] { return held.size() == 2 && impatient.calls == 1; });
  BOOST_TEST(is(impatient.code, asio::error::timed_out));
  BOOST_TEST((pool.counters().waiting == 2 && pool.counters().connecting == 0));
  held[0].give_back();
  held[1].discard();
  run_until(io, [&] { return held.size() == 4; });
  BOOST_TEST(order == (std::vector{0, 1, 2, 3}));
  BOOST_TEST(pool.counters().connects == 3U);

  outcome last;
  pool.async_checkout(last.handler());
  pool.close();
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), error::wrong_state));
  BOOST_TEST(is(last.code, asio::error::operation_aborted));
  BOOST_TEST(result_of(io, ask(*held[2], "mine")) == "mine");
  held[2].give_back();
  run_until(io, [&] { return host.counters().open == 1; });
}

BOOST_AUTO_TEST_CASE(a_checkout_that_passes_its_deadline_says_what_was_lacking) {
  connection_pool_options<stream> options = patient(1, 1);
  options.limits.checkout_timeout = 50ms;
  connection_pool<stream> pool(io, host.local_addresses(), options);
  run_until(io, [&] { return pool.counters().idle == 1; });
  const lease<stream> held = take(io, pool);
  const clock::time_point start = clock::now();
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), asio::error::timed_out));
  BOOST_TEST((clock::now() - start >= 50ms));
  BOOST_TEST(mentions(pool.diagnostics(), "all 1 connections are leased"));

  const address_list dead = vacated(io, rdma_here());
  connection_pool<stream> hopeless(io, dead, options);
  run_until(io, [&] { return hopeless.counters().failed_connects != 0; });
  BOOST_TEST(is(wait_for(io, hopeless.async_checkout()), asio::error::timed_out));
  BOOST_TEST(mentions(hopeless.diagnostics(), "connect to " + dead.to_string()));
}

BOOST_AUTO_TEST_CASE(it_grows_on_demand_and_shrinks_to_its_minimum) {
  connection_pool_options<stream> options = patient(1, 3);
  options.limits.idle_timeout = 20ms;
  options.limits.check_interval = 5ms;
  connection_pool<stream> pool(io, host.local_addresses(), options);
  run_until(io, [&] { return pool.counters().idle == 1; });
  std::array held{take(io, pool), take(io, pool), take(io, pool)};
  for (lease<stream>& each : held) {
    BOOST_TEST(result_of(io, ask(*each, "x")) == "x");
    each.give_back();
  }
  run_until(io, [&] { return host.counters().open == 1; });
  BOOST_TEST((pool.counters().idle == 1 && pool.counters().connects == 3));
  BOOST_TEST(host.counters().failed == 0U);
}

BOOST_AUTO_TEST_CASE(an_idle_pool_lets_run_return_and_a_lease_outlives_it) {
  const server<stream> elsewhere({.count = 1}, rdma_here(), echoing);
  asio::io_context own;
  std::optional<connection_pool<stream>> pool(std::in_place, own, elsewhere.local_addresses(),
                                              patient(2));
  own.run();
  BOOST_TEST(pool->counters().idle == 2U);
  lease<stream> held = take(own, *pool);
  pool.reset();
  BOOST_TEST(result_of(own, ask(*held, "x")) == "x");
  held.give_back();
  run_until(own, [&] { return elsewhere.counters().open == 0; });
}

BOOST_AUTO_TEST_CASE(it_fails_over_and_leases_no_dead_connection) {
  const server<stream> second(io, rdma_here(), echoing);
  connection_pool<stream> pool(io, std::vector{endpoint_of(host), endpoint_of(second)}, patient());
  lease<stream> held = take(io, pool);
  const stream& first = *held;
  BOOST_TEST(first.remote_endpoint() == endpoint_of(host));
  held.give_back();
  host.stop(0s);
  run_until(io, [&] { return !first.is_connected(); });

  held = take(io, pool);
  BOOST_TEST(held->remote_endpoint() == endpoint_of(second));
  BOOST_TEST((pool.counters().found_dead == 1 && pool.counters().failed_connects == 1));
}

BOOST_AUTO_TEST_CASE(a_server_that_does_not_answer_is_passed_over) {
  const stream::acceptor mute(io, site::here().local);
  connection_pool_options<stream> options = patient();
  options.limits.connect_timeout = 1s;
  connection_pool<stream> pool(io, std::vector{mute.local_endpoint(), endpoint_of(host)}, options);
  BOOST_TEST(take(io, pool)->remote_endpoint() == endpoint_of(host));
  run_until(io, [&] { return pool.counters().failed_connects != 0; });
  BOOST_TEST(is(pool.diagnostics().code, asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(it_backs_off_however_many_wait_and_recovers_unasked) {
  const address_list where = host.local_addresses();
  std::vector<clock::time_point> tries;
  connection_pool_options<stream> options = patient(1);
  options.limits.check_interval = 5ms;
  options.connect = noting(tries);
  connection_pool<stream> pool(io, where, options);
  take(io, pool).give_back();
  host.stop(0s);
  tries.clear();
  run_until(io, [&] { return pool.counters().failed_connects != 0; });
  BOOST_TEST(pool.counters().found_dead == 1U);

  std::array<outcome, 4> waiters;
  for (outcome& each : waiters) {
    pool.async_checkout(each.handler());
  }
  run_until(io, [&] { return tries.size() >= 5; });
  const std::array least{10ms, 20ms, 40ms, 40ms};
  for (std::size_t i = 0; i < least.size(); ++i) {
    BOOST_TEST((tries[i + 1] - tries[i] >= least.at(i)));
  }
  const server<stream> again(io, where, echoing);
  run_until(io, [&] { return waiters.back().calls == 1 && pool.counters().idle != 0; });
  BOOST_TEST(std::ranges::none_of(waiters, [](const outcome& each) { return each.code.failed(); }));
}

BOOST_AUTO_TEST_CASE(a_server_that_drops_each_connection_is_backed_off_from_too) {
  std::vector<clock::time_point> tries;
  connection_pool_options<stream> options = patient();
  options.connect = [&](stream& socket, endpoint where) -> task {
    tries.push_back(clock::now());
    co_await socket.async_connect(where);
    co_await say(socket, "x");
    co_await code_of(socket.async_wait_disconnect());
  };
  const server<stream> rude(io, rdma_here(),
                            [](stream& socket) -> task { co_await hear(socket, 1); });
  connection_pool<stream> pool(io, rude.local_addresses(), options);
  pool.async_checkout(asio::detached);
  run_until(io, [&] { return tries.size() >= 4; });
  BOOST_TEST((tries[3] - tries[2] >= 40ms));
  BOOST_TEST(mentions(pool.diagnostics(), "before its first use"));
}

BOOST_AUTO_TEST_CASE(a_refusal_is_neither_repeated_nor_evaded_over_tcp) {
  const server<any_stream> strict(io, rdma_here() + "," + tcp_here, echoing,
                                  {.admit = [](const endpoint& /*client*/) { return false; }});
  connection_pool<any_stream> pool(io, strict.local_addresses(), {.limits = patient(2).limits});
  for (int i = 0; i < 20; ++i) {
    BOOST_TEST(is(wait_for(io, pool.async_checkout()), error::rejected));
  }
  BOOST_TEST(strict.counters().refused == 1U);
  BOOST_TEST((pool.counters().connects == 0 && pool.counters().failed_connects == 1));
  BOOST_TEST(text_of(rejection(pool.rejection()).data()) == "not admitted");

  connection_pool<stream> with_choice(io, std::vector{endpoint_of(strict), endpoint_of(host)},
                                      patient());
  for (int i = 0; i < 3; ++i) {
    BOOST_TEST(take(io, with_choice)->remote_endpoint() == endpoint_of(host));
  }
  BOOST_TEST(strict.counters().refused == 2U);
}

BOOST_AUTO_TEST_CASE(a_full_server_is_waited_for_and_not_evaded_over_tcp) {
  const server<any_stream> small(io, rdma_here() + "," + tcp_here, echoing, {.max_connections = 1});
  stream first = client_of(io, small);
  connection_pool<any_stream> pool(io, small.local_addresses(), {.limits = patient().limits});
  outcome checkout;
  pool.async_checkout(checkout.handler());
  run_until(io, [&] { return pool.counters().failed_connects >= 3; });
  BOOST_TEST((checkout.calls == 0 && pool.counters().connects == 0));
  first.close();
  run_until(io, [&] { return checkout.calls != 0; });
  BOOST_TEST(is(checkout.code, {}));
}

BOOST_AUTO_TEST_CASE(a_mistake_that_waiting_cannot_cure_fails_the_checkout_at_once) {
  connection_pool<channel> wrong_type(io, host.local_addresses(), {.limits = unhurried});
  BOOST_TEST(is(wait_for(io, wrong_type.async_checkout()), error::protocol_error));
  BOOST_TEST(text_of(rejection(wrong_type.rejection()).data()).starts_with("rdmasio: "));

  const std::string token(300, 't');
  const auto connect = [&](channel& socket, endpoint where) -> task {
    co_await socket.async_connect(where, asio::buffer(token));
  };
  connection_pool<channel> pool(io, host.local_addresses(),
                                {.limits = unhurried, .connect = connect});
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), error::private_data_too_long));
  BOOST_TEST(mentions(pool.diagnostics(), "300 bytes"));
}

BOOST_AUTO_TEST_CASE(a_failed_login_is_tried_again_after_the_pause) {
  std::vector<clock::time_point> tries;
  connection_pool_options<stream> options = patient(1);
  options.limits.refusal_pause = 200ms;
  options.connect = [&](stream& socket, endpoint where) -> task {
    co_await socket.async_connect(where);
    tries.push_back(clock::now());
    if (tries.size() == 1) {
      throw boost::system::system_error(error::rejected);
    }
  };
  const connection_pool<stream> pool(io, host.local_addresses(), options);
  run_until(io, [&] { return pool.counters().idle == 1; });
  BOOST_TEST((tries.at(1) - tries[0] >= 200ms));
}

BOOST_AUTO_TEST_CASE(backoff_doubles_up_to_its_limit_with_jitter) {
  const address_list only("a:1");
  std::array<std::set<clock::duration>, 4> pauses;
  const std::array most{20ms, 40ms, 80ms, 80ms};
  for (unsigned seed = 1; seed <= 50; ++seed) {
    detail::backoff_table servers(only, patient().limits, seed * 7919);
    clock::time_point now;
    for (std::set<clock::duration>& seen : pauses) {
      servers.failed(only[0], now);
      servers.failed(only[0], now);  // Of a connect beside the first.
      const clock::time_point next = servers.next_change(now);
      BOOST_TEST(servers.claim(next - 1ns, 1).empty());
      seen.insert(next - std::exchange(now, next));
    }
    BOOST_TEST((servers.claim(now, 1).size() == 1 && servers.claim(now, 2).empty()));
    servers.was_useful(only[0]);
    servers.failed(only[0], now);
    BOOST_TEST((servers.next_change(now) <= now + most[0]));
  }
  for (std::size_t i = 0; i < most.size(); ++i) {
    const clock::duration shortest = *pauses.at(i).begin();
    const clock::duration longest = *pauses.at(i).rbegin();
    BOOST_TEST((shortest >= most.at(i) / 2 && longest <= most.at(i)));
    BOOST_TEST((longest - shortest > most.at(i) / 4));
  }
}

BOOST_AUTO_TEST_CASE(bad_input_is_refused_at_once) {
  const auto failure = [&](const char* servers, const connection_pool_limits& limits = {}) {
    return failure_of([&] { connection_pool<stream>(io, servers, {.limits = limits}); });
  };
  BOOST_TEST(mentions(failure("a:1", {.max_size = 0}), "max_size"));
  BOOST_TEST(mentions(failure("a:1", {.min_size = 17}), "min_size"));
  BOOST_TEST(mentions(failure("a:1", {.checkout_timeout = -1s}), "checkout_timeout"));
  BOOST_TEST(mentions(failure("a:1", {.connect_timeout = 0s}), "connect_timeout"));
  BOOST_TEST(mentions(failure("a:1", {.first_backoff = 0s}), "first_backoff"));
  BOOST_TEST(mentions(failure("a:1", {.longest_backoff = 1ms}), "longest_backoff"));
  BOOST_TEST(mentions(failure("a:1", {.refusal_pause = 0s}), "refusal_pause"));
  BOOST_TEST(mentions(failure("a:1", {.idle_timeout = -1s}), "idle_timeout"));
  BOOST_TEST(mentions(failure("a:1", {.check_interval = 0s}), "check_interval"));
  BOOST_TEST(mentions(failure(":1"), "the host is empty"));
  BOOST_TEST(mentions(failure("tcp://a:1"), "only an any_stream"));
  BOOST_TEST(mentions(failure("a:70000"), "70000"));
}

BOOST_AUTO_TEST_CASE(a_server_process_is_killed_and_restarted_under_load) {
  // The simulated fabric does not reach into another process.
  const address_list where = vacated(
      io, backend::is_simulated() ? "tcp://" + own_loopback().to_string() + ":0" : rdma_here());
  constexpr std::size_t clients = 4;
  connection_pool_limits limits = patient(0, clients + 1).limits;
  limits.longest_backoff = 1s;
  connection_pool<any_stream> pool(io, where, {.limits = limits});
  tally counts;
  for (std::size_t i = 0; i < clients; ++i) {
    spawn(io, make_requests(pool, counts));
  }
  const auto run_at_full_strength = [&] {
    restart_watchdog();  // An emulated guest takes long to start a program.
    const std::size_t enough = counts.answered + 100;
    run_until(io, [&] { return counts.answered >= enough; });
  };
  std::optional<child_process> victim(std::in_place, "echo_server", where);
  run_at_full_strength();
  lease<any_stream> waiting_for_reply = take(io, pool);

  victim.reset();
  BOOST_TEST(result_of(io, ending_of(*waiting_for_reply)).failed());
  waiting_for_reply.discard();
  run_until(io, [&] { return pool.counters().waiting == clients; });
  BOOST_TEST(counts.issued == counts.answered + counts.failed + clients);

  victim.emplace("echo_server", where);
  run_at_full_strength();
  counts.is_over = true;
  run_until(io, [&] { return counts.issued == counts.answered + counts.failed; });
  BOOST_TEST(pool.counters().discarded == counts.failed + 1);
  BOOST_TEST(counts.failed <= 2 * clients);  // A dying listener may still have taken some.
}

BOOST_AUTO_TEST_SUITE_END()

// Not a test: what a `child_process` runs.
BOOST_AUTO_TEST_CASE(echo_server, *boost::unit_test::disabled()) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  child_process::live_as_long_as_parent();
  server<any_stream>({.count = 2}, child_process::where(), echoing).wait();
}

}  // namespace rdmasio::test
