// Where Soft-iWARP loses the first or the last bytes of a connection unless a protocol prevents it.
#include <set>

#include "sockets/sockets.hpp"
#include "support/backend.hpp"
#include "support/duet.hpp"
#include "support/shell.hpp"
#include "support/watchdog.hpp"

namespace rdmasio::test {
namespace {

/// Connects, writes `bytes` and drops the socket.
template <class Socket>
task write_and_leave(endpoint server, std::string bytes) {
  Socket client(co_await asio::this_coro::executor);
  co_await client.async_connect(server);
  for (asio::const_buffer rest = asio::buffer(bytes); rest.size() != 0;) {
    rest += co_await async_give(client, asio::buffer(rest, piece_size));
  }
}

template <class Socket>
asio::awaitable<std::string> read_to_eof(Socket& from) {
  std::string bytes;
  std::array<char, piece_size> piece{};
  for (;;) {
    const auto [ec, size] = co_await async_take(from, asio::buffer(piece), checked);
    if (ec) {
      BOOST_TEST(is(ec, asio::error::eof), from.diagnostics());
      co_return bytes;
    }
    bytes.append(piece.data(), size);
  }
}

template <class Socket>
task collect(Socket server, std::multiset<std::string>& heard) {
  co_await server.async_accept();
  heard.insert(co_await read_to_eof(server));
  restart_watchdog();
}

/// Takes numbers from `next` and sends each on a connection of its own.
template <class Socket>
task send_numbers(endpoint server, unsigned& next, unsigned count) {
  while (next < count) {
    co_await write_and_leave<Socket>(server, std::to_string(next++));
    restart_watchdog();
  }
}

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(delivery, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_late_reader_gets_all_from_a_dropped_socket, Socket, socket_types) {
  std::optional<impaired_link> slow;
  if (site::here().peer) {
    slow.emplace("delay 10ms rate 10mbit");
  }
  // The first has all arrived when the reader starts, and the second is still on its way.
  for (const std::size_t size : {20'000U, 400'000U}) {
    const std::string sent = pattern(size);
    duet(
        io,
        [&](acceptor& listener, cue& /*other*/) -> task {
          Socket server(co_await listener.async_next_request());
          co_await server.async_accept();
          co_await server.async_wait_disconnect(timeout(300ms, checked));
          const std::string arrived = co_await read_to_eof(server);
          BOOST_TEST((arrived == sent));
        },
        [&](endpoint where, cue& /*other*/) { return write_and_leave<Socket>(where, sent); });
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(rapid_connections_that_send_at_once_all_deliver, Socket,
                              socket_types) {
  const unsigned count = backend::is_simulated() || site::here().peer ? 1000 : 50;
  std::multiset<std::string> heard;
  unsigned next = 0;
  duet(
      io,
      [&](acceptor& listener, cue& /*other*/) -> task {
        std::multiset<std::string> expected;
        for (unsigned i = 0; i < count; ++i) {
          expected.insert(std::to_string(i));
          spawn(io, collect(Socket(co_await listener.async_next_request()), heard));
        }
        co_await until([&] { return heard.size() == count; });
        BOOST_TEST((heard == expected));
      },
      [&](endpoint where, cue& /*other*/) {
        for (int lane = 0; lane < 3; ++lane) {
          spawn(io, send_numbers<Socket>(where, next, count));
        }
        return send_numbers<Socket>(where, next, count);
      });
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
