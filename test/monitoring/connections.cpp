// The totals of servers, pools and the process.
#include <thread>

#include "monitoring/scenes.hpp"

namespace rdmasio::test {
namespace {

template <class Socket>
bool cannot_run_here() {
  return is_over_tcp() && !std::same_as<Socket, any_stream>;
}

template <class Socket>
asio::awaitable<lease<Socket>> borrow(connection_pool<Socket>& pool) {
  co_return co_await pool.async_checkout();
}

asio::awaitable<std::string> ask_in_bulk(any_stream& socket, std::string text) {
  using namespace asio::experimental::awaitable_operators;
  co_return co_await (say(socket, text) && hear(socket, text.size()));
}

/// The sums that must never fall.
std::array<std::uint64_t, 3> rising(const connection_totals& now) {
  return {now.established, now.traffic.bytes_sent, now.traffic.bytes_received};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(totals, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_server_and_a_pool_count_their_own_connections, Socket,
                              socket_types) {
  if (cannot_run_here<Socket>()) {
    BOOST_TEST(counters_of_process().rdma.established == 0U);
    return;
  }
  const connection_totals before = in_use(counters_of_process());
  server<Socket> host(io, here(), echoing);
  const server<Socket> neighbour(io, here(), echoing);
  connection_pool<Socket> pool(io, host.local_addresses(), {.limits = unhurried});
  const connection_pool<Socket> other_pool(io, host.local_addresses());
  lease<Socket> first = result_of(io, borrow(pool));
  lease<Socket> second = result_of(io, borrow(pool));
  BOOST_TEST(result_of(io, ask(*first, "seven b")) == "seven b");
  BOOST_TEST(result_of(io, ask(*second, "four")) == "four");

  const auto expect = [&](std::size_t open) {
    run_until(io, [&] {
      const connection_totals served = in_use(host.counters());
      return served.open == open && served.traffic.bytes_sent == 11 &&
             in_use(pool.counters()).open == open;
    });
    for (const connection_totals& each : {in_use(host.counters()), in_use(pool.counters())}) {
      BOOST_TEST(each.established == 2U);
      BOOST_TEST(each.traffic.bytes_sent == 11U);
      BOOST_TEST(each.traffic.bytes_received == 11U);
      BOOST_TEST(each.traffic.credit_waits == 0U);
      const bool has_windows = open != 0 && !is_over_tcp() && !std::same_as<Socket, connection>;
      BOOST_TEST((each.send_windows != 0) == has_windows);
      BOOST_TEST((each.receive_windows != 0) == has_windows);
    }
    const connection_totals process = in_use(counters_of_process());
    BOOST_TEST(process.open - before.open == 2 * open);
    BOOST_TEST(process.established - before.established == 4U);
    BOOST_TEST(process.traffic.bytes_sent - before.traffic.bytes_sent == 22U);
    BOOST_TEST(unused(host.counters()).established == 0U);
    BOOST_TEST(in_use(neighbour.counters()).established == 0U);
    BOOST_TEST(in_use(other_pool.counters()).established == 0U);
  };
  expect(2);
  first.give_back();
  second.give_back();
  pool.close();
  expect(0);
  run_until(io, [&] { return host.counters().open == 0; });
  expect(0);
  BOOST_TEST(host.counters().failures.empty());
  BOOST_TEST(pool.counters().failures.empty());
}

BOOST_AUTO_TEST_CASE(a_server_adds_its_threads_up_and_the_process_keeps_what_they_counted) {
  const connection_totals before = in_use(counters_of_process());
  const std::string text = pattern(300 * kib);
  {
    const server<any_stream> host({.count = 3}, here(), echoing);
    std::vector<any_stream> clients;
    for (int i = 0; i < 3; ++i) {
      clients.push_back(connected_to(io, host));
      BOOST_TEST(result_of(io, ask_in_bulk(clients.back(), text)) == text);
    }
    run_until(io, [&] { return in_use(host.counters()).traffic.bytes_sent == 3 * text.size(); });
    BOOST_TEST(in_use(host.counters()).traffic.bytes_received == 3 * text.size());
    BOOST_TEST(in_use(host.counters()).open == 3U);
  }
  run_until(io, [&] { return in_use(counters_of_process()).open == before.open; });
  const connection_totals after = in_use(counters_of_process());
  BOOST_TEST(after.established - before.established == 6U);
  BOOST_TEST(after.traffic.bytes_received - before.traffic.bytes_received == 6 * text.size());
  BOOST_TEST(after.send_windows == before.send_windows);
}

BOOST_AUTO_TEST_CASE(totals_never_fall_while_connections_and_contexts_come_and_go) {
  const server<any_stream> host({.count = 2}, here(), echoing);
  std::atomic<bool> has_fallen = false;
  std::atomic<unsigned> scrapes = 0;
  const std::jthread scraper([&](const std::stop_token& stop) {
    std::array<std::array<std::uint64_t, 3>, 2> last{};
    while (!stop.stop_requested()) {
      const std::array now{rising(in_use(host.counters())), rising(in_use(counters_of_process()))};
      for (std::size_t i = 0; i < now.size(); ++i) {
        has_fallen = has_fallen || !std::ranges::equal(last.at(i), now.at(i), std::less_equal());
      }
      last = now;
      ++scrapes;
      std::this_thread::yield();
    }
  });
  for (int round = 0; round < 10; ++round) {
    auto own = std::make_unique<asio::io_context>();
    any_stream client = connected_to(*own, host);
    BOOST_TEST(result_of(*own, ask(client, "hello")) == "hello");
    if (!is_over_tcp() && round % 2 == 0) {
      // A stream can outlive its context.
      const stream outliving = std::move(*client.rdma());
      client.close();
      own.reset();
      run_until(io, [&, seen = scrapes.load()] { return scrapes > seen + 1; });
    }
  }
  run_until(io, [&, seen = scrapes.load()] { return scrapes > seen + 1; });
  BOOST_TEST(!has_fallen);
  BOOST_TEST(in_use(host.counters()).traffic.bytes_received == 50U);
}

BOOST_AUTO_TEST_CASE(blocking_calls_count_and_peeks_do_not) {
  const server<any_stream> host({.count = 1}, here(), echoing);
  any_stream client(io);
  client.connect(host.local_addresses());
  const counters before = in_use(counters_of_process()).traffic;
  asio::write(client, asio::buffer("x", 1));
  std::array<char, 1> byte{};
  client.receive(asio::buffer(byte), any_stream::message_peek);
  BOOST_TEST(is(wait_for(io, client.async_receive(asio::buffer(byte), any_stream::message_peek,
                                                  asio::deferred)),
                {}));
  asio::read(client, asio::buffer(byte));
  const auto traffic = [] { return in_use(counters_of_process()).traffic; };
  run_until(io, [&] { return traffic().bytes_sent - before.bytes_sent == 2; });
  BOOST_TEST(traffic().bytes_received - before.bytes_received == 2U);
}

BOOST_AUTO_TEST_CASE(a_servers_failures_are_counted_by_cause) {
  const server<any_stream> host(io, here(), [](any_stream& client) -> task {
    const std::string order = co_await hear(client, 1);
    if (order == "m") {
      throw std::bad_alloc();
    }
    throw boost::system::system_error(asio::error::access_denied);
  });
  for (const char* order : {"m", "a", "a"}) {
    any_stream client = connected_to(io, host);
    result_of(io, say(client, order));
    BOOST_TEST(result_of(io, ending_of(client)).failed());
  }
  run_until(io, [&] { return host.counters().failed == 3; });
  const failure_counts expected{{asio::error::no_memory, 1}, {asio::error::access_denied, 2}};
  BOOST_TEST((host.counters().failures == expected));
}

BOOST_AUTO_TEST_CASE(a_pool_and_the_process_count_failed_connects_by_cause) {
  const address_list nobody = vacated(io, here());
  const error_code refused = refusal_at(nobody);
  const std::uint64_t before = count_of(counters_of_process().failures, refused);
  const connection_pool<any_stream> pool(
      io, nobody,
      {.limits = {
           .min_size = 1, .connect_timeout = 1h, .first_backoff = 1h, .longest_backoff = 1h}});
  run_until(io, [&] { return pool.counters().failed_connects == 1; });
  BOOST_TEST((pool.counters().failures == failure_counts{{refused, 1}}));
  BOOST_TEST(count_of(counters_of_process().failures, refused) - before == 1U);
}

BOOST_AUTO_TEST_CASE(a_pool_counts_each_failed_checkout_and_lost_connection_once) {
  const error_code reset = asio::error::connection_reset;
  const std::uint64_t before = count_of(counters_of_process().failures, reset);
  const server<any_stream> host(io, here(), [](any_stream& client) -> task {
    co_await hear(client, 1);
    client.abort();
  });
  connection_pool<any_stream> pool(
      io, host.local_addresses(),
      {.limits = {.min_size = 1, .max_size = 1, .checkout_timeout = 0ms, .connect_timeout = 1h}});
  run_until(io, [&] { return pool.counters().idle == 1; });
  lease<any_stream> only = result_of(io, borrow(pool));
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), asio::error::timed_out));
  BOOST_TEST(is(wait_for(io, pool.async_checkout()), asio::error::timed_out));

  result_of(io, say(*only, "!"));
  BOOST_TEST(is(result_of(io, ending_of(*only)), reset));
  only.discard();
  BOOST_TEST((pool.counters().failures == failure_counts{{asio::error::timed_out, 2}, {reset, 1}}));
  BOOST_TEST(count_of(counters_of_process().failures, reset) - before == 1U);
}

BOOST_AUTO_TEST_CASE(a_reset_after_a_shutdown_is_a_loss) {
  const error_code reset = asio::error::connection_reset;
  const process_counters before = counters_of_process();
  const server<any_stream> host(io, here(), [](any_stream& client) -> task {
    co_await ending_of(client);
    client.abort();
  });
  any_stream client = connected_to(io, host);
  client.shutdown(any_stream::shutdown_send);
  BOOST_TEST(is(result_of(io, ending_of(client)), reset));
  run_until(io, [&] { return in_use(counters_of_process()).open == in_use(before).open; });
  client.close();
  BOOST_TEST(count_of(counters_of_process().failures, reset) ==
             count_of(before.failures, reset) + 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
