// What an `any_stream` has of a `stream` over TCP too, and its use of one port for both.
#include "service/scenes.hpp"
#include "support/backend.hpp"

namespace rdmasio::test {
namespace {

using asio::ip::tcp;

struct connected_both_ways : with_context {
  /// Calls `check` with a new pair over each transport.
  void over_each(const std::function<void(stream_pair&)>& check,
                 const any_stream_options& options = {}) {
    for (const address_list::entry& each : listener.local_addresses()) {
      BOOST_TEST_INFO_SCOPE(each.to_string());
      stream_pair ends = connect_to(io, listener, each.to_string(), options);
      check(ends);
    }
  }

  error_code read_from(any_stream& socket) {
    return wait_for(io, socket.async_read_some(asio::buffer(data)));
  }

  /// Writes until the peer, which does not read, takes no more. Returns how much that was.
  std::size_t fill(any_stream& socket) {
    const std::string block(65536, 'x');
    std::size_t total = 0;
    for (outcome write; !write.code;) {
      write.calls = 0;
      socket.async_write_some(asio::buffer(block),
                              timeout(300ms, [&](error_code code, std::size_t size) {
                                total += size;
                                write.handler()(code);
                              }));
      run_until(io, [&] { return write.calls != 0; });
    }
    return total;
  }

  any_stream::acceptor listener{io, rdma_here() + "," + tcp_here};
  std::array<char, 4> data{};
};

bool is_iwarp_here(asio::io_context& io) { return device_here(io).transport() == transport::iwarp; }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(any_stream_parity, connected_both_ways)

BOOST_AUTO_TEST_CASE(a_close_succeeds_once_the_peer_has_everything) {
  over_each([&](stream_pair& ends) {
    const std::size_t size = fill(ends.client);
    outcome read;
    outcome closed;
    ends.client.async_read_some(asio::buffer(data), read.handler());
    ends.client.async_close(closed.handler());
    BOOST_TEST(!ends.client.is_open());
    ends.client.expires_after(1h);
    run_until(io, [&] { return read.calls != 0; });
    BOOST_TEST(is(read.code, asio::error::operation_aborted));
    BOOST_TEST(closed.calls == 0);
    BOOST_TEST(result_of(io, hear(ends.server, size)).size() == size);
    run_until(io, [&] { return closed.calls != 0; });
    BOOST_TEST(is(closed.code, {}));
    BOOST_TEST(is(read_from(ends.server), asio::error::eof));
    BOOST_TEST(
        is(wait_for(io, ends.client.async_connect(listener.local_addresses()[1].to_string())), {}));
    listener.accept();
  });
  any_stream closed(io);
  BOOST_TEST(is(wait_for(io, closed.async_close()), asio::error::bad_descriptor));
}

BOOST_AUTO_TEST_CASE(a_close_that_stalls_is_undelivered) {
  over_each(
      [&](stream_pair& ends) {
        fill(ends.client);
        BOOST_TEST(is(wait_for(io, ends.client.async_close()), error::undelivered));
        BOOST_TEST(mentions(ends.client.diagnostics(), "timeouts.close, 300 ms"));
        BOOST_TEST(
            is(wait_for(io, ends.server.async_wait_disconnect()), asio::error::connection_reset));
      },
      {.rdma = {.timeouts = {.close = 300ms}}});
}

BOOST_AUTO_TEST_CASE(a_close_that_is_cancelled_resets_the_connection) {
  over_each([&](stream_pair& ends) {
    fill(ends.client);
    BOOST_TEST(is(wait_for(io, ends.client.async_close(timeout(1ms))), asio::error::timed_out));
    BOOST_TEST(
        is(wait_for(io, ends.server.async_wait_disconnect()), asio::error::connection_reset));
  });
}

BOOST_AUTO_TEST_CASE(a_close_reports_a_peer_that_has_aborted) {
  over_each([&](stream_pair& ends) {
    fill(ends.client);
    outcome closed;
    ends.client.async_close(closed.handler());
    ends.server.abort();
    run_until(io, [&] { return closed.calls != 0; });
    BOOST_TEST(is(closed.code, asio::error::connection_reset));
  });
}

BOOST_AUTO_TEST_CASE(so_it_does_after_a_shutdown_and_a_read_that_has_failed) {
  over_each([&](stream_pair& ends) {
    const endpoint server = ends.client.remote_endpoint();
    fill(ends.client);
    ends.client.shutdown(any_stream::shutdown_send);
    ends.server.abort();
    BOOST_TEST(is(read_from(ends.client), asio::error::connection_reset));
    BOOST_TEST(is(wait_for(io, ends.client.async_close()), asio::error::connection_reset));
    if (ends.client.scheme() == scheme::tcp) {  // Its kernel has forgotten the peer by now.
      BOOST_TEST(mentions(ends.client.diagnostics(), server.to_string()));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_released_socket_has_no_expiry) {
  over_each([&](stream_pair& ends) {
    outcome read;
    ends.server.expires_after(20ms);
    ends.server.async_read_some(asio::buffer(data), read.handler());
    any_stream released = ends.server.release_socket();
    asio::steady_timer later(io, 40ms);
    BOOST_TEST(is(wait_for(io, later.async_wait(asio::deferred)), {}));
    run(io, say(ends.client, "data"));
    BOOST_TEST(is(read_from(released), {}));
    BOOST_TEST(is(read.code, asio::error::operation_aborted));
  });
}

BOOST_AUTO_TEST_CASE(a_wait_for_the_end_leaves_the_data_and_the_error_to_a_read) {
  over_each([&](stream_pair& ends) {
    run(io, say(ends.client, "data"));
    BOOST_TEST(
        is(wait_for(io, ends.server.async_wait_disconnect(timeout(20ms))), asio::error::timed_out));
    ends.client.close();
    BOOST_TEST(is(wait_for(io, ends.server.async_wait_disconnect()), {}));
    BOOST_TEST(result_of(io, hear(ends.server, 4)) == "data");
  });
  over_each([&](stream_pair& ends) {
    run(io, say(ends.client, "data"));
    BOOST_TEST(result_of(io, hear(ends.server, 4)) == "data");
    ends.client.abort();
    const auto wait = ends.server.async_wait_disconnect();
    BOOST_TEST(is(wait_for(io, wait), asio::error::connection_reset));
    BOOST_TEST(is(read_from(ends.server), asio::error::connection_reset));
    BOOST_TEST(is(wait_for(io, wait), asio::error::connection_reset));
  });
}

BOOST_AUTO_TEST_CASE(an_expiry_holds_until_the_next_and_loses_nothing) {
  over_each([&](stream_pair& ends) {
    ends.server.expires_after(10ms);
    BOOST_TEST(is(read_from(ends.server), asio::error::timed_out));
    run(io, say(ends.client, "data"));
    BOOST_TEST(is(read_from(ends.server), asio::error::timed_out));
    BOOST_TEST(
        is(wait_for(io, ends.server.async_write_some(asio::buffer(data))), asio::error::timed_out));
    ends.server.expires_never();
    BOOST_TEST(result_of(io, hear(ends.server, 4)) == "data");

    // A read that is pending keeps its expiry, and so do those that continue it.
    outcome read;
    asio::async_read(ends.server, asio::buffer(data), read.handler());
    ends.server.expires_after(0s);
    ends.client.write_some(asio::buffer("mo", 2));
    run_until(io, [&] { return data[0] == 'm'; });
    io.poll();
    ends.client.write_some(asio::buffer("re", 2));
    run_until(io, [&] { return read.calls != 0; });
    BOOST_TEST(is(read.code, {}));
    data = {};
  });
}

BOOST_AUTO_TEST_CASE(an_expiry_covers_a_connect_and_what_follows_it) {
  const stream::acceptor mute(io, site::here().local);
  any_stream hasty(io, {.connect_timeout = 1h});
  hasty.expires_after(50ms);
  outcome connected;
  hasty.async_connect(mute.local_endpoint(), connected.handler());
  BOOST_TEST(hasty.is_open());
  run_until(io, [&] { return connected.calls != 0; });
  BOOST_TEST(is(connected.code, asio::error::timed_out));
  BOOST_TEST(mentions(hasty.diagnostics(), "expiry"));
  BOOST_TEST(!hasty.is_open());

  // A silent address leaves time for the next.
  hasty.expires_after(2s);
  const std::string both =
      mute.local_endpoint().to_string() + "," + listener.local_addresses()[1].to_string();
  BOOST_TEST(is(wait_for(io, hasty.async_connect(both)), {}));

  for (const address_list::entry& each : listener.local_addresses()) {
    hasty.close();
    hasty.expires_after(0s);
    hasty.connect(each.to_string());
    BOOST_TEST(is(read_from(hasty), asio::error::timed_out));
  }
}

BOOST_AUTO_TEST_CASE(a_blocking_connect_falls_back_and_says_why) {
  stream::acceptor mute(io, site::here().local);
  mute.async_next_request([](error_code, connection_request) {});
  const address_list dead = vacated(io, tcp_here);
  const std::string failing = mute.local_endpoint().to_string() + "," + dead.to_string();
  any_stream client(io, {.connect_timeout = 300ms});
  const diagnostics failure = failure_of([&] { client.connect(failing); });
  BOOST_TEST(is(failure.code, asio::error::connection_refused));
  BOOST_TEST(mentions(failure, "300 ms"));
  client.connect(dead.to_string() + "," + listener.local_addresses()[1].to_string());
  BOOST_TEST((client.scheme() == scheme::tcp && client.passed_over().size() == 1));
  error_code code;
  BOOST_TEST(is(client.connect("a:1", code), asio::error::already_connected));
  BOOST_TEST(is(any_stream(io).connect("no port", code), error::malformed_address));
}

BOOST_AUTO_TEST_CASE(a_blocking_accept_asks_admit_and_serves_both_transports) {
  int asked = 0;
  any_stream::acceptor strict(
      io, rdma_here() + "," + tcp_here,
      {.admit = [&](const endpoint& /*client*/) { return ++asked % 2 == 0; }});
  auto clients = std::async(std::launch::async, [addresses = strict.local_addresses()] {
    asio::io_context own;
    for (const address_list::entry& each : addresses) {
      for (int attempt = 0; attempt < 2; ++attempt) {
        any_stream client(own);
        error_code ending;
        if (char byte = 0; !client.connect(each.to_string(), ending)) {
          client.read_some(asio::buffer(&byte, 1), ending);
        }
      }
    }
  });
  BOOST_TEST((strict.accept().scheme() == scheme::rdma));
  BOOST_TEST((strict.accept().scheme() == scheme::tcp));
  clients.get();
  BOOST_TEST(asked == 4);
}

BOOST_AUTO_TEST_CASE(an_accept_needs_a_socket_with_an_executor) {
  any_stream empty;
  BOOST_TEST(is(failure_of([&] { listener.accept(empty); }).code, error::invalid_option));
  BOOST_TEST(is(wait_for(io, listener.async_accept(empty)), error::invalid_option));
}

BOOST_AUTO_TEST_CASE(one_port_serves_both_transports_except_on_iwarp) {
  any_stream::acceptor shared(io, {tcp::v4(), 0});
  const std::uint16_t port = shared.local_endpoint().port();
  tcp::socket plain(io);
  plain.connect({asio::ip::address_v4::loopback(), port});
  BOOST_TEST((shared.accept().scheme() == scheme::tcp));

  // This machine's TCP does not have the addresses of the simulated fabric.
  if (backend::is_simulated() && is_iwarp_here(io)) {
    return;
  }
  any_stream client(io);
  client.connect({site::here().local.address(), port});
  any_stream server = shared.accept();
  BOOST_TEST((client.scheme() == (is_iwarp_here(io) ? scheme::tcp : scheme::rdma)));
  BOOST_TEST((server.scheme() == client.scheme()));
  if (is_iwarp_here(io)) {
    BOOST_TEST(mentions(client.passed_over().at(0), "cannot share a port"));
  }
  run(io, say(client, "first"));
  BOOST_TEST(result_of(io, hear(server, 5)) == "first");  // And not iWARP's request.
}

BOOST_AUTO_TEST_CASE(a_loopback_address_is_left_to_tcp) {
  const stream::acceptor other_service(io, make_endpoint("127.0.0.1:0"));
  const tcp::endpoint local(own_loopback(), other_service.local_endpoint().port());
  any_stream::acceptor shared(io, local);
  BOOST_TEST(shared.local_addresses().size() == 1U);
  any_stream client(io);
  client.connect(local);
  BOOST_TEST((client.scheme() == scheme::tcp && client.passed_over().empty()));
}

BOOST_AUTO_TEST_CASE(a_port_that_has_an_rdma_listener_is_in_use) {
  const stream::acceptor rival(io, site::here().local);
  const tcp::endpoint same(tcp::v4(), rival.local_endpoint().port());
  BOOST_TEST(
      is(failure_of([&] { any_stream::acceptor(io, same); }).code, asio::error::address_in_use));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
