// A RoCE network that drops every request that carries no bytes.
#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

/// One of each way to signal, to flush and to send a few bytes.
constexpr std::array roce_devices{roce0, roce1, mlx5, bnxt_re, hns, mana, unlisted};

struct dropping : with_context {
  dropping() { fabric::drop_empty_requests(); }
};

void expect_flush_and_disconnect(asio::io_context& io, link& ends) {
  for (int round = 0; round < 3; ++round) {
    BOOST_TEST(carries_data(io, ends));
    BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
  }
  BOOST_TEST(carries_data(io, ends));
  BOOST_TEST(is(wait_for(io, ends.client.async_disconnect()), {}));
  BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), {}));
}

BOOST_FIXTURE_TEST_SUITE(empty_requests, dropping)

BOOST_AUTO_TEST_CASE(one_that_a_connection_is_asked_for_is_lost) {
  link ends(io, roce0.options());
  ends.client.post_send(asio::const_buffer());
  BOOST_TEST(is(wait_for(io, ends.client.async_flush()), asio::error::timed_out));
}

BOOST_AUTO_TEST_CASE(a_connection_flushes_and_disconnects) {
  for (const simulated_device& on : roce_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, on.options());
    expect_flush_and_disconnect(io, ends);
  }
}

BOOST_AUTO_TEST_CASE(so_it_does_when_no_window_can_be_had) {
  fabric::fail_call("ibv_alloc_mw", 1, ENOMEM);
  link ends(io, mlx5.options());
  BOOST_TEST(fabric::failed_call().has_value());
  expect_flush_and_disconnect(io, ends);
}

BOOST_AUTO_TEST_CASE(a_flush_still_waits_for_a_send_that_asked_for_no_completion) {
  for (const simulated_device& on : {roce0, mlx5, ib0}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link ends(io, {.receives = 0, .address = at(on.address)});
    const std::uint64_t signalled = fabric::traffic().signalled_sends;
    ends.client.post_send(asio::buffer("waits", 5));
    serve(io);
    BOOST_TEST(fabric::traffic().signalled_sends == signalled);
    outcome flushed;
    ends.client.async_flush(flushed.handler());
    serve(io);
    BOOST_TEST(flushed.calls == 0);
    post_receives(ends.server, 1);
    BOOST_TEST(is(result_of(io, flushed), {}));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(credits_pings_and_closes_pass, Socket, socket_types) {
  for (const simulated_device& on : roce_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    joined<Socket> ends(io, {}, at(on.address));
    for (int i = 0; i < 300; ++i) {  // More than the first credits, and too few bytes for a buffer.
      BOOST_REQUIRE(is(give_all(io, ends.client, "x"), {}));
      BOOST_REQUIRE(take_all(io, ends.server, 1).bytes == "x");
    }
    if constexpr (std::is_same_v<Socket, stream>) {
      ends.server.shutdown(stream::shutdown_send);
      BOOST_TEST(yields(io, ends.client, "", asio::error::eof));
    }
    BOOST_TEST(is(give_all(io, ends.client, "last"), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_close()), {}));
    BOOST_TEST(yields(io, ends.server, "last", asio::error::eof));
  }
  joined<Socket> idle(io, {.timeouts = {.keepalive = 1s}});
  const std::uint64_t before = idle.client.counters().receives;
  run_until(io, [&] {
    return idle.client.counters().receives >= before + 2 || !idle.client.is_connected();
  });
  BOOST_TEST(carries_both_ways(io, idle.client, idle.server));
}

BOOST_AUTO_TEST_CASE(a_channel_flushes_and_carries_empty_messages_and_transfers) {
  for (const simulated_device& on : roce_devices) {
    BOOST_TEST_INFO_SCOPE(on.name);
    joined<channel> ends(io, {}, at(on.address));
    const memory_region theirs =
        ends.server.domain().allocate(8, remote_access::read | remote_access::write);
    const memory_slice nothing = ends.client.domain().allocate(8).slice(0, 0);
    const remote_buffer target = theirs.remote();
    const std::array pieces{piece{nothing, target}};
    BOOST_TEST(is(wait_for(io, ends.client.async_write(asio::const_buffer(), target)), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_write(nothing, target)), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_read(nothing, target)), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_write_batch(pieces)), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_read_batch(pieces)), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_send(asio::const_buffer())), {}));
    BOOST_TEST(is(wait_for(io, ends.server.async_receive()), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_flush()), {}));
    BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
