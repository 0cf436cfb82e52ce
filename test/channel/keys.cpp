// What a peer can reach, and what a peer that breaks the rules can do.
#include <unistd.h>

#include <fstream>

#include "channel/ends.hpp"
#include "support/backend.hpp"
#include "verbs/device_traits.hpp"

namespace rdmasio::test {
namespace {

using detail::frame_kind;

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
  if (!server.capabilities().memory_windows) return;
  const memory_window open = server.grant(middle, remote_access::read);
  const remote_buffer key = hand_over(io, *this, open);
  channel_ends other(io);
  BOOST_TEST(read_by(other.client, key).failed());
  BOOST_TEST(!has_leaked());
  BOOST_TEST(is(read_by(client, key), {}));
}

// Constant memory takes no window on any device.
BOOST_AUTO_TEST_CASE(another_connection_that_guesses_the_key_and_the_address_gets_nothing) {
  if (detail::traits_of(server.domain().device()).ignores_iova) return;
  const memory_region constant =
      server.domain().register_memory(asio::const_buffer(secret.buffer()));
  for (const memory_slice& range : {middle, constant.slice(4096, 4096)}) {
    const memory_window open = server.grant(range, remote_access::read);
    const remote_buffer key = hand_over(io, *this, open);
    channel_ends other(io);
    const remote_buffer guess{std::bit_cast<std::uintptr_t>(range.data()), key.size, key.key};
    BOOST_TEST(read_by(other.client, guess).failed());
    BOOST_TEST(!has_leaked());
    BOOST_TEST(is(read_by(client, key), {}));
    BOOST_TEST((text_of(landing.slice(0, 4096).buffer()) == text_of(middle.buffer())));
    std::ranges::fill_n(landing.data(), 4096, std::byte{});
  }
}

// Soft-iWARP takes no random address, but draws the upper 24 bits of each key at random.
BOOST_AUTO_TEST_CASE(where_the_address_can_be_guessed_the_key_cannot) {
  if (!detail::traits_of(server.domain().device()).ignores_iova || backend::is_simulated()) return;
  std::uint32_t varying_bits = 0;
  const std::uint32_t first = server.grant(middle, remote_access::read).remote().key;
  for (int i = 0; i < 64; ++i) {
    varying_bits |= first ^ server.grant(middle, remote_access::read).remote().key;
  }
  BOOST_TEST((varying_bits >> 8U) == 0xFF'FFFFU);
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
  channel server{io};
  raw_peer peer{io, server};
};

std::size_t mapped_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<std::size_t>(getpagesize());
}

BOOST_FIXTURE_TEST_SUITE(bad_peers, with_raw_peer)

BOOST_AUTO_TEST_CASE(the_key_of_a_finished_offer_opens_nothing) {
  if (server.capabilities().memory_windows) {
    outcome sent;
    server.async_send(server.domain().allocate(mebibyte), sent.handler());
    const remote_buffer source =
        remote_buffer::decode(asio::buffer(peer.await(frame_kind::offer).body));
    BOOST_TEST(is(peer.read(source.slice(0, 8)), {}));
    peer.protocol().offers().answer(frame_kind::taken, 1);
    peer.send(peer.protocol().next_control_message(false).value_or(detail::control_frame()));
    BOOST_TEST(is(result_of(io, {&sent, 1}), {}));
    BOOST_TEST(is(peer.read(source.slice(0, 8)), error::remote_access_denied));
  }
  server.abort();
}

// No frame says that bytes are in place: they come in frames, or the receiver reads them itself.
BOOST_AUTO_TEST_CASE(a_reused_destination_never_passes_for_a_message_that_was_not_sent) {
  const memory_region destination = server.domain().allocate(300'000);
  put(destination, pattern(destination.size()));
  outcome received;
  server.async_receive(destination, received.handler());
  peer.offer(300'000, {4096, 0, 12345});
  BOOST_TEST(result_of(io, {&received, 1}).failed());
}

BOOST_AUTO_TEST_CASE(a_message_that_is_left_unfinished_is_never_delivered) {
  const memory_region destination = server.domain().allocate(1000);
  std::size_t size = 0;
  server.async_receive(destination, [&size](error_code, std::size_t got) { size = got; });
  const auto send = [this](const std::string& body) {
    peer.send(asio::buffer(bytes_of(peer.protocol().data(frame_kind::messages, 1)) + body));
  };
  peer.protocol().send_budget().charge(100);
  send(prefix_for(1000) + "only this");
  peer.send(peer.protocol().abandon());
  send(prefix_for(4) + "next");
  run_until(io, [&size] { return size != 0; });
  BOOST_TEST(text_of(destination.slice(0, size).buffer()) == "next");
  server.abort();
}

BOOST_AUTO_TEST_CASE(what_follows_an_offer_that_was_lost_is_not_delivered) {
  peer.offer(300'000);
  peer.protocol().send_budget().charge(detail::message_overhead + 6);
  peer.send(asio::buffer(bytes_of(peer.protocol().data(frame_kind::messages, 1)) + prefix_for(6) +
                         "commit"));
  peer.send(asio::buffer("broken", 6));
  BOOST_TEST(is(wait_for(io, server.async_wait_disconnect()), error::protocol_error));
  BOOST_TEST(is(wait_for(io, server.async_receive()), error::protocol_error));
}

BOOST_AUTO_TEST_CASE(a_message_that_comes_a_byte_at_a_time_is_whole) {
  const std::string text = pattern(200);
  peer.protocol().send_budget().charge(detail::message_overhead + text.size());
  peer.send(asio::buffer(bytes_of(peer.protocol().data(frame_kind::messages, 1)) +
                         prefix_for(text.size())));
  for (const char each : text) {
    peer.send(asio::buffer(bytes_of(peer.protocol().data(frame_kind::messages, 0)) + each));
    peer.ping();
  }
  BOOST_TEST(next_text(io, server) == text);
  server.abort();
}

BOOST_AUTO_TEST_CASE(an_announcement_commits_no_memory) {
  const std::size_t before = mapped_bytes();
  peer.offer(1U << 30U);
  peer.protocol().send_budget().charge(detail::message_overhead);
  peer.send(asio::buffer(bytes_of(peer.protocol().data(frame_kind::messages, 1)) +
                         prefix_for(1U << 30U)));
  peer.ping();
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

BOOST_FIXTURE_TEST_SUITE(version_1, with_context)

constexpr std::string_view old_hello{"\0\0ch\x01\0\x0C\x10\x40\0\0\0\0\0\x20\0", 16};
constexpr std::string_view both = "version 2 of the channel protocol, and the other version 1";

BOOST_AUTO_TEST_CASE(an_old_client_is_told_both_versions) {
  channel::acceptor listener(io, site::here().local);
  listener.async_accept(asio::detached);
  connection old(io);
  BOOST_TEST(is(wait_for(io, old.async_connect(listener.local_endpoint(), asio::buffer(old_hello))),
                error::rejected));
  BOOST_TEST(text_of(old.rejection().data()).find(both) != std::string::npos);
}

BOOST_AUTO_TEST_CASE(an_old_server_is_a_protocol_error_that_names_both) {
  acceptor listener(io, site::here().local);
  channel client(io);
  outcome connected;
  client.async_connect(listener.local_endpoint(), connected.handler());
  connection old(next_request(io, listener));
  old.async_accept(asio::buffer(old_hello), asio::detached);
  BOOST_TEST(is(result_of(io, {&connected, 1}), error::protocol_error));
  BOOST_TEST(mentions(client.diagnostics(), both));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
