// Precautions whose absence neither the fabric nor a soft device would show in ordinary use.
#include <future>

#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(guards, with_context)

BOOST_AUTO_TEST_CASE(what_follows_a_read_is_fenced_and_nothing_else) {
  link ends(io, ib0.options());
  const memory_region theirs = ends.server.domain().allocate(64, full_access(ends.server));
  const memory_region ours = ends.client.domain().allocate(64);
  const auto fences_so_far = [&] {
    BOOST_TEST(is(wait_for(io, ends.client.async_write(ours, theirs.remote())), {}));
    return fabric::traffic().fenced_sends;
  };
  BOOST_TEST(fences_so_far() == 0U);
  ends.client.post_read(ours, theirs.remote());
  ends.client.post_read(ours, theirs.remote());
  BOOST_TEST(fences_so_far() == 1U);
  BOOST_TEST(fences_so_far() == 1U);
}

BOOST_AUTO_TEST_CASE(a_buffer_that_a_handler_lends_is_posted_before_its_send) {
  // With so many at the device, one more would otherwise wait for the end of the turn.
  link ends(io, {.receives = 64});
  std::optional<std::uint64_t> posted_by_then;
  const std::uint64_t before = fabric::traffic().posted_receives;
  ends.server.async_receive([&](error_code /*shows below*/, received request) {
    fabric::before_next_call("ibv_post_send",
                             [&] { posted_by_then = fabric::traffic().posted_receives - before; });
    ends.server.post_receive(std::move(request).slice());
    ends.server.post_send(asio::buffer("reply", 5));
  });
  ends.client.post_send(asio::buffer("request"));
  BOOST_TEST(next_message(io, ends.client) == "reply");
  BOOST_TEST(posted_by_then.value_or(0) == 1U);
}

BOOST_AUTO_TEST_CASE(a_buffer_that_the_device_refused_is_never_taken_for_a_message) {
  unconfirmed ends(io, roce0, 0);
  fabric::fail_call("ibv_post_recv", 1, ENOMEM);
  post_receives(ends.server, 8);
  BOOST_TEST(is(result_of(io, ends.connected), {}));
  ends.client.post_send(asio::buffer("early", 5));
  fabric::release_cm_events(RDMA_CM_EVENT_ESTABLISHED);
  BOOST_TEST(is(result_of(io, ends.accepted), {}));
  BOOST_TEST(is(wait_for(io, ends.server.async_receive()), asio::error::no_memory));
  BOOST_TEST(wait_for(io, ends.client.async_disconnect()).failed());
}

BOOST_AUTO_TEST_CASE(no_completion_counts_after_one_that_a_failed_poll_took) {
  link ends(io);
  fabric::hold_data_path();
  ends.client.post_send(asio::buffer("first", 5));
  ends.client.post_send(asio::buffer("the second", 10));
  serve(io);
  fabric::release_data_path();
  ibv_wc lost{};
  BOOST_TEST(ibv_poll_cq(ends.server.native_queue_pair()->recv_cq, 1, &lost) == 1);
  BOOST_TEST(lost.byte_len == 5U);
  fabric::fail_call("ibv_poll_cq", 1, EIO);
  BOOST_TEST(is(wait_for(io, ends.server.async_receive()), error::device_failure));
}

BOOST_AUTO_TEST_CASE(a_shared_queue_that_refuses_its_buffers_ends_those_who_wait_for_them) {
  const connection_options sharing{.shared_receives = shared_receive_queue{.buffers = 2}};
  link ends(io, {.server = sharing});
  for (std::size_t nth = 1; nth < 10; ++nth) {
    fabric::fail_call("ibv_post_srq_recv", nth, ENOMEM);
  }
  for (int message = 0; message < 3; ++message) {
    ends.client.post_send(asio::buffer("one", 3));
  }
  BOOST_TEST(next_message(io, ends.server) == "one");
  BOOST_TEST(next_message(io, ends.server) == "one");
  BOOST_TEST(is(wait_for(io, ends.server.async_receive()), asio::error::no_memory));
}

BOOST_AUTO_TEST_CASE(nobody_joins_a_shared_queue_whose_completion_queue_has_failed) {
  const channel_options sharing{.shared_receives = shared_receive_queue()};
  configure(io.get_executor(), {.waiting = wait_mode::event});
  joined<channel> earlier(io, sharing);
  channel::acceptor listener(io, site::here().local);
  channel client(io);
  client.async_connect(listener.local_endpoint(), asio::detached);
  // Until its accept it does not look at its connection, and so keeps the shared queue.
  const channel unanswered(io.get_executor(), next_request(io, listener), sharing);
  serve(io);
  fabric::fail_call("ibv_req_notify_cq", 1, EIO);
  earlier.client.async_send(asio::buffer("wakes the queue"), asio::detached);
  run_until(io, [] { return fabric::failed_call().has_value(); });
  serve(io);

  joined<channel> later(io, sharing);
  serve(io);
  BOOST_TEST(carries_both_ways(io, later.client, later.server));
}

BOOST_AUTO_TEST_CASE(the_late_completions_of_a_closed_connection_do_not_reach_its_successor) {
  const link keeps_the_completion_queue(io, iwarp0.options());
  fabric::silence("198.51.100.99");
  const endpoint silent = at("198.51.100.99", 1);
  connection stuck(io);
  BOOST_TEST(is(wait_for(io, stuck.async_resolve(silent)), {}));
  post_receives(stuck, 4);
  stuck.async_connect(silent, asio::detached);
  run_until(io, [] { return fabric::blocked_calls() == 1; });

  // Its receives are then flushed only when a helper destroys its queue pair.
  std::promise<void> go;
  fabric::fail_call("ibv_modify_qp", 1, EIO);
  fabric::before_next_call("ibv_destroy_qp", [gone = go.get_future().share()] { gone.wait(); });
  stuck.close();
  link successor(io, iwarp0.options());
  const std::uint64_t before = fabric::traffic().completions;
  go.set_value();
  run_until(io, [&] { return fabric::traffic().completions == before + 4; });
  BOOST_TEST(carries_data(io, successor));
  BOOST_TEST(successor.client.is_connected());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
