// Large messages from registered memory. With memory windows they are offered, and the receiver
// reads them; without, they go as frames that the sender does not copy.
#include "channel/ends.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t count = 3;
constexpr std::size_t size = 400'000;

/// Three sends, of which the receiver has asked for none.
struct three_sends : with_context, channel_ends {
  three_sends() : channel_ends(io, fixed, fixed) {
    for (unsigned i = 0; i < count; ++i) {
      client.async_send(
          put(sources.slice(i * size, size), pattern(size, i)),
          asio::bind_cancellation_slot(stop_send.at(i).slot(), sends.at(i).handler()));
    }
    settle(io, bystanders);
  }

  void receive(std::size_t i) {
    server.async_receive(
        destinations.slice(i * size, size),
        asio::bind_cancellation_slot(stop_receive.at(i).slot(), receives.at(i).handler()));
  }

  [[nodiscard]] bool holds(std::size_t destination, unsigned message) const {
    return text_of(destinations.slice(destination * size, size).buffer()) == pattern(size, message);
  }

  channel_ends bystanders{io};
  bool are_offered = client.capabilities().memory_windows;
  memory_region sources = client.domain().allocate(count * size);
  memory_region destinations = server.domain().allocate(count * size);
  std::array<asio::cancellation_signal, count> stop_send;
  std::array<asio::cancellation_signal, count> stop_receive;
  std::array<outcome, count> sends;
  std::array<outcome, count> receives;
};

BOOST_FIXTURE_TEST_SUITE(offers, three_sends)

BOOST_AUTO_TEST_CASE(several_are_open_at_once_and_are_read_straight_into_their_destinations) {
  client.async_send(asio::buffer("behind", 6), asio::detached);
  for (std::size_t i = 0; i < count; ++i) {
    receive(i);
  }
  BOOST_TEST(is(result_of(io, receives), {}));
  BOOST_TEST(is(result_of(io, sends), {}));
  BOOST_TEST((holds(0, 0) && holds(1, 1) && holds(2, 2)));
  BOOST_TEST(next_text(io, server) == "behind");
  BOOST_TEST((server.counters().reads != 0) == are_offered);
  BOOST_TEST((client.counters().sends < 20) == are_offered);
  BOOST_TEST(client.counters().bytes_sent == (count * size) + 6);
  BOOST_TEST(server.counters().bytes_received == (count * size) + 6);
}

BOOST_AUTO_TEST_CASE(a_receiver_without_registered_memory_gets_them_and_no_more_offers) {
  for (unsigned i = 0; i < count; ++i) {
    BOOST_TEST((next_text(io, server) == pattern(size, i)));
  }
  BOOST_TEST(is(result_of(io, sends), {}));
  BOOST_TEST(client.counters().bytes_sent == count * size);
  BOOST_TEST(server.counters().bytes_received == count * size);
  round_trip(io, server, client);
  const std::uint64_t before = server.counters().bytes_received;
  client.async_send(sources, asio::detached);
  run_until(io, [&] { return server.counters().bytes_received > before + 8000; });
  BOOST_TEST(server.counters().reads == 0U);
}

BOOST_AUTO_TEST_CASE(a_cancelled_one_is_never_seen_and_spares_the_others) {
  stop_send[0].emit(asio::cancellation_type::terminal);
  stop_send[2].emit(asio::cancellation_type::total);
  BOOST_TEST(is(result_of(io, {sends.data(), 1}), asio::error::operation_aborted));
  BOOST_TEST(is(result_of(io, {&sends[2], 1}), asio::error::operation_aborted));
  receive(0);
  BOOST_TEST(is(result_of(io, {receives.data(), 1}), {}));
  BOOST_TEST(holds(0, 1));
  round_trip(io, client, server);
}

BOOST_AUTO_TEST_CASE(one_that_is_cancelled_while_it_is_fetched_is_whole_or_never_seen) {
  receive(0);
  stop_send[0].emit(asio::cancellation_type::terminal);
  const bool is_withdrawn = result_of(io, {sends.data(), 1}).failed();
  BOOST_TEST(is(result_of(io, {receives.data(), 1}), {}));
  BOOST_TEST(holds(0, is_withdrawn ? 1 : 0));
}

BOOST_AUTO_TEST_CASE(a_cancelled_receive_passes_its_message_to_the_next_in_order) {
  for (std::size_t i = 0; i < count; ++i) {
    receive(i);
  }
  stop_receive[0].emit(asio::cancellation_type::terminal);
  BOOST_TEST(is(result_of(io, {receives.data(), 1}), asio::error::operation_aborted));
  put(destinations, std::string(size, 'x'));
  BOOST_TEST(is(result_of(io, {&receives[1], 2}), {}));
  BOOST_TEST((holds(1, 0) && holds(2, 1)));
  BOOST_TEST((next_text(io, server) == pattern(size, 2)));
  BOOST_TEST((text_of(destinations.slice(0, size).buffer()) == std::string(size, 'x')));
}

BOOST_AUTO_TEST_CASE(a_later_message_is_never_delivered_without_them) {
  outcome commit;
  client.async_send(asio::buffer("commit", 6), commit.handler());
  settle(io, bystanders);
  client.close();
  BOOST_TEST(is(result_of(io, {&commit, 1}), asio::error::operation_aborted));
  BOOST_TEST(!is(wait_for(io, server.async_wait_disconnect()), error::protocol_error));
  BOOST_TEST(wait_for(io, server.async_receive()).failed());
  std::ignore = result_of(io, sends);
}

BOOST_AUTO_TEST_CASE(a_receiver_that_closes_fails_them) {
  BOOST_TEST(is(wait_for(io, server.async_close()), {}));
  std::ignore = result_of(io, sends);
  for (const outcome& each : sends) {
    BOOST_TEST(is(each.code, asio::error::broken_pipe));
  }
  BOOST_TEST(is(wait_for(io, client.async_close()), error::undelivered));
}

BOOST_AUTO_TEST_CASE(a_close_waits_for_them_and_counts_them) {
  outcome closed;
  client.async_close(closed.handler());
  for (std::size_t i = 0; i < count; ++i) {
    receive(i);
  }
  BOOST_TEST(is(result_of(io, receives), {}));
  BOOST_TEST(is(result_of(io, sends), {}));
  BOOST_TEST(is(result_of(io, {&closed, 1}), {}));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_CASE(a_receiver_that_closes_right_after_an_offer_has_it_all, with_channel) {
  const memory_region source = client.domain().allocate(size);
  std::array<outcome, 2> results;
  client.async_send(source, results[0].handler());
  server.async_receive(server.domain().allocate(size),
                       [&](error_code, std::size_t) { server.async_close(results[1].handler()); });
  BOOST_TEST(is(result_of(io, results), {}));
  BOOST_TEST(is(wait_for(io, client.async_close()), {}));
}

BOOST_FIXTURE_TEST_CASE(a_receiver_without_a_read_depth_gets_large_messages_too, with_context) {
  const channel_options unread{.parameters = {.outgoing_reads = 0, .incoming_reads = 0}};
  channel_ends ends(io, unread, unread);
  const memory_region source = ends.client.domain().allocate(size);
  const memory_region destination = ends.server.domain().allocate(size);
  ends.client.async_send(put(source, pattern(size)), asio::detached);
  BOOST_TEST(is(wait_for(io, ends.server.async_receive(destination)), {}));
  BOOST_TEST((text_of(destination.buffer()) == pattern(size)));
}

}  // namespace
}  // namespace rdmasio::test
