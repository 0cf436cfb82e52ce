#include "service/scenes.hpp"
#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

using clock = std::chrono::steady_clock;

// Asio derives from the I/O object of a composed operation, to learn whether it is an executor.
static_assert(
    !std::disjunction_v<std::is_final<stream>, std::is_final<channel>, std::is_final<connection>,
                        std::is_final<any_stream>, std::is_final<server<stream>>,
                        std::is_final<connection_pool<stream>>>);

/// Echoes requests of two bytes, and stops only between them.
task echo_until_stopped(stream& socket, const std::optional<server<stream>>& host, int& begun) {
  while (host && !host->is_stopping()) {
    co_await asio::this_coro::reset_cancellation_state(asio::enable_partial_cancellation());
    const std::string first = co_await hear(socket, 1);
    co_await asio::this_coro::reset_cancellation_state(asio::enable_terminal_cancellation());
    ++begun;
    const std::string second = co_await hear(socket, 1);
    co_await say(socket, first + second);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(servers, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(each_socket_is_served_on_the_applications_context, Socket,
                              socket_types) {
  server<Socket> host(io, rdma_here(), echoing);
  std::array clients{client_of<Socket>(io, host), client_of<Socket>(io, host)};
  BOOST_TEST(result_of(io, ask(clients[1], "second")) == "second");
  BOOST_TEST(result_of(io, ask(clients[0], "first")) == "first");
  BOOST_TEST(host.counters().open == 2U);

  host.stop(1h);
  BOOST_TEST(result_of(io, ask(clients[0], "still")) == "still");
  for (Socket& each : clients) {
    each.close();
  }
  io.restart();
  io.run();  // It ends with the last client.
  host.wait();
  const server_counters totals = host.counters();
  BOOST_TEST((totals.open == 0 && totals.admitted == 2));
  BOOST_TEST((totals.failed == 0 && totals.cut_off == 0));
}

BOOST_AUTO_TEST_CASE(admission_sees_the_request_and_its_refusal_arrives) {
  const auto admit = [](connection_request& request) {
    const std::string token = text_of(request.private_data());
    if (token == "old") {
      request.reject(asio::buffer(std::string_view("expired")));
    } else if (token == "odd") {
      throw std::runtime_error("no such user");
    }
    return token == "good";
  };
  diagnostics failure;
  server<channel> host(io, rdma_here(), echoing,
                       {.admit = admit, .on_failure = [&](const auto& each) { failure = each; }});
  channel client(io);
  const auto knock = [&](std::string_view token) {
    return wait_for(io, client.async_connect(endpoint_of(host), asio::buffer(token)));
  };
  BOOST_TEST(is(knock("old"), error::rejected));
  BOOST_TEST(text_of(rejection(client.rejection()).data()) == "expired");
  BOOST_TEST(is(knock("bad"), error::rejected));
  BOOST_TEST(text_of(rejection(client.rejection()).data()) == "not admitted");
  BOOST_TEST(knock("odd").failed());
  BOOST_TEST(mentions(failure, "no such user"));
  BOOST_TEST(is(knock("good"), {}));
  const server_counters totals = host.counters();
  BOOST_TEST((totals.refused == 2 && totals.failed == 1 && totals.admitted == 1));
}

BOOST_AUTO_TEST_CASE(clients_beyond_the_limit_are_refused_until_one_leaves) {
  server<connection> host(io, rdma_here(), echoing, {.max_connections = 2});
  auto first = client_of<connection>(io, host);
  const auto second = client_of<connection>(io, host);
  connection third(io);
  BOOST_TEST(is(wait_for(io, third.async_connect(endpoint_of(host))), error::rejected));
  BOOST_TEST((third.rejection().refused_by() == refuser::application));
  BOOST_TEST(unpadded(third.rejection().data()) == "too many connections");
  BOOST_TEST(result_of(io, ask(first, "bye")) == "bye");
  first.close();
  run_until(io, [&] { return host.counters().open == 1; });
  BOOST_TEST(is(wait_for(io, third.async_connect(endpoint_of(host))), {}));
}

BOOST_AUTO_TEST_CASE(an_exception_ends_one_connection_and_a_return_closes_in_order) {
  const std::string large = pattern(200'000);
  const auto handler = [&](any_stream& socket) -> task {
    const std::string order = co_await hear(socket, 1);
    if (order == "!") {
      throw std::logic_error("a bug");
    }
    co_await say(socket, large);
  };
  std::vector<diagnostics> failures;
  const auto on_failure = [&](const diagnostics& each) {
    failures.push_back(each);
    throw std::logic_error("another");
  };
  server<any_stream> host(io, rdma_here() + "," + tcp_here, handler, {.on_failure = on_failure});
  for (const address_list::entry& each : host.local_addresses()) {
    any_stream bystander(io);
    any_stream culprit(io);
    BOOST_TEST(is(wait_for(io, bystander.async_connect(each.to_string())), {}));
    BOOST_TEST(is(wait_for(io, culprit.async_connect(each.to_string())), {}));
    const std::string who = culprit.local_endpoint().to_string();
    result_of(io, say(culprit, "!"));
    BOOST_TEST(is(result_of(io, ending_of(culprit)), asio::error::connection_reset));
    BOOST_TEST(mentions(failures.at(failures.size() - 1), "a bug"));
    BOOST_TEST(mentions(failures.back(), who.substr(0, who.rfind(':'))));

    result_of(io, say(bystander, "?"));
    BOOST_TEST((result_of(io, hear(bystander, large.size())) == large));
    BOOST_TEST(is(result_of(io, ending_of(bystander)), asio::error::eof));
  }
  BOOST_TEST(host.counters().failed == 2U);
}

BOOST_AUTO_TEST_CASE(an_end_of_file_is_orderly_only_if_it_is_the_clients) {
  const auto handler = [](any_stream& socket) -> task {
    const std::string order = co_await hear(socket, 1);
    co_await say(socket, "half");
    if (order == "!") {
      throw boost::system::system_error(asio::error::eof);
    }
    co_await hear(socket, 1);
  };
  const server<any_stream> host(io, rdma_here() + "," + tcp_here, handler);
  for (const address_list::entry& each : host.local_addresses()) {
    any_stream client(io);
    BOOST_TEST(is(wait_for(io, client.async_connect(each.to_string())), {}));
    result_of(io, say(client, "?"));
    client.shutdown(any_stream::shutdown_send);
    BOOST_TEST(result_of(io, hear(client, 4)) == "half");
    BOOST_TEST(is(result_of(io, ending_of(client)), asio::error::eof));

    client.close();
    BOOST_TEST(is(wait_for(io, client.async_connect(each.to_string())), {}));
    result_of(io, say(client, "!"));
    std::array<char, 5> reply{};
    BOOST_TEST(is(wait_for(io, asio::async_read(client, asio::buffer(reply), asio::deferred)),
                  asio::error::connection_reset));
  }
  BOOST_TEST(host.counters().failed == 2U);
}

BOOST_AUTO_TEST_CASE(a_stop_lets_requests_finish_and_sends_idle_clients_away) {
  int begun = 0;
  std::optional<server<stream>> host;
  host.emplace(io, rdma_here(),
               [&](stream& socket) { return echo_until_stopped(socket, host, begun); });
  const endpoint where = endpoint_of(*host);
  stream idle = client_of(io, *host);
  stream busy = client_of(io, *host);
  BOOST_TEST(result_of(io, ask(idle, "hi")) == "hi");
  result_of(io, say(busy, "a"));
  run_until(io, [&] { return begun == 2; });

  outcome stopped;
  host->async_wait(stopped.handler());
  BOOST_TEST(is(wait_for(io, host->async_wait(timeout(1ms))), asio::error::timed_out));
  host->stop(1h);
  BOOST_TEST(is(result_of(io, ending_of(idle)), asio::error::eof));
  stream late(io);
  BOOST_TEST(wait_for(io, late.async_connect(where)).failed());
  BOOST_TEST((late.rejection().refused_by() != refuser::application));
  BOOST_TEST(stopped.calls == 0);

  result_of(io, say(busy, "b"));
  BOOST_TEST(result_of(io, hear(busy, 2)) == "ab");
  BOOST_TEST(is(result_of(io, ending_of(busy)), asio::error::eof));
  run_until(io, [&] { return stopped.calls == 1; });
  BOOST_TEST(is(stopped.code, {}));
  BOOST_TEST((host->counters().cut_off == 0 && host->counters().failed == 0));
}

BOOST_AUTO_TEST_CASE(the_deadline_cuts_off_whatever_a_handler_waits_for) {
  int waiting = 0;
  server<stream> host(io, rdma_here(), [&](stream& socket) -> task {
    if (++waiting == 1) {
      asio::steady_timer timer(socket.get_executor(), 1h);
      co_await timer.async_wait(asio::deferred);
    }
    co_await asio::this_coro::reset_cancellation_state(asio::disable_cancellation());
    co_await hear(socket, 1);
  });
  std::array clients{client_of(io, host), client_of(io, host)};
  run_until(io, [&] { return waiting == 2; });
  const clock::time_point start = clock::now();
  host.stop(1h);
  host.stop(100ms);
  host.stop(1h);
  BOOST_TEST(is(wait_for(io, host.async_wait()), {}));
  BOOST_TEST((clock::now() - start >= 100ms));
  for (stream& each : clients) {
    BOOST_TEST(is(result_of(io, ending_of(each)), asio::error::connection_reset));
  }
  BOOST_TEST((host.counters().cut_off == 2 && host.counters().failed == 0));
}

// Only AddressSanitizer sees a failure for certain.
BOOST_AUTO_TEST_CASE(a_handler_that_waits_on_a_tcp_socket_can_be_cut_off) {
  int waiting = 0;
  server<any_stream> host(io, tcp_here, [&](any_stream& socket) -> task {
    if (++waiting == 1) co_await hear(socket, 1);
    co_await socket.tcp()->async_wait(asio::socket_base::wait_read, asio::use_awaitable);
  });
  std::array clients{any_stream(io), any_stream(io)};
  for (any_stream& each : clients) {
    BOOST_TEST(is(wait_for(io, each.async_connect(host.local_addresses())), {}));
  }
  run_until(io, [&] { return waiting == 2; });
  host.stop(0ms);
  BOOST_TEST(is(wait_for(io, host.async_wait()), {}));
  BOOST_TEST((host.counters().cut_off == 2 && host.counters().failed == 0));
}

BOOST_AUTO_TEST_CASE(a_server_can_go_before_its_handlers_or_with_its_context) {
  const auto witness = std::make_shared<int>();
  const auto handler = [witness](stream& socket) { return echo(socket); };
  const long others = witness.use_count();
  std::optional<server<stream>> host(std::in_place, io, rdma_here(), handler);
  stream client = client_of(io, *host);
  BOOST_TEST(result_of(io, ask(client, "x")) == "x");
  host.reset();
  BOOST_TEST(is(result_of(io, ending_of(client)), asio::error::connection_reset));
  run_until(io, [&] { return witness.use_count() == others; });
  {
    asio::io_context doomed;
    bool is_served = false;
    const auto owner = [&]() -> task {
      server<stream> inner(doomed, rdma_here(), handler);
      connection_pool<stream> pool(doomed, inner.local_addresses(), {.limits = unhurried});
      const lease<stream> held = co_await pool.async_checkout();
      co_await ask(*held, "x");
      pool.async_checkout([witness](auto&&...) {});
      is_served = true;
      co_await inner.async_wait();
    };
    spawn(doomed, owner());
    run_until(doomed, [&] { return is_served; });
  }
  BOOST_TEST(witness.use_count() == others);
}

BOOST_AUTO_TEST_CASE(bad_input_is_refused_at_once) {
  const auto failure = [&](const std::string& addresses, const server_options<stream>& options) {
    return failure_of([&] { server<stream>({.count = 2}, addresses, echoing, options); });
  };
  BOOST_TEST(mentions(failure(rdma_here(), {.max_connections = 0}), "max_connections"));
  BOOST_TEST(mentions(failure(rdma_here(), {.socket = {.send_buffer_size = 1}}), "send_buffer"));
  BOOST_TEST(mentions(failure(tcp_here, {}), "only an any_stream"));
  BOOST_TEST(mentions(failure(":70000", {}), "70000"));
  BOOST_TEST(is(failure(rdma_here() + "," + site::here().without_rdma.to_string(), {}).code,
                error::no_device_for_address));
  BOOST_TEST(mentions(failure_of([&] { server<stream>(io, rdma_here(), nullptr); }), "handler"));
  BOOST_TEST(mentions(failure_of([&] { server<stream>({.count = 5000}, rdma_here(), echoing); }),
                      "5000 threads"));

  server<stream> host(io, rdma_here(), echoing);
  BOOST_TEST(is(failure(host.local_addresses().to_string(), {}).code, asio::error::address_in_use));
  result_of(io, [&]() -> task {
    BOOST_TEST(is(failure_of([&] { host.wait(); }).code, error::wrong_state));
    co_return;
  }());
}

BOOST_AUTO_TEST_SUITE_END()

// These add and remove devices, so they run only in a guest.
BOOST_FIXTURE_TEST_SUITE(hot_plug, with_context, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_server_listens_again_when_its_device_comes_back) {
  for (const char* const kind : {"rxe", "siw"}) {
    BOOST_TEST_INFO_SCOPE(kind);
    spare_device spare(io, kind);
    outlast_device(io, spare.address, [&] { spare.remove(); }, [&] { spare.add(); });
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
