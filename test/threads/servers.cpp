#include <sched.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "service/scenes.hpp"
#include "support/backend.hpp"
#include "threads/run_on_threads.hpp"

namespace rdmasio::test {
namespace {

/// None if the thread has ended.
std::vector<std::size_t> processors_of(pid_t thread) {
  cpu_set_t allowed{};
  sched_getaffinity(thread, sizeof allowed, &allowed);
  std::vector<std::size_t> numbers;
  for (std::size_t each = 0; each < CPU_SETSIZE; ++each) {
    if (CPU_ISSET(each, &allowed)) {
      numbers.push_back(each);
    }
  }
  return numbers;
}

bool is_any_helper_thread_pinned() {
  const auto is_pinned_helper = [](const std::filesystem::path& thread) {
    std::string name;
    std::ifstream(thread / "comm") >> name;
    const std::size_t usable = processors_of(std::stoi(thread.filename())).size();
    return name == "rdmasio-helper" && usable != 0 && usable < processors_of(getpid()).size();
  };
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"),
                             is_pinned_helper);
}

/// Connections that end in every way: in order, by either side's abort, and in mid-handshake.
template <class Socket>
task churn(connection_pool<Socket>& pool, endpoint where, int rounds, std::atomic<int>& echoes) {
  for (int round = 0; round < rounds; ++round) {
    Socket hasty(pool.get_executor());
    co_await hasty.async_connect(where, timeout(round % 8 * 200us, checked));
    lease<Socket> held = co_await pool.async_checkout();
    const std::string text = pattern(100, static_cast<unsigned>(round));
    const std::string reply = co_await ask(*held, text);
    echoes += reply == text ? 1 : 0;
    if (round % 3 == 0) {
      held.give_back();
    }
  }
}

constexpr int churners = 6;

int churn_rounds() { return backend::is_simulated() ? 30 : 3; }

}  // namespace

// Boost.Test's checks are not thread-safe, so only the main thread makes them.
BOOST_FIXTURE_TEST_SUITE(threaded_servers, with_context)

BOOST_AUTO_TEST_CASE(clients_migrate_to_the_thread_with_the_fewest) {
  const auto tell_thread = [](stream& socket) -> task {
    const auto own = co_await asio::this_coro::executor;
    const bool is_at_home = socket.get_executor() == own && counters_of(own).connections != 0;
    const std::string place = is_at_home ? std::to_string(100'000'000 + gettid()) : "elsewhere";
    co_await say(socket, place);
    co_await echo(socket);
  };
  server<stream> host({.count = 3}, rdma_here(), tell_thread);
  std::multimap<std::string, stream> by_thread;
  const auto add_client = [&] {
    stream client = client_of(io, host);
    const std::string thread = result_of(io, hear(client, 9));
    return by_thread.emplace(thread, std::move(client))->first;
  };
  const std::array order{add_client(), add_client(), add_client(), add_client()};
  BOOST_TEST(std::set(order.begin(), order.end()).size() == 3U);
  BOOST_TEST(order[3] == order[0]);

  by_thread.erase(order[2]);
  run_until(io, [&] { return host.counters().open == 3; });
  BOOST_TEST(add_client() == order[2]);
  BOOST_TEST(!by_thread.contains("elsewhere"));
}

BOOST_AUTO_TEST_CASE(the_counters_of_its_executor_are_those_of_all_threads) {
  server<connection> host({.count = 3}, rdma_here(), echoing);
  std::vector<connection> clients;
  for (int i = 0; i < 3; ++i) {
    clients.push_back(client_of<connection>(io, host));
    result_of(io, ask(clients.back(), "four"));
  }
  BOOST_TEST(counters_of(host.get_executor()).connections == 3U);
  BOOST_TEST(counters_of(host.get_executor()).traffic.bytes_received == 12U);
  host.stop(0s);
  host.wait();
  BOOST_TEST(counters_of(host.get_executor()).traffic.bytes_received == 12U);
}

BOOST_AUTO_TEST_CASE(threads_are_pinned_only_on_request) {
  const std::vector<std::size_t> allowed = processors_of(gettid());
  for (const bool pinned : {false, true}) {
    std::mutex mutex;
    std::vector<std::vector<std::size_t>> seen;
    server<stream> host({.count = 3, .pinned = pinned}, rdma_here(), [&](stream& socket) {
      const std::scoped_lock lock(mutex);
      seen.push_back(processors_of(gettid()));
      return echo(socket);
    });
    for (std::size_t i = 0; i < 3; ++i) {
      stream client = client_of(io, host);
      result_of(io, ask(client, "x"));
      client.abort();
      const std::scoped_lock lock(mutex);
      BOOST_TEST(seen.at(i) == (pinned ? std::vector{allowed[i % allowed.size()]} : allowed));
    }
  }
  BOOST_TEST(processors_of(gettid()) == allowed);
}

BOOST_AUTO_TEST_CASE(helper_threads_do_not_inherit_the_pinning) {
  const server<stream> host({.count = 1, .pinned = true}, rdma_here(), echoing);
  resolver names(host.get_executor());
  std::atomic<int> left = 32;
  asio::post(host.get_executor(), [&, count = left.load()] {
    for (int i = 0; i < count; ++i) {
      names.async_resolve("localhost:1", [&](auto&&...) { --left; });
    }
  });
  run_until(io, [&] { return left == 0; });
  BOOST_TEST(!is_any_helper_thread_pinned());
}

BOOST_AUTO_TEST_CASE(a_thread_outlasts_an_exception_from_any_handler) {
  std::promise<diagnostics> failure;
  server<stream> host({.count = 1}, rdma_here(), echoing,
                      {.on_failure = [&](const diagnostics& each) { failure.set_value(each); }});
  asio::post(host.get_executor(), [] { throw std::runtime_error("stray"); });
  BOOST_TEST(mentions(failure.get_future().get(), "stray"));
  stream client = client_of(io, host);
  BOOST_TEST(result_of(io, ask(client, "alive")) == "alive");
  asio::post(host.get_executor(), [&] { host.stop(10ms); });
  host.wait();
  BOOST_TEST(host.counters().cut_off == 1U);
  BOOST_TEST(is(wait_for(io, host.async_wait(asio::bind_executor(io, asio::deferred))), {}));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(four_threads_serve_under_churn, Socket, socket_types) {
  const bool is_mixed = std::is_same_v<Socket, any_stream>;
  server<Socket> host({.count = 4}, is_mixed ? tcp_here + ("," + rdma_here()) : rdma_here(),
                      echoing);
  const address_list addresses = host.local_addresses();
  const endpoint over_rdma = make_endpoint(addresses[addresses.size() - 1].where);
  connection_pool<Socket> pool(io, addresses, {.limits = unhurried});
  std::atomic<int> echoes = 0;
  for (int i = 0; i < churners; ++i) {
    spawn(io, churn(pool, over_rdma, churn_rounds(), echoes));
  }
  run_on_threads(io, 2);
  BOOST_TEST(echoes == churners * churn_rounds());
  host.stop(1ms);
  host.wait();
  BOOST_TEST(host.counters().open == 0U);
  BOOST_TEST(host.counters().admitted >= pool.counters().discarded);
}

BOOST_AUTO_TEST_CASE(four_threads_of_the_application_serve_and_stop_under_churn) {
  server<stream> host(io, rdma_here(), echoing);
  connection_pool<stream> pool(io, host.local_addresses(), {.limits = unhurried});
  std::atomic<int> echoes = 0;
  std::atomic<int> ended = 0;
  for (int i = 0; i < churners; ++i) {
    asio::co_spawn(io, churn(pool, endpoint_of(host), 1'000'000, echoes),
                   [&](const std::exception_ptr& /*by the stop*/) { ++ended; });
  }
  const auto stop_in_full_flow = [&]() -> task {
    co_await until([&] { return echoes >= churners * churn_rounds(); });
    host.stop(1ms);
    co_await host.async_wait();
    pool.close();
  };
  spawn(io, stop_in_full_flow());
  run_on_threads(io, 4);
  BOOST_TEST(ended == churners);
  BOOST_TEST((host.counters().open == 0 && pool.counters().leased == 0));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
