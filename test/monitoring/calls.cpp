// The counters of an rpc::server.
#include <numeric>

#include "monitoring/scenes.hpp"

namespace rdmasio::test {
namespace {

std::uint64_t total_of(const rpc::latency_histogram& times) {
  return std::reduce(times.counts.begin(), times.counts.end());
}

struct counted_scene : rpc_scene {
  [[nodiscard]] rpc::method_counters of(const std::string& method) const {
    return host->counters().methods.at(method);
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(call_counters, counted_scene)

BOOST_AUTO_TEST_CASE(calls_and_their_bytes_are_counted_by_method) {
  start();
  BOOST_TEST(host->counters().methods.size() == 2U);
  const std::string large = pattern(300 * kib);
  BOOST_TEST(ask("echo", "small").text == "small");
  BOOST_TEST(ask("echo", large).text == large);
  run_until(io, [&] { return of("echo").in_progress == 0; });
  BOOST_TEST(of("echo").calls == 2U);
  BOOST_TEST(of("echo").request_bytes == large.size() + 5);
  BOOST_TEST(of("echo").reply_bytes == large.size() + 5);
  BOOST_TEST(of("echo").failures.empty());
  BOOST_TEST(total_of(of("echo").latency) == 2U);
  BOOST_TEST(of("hold").calls == 0U);
  BOOST_TEST(in_use(host->counters()).open == 1U);
  BOOST_TEST(in_use(host->counters()).traffic.bytes_received > large.size() + 5);
  BOOST_TEST(in_use(host->counters()).traffic.bytes_sent > large.size() + 5);
}

BOOST_AUTO_TEST_CASE(latency_lasts_from_the_arrival_to_the_answer) {
  using clock = std::chrono::steady_clock;
  start();
  const clock::time_point before_call = clock::now();
  answer held;
  client->async_call("hold", asio::const_buffer(), held.handler());
  run_until(io, [&] { return started.size() == 1; });
  const clock::time_point after_arrival = clock::now();
  BOOST_TEST(of("hold").in_progress == 1U);
  BOOST_TEST(total_of(of("hold").latency) == 0U);
  BOOST_TEST(ask("echo", "passes some time").text == "passes some time");
  const std::chrono::duration<double> least = clock::now() - after_arrival;
  release(0);
  held.await(io);
  const std::chrono::duration<double> most = clock::now() - before_call;

  const rpc::latency_histogram times = of("hold").latency;
  BOOST_TEST(of("hold").in_progress == 0U);
  BOOST_TEST(times.sum.count() >= least.count());
  BOOST_TEST(times.sum.count() <= most.count());
}

BOOST_AUTO_TEST_CASE(each_way_of_failing_has_its_cause) {
  methods.on("refuse", [](rpc::call& call) -> task { co_return call.fail(404, "no"); });
  methods.on("throw", [](rpc::call& /*call*/) -> task {
    throw std::runtime_error("bug");
    co_return;
  });
  rpc::client_options small_replies = patient;
  small_replies.max_reply_size = 4;
  start({.max_calls = 1}, small_replies);
  BOOST_TEST(is(ask("refuse").code, rpc::application_error(404)));
  BOOST_TEST(is(ask("throw").code, rpc::error::handler_failed));
  BOOST_TEST(is(ask("echo", "too long").code, rpc::error::reply_too_long));

  asio::cancellation_signal signal;
  answer cancelled_call;
  client->async_call("hold", asio::const_buffer(),
                     asio::bind_cancellation_slot(signal.slot(), cancelled_call.handler()));
  run_until(io, [&] { return started.size() == 1; });
  BOOST_TEST(is(ask("echo").code, rpc::error::overloaded));
  signal.emit(asio::cancellation_type::terminal);
  cancelled_call.await(io);
  run_until(io, [&] { return of("hold").in_progress == 0; });

  answer cut_off;
  client->async_call("hold", asio::const_buffer(), cut_off.handler());
  run_until(io, [&] { return started.size() == 2; });
  host->stop({});
  BOOST_TEST(is(cut_off.await(io).code, rpc::error::outcome_unknown));

  BOOST_TEST((of("refuse").failures == failure_counts{{rpc::application_error(404), 1}}));
  BOOST_TEST((of("throw").failures == failure_counts{{rpc::error::handler_failed, 1}}));
  BOOST_TEST((of("echo").failures ==
              failure_counts{{rpc::error::reply_too_long, 1}, {rpc::error::overloaded, 1}}));
  BOOST_TEST((of("hold").failures == failure_counts{{asio::error::operation_aborted, 1},
                                                    {rpc::error::outcome_unknown, 1}}));
  for (const auto& [name, each] : host->counters().methods) {
    BOOST_TEST(each.in_progress == 0U, name);
    BOOST_TEST(total_of(each.latency) == each.calls, name);
  }
}

BOOST_AUTO_TEST_CASE(a_client_can_add_neither_names_nor_many_codes) {
  methods.on("fail", [](rpc::call& call) -> task {
    co_return call.fail(std::stoi(text_of(call.request())), "as asked");
  });
  start();
  for (int i = 1; i <= 70; ++i) {
    BOOST_TEST(is(ask("name " + std::to_string(i)).code, rpc::error::unknown_method));
    BOOST_TEST(is(ask("fail", std::to_string(i)).code, rpc::application_error(i)));
  }
  BOOST_TEST(host->counters().methods.size() == 3U);
  BOOST_TEST(host->counters().unknown_method_calls == 70U);
  BOOST_TEST(of("fail").failures.size() == 65U);
  BOOST_TEST(count_of(of("fail").failures, {}) == 6U);
  BOOST_TEST(is(ask("fail", "no number").code, rpc::error::handler_failed));
  BOOST_TEST(count_of(of("fail").failures, rpc::error::handler_failed) == 1U);
}

BOOST_AUTO_TEST_CASE(counts_are_exact_on_several_threads_and_while_only_a_sample_is_timed) {
  constexpr unsigned calls_each = 1500;
  const rpc::server threaded({.count = 2}, here(), methods);
  std::array clients{rpc::client(io, threaded.local_addresses(), patient),
                     rpc::client(io, threaded.local_addresses(), patient)};
  unsigned answered = 0;
  for (rpc::client& each : clients) {
    for (unsigned i = 0; i < calls_each; ++i) {
      each.async_call("echo", asio::buffer("ab", 2),
                      [&](error_code code, message /*reply*/) { answered += code ? 0U : 1U; });
    }
  }
  run_until(io, [&] {
    const rpc::method_counters now = threaded.counters().methods.at("echo");
    BOOST_REQUIRE(total_of(now.latency) + now.in_progress == now.calls);
    BOOST_REQUIRE(now.in_progress <= 2 * rpc::server_options().max_calls_per_client);
    return answered == 2 * calls_each;
  });
  const rpc::method_counters all = threaded.counters().methods.at("echo");
  BOOST_TEST(all.calls == 2 * calls_each);
  BOOST_TEST(all.in_progress == 0U);
  BOOST_TEST(all.reply_bytes == 4 * calls_each);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
