// The loop never blocks, is quiet, and says what it has done.
#include <array>
#include <deque>
#include <thread>

#include "simulated/scenes.hpp"
#include "support/captured_log.hpp"
#include "support/uninterrupted.hpp"

namespace rdmasio::test {
namespace {

constexpr std::string_view silent_host = "198.51.100.7";

void await_blocked_calls(asio::io_context& io, std::size_t count) {
  run_until(io, [count] { return fabric::blocked_calls() == count; });
}

/// Starts a small send whenever one completes, until `count` have been started.
struct pipeline {
  void send_next() {
    if (started < count) {
      ++started;
      sender.async_send(asio::buffer("sixteen bytes...", 16), [this](error_code code, std::size_t) {
        BOOST_REQUIRE(is(code, {}));
        send_next();
      });
    }
  }

  connection& sender;
  std::size_t count = 0;
  std::size_t started = 0;
};

BOOST_AUTO_TEST_SUITE(loop)

BOOST_FIXTURE_TEST_CASE(a_silent_iwarp_peer_delays_no_timer_and_no_other_peer, with_context) {
  fabric::silence(silent_host);
  std::array<outcome, 70> results;
  std::deque<connection> stuck;
  for (outcome& result : results) {
    stuck.emplace_back(io).async_connect(at(silent_host, 7471), result.handler());
  }
  await_blocked_calls(io, results.size());
  for (int tick = 0; tick < 5; ++tick) {
    asio::steady_timer timer(io, 1ms);
    BOOST_TEST(is(wait_for(io, timer.async_wait(asio::deferred)), {}));
  }
  connection client(io);
  connection server(io);
  spawn(io, join(client, server, iwarp0.options()));
  run_until(io, [&] { return client.is_connected() && server.is_connected(); });
  BOOST_TEST(fabric::blocked_calls() == results.size());

  stuck.clear();
  for (const outcome& result : results) {
    BOOST_TEST(is(result_of(io, result), asio::error::operation_aborted));
  }
  await_blocked_calls(io, 0);
}

BOOST_FIXTURE_TEST_CASE(nor_do_the_many_ports_of_a_silent_host, with_context) {
  fabric::silence(silent_host);
  std::deque<connection> stuck;
  for (std::uint16_t port = 1; port <= 70; ++port) {
    BOOST_TEST(is(wait_for(io, stuck.emplace_back(io).async_resolve(at(silent_host, port))), {}));
  }
  for (connection& each : stuck) {
    each.async_connect(each.remote_endpoint(), asio::detached);
  }
  const endpoint closed_port = at(iwarp0.address, 1);
  connection other(io, {.timeouts = {.handshake = 3s}});
  BOOST_TEST(is(wait_for(io, other.async_connect(closed_port)), asio::error::connection_refused));
}

BOOST_FIXTURE_TEST_CASE(clients_that_never_confirm_keep_no_other_out, with_context) {
  acceptor listener(io, at(roce0.address), {.max_pending = 2});
  fabric::lose_confirmations();
  std::deque<connection> ends;
  std::array<outcome, 3> accepts;
  for (outcome& accepted : accepts) {
    connection& client = ends.emplace_back(io);
    listener.async_next_request([&](error_code, connection_request request) {
      ends.emplace_back(std::move(request), connection_options{.timeouts = {.handshake = 1h}})
          .async_accept(accepted.handler());
    });
    while (wait_for(io, client.async_connect(listener.local_endpoint())) == error::rejected) {
      BOOST_TEST_REQUIRE(&accepted == &accepts.back());
      std::this_thread::sleep_for(10ms);
    }
    BOOST_TEST(client.is_connected());
  }
  BOOST_TEST(std::ranges::none_of(accepts, &outcome::calls));
  ends.clear();
  io.poll();
}

BOOST_FIXTURE_TEST_CASE(every_way_of_giving_up_interrupts_a_blocked_connect, with_context) {
  fabric::silence(silent_host);
  asio::cancellation_signal signal;
  const std::vector<std::function<void(connection&)>> ways{
      &connection::cancel, &connection::close,
      [&](connection& /*client*/) { signal.emit(asio::cancellation_type::terminal); }};
  connection client(io);
  for (const auto& give_up : ways) {
    outcome result;
    client.async_connect(at(silent_host, 7471),
                         asio::bind_cancellation_slot(signal.slot(), result.handler()));
    await_blocked_calls(io, 1);
    give_up(client);
    BOOST_TEST(is(result_of(io, result), asio::error::operation_aborted));
    await_blocked_calls(io, 0);
  }
  connection impatient(io, {.timeouts = {.handshake = 20ms}});
  BOOST_TEST(is(wait_for(io, impatient.async_connect(at(silent_host, 1))), asio::error::timed_out));
  await_blocked_calls(io, 0);

  connection server(io);
  run(io, join(client, server, iwarp0.options()));
  BOOST_TEST(client.is_connected());
}

BOOST_FIXTURE_TEST_CASE(a_blocked_connect_outlives_its_context_without_its_memory, with_context) {
  fabric::silence(silent_host);
  std::string memory = pattern(slot_size);
  {
    asio::io_context doomed;
    connection client(doomed);
    BOOST_TEST(is(wait_for(doomed, client.async_resolve(at(silent_host, 7471))), {}));
    client.post_receive(client.domain().register_memory(asio::buffer(memory)));
    client.async_connect(at(silent_host, 7471), asio::buffer(memory, 200), asio::detached);
    await_blocked_calls(doomed, 1);
  }
  BOOST_TEST(fabric::live_objects().mrs == 0U);
  run_until(io, [] { return fabric::live_objects() == fabric::object_counts(); });
  BOOST_TEST(fabric::blocked_calls() == 0U);
  BOOST_TEST(memory == pattern(slot_size));
}

BOOST_FIXTURE_TEST_CASE(the_logger_hears_of_connections_but_not_of_transfers, with_context) {
  captured_log log(io);
  link ends(io);
  BOOST_TEST(log.has(" peer=rdma://" + ends.client.remote_endpoint().to_string() +
                     " local=rdma://" + ends.client.local_endpoint().to_string() +
                     " device=roce0"));
  BOOST_TEST(log.has("debug cm_event state=listening message=RDMA_CM_EVENT_CONNECT_REQUEST"));
  connection stray(io);
  BOOST_TEST(wait_for(io, stray.async_connect(at("192.0.2.99", 1))).failed());
  BOOST_TEST(log.has("RDMA_CM_EVENT_ADDR_ERROR with status -110, Connection timed out"));
  log.lines.str("");
  for (int round = 0; round < 8; ++round) {
    BOOST_TEST(carries_data(io, ends));
  }
  BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
  BOOST_TEST(log.lines.str() == "");

  fabric::inject_async_event(ends.client.native_queue_pair(), IBV_EVENT_QP_FATAL);
  BOOST_TEST(is(wait_for(io, ends.client.async_wait_disconnect()), asio::error::connection_reset));
  BOOST_TEST(log.has("warning connection_lost"));
  BOOST_TEST(log.has(ends.client.diagnostics().message()));
}

BOOST_FIXTURE_TEST_CASE(context_counters_outlast_connections, with_context) {
  configure(io.get_executor(), {.waiting = wait_mode::event});
  counters sum;
  for (const simulated_device& on : {roce0, ib0}) {
    link ends(io, on.options());
    BOOST_TEST(carries_data(io, ends));
    sum += ends.client.counters();
    sum += ends.server.counters();
    BOOST_TEST((counters_of(io.get_executor()).traffic == sum));
  }
  connection refused(io);
  BOOST_TEST(is(wait_for(io, refused.async_connect(at(roce0.address, 1))),
                asio::error::connection_refused));

  const context_counters totals = counters_of(io.get_executor());
  BOOST_TEST(totals.traffic.sends == 2U);
  BOOST_TEST(totals.traffic.receives == 2U);
  BOOST_TEST(totals.traffic.bytes_sent == 8U);
  BOOST_TEST(totals.traffic.bytes_received == 8U);
  BOOST_TEST(totals.connections == 4U);
  BOOST_TEST(totals.failed_handshakes == 1U);
  BOOST_TEST(totals.spins == 0U);
  asio::io_context unused;
  BOOST_TEST(counters_of(unused.get_executor()).connections == 0U);
}

BOOST_AUTO_TEST_CASE(a_context_that_may_spin_sleeps_once_the_traffic_stops) {
  for (const wait_mode waiting : {wait_mode::adaptive, wait_mode::busy}) {
    with_context test;
    configure(test.io.get_executor(), {.waiting = waiting});
    link ends(test.io, {.receives = 16});
    for (int message = 0; message < 8; ++message) {
      BOOST_TEST(carries_data(test.io, ends));
    }
    outcome next;
    ends.server.async_receive(next.handler());
    serve(test.io);  // A spinning loop always has a turn ready, so this would not return.
    const std::size_t polls = fabric::call_count("ibv_poll_cq");
    BOOST_TEST(test.io.run_for(20ms) == 0U);
    BOOST_TEST(fabric::call_count("ibv_poll_cq") == polls);
    ends.client.post_send(asio::buffer("wake", 4));
    BOOST_TEST(is(result_of(test.io, next), {}));
  }
}

BOOST_FIXTURE_TEST_CASE(completion_queues_that_wake_together_are_all_served, with_context) {
  std::deque<link> links;
  for (const std::uint32_t depth : {800U, 1800U, 3800U}) {  // Each is too deep to share a CQ.
    links.emplace_back(io, link_options{.server = {.queues = {.receive_depth = depth}},
                                        .receives = 32,
                                        .address = at(roce0.address)});
  }
  BOOST_REQUIRE(fabric::live_objects().cqs >= 3U);
  for (int round = 0; round < 12; ++round) {
    BOOST_TEST(carries_data(io, links.front()));  // After this, one event a wakeup is expected.
    fabric::hold_data_path();
    for (link& each : links) {
      each.client.post_send(asio::buffer("ping", 4));
    }
    serve(io);
    fabric::release_data_path();
    for (link& each : links) {
      BOOST_TEST(next_message(io, each.server) == "ping");
    }
  }
}

BOOST_AUTO_TEST_CASE(a_full_pipeline_posts_and_completes_in_batches) {
  constexpr std::size_t count = 2048;
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    const uninterrupted batches(test.io);
    link ends(test.io, {.server = {.queues = {.receive_depth = count}},
                        .receives = count,
                        .address = at(on.address)});
    pipeline sends{ends.client, count};
    for (int depth = 0; depth < 64; ++depth) {
      sends.send_next();
    }
    run_until(test.io, [&] { return ends.server.counters().receives == count; });
    BOOST_TEST(is(wait_for(test.io, ends.client.async_flush()), {}));
    BOOST_TEST(fabric::call_count("ibv_post_send") <= count / 16);
    BOOST_TEST(fabric::traffic().signalled_sends <= count / 16);
    BOOST_TEST(ends.client.counters().send_posts == fabric::call_count("ibv_post_send"));
    BOOST_TEST(ends.client.counters().send_completions == fabric::traffic().signalled_sends);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
