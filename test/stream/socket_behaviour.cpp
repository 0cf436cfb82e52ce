// What code that was written for a TCP socket relies on.
#include <random>

#include "sockets/sockets.hpp"
#include "support/uninterrupted.hpp"

namespace rdmasio::test {
namespace {

struct with_streams : with_context, joined<stream> {
  with_streams() : joined(io) {}
};

using sized = std::pair<error_code, std::size_t>;

template <class Operation>
sized size_from(asio::io_context& io, Operation operation) {
  return values_of<std::size_t>(io, std::move(operation));
}

task write_in_random_pieces(stream& to, std::string bytes, std::size_t largest) {
  std::minstd_rand random(static_cast<unsigned>(largest));
  for (asio::const_buffer rest = asio::buffer(bytes); rest.size() != 0;) {
    rest += co_await to.async_write_some(asio::buffer(rest, 1 + (random() % largest)));
  }
  to.shutdown(stream::shutdown_send);
}

task expect_until_eof(stream& from, std::string expected) {
  std::string bytes;
  const error_code ec =
      co_await code_of(asio::async_read(from, asio::dynamic_buffer(bytes), asio::deferred));
  BOOST_TEST(is(ec, asio::error::eof), from.diagnostics());
  BOOST_TEST((bytes == expected));
}

BOOST_FIXTURE_TEST_SUITE(socket_behaviour, with_streams)

BOOST_AUTO_TEST_CASE(either_side_may_write_first) {
  BOOST_TEST(carries_both_ways(io, client, server));
  joined<stream> other(io);
  BOOST_TEST(carries_both_ways(io, other.server, other.client));
}

BOOST_AUTO_TEST_CASE(a_half_close_is_eof_one_way_and_leaves_the_other_open) {
  BOOST_TEST(is(give_all(io, client, "request"), {}));
  client.shutdown(stream::shutdown_send);
  client.shutdown(stream::shutdown_send);
  BOOST_TEST(is(give_all(io, client, "more"), asio::error::broken_pipe));
  BOOST_TEST(yields(io, server, "request", asio::error::eof));
  BOOST_TEST(yields(io, server, "", asio::error::eof));
  BOOST_TEST((client.is_connected() && server.is_connected()));

  const std::string reply = pattern(300'000);
  spawn(io, write_in_random_pieces(server, reply, 100'000));
  BOOST_TEST(yields(io, client, reply, asio::error::eof));
  BOOST_TEST(is(wait_for(io, server.async_close()), {}));
  BOOST_TEST(is(wait_for(io, client.async_close()), {}));
}

BOOST_AUTO_TEST_CASE(a_shutdown_ends_the_pending_operations_of_its_direction) {
  const std::string sent = clog(io, client);
  outcome written;
  outcome read;
  char byte = 0;
  client.async_write_some(asio::buffer("x", 1), written.handler());
  client.async_read_some(asio::buffer(&byte, 1), read.handler());
  client.shutdown(stream::shutdown_send);
  BOOST_TEST(is(result_of(io, written), asio::error::broken_pipe));
  BOOST_TEST(read.calls == 0);
  client.shutdown(stream::shutdown_receive);
  BOOST_TEST(is(result_of(io, read), asio::error::eof));
  BOOST_TEST(yields(io, server, sent, asio::error::eof));
}

BOOST_AUTO_TEST_CASE(after_shutdown_receive_the_peer_is_never_held_up) {
  server.shutdown(stream::shutdown_receive);
  BOOST_TEST(is(give_all(io, client, pattern(400'000)), {}));
  BOOST_TEST(server.available() == 0U);
  BOOST_TEST(yields(io, server, "", asio::error::eof));
  BOOST_TEST(is(wait_for(io, client.async_close()), error::undelivered));
}

BOOST_AUTO_TEST_CASE(available_counts_what_a_read_would_find) {
  BOOST_TEST(server.available() == 0U);
  BOOST_TEST(is(give_all(io, client, "0123456789"), {}));
  while (server.available() != 10) {  // It needs no turn of the loop.
  }
  std::array<char, 4> some{};
  BOOST_TEST((size_from(io, server.async_read_some(asio::buffer(some))) == sized({}, 4)));
  BOOST_TEST(is(wait_for(io, client.async_close()), {}));
  BOOST_TEST(server.available() == 6U);

  error_code ec;
  BOOST_TEST(client.available(ec) == 0U);
  BOOST_TEST(is(ec, asio::error::bad_descriptor));
  BOOST_TEST(is(stream(io).shutdown(stream::shutdown_both, ec), asio::error::bad_descriptor));
}

BOOST_AUTO_TEST_CASE(buffer_sequences_are_copied_and_filled_in_order) {
  const std::string text = pattern(40);
  std::vector<asio::const_buffer> singles(1);
  for (const char& each : text) {
    singles.emplace_back(&each, 1);
  }
  BOOST_TEST((size_from(io, client.async_write_some(singles)) == sized({}, 16)));
  BOOST_TEST(take_all(io, server, 16).bytes == text.substr(0, 16));

  std::string first(3, '.');
  std::string second(4, '.');
  outcome read;
  server.async_read_some(
      std::vector<asio::mutable_buffer>{asio::buffer(first), {}, asio::buffer(second)},
      read.handler());
  BOOST_TEST(is(give_all(io, client, "abcde"), {}));
  BOOST_TEST(is(result_of(io, read), {}));
  BOOST_TEST(first + second == "abcde..");
}

BOOST_AUTO_TEST_CASE(empty_operations_do_not_wait_behind_others) {
  clog(io, client);
  std::array<outcome, 2> waiting;
  char byte = 0;
  client.async_read_some(asio::buffer(&byte, 1), waiting[0].handler());
  client.async_write_some(asio::buffer(&byte, 1), waiting[1].handler());
  BOOST_TEST((size_from(io, client.async_read_some(asio::mutable_buffer())) == sized()));
  BOOST_TEST((size_from(io, client.async_write_some(asio::const_buffer())) == sized()));
  client.cancel();
  expect_each(io, waiting, asio::error::operation_aborted);
}

BOOST_AUTO_TEST_CASE(a_cancelled_write_has_moved_nothing) {
  using enum asio::cancellation_type;
  const std::string sent = clog(io, client);
  for (const asio::cancellation_type type : {terminal, partial, total}) {
    asio::cancellation_signal signal;
    outcome written;
    client.async_write_some(asio::buffer("NEVER"),
                            asio::bind_cancellation_slot(signal.slot(), written.handler()));
    signal.emit(type);
    BOOST_TEST(is(result_of(io, written), asio::error::operation_aborted));
  }
  spawn(io, write_in_random_pieces(client, "end", 3));
  BOOST_TEST(yields(io, server, sent + "end", asio::error::eof));
}

BOOST_AUTO_TEST_CASE(an_expiry_holds_until_the_next_and_loses_nothing) {
  server.expires_after(10ms);
  BOOST_TEST(yields(io, server, "", asio::error::timed_out));
  BOOST_TEST(is(give_all(io, client, "kept"), {}));
  run_until(io, [&] { return server.available() == 4; });
  BOOST_TEST(yields(io, server, "", asio::error::timed_out));
  server.expires_after(std::chrono::hours::max());
  BOOST_TEST(take_all(io, server, 4).bytes == "kept");

  server.expires_at(std::chrono::steady_clock::time_point::min());
  BOOST_TEST(is(give_all(io, server, "NEVER"), asio::error::timed_out));
  server.expires_never();
  const std::string sent = clog(io, server);
  server.expires_after(10ms);
  BOOST_TEST(is(give_all(io, server, "NEVER"), asio::error::timed_out));
  server.close();
  BOOST_TEST(yields(io, client, sent, asio::error::eof));
}

BOOST_AUTO_TEST_CASE(a_pending_read_keeps_its_expiry_and_an_expiry_is_no_work) {
  outcome read;
  char byte = 0;
  server.async_read_some(asio::buffer(&byte, 1), read.handler());
  server.expires_after(0s);
  BOOST_TEST(is(give_all(io, server, "NEVER"), asio::error::timed_out));
  BOOST_TEST(is(give_all(io, client, "x"), {}));
  BOOST_TEST(is(result_of(io, read), {}));
  server.expires_after(1h);
  run_dry(io);
  BOOST_TEST(carries_both_ways(io, server, client));
}

BOOST_AUTO_TEST_CASE(an_expiry_covers_connects) {
  const stream::acceptor mute(io, site::here().local);
  stream hasty(io);
  hasty.expires_after(50ms);
  for (int during_then_before = 0; during_then_before < 2; ++during_then_before) {
    BOOST_TEST(
        is(wait_for(io, hasty.async_connect(mute.local_endpoint())), asio::error::timed_out));
    BOOST_TEST(mentions(hasty.diagnostics(), "expiry"));
  }
  hasty.expires_never();
  join(io, hasty, io, server);
  BOOST_TEST(carries_both_ways(io, hasty, server));
}

BOOST_AUTO_TEST_CASE(the_composed_operations_of_asio_work) {
  const std::string line = pattern(200'000) + "\r\n";
  const std::string body = pattern(1000, 1);
  outcome written;
  asio::async_write(client, std::array{asio::buffer(line), asio::buffer(body)}, written.handler());
  std::string inbox;
  BOOST_TEST((size_from(io, asio::async_read_until(server, asio::dynamic_buffer(inbox), "\r\n",
                                                   asio::deferred)) == sized({}, line.size())));
  BOOST_TEST(is(result_of(io, written), {}));
  client.close();
  const std::size_t missing = line.size() + body.size() - inbox.size();
  std::string rest(missing + 1, '.');
  BOOST_TEST((size_from(io, asio::async_read(server, asio::buffer(rest), asio::deferred)) ==
              sized(asio::error::eof, missing)));
  BOOST_TEST((inbox + rest == line + body + "."));
}

BOOST_AUTO_TEST_CASE(rings_of_any_size_carry_both_ways_at_once) {
  struct shape {
    std::size_t send;
    std::size_t receive;
    std::size_t total;
  };
  for (const shape& each : {shape{64, 64, 5000}, shape{65, 4099, 20'000}, shape{5000, 67, 5000},
                            shape{1 << 18, 1 << 19, 600'000}}) {
    stream small(io, {.send_buffer_size = each.send, .receive_buffer_size = each.receive});
    join(io, small, io, server);
    const std::string there = pattern(each.total, 1);
    const std::string back = pattern(each.total, 2);
    spawn(io, write_in_random_pieces(small, there, each.total / 20));
    spawn(io, write_in_random_pieces(server, back, each.total / 7));
    spawn(io, expect_until_eof(server, there));
    run(io, expect_until_eof(small, back));
  }
}

BOOST_AUTO_TEST_CASE(the_counters_have_the_bytes_of_the_application) {
  const counters before = counters_of(io).traffic;
  const std::string text = pattern(1'000'000);
  {
    joined<stream> ends(io);
    BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
    asio::async_write(ends.client, asio::buffer(text), asio::detached);
    BOOST_TEST((take_all(io, ends.server, text.size()).bytes == text));
    BOOST_TEST(is(wait_for(io, ends.client.async_close()), {}));
    BOOST_TEST(ends.client.counters().bytes_sent == text.size() + 5);
    BOOST_TEST(ends.server.counters().bytes_received == text.size() + 5);
    BOOST_TEST(ends.server.counters().bytes_sent == 4U);
    BOOST_TEST(ends.client.counters().bytes_received == 4U);
  }
  BOOST_TEST(counters_of(io).traffic.bytes_sent - before.bytes_sent == text.size() + 9);
  BOOST_TEST(counters_of(io).traffic.bytes_received - before.bytes_received == text.size() + 9);
}

BOOST_AUTO_TEST_CASE(ring_sizes_outside_their_range_are_refused) {
  for (const stream_options& bad : {stream_options{.send_buffer_size = 63},
                                    stream_options{.receive_buffer_size = (256 << 20) + 1}}) {
    const diagnostics refusal = failure_of([&] { const stream never(io, bad); });
    BOOST_TEST(is(refusal.code, error::invalid_option));
    BOOST_TEST(mentions(refusal, "64 to 268435456"));
  }
}

BOOST_AUTO_TEST_CASE(a_lone_write_leaves_at_once_and_small_ones_in_a_row_are_merged) {
  const uninterrupted batches(io);
  BOOST_TEST(carries_both_ways(io, client, server));
  run_dry(io);
  const counters idle = client.counters();
  client.async_write_some(asio::buffer("!", 1), asio::detached);
  const counters before = client.counters();
  BOOST_TEST(before.send_posts == idle.send_posts + 1);

  const std::string text = pattern(20'000);
  spawn(io, write_in_random_pieces(client, text, 19));
  BOOST_TEST(yields(io, server, "!" + text, asio::error::eof));
  BOOST_TEST(client.counters().writes - before.writes < 100U);  // For about 2,000.
}

BOOST_AUTO_TEST_CASE(more_lone_writes_than_credits_reach_a_reader_that_sleeps) {
  asio::io_context asleep;
  joined<stream> ends(io, asleep);
  const std::string text = pattern(600);
  for (const char& each : text) {
    outcome written;
    ends.client.async_write_some(asio::buffer(&each, 1), written.handler());
    BOOST_REQUIRE(is(result_of(io, written), {}));
  }
  run_until(io, [&] {
    serve(asleep);
    return ends.server.available() == text.size() || !ends.server.is_connected();
  });
  BOOST_TEST(take_all(asleep, ends.server, text.size()).bytes == text);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
