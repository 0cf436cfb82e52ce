// Full queues, held loops and slow readers, and the addresses that people try first.
#include <algorithm>
#include <deque>

#include "faults/traffic.hpp"

namespace rdmasio::test {
namespace {

/// Gives `bytes` in pieces of `size`, one after another.
void give_all(const any_socket& to, std::string_view bytes, std::size_t size,
              const any_socket::handler& done) {
  const std::string_view piece = bytes.substr(0, size);
  to->give(std::string(piece), [=, rest = bytes.substr(piece.size())](error_code ec) {
    ec || rest.empty() ? done(ec) : give_all(to, rest, size, done);
  });
}

/// Takes `size` bytes on `held`, while the peer's context is only served.
std::string take_beside(asio::io_context& held, asio::io_context& other, const any_socket& from,
                        std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    outcome taken;
    from->take([&](error_code ec, const std::string& piece) {
      bytes += piece;
      taken.handler()(ec);
    });
    const auto work = asio::make_work_guard(other);
    other.restart();
    run_until(held, [&] {
      other.poll();
      return taken.calls != 0;
    });
    BOOST_TEST_REQUIRE(is(taken.code, {}), from->diagnostics());
  }
  return bytes;
}

BOOST_AUTO_TEST_SUITE(pressure)

BOOST_DATA_TEST_CASE_F(with_context, what_arrives_while_the_loop_is_held_is_all_delivered, kinds,
                       type) {
  asio::io_context held;
  const any_link ends(io, held, type, {.receives = 240});
  for (const std::size_t count : {1U, 15U, 16U, 17U, 64U, 65U, 240U}) {
    const std::string text = pattern(count);
    for (const char each : text) {
      ends.client->give({each}, [](error_code) {});
      io.restart();
      io.poll();
    }
    run_for(io, 5ms);
    BOOST_TEST(take_beside(held, io, ends.server, count) == text);
  }
}

BOOST_DATA_TEST_CASE_F(with_context, a_slow_reader_holds_its_writer_back, kinds, type) {
  // There, a message without a buffer ends a plain connection, as `suite` checks.
  const bool has_no_back_pressure = type == kind::connection && is_iwarp();
  const std::string text = pattern(has_no_back_pressure ? 1 << 16 : 10 << 17);
  for (const bool client_writes : {true, false}) {
    const any_link ends(io, io, type, {.max_buffer_size = 1 << 20});
    const any_socket& writer = client_writes ? ends.client : ends.server;
    const any_socket& reader = client_writes ? ends.server : ends.client;
    if (!client_writes && has_no_back_pressure) {
      ends.client->give("first", [](error_code) {});
      take(io, ends.server, 1);
    }
    outcome written;
    give_all(writer, text, any_socket::largest_piece, written.handler());
    run_for(io, 100ms);
    BOOST_TEST((written.calls == 0 || has_no_back_pressure));
    BOOST_TEST((take(io, reader, text.size()).second == text), reader->diagnostics());
    run_until(io, [&] { return written.calls != 0; });
    BOOST_TEST(is(written.code, {}));
  }
}

BOOST_DATA_TEST_CASE_F(with_context, many_tiny_writers_share_a_small_queue_both_ways, kinds, type) {
  constexpr std::size_t each_sends = 12;
  const any_link ends(io, io, type, {.receives = 26 * each_sends, .has_small_send_queue = true});
  std::string letters;
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    letters.append(each_sends, letter);
  }
  outcome written;
  for (const auto& [from, to] : {std::pair(ends.client, ends.server), {ends.server, ends.client}}) {
    for (std::size_t start = 0; start < letters.size(); start += each_sends) {
      give_all(from, std::string_view(letters).substr(start, each_sends), 1, written.handler());
    }
    // On iWARP the client of a plain connection must be heard first.
    if (type == kind::connection && is_iwarp()) {
      run_for(io, 20ms);
    }
  }
  for (const any_socket& reader : {ends.server, ends.client}) {
    std::string heard = take(io, reader, letters.size()).second;
    std::ranges::sort(heard);
    BOOST_TEST(heard == letters);
  }
  run_until(io, [&] { return written.calls == 2 * 26; });
  BOOST_TEST(is(close(io, ends.client), {}));
}

BOOST_DATA_TEST_CASE_F(with_context, many_full_connections_are_closed_at_once, kinds, type) {
  asio::io_context held;
  std::deque<any_link> links;
  while (links.size() < 64) {
    links.emplace_back(io, held, type);
  }
  const std::string text = pattern(16);
  for (const char each : text) {
    std::ranges::for_each(links, [each](auto& l) { l.client->give({each}, [](error_code) {}); });
    io.restart();
    io.poll();
  }
  std::vector<outcome> closes(links.size());
  for (std::size_t i = 0; i < links.size(); ++i) {
    links[i].client->close(closes[i].handler());
  }
  run_for(io, 5ms);
  for (const any_link& each : links) {
    BOOST_TEST(take_beside(held, io, each.server, text.size()) == text);
  }
  const auto work = asio::make_work_guard(held);
  held.restart();
  run_until(io, [&] { return held.poll() == 0 && std::ranges::all_of(closes, &outcome::calls); });
  std::ranges::for_each(closes, [](const outcome& each) { BOOST_TEST(is(each.code, {})); });
}

// Each queue takes one page, so on Soft-iWARP they try every offset that a mapping can have.
BOOST_FIXTURE_TEST_CASE(a_hundred_of_the_smallest_queue_pairs_can_be_made, with_context) {
  const connection_options smallest{.queues = {.send_depth = 1, .receive_depth = 1}};
  std::deque<connection> all;
  while (all.size() < 100) {
    connection& next = all.emplace_back(io, smallest);
    BOOST_TEST_REQUIRE(is(wait_for(io, next.async_resolve(with_port(site::here().local, 1))), {}),
                       next.diagnostics());
  }
}

BOOST_DATA_TEST_CASE_F(with_context, a_wildcard_acceptor_serves_every_device_and_loopback, kinds,
                       type) {
  const echo_server server(io, type, make_endpoint(":0"));
  const std::uint16_t port = server.where().port();
  const auto over_roce = conversation::start(connected(io, type, at("192.0.2.1", port)));
  BOOST_TEST(serves(io, type, at("198.51.100.1", port)));
  over_roce->last_round = 0;
  BOOST_TEST(is(over_roce->finish(io), {}));
  BOOST_TEST(serves(io, type, at("127.0.0.1", port)));
  BOOST_TEST(serves(io, type, echo_server(io, type, at("::1")).where()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
