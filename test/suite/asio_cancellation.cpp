#include "support/link.hpp"

namespace rdmasio::test {
namespace {

using asio::cancellation_type;

struct cancellable : outcome {
  auto token() { return asio::bind_cancellation_slot(signal.slot(), handler()); }

  asio::cancellation_signal signal;
};

void expect_aborted(asio::io_context& io, const outcome& result) {
  run_until(io, [&] { return result.calls != 0; });
  BOOST_TEST(result.calls == 1);
  BOOST_TEST(is(result.code, asio::error::operation_aborted));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(asio_cancellation)

BOOST_FIXTURE_TEST_CASE(every_type_ends_a_wait_and_touches_nothing_else, linked) {
  acceptor listener(io, site::here().local);
  outcome bystander;
  server.async_receive(bystander.handler());
  for (const auto type :
       {cancellation_type::terminal, cancellation_type::partial, cancellation_type::total}) {
    std::array<cancellable, 3> waits;
    server.async_receive(waits[0].token());
    server.async_wait_disconnect(waits[1].token());
    listener.async_next_request(waits[2].token());
    for (cancellable& wait : waits) {
      wait.signal.emit(type);
      BOOST_TEST(wait.calls == 0);
      expect_aborted(io, wait);
      wait.signal.emit(type);
    }
  }
  BOOST_TEST(bystander.calls == 0);
  client.post_send(asio::buffer("still here"));
  run_until(io, [&] { return bystander.calls == 1; });
  BOOST_TEST(is(bystander.code, {}));
}

BOOST_FIXTURE_TEST_CASE(a_transfer_that_waits_for_room_is_withdrawn_without_a_trace, with_context) {
  link_options options;
  options.client.queues.send_depth = 1;
  link ends(io, options);
  const memory_region memory = ends.client.domain().allocate(3000);
  cancellable second;
  cancellable flush;
  ends.client.post_send(put(memory, pattern(1000, 1)));
  ends.client.async_send(put(memory.slice(1000, 1000), pattern(1000, 2)), second.token());
  ends.client.async_flush(flush.token());
  ends.client.post_send(put(memory.slice(2000, 1000), pattern(1000, 3)));
  second.signal.emit(cancellation_type::total);
  flush.signal.emit(cancellation_type::total);
  expect_aborted(io, second);
  expect_aborted(io, flush);
  run(io, [](connection& server) -> task {
    for (unsigned seed = 1; seed <= 3; seed += 2) {
      const received message = co_await server.async_receive();
      BOOST_TEST(text_of(message.data()) == pattern(1000, seed));
    }
  }(ends.server));
}

BOOST_FIXTURE_TEST_CASE(a_transfer_that_the_device_holds_ignores_all_but_terminal, linked) {
  cancellable send;
  client.async_send(client.domain().allocate(1000), send.token());
  send.signal.emit(cancellation_type::partial | cancellation_type::total);
  run_until(io, [&] { return send.calls == 1; });
  BOOST_TEST(is(send.code, {}));
  BOOST_TEST(client.is_connected());
}

BOOST_FIXTURE_TEST_CASE(a_cancelled_handshake_leaves_the_object_as_new, with_context) {
  acceptor listener(io, site::here().local);
  connection client(io);
  connection server(io);
  cancellable resolve;
  client.async_resolve(listener.local_endpoint(), resolve.token());
  resolve.signal.emit(cancellation_type::terminal);
  expect_aborted(io, resolve);

  cancellable connect;
  connection_request request;
  client.async_connect(listener.local_endpoint(), connect.token());
  listener.async_next_request(
      [&](error_code, connection_request next) { request = std::move(next); });
  connect.signal.emit(cancellation_type::total);
  run_until(io, [&] { return static_cast<bool>(request); });
  BOOST_TEST(connect.calls == 0);
  cancellable accept;
  server = connection(std::move(request));
  server.async_accept(accept.token());
  accept.signal.emit(cancellation_type::terminal);
  connect.signal.emit(cancellation_type::terminal);
  expect_aborted(io, connect);
  expect_aborted(io, accept);

  run(io, join(client, server));
  BOOST_TEST(client.is_connected());

  cancellable disconnect;
  client.async_disconnect(disconnect.token());
  disconnect.signal.emit(cancellation_type::terminal);
  expect_aborted(io, disconnect);
  BOOST_TEST(!client.is_connected());
}

BOOST_FIXTURE_TEST_CASE(a_signal_may_outlive_the_object_or_die_before_the_operation, with_context) {
  cancellable late;
  outcome orphan;
  {
    link ends(io);
    ends.server.async_receive(late.token());
    asio::cancellation_signal short_lived;
    ends.server.async_receive(asio::bind_cancellation_slot(short_lived.slot(), orphan.handler()));
  }
  late.signal.emit(cancellation_type::terminal);
  expect_aborted(io, late);
  expect_aborted(io, orphan);
}

BOOST_FIXTURE_TEST_CASE(cancel_ends_every_wait_and_keeps_the_connection, linked) {
  std::array<outcome, 2> waits;
  server.async_receive(waits[0].handler());
  server.async_wait_disconnect(waits[1].handler());
  server.cancel();
  expect_aborted(io, waits[0]);
  expect_aborted(io, waits[1]);
  BOOST_TEST(server.is_connected());
}

BOOST_FIXTURE_TEST_CASE(a_timed_out_receive_loses_nothing, linked) {
  run(io, [](connection& from, connection& to) -> task {
    const auto [ec, nothing] = co_await to.async_receive(timeout(1ms, checked));
    BOOST_TEST(is(ec, asio::error::timed_out));
    // With no time at all, each receive races its message.
    for (unsigned i = 0; i < 50; ++i) {
      from.post_send(put(from.domain().allocate(8), pattern(8, i)));
      std::tuple<error_code, received> result;
      do {
        result = co_await to.async_receive(timeout(0s, checked));
      } while (std::get<0>(result) == asio::error::timed_out);
      BOOST_TEST_REQUIRE(text_of(std::get<1>(result).data()) == pattern(8, i));
      to.post_receive(std::get<1>(result).slice());
    }
  }(client, server));
}

BOOST_FIXTURE_TEST_CASE(a_timeout_passes_on_the_callers_own_cancellation, linked) {
  cancellable receive;
  server.async_receive(timeout(1h, receive.token()));
  receive.signal.emit(cancellation_type::total);
  io.restart();
  io.run();
  BOOST_TEST(is(receive.code, asio::error::operation_aborted));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
