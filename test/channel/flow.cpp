// Who waits for whom, and what cancelling and closing do to a message on its way.
#include <deque>
#include <set>

#include "channel/ends.hpp"
#include "simulated/scenes.hpp"

namespace rdmasio::test {
namespace {

BOOST_FIXTURE_TEST_SUITE(flow, with_context)

BOOST_AUTO_TEST_CASE(a_receiver_that_does_not_receive_slows_only_its_own_sender) {
  for (channel_options options : {channel_options(), sharing}) {
    options.max_buffer_size = 131'072;
    channel_ends slow(io, options, options);
    channel_ends bystanders(io, options, options);
    const std::string text = pattern(1000);
    std::vector<outcome> sends(400);
    for (outcome& each : sends) {
      slow.client.async_send(asio::buffer(text), each.handler());
    }
    run_until(io, [&] { return slow.server.counters().bytes_received > 115'000; });
    settle(io, bystanders);
    BOOST_TEST(slow.server.counters().bytes_received < 140'000U);
    BOOST_TEST(sends.back().calls == 0);

    slow.server.async_send(asio::buffer("other way", 9), asio::detached);
    BOOST_TEST(next_text(io, slow.client) == "other way");
    BOOST_TEST(
        std::ranges::all_of(sends, [&](auto&) { return next_text(io, slow.server) == text; }));
    BOOST_TEST(is(result_of(io, sends), {}));
  }
}

BOOST_AUTO_TEST_CASE(messages_that_are_held_on_to_stop_nobody) {
  const channel_options few{.shared_receives = shared_receive_queue{.buffers = 16}};
  for (const channel_options& options : {channel_options(), few}) {
    channel_ends hoarder(io, options, options);
    channel_ends bystanders(io, options, options);
    std::vector<message> held;
    for (unsigned i = 0; i < 100; ++i) {
      const std::string text = pattern(3000, i);
      hoarder.client.async_send(asio::buffer(text), asio::detached);
      hoarder.server.async_receive(
          [&](error_code, message next) { held.push_back(std::move(next)); });
      run_until(io, [&] { return held.size() > i; });
    }
    settle(io, bystanders);
    for (unsigned i = 0; i < held.size(); ++i) {
      BOOST_TEST((text_of(held[i].data()) == pattern(3000, i)));
    }
  }
}

// TCP's send buffer grows to 4 MiB by default.
BOOST_AUTO_TEST_CASE(two_that_each_send_before_they_receive_do_not_wait_for_each_other) {
  for (const channel_options& options : {channel_options(), sharing}) {
    channel_ends ends(io, options, options);
    for (const std::size_t size : {std::size_t{48} * 1024, 4 * mebibyte}) {
      const std::string text = pattern(size);
      const memory_region registered = ends.server.domain().allocate(size);
      std::array<outcome, 2> sends;
      ends.client.async_send(asio::buffer(text), sends[0].handler());
      ends.server.async_send(put(registered, text), sends[1].handler());
      BOOST_TEST(is(result_of(io, sends), {}));
      BOOST_TEST((next_text(io, ends.client) == text));
      BOOST_TEST((next_text(io, ends.server) == text));
    }
  }
}

BOOST_FIXTURE_TEST_CASE(a_large_message_can_be_polled_for, with_channel) {
  const std::string text = pattern(300'000);
  client.async_send(asio::buffer(text), asio::detached);
  std::optional<message> next;
  run_until(io, [&] { return next || (next = server.try_receive()); });
  BOOST_TEST((next && text_of(next->data()) == text));
}

/// A message that is half way, because it is larger than the budget of its receiver.
struct large_send : with_context, channel_ends {
  large_send() : channel_ends(io, fixed, fixed) {
    client.async_send(asio::buffer(text),
                      asio::bind_cancellation_slot(stop.slot(), sent.handler()));
    client.async_send(asio::buffer("behind", 6), behind.handler());
    run_until(io, [this] { return server.counters().bytes_received > 65'000; });
    settle(io, bystanders);
  }

  channel_ends bystanders{io};
  std::string text = pattern(600'000);
  asio::cancellation_signal stop;
  outcome sent;
  outcome behind;
};

BOOST_FIXTURE_TEST_CASE(a_send_beyond_the_budget_waits_for_the_receive, large_send) {
  BOOST_TEST(sent.calls + behind.calls == 0);
  BOOST_TEST(!server.try_receive().has_value());
  BOOST_TEST(server.counters().bytes_received < 70'000U);
  BOOST_TEST((next_text(io, server) == text));
  BOOST_TEST(next_text(io, server) == "behind");
  BOOST_TEST(is(result_of(io, {&sent, 1}), {}));
}

BOOST_FIXTURE_TEST_CASE(a_cancelled_large_send_is_never_seen, large_send) {
  stop.emit(asio::cancellation_type::total);
  BOOST_TEST(is(result_of(io, {&sent, 1}), asio::error::operation_aborted));
  BOOST_TEST(next_text(io, server) == "behind");
  round_trip(io, client, server);
}

BOOST_FIXTURE_TEST_CASE(a_send_cancelled_while_it_is_received_is_never_seen, large_send) {
  std::string arrived;
  server.async_receive([&](error_code, message next) { arrived = text_of(next.data()); });
  stop.emit(asio::cancellation_type::terminal);
  const error_code outcome = result_of(io, {&sent, 1});
  run_until(io, [&] { return !arrived.empty(); });
  BOOST_TEST((arrived == (outcome ? "behind" : text)));
}

BOOST_FIXTURE_TEST_CASE(a_receive_cancelled_half_way_loses_nothing, large_send) {
  outcome first;
  asio::cancellation_signal stop_receive;
  server.async_receive(asio::bind_cancellation_slot(stop_receive.slot(), first.handler()));
  stop_receive.emit(asio::cancellation_type::total);  // It has taken the first bytes already.
  BOOST_TEST(is(result_of(io, {&first, 1}), asio::error::operation_aborted));
  BOOST_TEST((next_text(io, server) == text));
  BOOST_TEST(next_text(io, server) == "behind");
}

BOOST_FIXTURE_TEST_CASE(a_cancelled_receive_leaves_its_destination_alone, large_send) {
  const memory_region destination = server.domain().allocate(text.size());
  outcome first;
  server.async_receive(destination, [&](error_code code, std::size_t) {
    std::fill_n(destination.data(), destination.size(), std::byte{'x'});
    first.handler()(code);
  });
  server.cancel();
  BOOST_TEST(is(result_of(io, {&first, 1}), asio::error::operation_aborted));
  BOOST_TEST((next_text(io, server) == text));
  BOOST_TEST((text_of(destination.buffer()) == std::string(text.size(), 'x')));
}

BOOST_FIXTURE_TEST_CASE(closing_waits_for_a_large_send, large_send) {
  outcome closed;
  client.async_close(closed.handler());
  BOOST_TEST((next_text(io, server) == text));
  BOOST_TEST(next_text(io, server) == "behind");
  BOOST_TEST(is(wait_for(io, server.async_receive()), asio::error::eof));
  BOOST_TEST(is(result_of(io, {&closed, 1}), {}));
}

BOOST_FIXTURE_TEST_CASE(a_receiver_that_closes_fails_the_large_send, large_send) {
  BOOST_TEST(is(wait_for(io, server.async_close()), {}));
  BOOST_TEST(is(result_of(io, {&sent, 1}), asio::error::broken_pipe));
  BOOST_TEST(is(wait_for(io, client.async_close()), error::undelivered));
}

BOOST_FIXTURE_TEST_CASE(two_that_close_with_large_sends_do_not_wait_for_each_other, large_send) {
  std::array<outcome, 3> results;
  server.async_send(asio::buffer(text), results[0].handler());
  server.async_close(results[1].handler());
  client.async_close(results[2].handler());
  std::ignore = result_of(io, results);
  BOOST_TEST(is(results[1].code, error::undelivered));
  BOOST_TEST(is(results[2].code, error::undelivered));
  BOOST_TEST(!mentions(client.diagnostics(), "timeout"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(shared_queue, with_context)

BOOST_AUTO_TEST_CASE(more_channels_than_buffers_all_send_at_once) {
  const channel_options few{.shared_receives = shared_receive_queue{.buffers = 8}};
  std::deque<channel_ends> all;
  for (int i = 0; i < 12; ++i) {
    all.emplace_back(io, channel_options(), few);
  }
  const std::string text = pattern(5000);
  for (channel_ends& each : all) {
    for (int i = 0; i < 20; ++i) {
      each.client.async_send(asio::buffer(text), asio::detached);
    }
  }
  for (channel_ends& each : all) {
    for (int i = 0; i < 20; ++i) {
      BOOST_REQUIRE((next_text(io, each.server) == text));
    }
  }
}

BOOST_AUTO_TEST_CASE(on_soft_roce_a_crowd_is_asked_to_retry_less_often) {
  if (!device_here(io).capabilities().shared_receive_queues) return;
  std::deque<link> all;
  while (all.size() < 16) {
    all.emplace_back(
        io, link_options{.server = {.shared_receives = shared_receive_queue()}, .receives = 0});
  }
  const auto pause_of = [](const connection& end) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr unused{};
    BOOST_TEST(ibv_query_qp(end.native_queue_pair(), &attributes, IBV_QP_MIN_RNR_TIMER, &unused) ==
               0);
    return int{attributes.min_rnr_timer};
  };
  if (const device used = all.back().server.domain().device();
      used.transport() != transport::iwarp) {
    const bool is_soft_roce = used.name().starts_with("rxe") || used.name().starts_with("roce");
    BOOST_TEST(pause_of(all.front().server) == 12);
    BOOST_TEST(pause_of(all.back().client) == 12);
    BOOST_TEST(pause_of(all.back().server) == (is_soft_roce ? 15 : 12));
  }
}

BOOST_AUTO_TEST_CASE(channels_that_die_in_mid_message_take_no_buffers_for_good) {
  const channel_options few{.shared_receives = shared_receive_queue{.buffers = 4}};
  channel_ends survivor(io, {}, few);
  const std::string text = pattern(8000);
  for (int round = 0; round < 12; ++round) {
    channel_ends doomed(io, {}, few);
    for (int i = 0; i < 6; ++i) {
      doomed.client.async_send(asio::buffer(text), asio::detached);
    }
    (round % 2 == 0 ? doomed.server : doomed.client).abort();
    round_trip(io, survivor.client, survivor.server);
  }
}

BOOST_AUTO_TEST_CASE(on_iwarp_the_depth_bounds_the_channels) {
  const channel_options tight{.shared_receives = shared_receive_queue{.buffers = 4, .depth = 7}};
  channel_ends first(io, {}, tight);
  channel::acceptor listener(io, site::here().local, tight);
  channel client(io);
  channel server(io, tight);
  listener.async_accept(server, asio::detached);
  const error_code second = wait_for(io, client.async_connect(listener.local_endpoint()));
  if (const device used = device_here(io);
      used.transport() == transport::iwarp && used.capabilities().shared_receive_queues) {
    BOOST_TEST(second.failed());
    BOOST_TEST(mentions(listener.diagnostics(), "its depth of 7 serves 1 channels"));
  } else {
    BOOST_TEST(is(second, {}));
  }
  round_trip(io, first.client, first.server);
}

BOOST_AUTO_TEST_CASE(connections_take_their_messages_from_one_queue) {
  const connection_options shared{.shared_receives =
                                      shared_receive_queue{.buffers = 4, .buffer_size = 64}};
  if (!device_here(io).capabilities().shared_receive_queues) {
    connection refused(io, shared);
    BOOST_TEST(is(wait_for(io, refused.async_resolve(with_port(site::here().local, 1))),
                  error::not_supported));
    return;
  }
  link one(io, {.server = shared, .receives = 0});
  link two(io, {.server = shared, .receives = 0});
  std::set<const void*> places;
  for (unsigned i = 0; i < 40; ++i) {
    link& turn = i % 3 == 0 ? one : two;
    const std::string text = pattern(64, i);
    turn.client.post_send(asio::buffer(text));
    std::string arrived;
    turn.server.async_receive([&](error_code, const received& next) {
      arrived = text_of(next.data());
      places.insert(next.data().data());
    });
    run_until(io, [&] { return !arrived.empty(); });
    BOOST_TEST((arrived == text));
  }
  BOOST_TEST(places.size() == 4U);

  const std::string excess = pattern(65);
  one.client.post_send(asio::buffer(excess));
  BOOST_TEST(wait_for(io, one.server.async_receive()).failed());
  two.client.post_send(asio::buffer("fine", 4));
  BOOST_TEST(is(wait_for(io, two.server.async_receive()), {}));
}

BOOST_AUTO_TEST_CASE(connections_that_do_not_receive_hold_no_other_up_and_lose_nothing) {
  if (!device_here(io).capabilities().shared_receive_queues) return;
  const link_options shared{.server = {.shared_receives = shared_receive_queue{.buffers = 4}},
                            .receives = 0};
  link healthy(io, shared);
  std::array neglected{link(io, shared), link(io, shared), link(io, shared)};
  outcome heard;
  healthy.server.async_receive(heard.handler());
  constexpr unsigned count = 6;
  for (link& each : neglected) {
    for (unsigned i = 0; i < count; ++i) {
      each.client.post_send(asio::buffer(pattern(200, i)));
      run_until(io, [&] { return each.server.counters().receives == i + 1; });
    }
    if (&each == &neglected.front())
      BOOST_TEST(is(wait_for(io, each.client.async_disconnect()), {}));
  }
  healthy.client.post_send(asio::buffer("fine", 4));
  BOOST_TEST(is(result_of(io, {&heard, 1}), {}));
  for (link& each : neglected) {
    for (unsigned i = 0; i < count; ++i) {
      BOOST_TEST((next_message(io, each.server) == pattern(200, i)));
    }
  }
  BOOST_TEST(is(wait_for(io, neglected.front().server.async_receive()), asio::error::eof));
}

BOOST_AUTO_TEST_SUITE_END()

// With the usual locked-memory limit, 8 MiB, in a guest that CMakeLists.txt has prepared.
BOOST_FIXTURE_TEST_SUITE(usual_limit, with_context, *boost::unit_test::disabled())

template <class Socket>
std::size_t count_open_ends(asio::io_context& io, const typename Socket::options_type& options) {
  typename Socket::acceptor listener(io, site::here().local, options);
  std::deque<Socket> ends;
  for (;;) {
    Socket& client = ends.emplace_back(io, options);
    Socket& server = ends.emplace_back(io, options);
    listener.async_accept(server, asio::detached);
    const error_code outcome = wait_for(io, client.async_connect(listener.local_endpoint()));
    if (outcome || ends.size() > 200) {
      listener.cancel();
      const diagnostics why =
          outcome == error::rejected ? listener.diagnostics() : client.diagnostics();
      BOOST_TEST((!outcome || mentions(why, "the limit is 8388608 bytes")), why);
      std::ranges::for_each(ends, &Socket::abort);
      io.restart();
      io.run();
      return ends.size() - 2;
    }
  }
}

BOOST_AUTO_TEST_CASE(dozens_of_each_kind_fit) {
  BOOST_TEST(count_open_ends<stream>(io, {}) >= 36U);
  BOOST_TEST(count_open_ends<channel>(io, {}) >= 36U);
  BOOST_TEST(count_open_ends<channel>(io, sharing) >= 200U);
}

BOOST_AUTO_TEST_CASE(a_large_message_needs_no_locked_memory) {
  channel_ends ends(io);
  std::vector<memory_region> ballast;
  for (error_code full; !full;) {
    ballast.push_back(ends.client.domain().allocate(65536, remote_access::none, full));
  }
  const std::string text = pattern(2 * mebibyte);
  ends.client.async_send(asio::buffer(text), asio::detached);
  BOOST_TEST((next_text(io, ends.server) == text));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
