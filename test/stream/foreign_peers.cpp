// A plain connection plays the peer: one without our extension, or one that breaks the rules.
#include "sockets/sockets.hpp"
#include "stream/stream_hello.hpp"
#include "stream/words.hpp"

namespace rdmasio::test {
namespace {

using detail::stream_hello;
using word::credit, word::advertising, word::disconnect, word::shutdown, word::ping;

constexpr std::uint16_t window = 240;

/// A client that says what the test tells it to, and the `server` that it is connected to.
class impostor {
 public:
  impostor(asio::io_context& io, bool is_extended, const stream_options& options = {},
           std::uint32_t key_error = 0)
      : link(io), server(io, options), io_(io) {
    stream::acceptor listener(io, site::here().local);
    BOOST_REQUIRE(is(wait_for(io, link.async_resolve(listener.local_endpoint())), {}));
    post_receives(link, 16);
    ring = link.domain().allocate(4096, remote_access::write);
    const remote_buffer own = ring.remote();
    const stream_hello hello{.is_extended = is_extended,
                             .credits = 16,
                             .target_list = {own.address + 2048, 2, own.key},
                             .first_buffer = {own.address, 2048, own.key ^ key_error}};
    listener.async_accept(server, asio::detached);
    BOOST_REQUIRE(is(
        wait_for(io, link.async_connect(listener.local_endpoint(), asio::buffer(hello.encode()))),
        {}));
    theirs = stream_hello::decode(link.private_data());
    say(credit | 16);
    BOOST_REQUIRE(next_word() >> 29U == credit >> 29U);
  }

  void say(std::uint32_t word, std::string_view data = {}) {
    if (link.domain().device().transport() != transport::iwarp) {
      link.post_write(asio::buffer(data), theirs.first_buffer, immediate{word});
      return;
    }
    if (!data.empty()) {
      link.post_write(asio::buffer(data), theirs.first_buffer);
    }
    link.post_send(asio::buffer(&word, sizeof word));
  }

  std::uint32_t next_word() {
    const auto [ec, message] = values_of<received>(io_, link.async_receive());
    BOOST_REQUIRE(is(ec, {}));
    std::uint32_t word = 0;
    asio::buffer_copy(asio::buffer(&word, sizeof word), message.data());
    return message.immediate().value_or(word);
  }

  connection link;
  stream server;
  memory_region ring;
  stream_hello theirs;

 private:
  asio::io_context& io_;
};

BOOST_FIXTURE_TEST_SUITE(foreign_peers, with_context)

BOOST_AUTO_TEST_CASE(a_peer_that_breaks_a_rule_loses_only_its_own_connection) {
  struct offence {
    std::vector<std::uint32_t> words;
    std::string_view named;
  };
  joined<stream> bystander(io);
  for (const offence& each :
       {offence{{0}, "empty"}, offence{{0x1'0001}, "does not fit"},
        offence{{0x2000'0000}, "unknown type"}, offence{{credit | 15}, "backwards"},
        offence{{advertising | 16}, "empty buffer"},
        offence{{shutdown, 1}, "after it had shut down"}}) {
    impostor peer(io, true);
    peer.say(4, "good");
    BOOST_TEST(take_all(io, peer.server, 4).bytes == "good");
    std::ranges::for_each(each.words, [&](std::uint32_t word) { peer.say(word); });
    BOOST_TEST(is(wait_for(io, peer.server.async_wait_disconnect()), error::protocol_error));
    BOOST_TEST(mentions(peer.server.diagnostics(), each.named));
    BOOST_TEST(is(give_all(io, peer.server, "late"), error::protocol_error));
    std::ignore = wait_for(io, peer.link.async_wait_disconnect());
  }
  BOOST_TEST(carries_both_ways(io, bystander.client, bystander.server));
}

BOOST_AUTO_TEST_CASE(a_message_that_is_no_word_is_a_protocol_error) {
  for (const std::string_view message : {"ab", "GET / HTTP/1.1"}) {
    impostor peer(io, true);
    peer.link.post_send(asio::buffer(message));
    BOOST_TEST(yields(io, peer.server, "", error::protocol_error));
  }
}

BOOST_AUTO_TEST_CASE(a_peer_that_takes_words_but_grants_none_gets_no_more_than_it_granted) {
  impostor peer(io, true);
  for (int i = 0; i < window / 2; ++i) {
    const std::uint64_t heard = peer.server.counters().receives;
    peer.say(ping);
    run_until(io, [&] { return peer.server.counters().receives != heard; });
  }
  run_until(io, [&] { return peer.link.counters().receives == 16; });
  peer.say(2, "ok");
  BOOST_TEST(take_all(io, peer.server, 2).bytes == "ok");
  BOOST_TEST(peer.link.counters().receives == 16U);
}

BOOST_AUTO_TEST_CASE(the_key_of_one_stream_opens_nothing_through_another) {
  impostor victim(io, true);
  impostor thief(io, true);
  thief.link.post_write(asio::buffer("evil", 4), victim.theirs.first_buffer);
  BOOST_TEST(wait_for(io, thief.link.async_wait_disconnect()) != asio::error::timed_out);
  victim.say(4);
  BOOST_TEST(take_all(io, victim.server, 4).bytes == std::string(4, '\0'));
}

// A process that is killed loses its memory before its queue pair.
BOOST_AUTO_TEST_CASE(a_peer_whose_memory_has_gone_is_a_reset) {
  impostor peer(io, true, {}, 0x55);
  BOOST_TEST(is(give_all(io, peer.server, "refused"), {}));
  BOOST_TEST(yields(io, peer.server, "", asio::error::connection_reset));
}

BOOST_AUTO_TEST_CASE(a_stock_peer_ends_in_order_only_with_its_word) {
  for (const bool says_so : {true, false}) {
    impostor peer(io, false);
    peer.say(4, "last");
    if (says_so) {
      peer.say(disconnect);
    }
    std::ignore = wait_for(io, peer.link.async_disconnect());
    BOOST_TEST(yields(io, peer.server, "last",
                      says_so ? error_code(asio::error::eof) : asio::error::connection_reset));
  }
}

BOOST_AUTO_TEST_CASE(a_close_towards_a_stock_peer_sends_the_data_and_then_its_word) {
  impostor peer(io, false);
  BOOST_TEST(is(give_all(io, peer.server, "last"), {}));
  outcome closed;
  peer.server.async_close(closed.handler());
  BOOST_TEST(peer.next_word() == 4U);
  BOOST_TEST(peer.next_word() == disconnect);
  BOOST_TEST(text_of(peer.ring.slice(0, 4).buffer()) == "last");
  std::ignore = wait_for(io, peer.link.async_disconnect());
  BOOST_TEST(is(result_of(io, closed), {}));
}

BOOST_AUTO_TEST_CASE(only_the_device_of_a_stock_peer_has_to_answer_keepalives) {
  impostor peer(io, false, {.timeouts = {.keepalive = 1s}});
  const std::string memory = text_of(peer.ring.buffer());
  const std::uint64_t before = peer.server.counters().send_posts;
  run_until(io, [&] {
    return peer.server.counters().send_posts >= before + 2 || !peer.server.is_connected();
  });
  BOOST_TEST(peer.server.is_connected());
  BOOST_TEST(!peer.link.try_receive());
  BOOST_TEST((text_of(peer.ring.buffer()) == memory));
}

// Some RoCE networks drop an empty write.
BOOST_AUTO_TEST_CASE(a_word_without_data_writes_again_what_a_stock_peer_has) {
  if (device_here(io).transport() == transport::iwarp) return;
  impostor peer(io, false);
  const std::string memory = text_of(peer.ring.buffer());
  const memory_slice key = peer.ring.slice(2048 + stream_hello::slot_size + 8, 4);
  put(key, "????");
  peer.server.shutdown(stream::shutdown_send);
  const received word = values_of<received>(io, peer.link.async_receive()).second;
  BOOST_TEST((word.immediate() == shutdown && word.size() == key.size()));
  BOOST_TEST((text_of(peer.ring.buffer()) == memory));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
