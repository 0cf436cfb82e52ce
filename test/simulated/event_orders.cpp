// Events and completions in the orders that a real stack produces only now and then.
#include <deque>

#include "simulated/scenes.hpp"

namespace rdmasio::test {
namespace {

const std::string end_of_file = error_code(asio::error::eof).message();

/// Each end has its own context, so that one can be held while the other runs. Neither spins.
struct apart : with_context {
  static constexpr std::size_t receives = 300;

  apart() {
    configure(io.get_executor(), {.waiting = wait_mode::event});
    configure(client_io.get_executor(), {.waiting = wait_mode::event});
    bool joined = false;
    asio::co_spawn(io,
                   join(client, server,
                        {.server = {.queues = {.receive_depth = receives}}, .receives = receives}),
                   [&](const std::exception_ptr& /*failure*/) { joined = true; });
    run_until(io, [&] {
      serve(client_io);
      return joined;
    });
    BOOST_REQUIRE(server.is_connected());
    serve(io);
  }

  void deliver_numbers(int count) {
    for (int number = 0; number < count; ++number) {
      const std::string text = std::to_string(number);
      client.post_send(asio::buffer(text));
    }
    BOOST_TEST(is(wait_for(client_io, client.async_flush()), {}));
  }

  void expect_numbers(int count) {
    for (int number = 0; number < count; ++number) {
      BOOST_TEST(next_message(io, server) == std::to_string(number));
    }
  }

  asio::io_context client_io;
  connection client{client_io};
  connection server{io};
};

BOOST_AUTO_TEST_SUITE(event_orders)

BOOST_FIXTURE_TEST_CASE(data_that_overtakes_established_waits_for_the_accept, with_context) {
  unconfirmed ends(io, roce0);
  BOOST_TEST(is(result_of(io, ends.connected), {}));
  std::string early;
  ends.server.async_receive([&](error_code code, const received& message) {
    BOOST_TEST(ends.accepted.calls == 1);
    early = code ? code.message() : text_of(message.data());
  });
  ends.client.post_send(asio::buffer("early", 5));
  run_until(io, [] { return fabric::call_count("rdma_notify") != 0; });
  BOOST_TEST(early == "");

  fabric::release_cm_events(RDMA_CM_EVENT_ESTABLISHED);
  run_until(io, [&] { return !early.empty(); });
  BOOST_TEST(early == "early");
  BOOST_TEST(is(ends.accepted.code, {}));
}

BOOST_FIXTURE_TEST_CASE(data_stands_in_for_a_lost_confirmation_only_after_a_wait, with_context) {
  fabric::lose_confirmations();
  unconfirmed ends(io, roce0);
  fabric::release_cm_events(RDMA_CM_EVENT_ESTABLISHED);
  BOOST_TEST(is(result_of(io, ends.connected), {}));
  const auto sent = std::chrono::steady_clock::now();
  ends.client.post_send(asio::buffer("early", 5));
  BOOST_TEST(is(result_of(io, ends.accepted), {}));
  BOOST_TEST((std::chrono::steady_clock::now() - sent >= 100ms));
  BOOST_TEST(next_message(io, ends.server) == "early");
  ends.server.close();  // The fabric objects if the id is destroyed on this thread.
  BOOST_TEST(next_message(io, ends.client) == end_of_file);
}

BOOST_FIXTURE_TEST_CASE(disconnected_in_place_of_established_loses_nothing, with_context) {
  unconfirmed ends(io, ib0);
  BOOST_TEST(is(result_of(io, ends.connected), {}));
  ends.client.post_send(asio::buffer("brief", 5));
  BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), {}));
  BOOST_TEST(is(result_of(io, ends.accepted), {}));
  BOOST_TEST(next_message(io, ends.server) == "brief");
  BOOST_TEST(next_message(io, ends.server) == end_of_file);
}

BOOST_FIXTURE_TEST_CASE(a_cancelled_accept_discards_what_had_arrived, with_context) {
  unconfirmed ends(io, ib0);
  BOOST_TEST(is(result_of(io, ends.connected), {}));
  ends.client.post_send(asio::buffer("early", 5));
  BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
  ends.server.cancel();
  BOOST_TEST(is(result_of(io, ends.accepted), asio::error::operation_aborted));
  BOOST_TEST(is(wait_for(io, ends.server.async_receive()), asio::error::not_connected));
  BOOST_TEST(next_message(io, ends.client) == end_of_file);
}

BOOST_FIXTURE_TEST_CASE(disconnected_that_overtakes_completions_loses_nothing, apart) {
  fabric::inject_cm_event(server.native_handle(), RDMA_CM_EVENT_DISCONNECTED);
  deliver_numbers(200);
  expect_numbers(200);
  BOOST_TEST(next_message(io, server) == end_of_file);
}

BOOST_FIXTURE_TEST_CASE(a_late_failure_event_ends_an_established_connection, with_context) {
  const std::vector<std::tuple<int, int, error_code>> cases{
      {RDMA_CM_EVENT_REJECTED, 28, asio::error::connection_reset},
      {RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, asio::error::host_unreachable}};
  for (const auto& [type, status, expected] : cases) {
    link ends(io);
    fabric::inject_cm_event(ends.server.native_handle(), type, status);
    BOOST_TEST(is(wait_for(io, ends.server.async_receive()), expected));
    BOOST_TEST(is(wait_for(io, ends.server.async_send(asio::buffer("x", 1))), expected));
    BOOST_TEST(is(ends.server.diagnostics().code, expected));
    BOOST_TEST(next_message(io, ends.client) == end_of_file);
  }
}

BOOST_FIXTURE_TEST_CASE(unknown_and_stray_events_change_nothing, linked) {
  for (const int type : std::initializer_list<int>{
           RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_ROUTE_ERROR, RDMA_CM_EVENT_ADDR_CHANGE,
           RDMA_CM_EVENT_TIMEWAIT_EXIT, 16, 19, 1000}) {
    fabric::inject_cm_event(server.native_handle(), type, -EIO);
  }
  serve(io);
  BOOST_TEST(fabric::live_objects().unacked_events == 0U);
  BOOST_TEST(carries_data(io, *this));
  BOOST_TEST(is(server.diagnostics().code, {}));
}

BOOST_FIXTURE_TEST_CASE(a_completion_between_poll_and_rearm_is_not_missed, apart) {
  deliver_numbers(1);
  fabric::hold_data_path();
  client.post_send(asio::buffer("late", 4));
  serve(client_io);
  fabric::before_next_call("ibv_req_notify_cq", fabric::release_data_path);
  expect_numbers(1);
  BOOST_TEST(next_message(io, server) == "late");
}

BOOST_AUTO_TEST_CASE(one_wakeup_delivers_a_backlog_of_any_size) {
  for (const int count : {1, 15, 16, 17, 63, 64, 65, 300}) {
    BOOST_TEST_INFO_SCOPE(count << " messages");
    apart ends;
    ends.deliver_numbers(count);
    ends.expect_numbers(count);
    BOOST_TEST(!ends.server.try_receive());
  }
}

BOOST_FIXTURE_TEST_CASE(full_queues_of_many_connections_overrun_nothing, with_context) {
  constexpr std::uint32_t depth = 32;
  const connection_options shallow{.queues = {.send_depth = depth, .receive_depth = depth}};
  std::deque<link> links;
  while (links.size() < 64) {
    links.emplace_back(io, link_options{.client = shallow, .server = shallow, .receives = depth});
  }
  const memory_region payload = links.front().client.domain().allocate(1024);
  fabric::hold_data_path();
  for (std::uint32_t round = 0; round < depth; ++round) {
    for (link& each : links) {
      each.client.post_send(payload);
      each.server.post_send(payload);
    }
    serve(io);
  }
  fabric::release_data_path();
  BOOST_TEST(fabric::traffic().completions == links.size() * 4 * depth);
  for (link& each : links) {
    for (connection* const end : {&each.client, &each.server}) {
      BOOST_TEST(is(wait_for(io, end->async_flush()), {}));
      run_until(io, [end] { return end->counters().receives == depth || !end->is_connected(); });
      BOOST_TEST(end->is_connected());
    }
  }
}

BOOST_FIXTURE_TEST_CASE(an_unanswered_disconnect_times_out, with_context) {
  link impatient(io, {.client = {.timeouts = {.disconnect = 20ms}}});
  link patient(io, {.client = {.timeouts = {.disconnect = 1h}}});
  fabric::hold_cm_events(RDMA_CM_EVENT_DISCONNECTED);
  BOOST_TEST(is(wait_for(io, impatient.client.async_disconnect()), asio::error::timed_out));
  BOOST_TEST(mentions(impatient.client.diagnostics(), "the peer did not answer"));

  outcome left_to_the_kernel;
  patient.client.async_disconnect(left_to_the_kernel.handler());
  run_until(io, [] { return fabric::call_count("rdma_disconnect") == 2; });
  fabric::inject_cm_event(patient.client.native_handle(), RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
  fabric::release_cm_events(RDMA_CM_EVENT_DISCONNECTED);
  BOOST_TEST(is(result_of(io, left_to_the_kernel), asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(a_send_that_the_peers_disconnect_overtakes_is_undelivered) {
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    link ends(test.io, on.options());
    fabric::hold_data_path();
    BOOST_TEST(is(wait_for(test.io, ends.client.async_send(asio::buffer("lost", 4))), {}));
    ends.server.close();
    BOOST_TEST(is(wait_for(test.io, ends.client.async_wait_disconnect()), {}));
    BOOST_TEST(is(wait_for(test.io, ends.client.async_flush()), error::undelivered));
    BOOST_TEST(is(wait_for(test.io, ends.client.async_disconnect()), error::undelivered));
  }
}

BOOST_FIXTURE_TEST_CASE(an_error_event_fails_the_step_that_it_answers, with_context) {
  const acceptor mute(io, at(roce0.address));
  cm_id id(io);
  const auto failed_by = [&](int type, int status, auto step) {
    outcome result;
    std::move(step)(result.handler());
    fabric::inject_cm_event(id.native_handle(), type, status);
    const error_code code = result_of(io, result);
    BOOST_TEST((id.state() == cm_state::closed));
    return code;
  };
  for (const int type : {RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_CONNECT_ERROR}) {
    BOOST_TEST(is(wait_for(io, id.async_resolve_address(mute.local_endpoint())), {}));
    BOOST_TEST(is(wait_for(io, id.async_resolve_route()), {}));
    BOOST_TEST(is(failed_by(type, -ETIMEDOUT, id.async_connect(1)), asio::error::timed_out));
  }
  BOOST_TEST(is(wait_for(io, id.async_resolve_address(mute.local_endpoint())), {}));
  fabric::hold_cm_events(RDMA_CM_EVENT_ROUTE_RESOLVED);
  BOOST_TEST(is(failed_by(RDMA_CM_EVENT_ROUTE_ERROR, -ENETUNREACH, id.async_resolve_route()),
                asio::error::network_unreachable));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
