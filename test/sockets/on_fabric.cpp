// What only the simulated fabric can arrange.
#include <algorithm>
#include <deque>

#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

/// Connects, sends both ways and closes, as far as the first error, which it throws.
template <class Socket>
void live(asio::io_context& io, const endpoint& where, typename Socket::options_type options,
          std::deque<outcome>& outcomes) {
  const auto start = [&](auto operation) -> const outcome& {
    std::move(operation)(outcomes.emplace_back().handler());
    return outcomes.back();
  };
  const auto check = [](const error_code& code) {
    if (code) {
      throw boost::system::system_error(code);
    }
  };
  // No deadline may hide an operation that would never end by itself.
  options.timeouts = {1h, 1h, 1h};
  typename Socket::acceptor listener(io, where);
  Socket client(io, options);
  Socket server(io, options);
  const outcome& accepted = start(listener.async_accept(server));
  check(result_of(io, start(client.async_connect(listener.local_endpoint()))));
  check(result_of(io, accepted));

  const std::string text = pattern(piece_size);
  for (const auto& [from, to] : {std::pair(&client, &server), std::pair(&server, &client)}) {
    check(give_all(io, *from, text));
    const inflow taken = take_all(io, *to, text.size());
    check(taken.ending);
    BOOST_TEST((taken.bytes == text));
  }
  const outcome& ended = start(server.async_wait_disconnect());
  check(result_of(io, start(client.async_close())));
  check(result_of(io, ended));
}

/// A life in which the call that `arm` chooses fails. `call` becomes its name, if there were that
/// many.
template <class Socket>
error_code first_error_of_a_life(const endpoint& where, const std::function<void()>& arm,
                                 std::optional<std::string>& call,
                                 const typename Socket::options_type& options = {}) {
  with_context test;
  // Spinning would make the number of calls depend on the clock.
  configure(test.io.get_executor(), {.waiting = wait_mode::event});
  std::deque<outcome> outcomes;
  error_code first;
  arm();
  try {
    live<Socket>(test.io, where, options, outcomes);
  } catch (const boost::system::system_error& failure) {
    first = failure.code();
  }
  run_dry(test.io);
  BOOST_TEST(std::ranges::all_of(outcomes, [](const outcome& each) { return each.calls == 1; }));
  call = fabric::failed_call();
  return first;
}

template <class Socket>
void fail_each_call(const simulated_device& on, const typename Socket::options_type& options = {}) {
  std::optional<std::string> call = "";
  for (std::size_t nth = 1; call; ++nth) {
    BOOST_TEST_INFO_SCOPE(on.name << ", call " << nth);
    const error_code result = first_error_of_a_life<Socket>(
        at(on.address), [nth] { fabric::fail_nth_call(nth, EIO); }, call, options);
    BOOST_TEST((call || !result), result.message());
    BOOST_TEST(result != asio::error::eof);
  }
}

BOOST_AUTO_TEST_SUITE(on_fabric)

BOOST_AUTO_TEST_CASE_TEMPLATE(failing_each_call_in_turn_ends_cleanly, Socket, socket_types) {
  devices();
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    fail_each_call<Socket>(on);
    std::optional<std::string> call;
    // By name too, since the helper threads' timing can shift a call past the count.
    for (const char* const name : {"ibv_reg_mr", "ibv_create_cq", "rdma_connect", "rdma_accept",
                                   "ibv_post_send", "ibv_post_recv", "ibv_poll_cq"}) {
      const error_code result = first_error_of_a_life<Socket>(
          at(on.address), [name] { fabric::fail_call(name, 1, EIO); }, call);
      BOOST_TEST(result.failed(), on.name << " never reported " << name);
    }
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(failing_each_call_ends_cleanly_on_every_adapter, Socket,
                              socket_types) {
  devices();
  for (const simulated_device& on : adapters) {
    fail_each_call<Socket>(on);
  }
}

BOOST_AUTO_TEST_CASE(failing_each_call_ends_cleanly_with_a_shared_receive_queue) {
  devices();
  for (const simulated_device& on : {roce0, iwarp0, mlx5, hns, unlisted}) {
    fail_each_call<channel>(on, {.shared_receives = shared_receive_queue{.buffers = 8}});
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_removed_device_fails_its_operations_and_is_let_go, Socket,
                              socket_types) {
  for (const simulated_device& on : {roce0, iwarp0, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    with_context test;
    asio::io_context& io = test.io;
    joined<Socket> bystander(io, {}, at(roce1.address));
    joined<Socket> doomed(io, cloggable<Socket>(), at(on.address));
    joined<Socket> lingering(io, cloggable<Socket>({.close = 1h}), at(on.address));
    typename Socket::acceptor listener(io, at(on.address));
    const std::string sent = clog(io, doomed.client);
    clog(io, lingering.client);
    lingering.client.close();
    std::array<outcome, 4> results;
    char byte = 0;
    async_give(doomed.client, asio::buffer(sent, piece_size), results[0].handler());
    async_take(doomed.client, asio::buffer(&byte, 1), results[1].handler());
    doomed.server.async_wait_disconnect(results[2].handler());
    listener.async_accept(results[3].handler());

    fabric::remove_device(on.name);
    expect_each(io, results, error::device_removed);
    run_until(io, [&] { return fabric::removal_finished(on.name); });
    run_dry(io);
    const inflow taken = take_all(io, doomed.server);
    BOOST_TEST((!taken.bytes.empty() && sent.starts_with(taken.bytes)));
    BOOST_TEST(is(taken.ending, error::device_removed));
    BOOST_TEST(carries_both_ways(io, bystander.client, bystander.server));

    fabric::add_device(on.name);
    doomed.client.close();
    join(io, doomed.client, io, doomed.server, {}, at(on.address));
    BOOST_TEST(carries_both_ways(io, doomed.client, doomed.server));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_peer_behind_a_silent_link_is_timed_out, Socket, socket_types) {
  for (const simulated_device& on : {roce0, iwarp0}) {
    with_context test;
    // Only the client watches: a server that gave up first would reset it.
    Socket client(test.io, {.timeouts = {.keepalive = 40ms}});
    Socket server(test.io);
    join(test.io, client, test.io, server, {.timeouts = {.keepalive = 0ms}}, at(on.address));
    fabric::silence(on.address);
    fabric::hold_cm_events(RDMA_CM_EVENT_DISCONNECTED);
    BOOST_TEST(yields(test.io, client, "", asio::error::timed_out));
  }
}

BOOST_FIXTURE_TEST_CASE_TEMPLATE(the_locked_memory_limit_refuses_only_that_client, Socket,
                                 socket_types, with_context) {
  joined<Socket> earlier(io);
  typename Socket::acceptor listener(io, site::here().local);
  Socket client(io);
  Socket server(io);
  outcome connected;
  outcome accepted;
  fabric::before_next_call("rdma_connect", [] { fabric::limit_locked_memory(0); });
  listener.async_accept(server, accepted.handler());
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())), error::rejected));
  BOOST_TEST(is(listener.diagnostics().code, error::locked_memory_limit));
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())),
                error::locked_memory_limit));
  BOOST_TEST(carries_both_ways(io, earlier.client, earlier.server));
  BOOST_TEST(accepted.calls == 0);

  fabric::limit_locked_memory(SIZE_MAX);
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint())), {}));
  BOOST_TEST(is(result_of(io, accepted), {}));

  // A server that makes the socket itself keeps the request.
  client = Socket(io);
  client.async_connect(listener.local_endpoint(), connected.handler());
  connection_request request = next_request(io, listener);
  fabric::limit_locked_memory(0);
  BOOST_TEST(is(failure_of([&] { const Socket refused(std::move(request)); }).code,
                error::locked_memory_limit));
  request.reject(asio::buffer("full", 4));
  BOOST_TEST(is(result_of(io, connected), error::rejected));
  BOOST_TEST(text_of(client.rejection().data()) == "full");
}

BOOST_FIXTURE_TEST_CASE_TEMPLATE(a_late_failure_event_ends_an_established_connection, Socket,
                                 socket_types, with_context) {
  for (const auto& [type, status, expected] : std::vector<std::tuple<int, int, error_code>>{
           {RDMA_CM_EVENT_REJECTED, 28, asio::error::connection_reset},
           {RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, asio::error::host_unreachable}}) {
    joined<Socket> ends(io);
    fabric::inject_cm_event(ends.server.native_handle(), type, status);
    BOOST_TEST(yields(io, ends.server, "", expected));
    BOOST_TEST(is(give_all(io, ends.server, "late"), expected));
    BOOST_TEST(yields(io, ends.client, "", asio::error::connection_reset));
  }
}

BOOST_FIXTURE_TEST_CASE_TEMPLATE(a_machine_without_devices_says_so, Socket, socket_types,
                                 with_context) {
  fabric::remove_all_devices();
  const endpoint where = with_port(site::here().local, 7471);
  Socket client(io);
  BOOST_TEST(is(wait_for(io, client.async_connect(where)), error::no_device));
  BOOST_TEST(is(failure_of([&] { const typename Socket::acceptor never(io, where); }).code,
                error::no_device));
}

BOOST_FIXTURE_TEST_CASE_TEMPLATE(native_infiniband_addresses_work, Socket, socket_types,
                                 with_context) {
  const endpoint native = make_endpoint("ib:[fe80::2:c903:0:1]:7471");
  joined<Socket> ends(io, {}, native);
  BOOST_TEST(ends.client.remote_endpoint() == native);
  BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
  BOOST_TEST(is(wait_for(io, ends.client.async_close()), {}));
}

BOOST_FIXTURE_TEST_CASE(a_native_stream_request_has_36_bytes_before_its_hello, with_context) {
  acceptor listener(io, make_endpoint("ib:[fe80::2:c903:0:1]:7471"));
  stream client(io);
  client.async_connect(listener.local_endpoint(), asio::detached);
  BOOST_TEST(text_of(next_request(io, listener).private_data())
                 .starts_with(std::string(36, '\0') + "\x01\x80"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
