// Calls from several threads, to handlers on several threads.
#include <unistd.h>

#include <boost/asio/thread_pool.hpp>
#include <latch>
#include <set>

#include "rpc/scenes.hpp"
#include "rpc/storm.hpp"
#include "support/backend.hpp"
#include "threads/run_on_threads.hpp"

namespace rdmasio::test {
namespace {

std::vector<std::atomic<std::uint8_t>> fresh_counts() {
  return std::vector<std::atomic<std::uint8_t>>(backend::is_simulated() ? 600 : 150);
}

/// Makes the calls on three threads, and stops the server when they are over.
void call_on_threads(rpc::server& host, run_counts runs) {
  asio::io_context io;
  rpc::client client(io, host.local_addresses(), patient);
  BOOST_TEST_REQUIRE(is(wait_for(io, client.async_connect()), {}));
  const storm load(client, runs, {.lanes = 12, .large_percent = 10, .domain = client.domain()});
  io.restart();
  run_on_threads(io, 3);
  host.stop(1h);
  run_until(io, [&] { return host.counters().open == 0; });
  load.check(false);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(threaded_calls, with_context)

BOOST_AUTO_TEST_CASE(a_server_with_its_own_threads_answers_a_client_with_several) {
  for (const std::string& where : {rdma_here(), std::string(tcp_here)}) {
    auto runs = fresh_counts();
    rpc::server host({.count = 2}, where, storm_service(runs));
    call_on_threads(host, runs);
  }
}

BOOST_AUTO_TEST_CASE(so_does_a_server_on_a_context_with_several) {
  for (const std::string& where : {rdma_here(), std::string(tcp_here)}) {
    auto runs = fresh_counts();
    rpc::server host(io, where, storm_service(runs));
    io.restart();
    auto serving = std::async(std::launch::async, [this] { run_on_threads(io, 3); });
    call_on_threads(host, runs);
    serving.get();
  }
}

BOOST_AUTO_TEST_CASE(so_does_a_server_on_a_thread_pool) {
  for (const std::string& where : {rdma_here(), std::string(tcp_here)}) {
    auto runs = fresh_counts();
    asio::thread_pool pool(3);
    rpc::server host(pool.get_executor(), where, storm_service(runs));
    call_on_threads(host, runs);
    host.wait();
  }
}

BOOST_AUTO_TEST_CASE(a_handler_that_ends_on_another_executor_takes_no_call_along) {
  asio::thread_pool pool(2);
  std::latch may_return(1);
  rpc::service methods;
  methods.on("thread", [&](rpc::call& call) -> task {
    const std::string id = std::to_string(gettid());
    co_await call.async_reply(asio::buffer(id));
    co_await asio::post(asio::bind_executor(pool, asio::use_awaitable));
    may_return.wait();
  });
  rpc::server host({.count = 1}, rdma_here(), methods, {.max_calls_per_client = 2});
  rpc::client client(io, host.local_addresses(), patient);
  const std::string own_thread = ask(io, client, "thread").text;
  BOOST_TEST(ask(io, client, "thread").text == own_thread);
  answer queued;
  client.async_call("thread", asio::const_buffer(), queued.handler());
  BOOST_TEST(is(ask(io, client, "absent").code, rpc::error::unknown_method));
  may_return.count_down();
  BOOST_TEST(queued.await(io).text == own_thread);
  host.stop(1h);
  run_until(io, [&] { return host.counters().open == 0; });
}

BOOST_AUTO_TEST_CASE(a_servers_strand_runs_the_handlers_of_all_clients) {
  const auto strand = asio::make_strand(io);
  std::size_t steps_on_strand = 0;
  rpc::service methods;
  methods.on("count", [&](rpc::call& call) -> task {
    steps_on_strand += strand.running_in_this_thread() ? 1U : 0U;
    co_await asio::post(call.get_executor(), asio::use_awaitable);
    steps_on_strand += strand.running_in_this_thread() ? 1U : 0U;
  });
  rpc::server host(strand, rdma_here() + "," + tcp_here, methods);
  auto serving = std::async(std::launch::async, [this] { run_on_threads(io, 3); });
  asio::io_context elsewhere;
  const address_list addresses = host.local_addresses();
  std::deque<rpc::client> clients;
  for (const address_list::entry& each : addresses) {
    clients.emplace_back(elsewhere, each.to_string(), patient);
  }
  std::array<answer, 40> answers;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    clients[i % clients.size()].async_call("count", asio::const_buffer(), answers.at(i).handler());
  }
  for (const answer& each : answers) {
    BOOST_TEST(is(each.await(elsewhere).code, {}));
  }
  host.stop(0s);
  serving.get();
  BOOST_TEST(steps_on_strand == 2 * answers.size());
}

BOOST_AUTO_TEST_CASE(a_servers_own_threads_each_keep_the_calls_of_their_clients) {
  rpc::service methods;
  methods.on("thread", [](rpc::call& call) -> task {
    const std::string id = std::to_string(gettid());
    co_await call.async_reply(asio::buffer(id));
  });
  const rpc::server host({.count = 2}, rdma_here(), methods);
  std::array clients{rpc::client(io, host.local_addresses(), patient),
                     rpc::client(io, host.local_addresses(), patient)};
  std::set<std::string> threads;
  for (rpc::client& client : clients) {
    std::array<answer, 20> answers;
    for (answer& each : answers) {
      client.async_call("thread", asio::const_buffer(), each.handler());
    }
    for (const answer& each : answers) {
      BOOST_TEST(each.await(io).text == answers[0].await(io).text);
    }
    threads.insert(answers[0].text);
  }
  BOOST_TEST(threads.size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_handler_that_blocks_holds_up_no_other_call_of_its_client) {
  std::promise<void> second_has_run;
  rpc::service methods;
  methods.on("first",
             [&](rpc::call& /*call*/) -> task { co_return second_has_run.get_future().wait(); });
  methods.on("second", [&](rpc::call& /*call*/) -> task { co_return second_has_run.set_value(); });
  rpc::server host(io, rdma_here(), methods);
  auto serving = std::async(std::launch::async, [this] { run_on_threads(io, 2); });
  asio::io_context elsewhere;
  rpc::client client(elsewhere, host.local_addresses(), patient);
  answer first;
  client.async_call("first", asio::const_buffer(), first.handler());
  BOOST_TEST(is(ask(elsewhere, client, "second").code, {}));
  BOOST_TEST(is(first.await(elsewhere).code, {}));
  host.stop(0s);
  serving.get();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
