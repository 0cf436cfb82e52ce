// Every way in which a connection ends, and keepalive.
#include <algorithm>
#include <memory>

#include "sockets/sockets.hpp"
#include "support/backend.hpp"

namespace rdmasio::test {
namespace {

/// A clogged stream has bytes left in its send buffer. A channel has none, so it gets one more
/// send.
template <class Socket>
std::string overfill(asio::io_context& io, Socket& to) {
  static const std::string last(piece_size, '!');
  const std::string sent = clog(io, to);
  async_give(to, asio::buffer(last), asio::detached);
  return sent + last;
}

BOOST_FIXTURE_TEST_SUITE(closing, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_close_succeeds_once_the_peer_has_it_all, Socket, socket_types) {
  joined<Socket> ends(io, cloggable<Socket>());
  const std::string sent = clog(io, ends.client);
  outcome read;
  outcome closed;
  char byte = 0;
  async_take(ends.client, asio::buffer(&byte, 1), read.handler());
  ends.client.async_close(closed.handler());
  BOOST_TEST(!ends.client.is_open());
  BOOST_TEST(is(result_of(io, read), asio::error::operation_aborted));
  BOOST_TEST(is(give_all(io, ends.client, "late"), asio::error::bad_descriptor));

  BOOST_TEST(yields(io, ends.server, sent, asio::error::eof));
  BOOST_TEST(is(result_of(io, closed), {}));
  BOOST_TEST(is(wait_for(io, ends.client.async_close()), {}));
  BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), {}));
  BOOST_TEST((ends.server.is_open() && !ends.server.is_connected()));
  BOOST_TEST(is(give_all(io, ends.server, "late"), asio::error::broken_pipe));
  BOOST_TEST(is(wait_for(io, ends.server.async_close()), {}));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(what_has_arrived_can_be_read_after_the_end, Socket, socket_types) {
  joined<Socket> ends(io);
  BOOST_TEST(is(give_all(io, ends.client, "kept"), {}));
  BOOST_TEST(is(wait_for(io, ends.client.async_close()), {}));
  BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), {}));
  BOOST_TEST(yields(io, ends.server, "kept", asio::error::eof));
  BOOST_TEST(yields(io, ends.server, "", asio::error::eof));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(closes_may_cross, Socket, socket_types) {
  joined<Socket> ends(io);
  BOOST_TEST(carries_both_ways(io, ends.client, ends.server));
  std::array<outcome, 2> results;
  ends.client.async_close(results[0].handler());
  ends.server.async_close(results[1].handler());
  expect_each(io, results, {});
}

BOOST_AUTO_TEST_CASE_TEMPLATE(data_that_the_peer_closed_on_is_undelivered, Socket, socket_types) {
  for (const bool is_clogged : {false, true}) {
    joined<Socket> ends(io, cloggable<Socket>());
    BOOST_TEST(is(give_all(io, ends.client, "unread"), {}));
    if (is_clogged) {
      clog(io, ends.client);
    }
    BOOST_TEST(is(wait_for(io, ends.server.async_close()), {}));
    BOOST_TEST(is(wait_for(io, ends.client.async_close()), error::undelivered));
    BOOST_TEST(is(ends.client.diagnostics().code, error::undelivered));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_close_towards_a_peer_that_does_not_read_ends_at_its_deadline,
                              Socket, socket_types) {
  joined<Socket> ends(io, cloggable<Socket>({.close = 50ms}));
  const std::string sent = overfill(io, ends.client);
  BOOST_TEST(is(wait_for(io, ends.client.async_close()), error::undelivered));
  BOOST_TEST(mentions(ends.client.diagnostics(), "50 ms"));
  BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), asio::error::connection_reset));
  const inflow taken = take_all(io, ends.server);
  BOOST_TEST(sent.starts_with(taken.bytes));
  BOOST_TEST(is(taken.ending, asio::error::connection_reset));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_close_towards_a_stopped_context_ends_at_its_deadline, Socket,
                              socket_types) {
  asio::io_context stopped;
  configure(stopped, {.background_progress = false});
  joined<Socket> awaited(io, stopped, {.timeouts = {.close = 50ms}});
  joined<Socket> dropped(io, stopped, {.timeouts = {.close = 50ms}});
  BOOST_TEST(is(wait_for(io, awaited.client.async_close()), error::undelivered));
  const auto start = std::chrono::steady_clock::now();
  dropped.client.close();
  run_dry(io);
  BOOST_TEST((std::chrono::steady_clock::now() - start >= 50ms));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_dropped_socket_keeps_run_alive_until_it_has_delivered, Socket,
                              socket_types) {
  joined<Socket> ends(io, cloggable<Socket>({.close = 1h}));
  const std::string sent = clog(io, ends.client);
  ends.client = Socket(io);
  io.restart();
  io.run_for(20ms);
  BOOST_TEST((!io.stopped() || std::is_same_v<Socket, channel>));  // Its peer has it all.
  BOOST_TEST(yields(io, ends.server, sent, asio::error::eof));
  run_dry(io);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(both_ends_may_be_dropped_while_full, Socket, socket_types) {
  {
    joined<Socket> ends(io, cloggable<Socket>({.close = 1h}));
    clog(io, ends.client);
    clog(io, ends.server);
  }
  run_dry(io);
  BOOST_TEST(io.stopped());
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_close_just_before_the_context_ends_still_arrives, Socket,
                              socket_types) {
  Socket server(io);
  {
    asio::io_context brief;
    Socket client(brief);
    join(brief, client, io, server);
    for (const std::string_view part : {"last ", "words"}) {
      async_give(client, asio::buffer(part), asio::detached);
    }
  }
  BOOST_TEST(yields(io, server, "last words", asio::error::eof));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(an_abort_is_a_reset, Socket, socket_types) {
  for (const bool cancels_close : {false, true}) {
    joined<Socket> ends(io, cloggable<Socket>());
    if (cancels_close) {
      overfill(io, ends.client);
      BOOST_TEST(is(wait_for(io, ends.client.async_close(timeout(1ms))), asio::error::timed_out));
    } else {
      ends.client.abort();
    }
    const error_code reset = asio::error::connection_reset;
    BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), reset));
    BOOST_TEST(is(take_all(io, ends.server).ending, reset));
    BOOST_TEST(is(give_all(io, ends.server, "late"), reset));
    BOOST_TEST(is(wait_for(io, ends.server.async_close()), reset));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_socket_can_be_destroyed_in_each_of_its_handlers, Socket,
                              socket_types) {
  std::unique_ptr<Socket> owned;
  std::vector<error_code> codes;
  const auto destroy = [&](error_code ec, auto&&...) {
    owned.reset();
    codes.push_back(ec);
  };
  char byte = 0;
  for (const std::function<void(Socket&)>& start :
       std::initializer_list<std::function<void(Socket&)>>{
           [&](Socket&) { async_give(*owned, asio::buffer(&byte, 1), destroy); },
           [&](Socket&) { owned->async_close(destroy); },
           [&](Socket& peer) {
             async_take(*owned, asio::buffer(&byte, 1), destroy);
             async_give(peer, asio::buffer("x", 1), asio::detached);
           },
           [&](Socket& peer) {
             owned->async_wait_disconnect(destroy);
             peer.close();
           }}) {
    joined<Socket> ends(io);
    owned = std::make_unique<Socket>(std::move(ends.client));
    start(ends.server);
    run_dry(io);
    BOOST_TEST(is(take_all(io, ends.server).ending, ends.server.is_open()
                                                        ? error_code(asio::error::eof)
                                                        : asio::error::bad_descriptor));
  }

  auto listener = std::make_unique<typename Socket::acceptor>(io, site::here().local);
  const endpoint where = listener->local_endpoint();
  Socket other(io);
  other.async_connect(where, asio::detached);
  owned = std::make_unique<Socket>(next_request(io, *listener));
  owned->async_accept(destroy);
  run_dry(io);
  listener->async_accept([&](error_code, Socket) { listener.reset(); });
  for (int accepted_then_refused = 0; accepted_then_refused < 2; ++accepted_then_refused) {
    owned = std::make_unique<Socket>(io);
    owned->async_connect(where, destroy);
    run_dry(io);
  }
  std::vector<error_code> expected(6);
  expected.push_back(code_for_no_listener());
  BOOST_TEST(codes == expected, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(keepalive, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_peer_that_does_not_answer_is_timed_out, Socket, socket_types) {
  asio::io_context stopped;
  configure(stopped, {.background_progress = false});
  joined<Socket> unwatched(io, stopped, {.timeouts = {.keepalive = 0s}});
  joined<Socket> ends(io, stopped, {.timeouts = {.keepalive = 200ms}});
  BOOST_TEST(yields(io, ends.client, "", asio::error::timed_out));
  BOOST_TEST(mentions(ends.client.diagnostics(), "200 ms"));
  BOOST_TEST(is(give_all(io, ends.client, "late"), asio::error::timed_out));
  BOOST_TEST(unwatched.client.is_connected());
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_peer_that_is_idle_or_does_not_read_is_not, Socket, socket_types) {
  const socket_timeouts timeouts{.keepalive = backend::is_simulated() ? 100ms : 1000ms};
  joined<Socket> full(io, cloggable<Socket>(timeouts));
  const std::string sent = clog(io, full.client);
  Socket watching(io, {.timeouts = timeouts});
  Socket answering(io);
  join(io, watching, io, answering, {.timeouts = {.keepalive = 0s}});

  const std::uint64_t heard = watching.counters().receives;
  run_until(io,
            [&] { return watching.counters().receives >= heard + 3 || !watching.is_connected(); });
  BOOST_TEST(carries_both_ways(io, watching, answering));
  BOOST_TEST((take_all(io, full.server, sent.size()).bytes == sent));
  run_dry(io);  // Their timers are no work.
  BOOST_TEST((watching.is_connected() && full.client.is_connected()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
