// What a peer can reach, and what a peer that breaks the rules can do.
#include <unistd.h>

#include <fstream>

#include "channel/ends.hpp"

namespace rdmasio::test {
namespace {

using detail::frame_kind;

/// Grants as a user does: the key goes in a message.
remote_buffer hand_over(asio::io_context& io, channel_ends& ends, const memory_window& window) {
  const auto encoded = window.remote().encode();
  ends.server.async_send(asio::buffer(encoded), asio::detached);
  return remote_buffer::decode(asio::buffer(next_text(io, ends.client)));
}

struct with_memory : with_channel {
  /// Returns how the read ended, once the server's device has had its say.
  error_code read_by(channel& reader, const remote_buffer& source) {
    return wait_for(io, reader.async_read(landing.slice(0, source.size), source));
  }
  [[nodiscard]] bool has_leaked() const {
    return text_of(landing.buffer()) != std::string(landing.size(), '\0');
  }

  memory_region secret = server.domain().allocate(3 * 4096UL);
  memory_region landing = client.domain().allocate(3 * 4096UL);
  memory_slice middle = put(secret, pattern(secret.size())).slice(4096, 4096);
};

BOOST_FIXTURE_TEST_SUITE(two_sided, with_context)

BOOST_AUTO_TEST_CASE(a_granted_range_is_read_and_written_beside_the_messages) {
  static constexpr std::size_t size = 100'000;
  channel_duet(
      io,
      [](channel& self, cue&) -> task {
        const memory_region memory = self.domain().allocate(size);
        const memory_window open =
            self.grant(put(memory, pattern(size, 1)), remote_access::read | remote_access::write);
        const auto encoded = open.remote().encode();
        co_await self.async_send(asio::buffer(encoded));
        co_await self.async_receive();
        BOOST_TEST((text_of(memory.buffer()) == pattern(size, 2)));
      },
      [](channel& self, cue&) -> task {
        const message key = co_await self.async_receive();
        const remote_buffer theirs = remote_buffer::decode(key.data());
        const memory_region memory = self.domain().allocate(size);
        BOOST_TEST(co_await self.async_read(memory, theirs) == size);
        BOOST_TEST((text_of(memory.buffer()) == pattern(size, 1)));
        self.async_write(put(memory, pattern(size, 2)), theirs, asio::detached);
        co_await self.async_send(asio::const_buffer());
      });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(keys, with_memory)

BOOST_AUTO_TEST_CASE(a_dropped_grant_opens_nothing) {
  memory_window open = server.grant(middle, remote_access::read);
  const remote_buffer key = hand_over(io, *this, open);
  BOOST_TEST(is(read_by(client, key), {}));
  BOOST_TEST((text_of(landing.slice(0, 4096).buffer()) == text_of(middle.buffer())));
  std::ranges::fill_n(landing.data(), 4096, std::byte{});

  open.revoke();
  BOOST_TEST(read_by(client, key).failed());
  BOOST_TEST(!has_leaked());
}

BOOST_AUTO_TEST_CASE(a_grant_dropped_at_once_opens_nothing_and_breaks_nothing) {
  const remote_buffer key = server.grant(middle, remote_access::read).remote();
  round_trip(io, server, client);
  BOOST_TEST(read_by(client, key).failed());
  BOOST_TEST(!has_leaked());
}

BOOST_AUTO_TEST_CASE(a_grant_opens_only_its_range) {
  const memory_window open = server.grant(middle, remote_access::read);
  remote_buffer key = hand_over(io, *this, open);
  key.address += 1;
  BOOST_TEST(read_by(client, key).failed());
  BOOST_TEST(!has_leaked());
}

BOOST_AUTO_TEST_CASE(a_grant_opens_only_for_its_access) {
  const memory_window open = server.grant(middle, remote_access::read);
  client.async_write(landing.slice(0, 16), hand_over(io, *this, open), asio::detached);
  BOOST_TEST(wait_for(io, client.async_wait_disconnect()).failed());
  BOOST_TEST((text_of(secret.buffer()) == pattern(secret.size())));
}

BOOST_AUTO_TEST_CASE(a_window_opens_nothing_to_another_connection) {
  const memory_window open = server.grant(middle, remote_access::read);
  const remote_buffer key = hand_over(io, *this, open);
  channel_ends other(io);
  // Without windows a grant is a registration, which the whole domain shares.
  const bool has_windows = server.capabilities().memory_windows;
  BOOST_TEST(read_by(other.client, key).failed() == has_windows);
  BOOST_TEST(has_leaked() != has_windows);
  BOOST_TEST(is(read_by(client, key), {}));
}

BOOST_AUTO_TEST_CASE(a_grant_ends_with_its_connection) {
  const memory_window open = server.grant(middle, remote_access::read);
  const remote_buffer key = hand_over(io, *this, open);
  server.abort();
  channel_ends other(io);
  BOOST_TEST(read_by(other.client, key).failed());
  BOOST_TEST(!has_leaked());
}

BOOST_AUTO_TEST_CASE(a_grant_that_makes_no_sense_is_refused) {
  const auto code_for = [](channel& from, const memory_slice& range, remote_access access) {
    return failure_of([&] { std::ignore = from.grant(range, access); }).code;
  };
  const memory_region foreign = protection_domain(server.domain().device()).allocate(64);
  channel unconnected(io);
  BOOST_TEST(is(code_for(server, {}, remote_access::read), error::invalid_option));
  BOOST_TEST(is(code_for(server, middle, remote_access::none), error::invalid_option));
  BOOST_TEST(is(code_for(server, foreign, remote_access::read), error::foreign_buffer));
  BOOST_TEST(is(code_for(unconnected, middle, remote_access::read), asio::error::bad_descriptor));
  round_trip(io, client, server);
}

BOOST_FIXTURE_TEST_CASE(a_plain_connection_grants_too, linked) {
  const memory_region secret = server.domain().allocate(64);
  const memory_region landing = client.domain().allocate(64);
  client.post_send(asio::buffer("first", 5));
  BOOST_TEST(is(wait_for(io, server.async_receive()), {}));
  memory_window open = server.grant(put(secret, pattern(64)), remote_access::read);
  const remote_buffer key = open.remote();
  server.post_send(asio::buffer("open", 4));
  BOOST_TEST(is(wait_for(io, client.async_receive()), {}));
  BOOST_TEST(is(wait_for(io, client.async_read(landing, key)), {}));
  BOOST_TEST((text_of(landing.buffer()) == pattern(64)));
  open.revoke();
  BOOST_TEST(wait_for(io, client.async_read(landing, key)).failed());
}

BOOST_AUTO_TEST_SUITE_END()

struct with_raw_peer : with_context {
  /// Offers `size` bytes, and returns the window that the server opens for them, if any.
  std::optional<remote_buffer> offer(std::size_t size) {
    peer.send(peer.protocol().offer(static_cast<std::uint32_t>(size)));
    peer.await(frame_kind::pull);
    return peer.protocol().asked().value_or(detail::channel_protocol::request()).window;
  }

  channel server{io};
  raw_peer peer{io, server};
};

std::size_t mapped_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<std::size_t>(getpagesize());
}

BOOST_FIXTURE_TEST_SUITE(bad_peers, with_raw_peer)

BOOST_AUTO_TEST_CASE(the_key_of_a_finished_transfer_opens_nothing) {
  const std::string text = pattern(20'000);
  const memory_region destination = server.domain().allocate(text.size());
  outcome received;
  server.async_receive(destination, received.handler());
  const std::optional<remote_buffer> window = offer(text.size());
  BOOST_TEST(window.has_value() == server.capabilities().memory_windows);
  if (window) {
    BOOST_TEST(is(peer.write(text, peer.protocol().write(20'000)), {}));
    peer.send(peer.protocol().written());
    BOOST_TEST(is(result_of(io, {&received, 1}), {}));
    BOOST_TEST(is(peer.write("too late", window->slice(0, 8)), error::remote_access_denied));
    BOOST_TEST((text_of(destination.buffer()) == text));
  }
  server.abort();
  std::ignore = result_of(io, {&received, 1});
}

BOOST_AUTO_TEST_CASE(bytes_that_were_never_written_show_nothing_of_the_heap) {
  constexpr std::uint32_t size = 300'000;
  for (int i = 0; i < 3; ++i) {  // The first would go back to the system.
    const std::string freed(size + 1000, 's');
    BOOST_TEST(freed.back() == 's');
  }
  std::optional<std::string> arrived;
  server.async_receive([&](error_code, message next) { arrived = text_of(next.data()); });
  if (offer(size)) {
    peer.protocol().write(size);
    peer.send(peer.protocol().written());
    run_until(io, [&] { return arrived.has_value(); });
    BOOST_TEST((arrived == std::string(size, '\0')));
  }
  server.abort();
  run_until(io, [&] { return arrived.has_value(); });
}

BOOST_AUTO_TEST_CASE(an_announcement_commits_no_memory) {
  const std::size_t before = mapped_bytes();
  peer.send(peer.protocol().offer(1U << 30U));
  peer.protocol().control().request_ping();
  peer.send(peer.protocol().next_control_message(false).value_or(detail::control_frame()));
  peer.await(frame_kind::pong);
  BOOST_TEST(mapped_bytes() < before + (500 * mebibyte));
  server.abort();
}

BOOST_AUTO_TEST_CASE(a_broken_rule_ends_that_channel_alone) {
  channel_ends bystanders(io, sharing, sharing);
  for (const std::string& frame : {std::string(), std::string(12, '\xFF'), pattern(9000)}) {
    channel victim(io);
    raw_peer culprit(io, victim, sharing);
    culprit.send(asio::buffer(frame));
    const error_code outcome = wait_for(io, victim.async_receive());
    // Soft-iWARP does not say why it drops a connection whose message is too long.
    BOOST_TEST((outcome == error::protocol_error ||
                (frame.size() > 8192 && outcome == asio::error::connection_reset)),
               victim.diagnostics());
    round_trip(io, bystanders.client, bystanders.server);
  }
  server.abort();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
