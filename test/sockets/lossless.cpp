// A write that has completed arrives, however the socket or its context ends.
#include <deque>
#include <future>
#include <thread>

#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

/// Each of these leaves `socket` to be destroyed with `io`, or after it.
template <class Socket>
std::vector<std::function<void(asio::io_context&, Socket&)>> ways_to_leave() {
  return {
      [](asio::io_context& /*io*/, Socket& socket) { socket.close(); },
      [](asio::io_context& /*io*/, Socket& /*outlives_its_context*/) {},
      [](asio::io_context& /*io*/, Socket& socket) {
        const auto owned = std::make_shared<Socket>(std::move(socket));
        owned->async_wait_disconnect([owned](error_code /*never*/) {});
      },
      [](asio::io_context& io, Socket& socket) {
        spawn(io, [](Socket owned) -> task {
          asio::steady_timer timer(owned.get_executor(), 1h);
          co_await timer.async_wait(asio::deferred);
        }(std::move(socket)));
        serve(io);
      },
  };
}

/// Asio unwinds each level in a handler of its own, even while it shuts down.
template <class Socket>
task wait_in_coroutines(std::shared_ptr<Socket> socket, int levels) {
  if (levels == 0) {
    co_await socket->async_wait_disconnect(asio::use_awaitable);
  } else {
    co_await asio::co_spawn(socket->get_executor(), wait_in_coroutines(socket, levels - 1),
                            asio::use_awaitable);
  }
}

/// A `channel` whose peer has opened as much to it as it posts at once.
struct with_grant : with_context {
  static constexpr std::size_t size = 1 << 18;

  /// Starts sends that each complete at once, and returns their bytes.
  std::string send_some(unsigned seed) {
    const std::string text = pattern(20'000, seed);
    for (std::size_t at = 0; at < text.size(); at += 500) {
      ends.client.async_send(asio::buffer(text.data() + at, 500), sends.emplace_back().handler());
    }
    return text;
  }

  joined<channel> ends{io};
  memory_region target =
      ends.server.domain().allocate(size, remote_access::read | remote_access::write);
  std::deque<outcome> sends;
};

BOOST_FIXTURE_TEST_SUITE(lossless, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(the_end_of_a_context_waits_for_a_late_reader, Socket, socket_types) {
  for (const auto& leave : ways_to_leave<Socket>()) {
    auto brief = std::make_unique<asio::io_context>();
    Socket server(io);
    Socket client(*brief);
    join(*brief, client, io, server, cloggable<Socket>());
    std::string sent;
    {
      const auto work = asio::make_work_guard(io);
      io.restart();
      const std::jthread returns_credits([this] { io.run(); });
      sent = clog(*brief, client);
      io.stop();
    }
    leave(*brief, client);

    std::future<void> ended = std::async(std::launch::async, [&brief] { brief.reset(); });
    if constexpr (std::is_same_v<Socket, stream>) {
      // A channel's peer has room for every send that has completed.
      BOOST_TEST((ended.wait_for(300ms) == std::future_status::timeout));
    }
    BOOST_TEST(yields(io, server, sent, asio::error::eof));
    run_until(io, [&] { return ended.wait_for(0s) == std::future_status::ready; });
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(an_owner_that_ends_with_its_context_can_still_abort, Socket,
                              socket_types) {
  using owner = std::shared_ptr<Socket>;
  const std::vector<std::function<void(const owner&)>> ways_to_wait{
      [](const owner& held) { held->async_wait_disconnect([held](error_code /*never*/) {}); },
      [](const owner& held) {
        const auto timer = std::make_shared<asio::steady_timer>(held->get_executor(), 1h);
        timer->async_wait([held, timer](error_code /*never*/) {});
      },
      [](const owner& held) {
        asio::co_spawn(held->get_executor(), wait_in_coroutines(held, 3), asio::detached);
      },
  };
  for (const auto& wait : ways_to_wait) {
    Socket server(io);
    {
      asio::io_context brief;
      const owner client(new Socket(brief), [](Socket* socket) {
        socket->abort();
        delete socket;
      });
      join(brief, *client, io, server);
      wait(client);
      serve(brief);
    }
    BOOST_TEST(yields(io, server, "", asio::error::connection_reset));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(an_owner_that_ends_with_its_context_can_start_a_close, Socket,
                              socket_types) {
  Socket server(io);
  {
    asio::io_context brief;
    const std::shared_ptr<Socket> client(new Socket(brief), [](Socket* socket) {
      // The service of strands is younger than the library's, and so is destroyed first.
      socket->async_close([strand = asio::make_strand(socket->get_executor())](error_code) {
        BOOST_ERROR("a handler ran after its context");
      });
      delete socket;
    });
    join(brief, *client, io, server);
    BOOST_TEST(is(give_all(brief, *client, "last"), {}));
    asio::co_spawn(asio::make_strand(brief), wait_in_coroutines(client, 1), asio::detached);
    serve(brief);
  }
  BOOST_TEST(yields(io, server, "last", asio::error::eof));
}

BOOST_AUTO_TEST_CASE(an_owner_that_ends_with_its_context_can_wait_for_the_reader) {
  stream server(io);
  std::string sent;
  auto brief = std::make_unique<asio::io_context>();
  {
    const std::shared_ptr<stream> client(new stream(*brief), [&](stream* socket) {
      delete socket;
      BOOST_TEST(yields(io, server, sent, asio::error::eof));
    });
    join(*brief, *client, io, server);
    sent = pattern(50'000);
    BOOST_TEST(is(give_all(*brief, *client, sent), {}));
    asio::post(*brief, [client] {});
  }
  brief.reset();
}

BOOST_AUTO_TEST_CASE(the_end_of_a_context_gives_up_at_the_close_timeout) {
  stream server(io);
  {
    asio::io_context brief;
    stream client(brief, {.timeouts = {.close = 50ms}});
    join(brief, client, io, server, {.receive_buffer_size = 64});
    BOOST_TEST(is(give_all(brief, client, pattern(1000)), {}));
  }
  BOOST_TEST(take_all(io, server).ending != asio::error::eof);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_close_waits_for_a_reader_that_is_slow_but_steady, Socket,
                              socket_types) {
  constexpr auto limit = 400ms;
  joined<Socket> ends(io, cloggable<Socket>({.close = limit}));
  std::string sent;
  std::array<char, 1> byte{};
  // So many small pieces that a channel's reader, too, frees next to nothing with each.
  for (int i = 0; i < 100; ++i) {
    BOOST_REQUIRE(is(give_all(io, ends.client, "x"), {}));
    sent += 'x';
  }
  sent += clog(io, ends.client);
  const std::string last(2 * piece_size, '!');
  if constexpr (std::is_same_v<Socket, channel>) {
    ends.client.async_send(asio::buffer(last, piece_size), asio::detached);
    ends.client.async_send(asio::buffer(last, piece_size), asio::detached);
    sent += last;
  }

  outcome closed;
  ends.client.async_close(closed.handler());
  asio::steady_timer pause(io);
  constexpr std::size_t slow_reads = 20;
  for (std::size_t i = 0; i < slow_reads; ++i) {
    pause.expires_after(limit / 8);
    wait_for(io, pause.async_wait(asio::deferred));
    BOOST_REQUIRE(is(wait_for(io, async_take(ends.server, asio::buffer(byte))), {}));
  }
  BOOST_TEST(closed.calls == 0);
  BOOST_TEST(yields(io, ends.server, sent.substr(slow_reads), asio::error::eof));
  BOOST_TEST(is(result_of(io, closed), {}));
}

BOOST_FIXTURE_TEST_CASE(closing_beside_a_one_sided_transfer_loses_no_message, with_grant) {
  const memory_region own = ends.client.domain().allocate(size);
  std::string sent = send_some(1);
  outcome written;
  ends.client.async_write(own, target.remote(), written.handler());
  sent += send_some(2);
  ends.client.close();

  BOOST_TEST(yields(io, ends.server, sent, asio::error::eof));
  std::ignore = result_of(io, written);
  BOOST_TEST(std::ranges::all_of(sends, [](const outcome& each) { return !each.code; }));
}

BOOST_FIXTURE_TEST_CASE(closing_beside_a_read_into_borrowed_memory_loses_no_message, with_grant) {
  std::ranges::fill(std::span(target.data(), size), std::byte{'t'});
  std::string borrowed(size, 'b');
  const memory_region own = ends.client.domain().register_memory(asio::buffer(borrowed));
  std::string sent = send_some(1);
  outcome read;
  ends.client.async_read(own, target.remote(), read.handler());
  sent += send_some(2);
  ends.client.close();
  std::ranges::fill(borrowed, 'x');  // It is the application's again.

  BOOST_TEST(yields(io, ends.server, sent, asio::error::eof));
  std::ignore = result_of(io, read);
  BOOST_TEST((borrowed == std::string(size, 'x')));
}

/// Its handler outlasts the first step of the context's end, and needs the service of strands.
BOOST_AUTO_TEST_CASE(the_end_of_a_context_beside_a_one_sided_transfer_loses_no_message) {
  channel server(io);
  memory_region target;
  {
    asio::io_context brief;
    channel client(brief);
    join(brief, client, io, server);
    target = server.domain().allocate(with_grant::size, remote_access::write);
    client.async_write(client.domain().allocate(with_grant::size), target.remote(),
                       asio::bind_executor(asio::make_strand(brief), asio::detached));
    client.async_send(asio::buffer("last", 4), asio::detached);
    asio::post(brief, [owned = std::move(client)] {});
  }
  BOOST_TEST(yields(io, server, "last", asio::error::eof));
}

BOOST_FIXTURE_TEST_CASE(closing_in_the_middle_of_a_large_receive_loses_no_message, with_grant) {
  const memory_region destination = ends.client.domain().allocate(size);
  ends.server.async_send(target, asio::detached);
  const std::uint64_t before = ends.client.counters().receives;
  run_until(io, [&] { return ends.client.counters().receives > before; });  // The offer.
  outcome received;
  ends.client.async_receive(destination, received.handler());
  const std::string sent = send_some(1);
  ends.client.close();

  BOOST_TEST(yields(io, ends.server, sent, asio::error::eof));
  std::ignore = result_of(io, received);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
