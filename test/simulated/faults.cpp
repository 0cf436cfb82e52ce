// Calls that fail, devices that fault or vanish, and machines that lack something.
#include <sys/resource.h>

#include <deque>
#include <set>

#include "simulated/scenes.hpp"

namespace rdmasio::test {
namespace {

/// A connection's whole life, as far as its first error.
class life {
 public:
  life(asio::io_context& io, const endpoint& where) : io_(io) {
    try {
      live(where);
    } catch (const boost::system::system_error& failure) {
      first_error = failure.code();
    }
    io.restart();
    io.run();
    for (const outcome& each : outcomes_) {
      BOOST_TEST(each.calls == 1);
    }
  }

  error_code first_error;

 private:
  template <class Operation>
  const outcome& start(Operation operation) {
    std::move(operation)(outcomes_.emplace_back().handler());
    return outcomes_.back();
  }

  void finish(const outcome& pending) {
    if (const error_code code = result_of(io_, pending)) {
      throw boost::system::system_error(code);
    }
  }

  void live(const endpoint& where) {
    // No deadline may hide an operation that would never end by itself.
    const connection_options options{.timeouts = {1h, 1h}};
    acceptor listener(io_, where);
    connection client(io_, options);
    finish(start(client.async_resolve(listener.local_endpoint())));
    post_receives(client, 1);
    const outcome& connected = start(client.async_connect(listener.local_endpoint()));
    listener.async_next_request([this, count = outcomes_.emplace_back().handler()](
                                    error_code code, connection_request next) {
      count(code);
      request_ = std::move(next);
    });
    run_until(io_, [&] { return request_ || connected.calls != 0; });
    if (!request_) {
      finish(connected);
    }
    connection server(std::exchange(request_, {}), options);
    const memory_region inbox = server.domain().allocate(slot_size);
    server.post_receive(inbox);
    finish(start(server.async_accept()));
    finish(connected);

    const std::string text = pattern(slot_size);
    const outcome& arrived = start(server.async_receive());
    finish(start(client.async_send(put(client.domain().allocate(slot_size), text))));
    finish(arrived);
    BOOST_TEST(text_of(inbox.buffer()) == text);

    const outcome& ended = start(server.async_wait_disconnect());
    finish(start(client.async_disconnect()));
    finish(ended);
  }

  asio::io_context& io_;
  std::deque<outcome> outcomes_;
  connection_request request_;
};

/// Calls that are tried again, are only hints, or also serve a teardown that goes on without them.
bool may_fail_unnoticed(std::string_view call) {
  static const std::set<std::string_view> calls{
      "ibv_get_async_event", "ibv_get_cq_event",  "ibv_modify_qp",   "ibv_poll_cq",
      "ibv_query_ece",       "ibv_req_notify_cq", "rdma_disconnect", "rdma_get_cm_event",
      "rdma_notify",         "rdma_create_qp_ex", "ibv_alloc_mw"};
  return calls.contains(call);
}

/// Two links on roce0 in `io`; one on roce0 and one on ib0 in `other_io`.
struct four_links : with_context {
  /// Lets `io` read the event, whoever it is for, before `other_io` runs.
  void spread_event() {
    run_until(io, [&] { return counters_of(io.get_executor()).device_events == 1; });
    serve(other_io);
  }

  asio::io_context other_io;
  link first{io};
  link second{io};
  link other_context{other_io};
  link other_device{other_io, ib0.options()};
};

BOOST_AUTO_TEST_SUITE(faults)

BOOST_AUTO_TEST_CASE(failing_each_call_in_turn_ends_cleanly) {
  devices();
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    std::set<std::string> reported;
    // Returns whether a call was failed.
    const auto live_with = [&](const auto& set_fault) {
      std::optional<with_context> test(std::in_place);
      // Spinning would make the number of calls depend on the clock.
      configure(test->io.get_executor(), {.waiting = wait_mode::event});
      set_fault();
      const error_code result = life(test->io, at(on.address)).first_error;
      const std::string call = fabric::failed_call().value_or("");
      BOOST_TEST_INFO_SCOPE(on.name << ", " << call << ": " << result.message());
      test.reset();
      if (call.empty()) {
        BOOST_TEST(is(result, {}));
        return false;
      }
      BOOST_TEST((result || may_fail_unnoticed(call)));
      if (result) {
        reported.insert(call);
      }
      return true;
    };
    for (std::size_t nth = 1;; ++nth) {
      BOOST_TEST_INFO_SCOPE("call " << nth);
      if (!live_with([&] { fabric::fail_nth_call(nth, EIO); })) break;
    }
    // Helper threads vary the number of polls, so counting can miss a call that is seldom made.
    for (const char* const call :
         {"rdma_connect", "rdma_accept", "ibv_post_send", "ibv_post_recv"}) {
      BOOST_TEST(live_with([&] { fabric::fail_call(call, 1, EIO); }));
    }
    for (const char* const call : {"rdma_listen", "rdma_connect", "rdma_accept", "ibv_modify_qp",
                                   "ibv_post_send", "ibv_post_recv", "ibv_poll_cq"}) {
      BOOST_TEST(reported.contains(call), on.name << " never reported " << call);
    }
  }
}

BOOST_FIXTURE_TEST_CASE(a_queue_pair_fault_ends_only_its_connection, four_links) {
  connection& victim = other_context.server;
  fabric::inject_async_event(victim.native_queue_pair(), IBV_EVENT_QP_FATAL);
  spread_event();
  BOOST_TEST(is(wait_for(other_io, victim.async_receive()), asio::error::connection_reset));
  BOOST_TEST(mentions(victim.diagnostics(), ibv_event_type_str(IBV_EVENT_QP_FATAL)));
  BOOST_TEST(is(wait_for(other_io, other_context.client.async_receive()), asio::error::eof));
  BOOST_TEST(carries_data(io, first));
  BOOST_TEST(carries_data(io, second));
  BOOST_TEST(carries_data(other_io, other_device));
}

BOOST_FIXTURE_TEST_CASE(only_on_soft_iwarp_is_an_unanswerable_read_a_disconnect, with_context) {
  for (const simulated_device& on : {iwarp0, cxgb4, roce0}) {
    link ends(io, on.options());
    fabric::hold_cm_events(RDMA_CM_EVENT_DISCONNECTED);
    fabric::inject_async_event(ends.server.native_queue_pair(), IBV_EVENT_QP_REQ_ERR);
    const error_code expected =
        on.name == iwarp0.name ? error_code(asio::error::eof) : asio::error::connection_reset;
    BOOST_TEST(is(wait_for(io, ends.server.async_receive()), expected));
    fabric::release_cm_events(RDMA_CM_EVENT_DISCONNECTED);
  }
}

BOOST_FIXTURE_TEST_CASE(a_completion_queue_fault_ends_only_those_on_it, four_links) {
  fabric::inject_async_event(other_context.server.native_queue_pair()->recv_cq, IBV_EVENT_CQ_ERR);
  spread_event();
  for (connection* const victim : {&other_context.client, &other_context.server}) {
    BOOST_TEST(is(wait_for(other_io, victim->async_receive()), error::device_failure));
  }
  BOOST_TEST(carries_data(io, first));
  BOOST_TEST(carries_data(other_io, other_device));
  link successor(other_io);
  BOOST_TEST(carries_data(other_io, successor));
}

BOOST_FIXTURE_TEST_CASE(a_device_fault_ends_its_connections_in_every_context, four_links) {
  fabric::inject_async_event(roce0.name, IBV_EVENT_DEVICE_FATAL);
  spread_event();
  for (connection* const victim : {&first.client, &first.server, &second.client, &second.server}) {
    BOOST_TEST(is(wait_for(io, victim->async_receive()), error::device_failure));
  }
  BOOST_TEST(is(wait_for(other_io, other_context.client.async_receive()), error::device_failure));
  BOOST_TEST(carries_data(other_io, other_device));
}

BOOST_AUTO_TEST_CASE(a_removed_device_fails_its_operations_and_is_let_go) {
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    asio::io_context& io = test.io;
    link bystander(io, roce1.options());
    link doomed(io, on.options());
    const protection_domain domain = doomed.client.domain();
    const memory_region memory = domain.allocate(slot_size);
    unconfirmed handshake(io, on);
    fabric::hold_data_path();
    outcome sent;
    outcome arrived;
    outcome requested;
    doomed.client.async_send(put(memory, pattern(slot_size)), sent.handler());
    doomed.server.async_receive(arrived.handler());
    handshake.listener.async_next_request(requested.handler());
    serve(io);

    fabric::remove_device(on.name);
    BOOST_TEST(is(result_of(io, sent), error::device_removed));
    BOOST_TEST(is(result_of(io, arrived), error::device_removed));
    BOOST_TEST(is(result_of(io, requested), error::device_removed));
    BOOST_TEST(is(result_of(io, handshake.accepted), error::device_removed));
    run_until(io, [&] { return fabric::removal_finished(on.name); });
    BOOST_TEST(memory.native_handle() == nullptr);
    BOOST_TEST(text_of(memory.buffer()) == pattern(slot_size));
    BOOST_TEST(
        is(failure_of([&] { std::ignore = domain.allocate(1); }).code, error::device_removed));

    fabric::release_data_path();
    fabric::release_cm_events(RDMA_CM_EVENT_ESTABLISHED);
    BOOST_TEST(carries_data(io, bystander));
    fabric::add_device(on.name);
    link again(io, on.options());
    BOOST_TEST(carries_data(io, again));
    BOOST_TEST(is(wait_for(io, again.client.async_send(memory)), error::foreign_buffer));
  }
}

BOOST_AUTO_TEST_CASE(a_removal_is_named_even_if_its_side_effects_are_seen_first) {
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    link ends(test.io, on.options());
    fabric::hold_data_path();
    outcome sent;
    ends.client.async_send(ends.client.domain().allocate(slot_size), sent.handler());
    ibv_qp* const queue_pair = ends.client.native_queue_pair();
    // The loop is polling, so it sees the flush before it looks at any descriptor. The fabric's
    // RoCE flushes nothing when it goes, but a real one may.
    fabric::before_next_call("ibv_poll_cq", [&] {
      ibv_qp_attr broken{};
      broken.qp_state = IBV_QPS_ERR;
      if (on.name == roce0.name) {
        BOOST_TEST(ibv_modify_qp(queue_pair, &broken, IBV_QP_STATE) == 0);
      }
      fabric::remove_device(on.name);
    });
    BOOST_TEST(is(result_of(test.io, sent), error::device_removed));
    run_until(test.io, [&] { return fabric::removal_finished(on.name); });
  }
}

BOOST_AUTO_TEST_CASE(a_removal_is_named_even_if_a_peer_on_the_device_lost_its_memory_first) {
  for (const simulated_device& on : {roce0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    link ends(test.io, on.options());
    const remote_buffer gone{.address = 4096, .size = slot_size, .key = 0x5a5a00};
    fabric::hold_data_path();
    outcome written;
    ends.client.async_write(ends.client.domain().allocate(slot_size), gone, written.handler());
    fabric::before_next_call("ibv_poll_cq", [&] {
      fabric::release_data_path();
      fabric::remove_device(on.name);
    });
    BOOST_TEST(is(result_of(test.io, written), error::device_removed));
    run_until(test.io, [&] { return fabric::removal_finished(on.name); });
  }
}

// Soft-RoCE gives a receive whose memory has gone the same status as one that is too short.
BOOST_AUTO_TEST_CASE(a_removal_is_named_even_if_a_receive_failed_first) {
  for (const simulated_device& on : {roce0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    link ends(test.io, on.options());
    fabric::hold_data_path();
    outcome sent;
    outcome arrived;
    ends.server.async_receive(arrived.handler());
    ends.client.async_send(ends.client.domain().allocate(2 * slot_size), sent.handler());
    fabric::before_next_call("ibv_poll_cq", [&] {
      fabric::release_data_path();
      fabric::remove_device(on.name);
    });
    BOOST_TEST(is(result_of(test.io, arrived), error::device_removed));
    BOOST_TEST(is(result_of(test.io, sent), error::device_removed));
    run_until(test.io, [&] { return fabric::removal_finished(on.name); });
  }
}

BOOST_AUTO_TEST_CASE(a_removal_is_named_even_if_a_post_was_refused_first) {
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    link ends(test.io, on.options());
    const memory_region memory = ends.client.domain().allocate(slot_size);
    fabric::fail_call("ibv_post_send", 1, EIO);
    fabric::before_next_call("ibv_post_send", [&] { fabric::remove_device(on.name); });
    BOOST_TEST(is(wait_for(test.io, ends.client.async_send(memory)), error::device_removed));
    BOOST_TEST(fabric::failed_call().has_value());
    run_until(test.io, [&] { return fabric::removal_finished(on.name); });
  }
}

BOOST_FIXTURE_TEST_CASE(a_machine_without_devices_says_so_until_it_has_one, with_context) {
  fabric::remove_all_devices();
  BOOST_TEST(devices().empty());
  acceptor listener(io);
  const diagnostics failure = failure_of([&] { listener.listen(endpoint()); });
  BOOST_TEST(is(failure.code, error::no_device));
  BOOST_TEST(mentions(failure, "rdma link add"));
  connection client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(at(roce0.address, 7471))), error::no_device));

  fabric::add_device(roce0.name);
  connection server(io);
  run(io, join(client, server));
  BOOST_TEST(client.is_connected());
}

BOOST_FIXTURE_TEST_CASE(the_locked_memory_limit_is_quoted_and_not_fatal, with_context) {
  link ends(io, {.receives = 1});
  fabric::limit_locked_memory(65536);
  const protection_domain domain = ends.client.domain();
  memory_region held = domain.allocate(32768);
  const diagnostics failure = failure_of([&] { std::ignore = domain.allocate(40000); });
  BOOST_TEST(is(failure.code, error::locked_memory_limit));
  for (const char* const words : {"40000 more bytes", "65536 bytes", "ulimit -l", "roce0"}) {
    BOOST_TEST(mentions(failure, words));
  }
  BOOST_TEST(carries_data(io, ends));
  held = {};
  BOOST_TEST(domain.allocate(40000).size() == 40000U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
