// Messages of every size, from and to every kind of memory.
#include <list>

#include "channel/ends.hpp"
#include "support/uninterrupted.hpp"

namespace rdmasio::test {
namespace {

/// Around the inline, frame, eager and zero-copy limits.
const std::vector<std::size_t> sizes{0,    1,    63,   64,    65,      240,     257,      4096,
                                     8191, 8192, 8193, 40000, 262'143, 262'144, 1'100'000};

task send_every_way(channel& self, cue& /*other*/) {
  const memory_region memory = self.domain().allocate(sizes.back());
  for (const std::size_t size : sizes) {
    const std::string text = pattern(size, 1);
    const asio::const_buffer bytes = asio::buffer(text);
    const memory_slice slice = put(memory, text);
    const std::list<asio::const_buffer> scattered{asio::buffer(bytes, size / 3),
                                                  asio::const_buffer(), bytes + (size / 3)};
    const std::array slices{slice.slice(0, size / 2), slice.slice(size / 2, size - (size / 2))};
    // Three and four have no common factor, so each source meets each destination over the sizes.
    BOOST_TEST(co_await self.async_send(bytes) == size);
    BOOST_TEST(co_await self.async_send(scattered) == size);
    BOOST_TEST(co_await self.async_send(slice) == size);
    BOOST_TEST(co_await self.async_send(slices) == size);
  }
}

task receive_every_way(channel& self, cue& /*other*/) {
  const memory_region memory = self.domain().allocate(sizes.back());
  std::string plain(sizes.back(), '\0');
  unsigned turn = 0;
  for (const std::size_t size : sizes) {
    const std::string expected = pattern(size, 1);
    for (int source = 0; source < 4; ++source) {
      std::string text;
      if (++turn % 3 == 0) {
        const message next = co_await self.async_receive();
        BOOST_TEST(std::bit_cast<std::uintptr_t>(next.data().data()) % 8 == 0U);
        text = text_of(next.data());
      } else if (turn % 3 == 1) {
        std::fill_n(plain.begin(), size, '\0');
        text = plain.substr(0, co_await self.async_receive(asio::buffer(plain)));
      } else {
        std::fill_n(memory.data(), size, std::byte{});
        const std::size_t arrived = co_await self.async_receive(memory);
        text = text_of(memory.slice(0, arrived).buffer());
      }
      BOOST_TEST((text == expected), size << " bytes from source " << source);
    }
  }
}

std::size_t size_of_number(unsigned number) { return number % 97 == 5 ? 20'000 : number % 300; }

/// Both sides start every send before they receive anything.
task flood(channel& self, cue& /*other*/) {
  constexpr unsigned count = 600;
  std::vector<std::string> texts;
  texts.reserve(count);
  unsigned completed = 0;
  for (unsigned i = 0; i < count; ++i) {
    self.async_send(asio::buffer(texts.emplace_back(pattern(size_of_number(i), i))),
                    [&](error_code code, std::size_t) { completed += code ? 0U : 1U; });
  }
  for (unsigned i = 0; i < count; ++i) {
    const message next = co_await self.async_receive();
    BOOST_REQUIRE((text_of(next.data()) == texts[i]));
  }
  co_await until([&] { return completed == count; });
}

BOOST_FIXTURE_TEST_SUITE(two_sided, with_context)

BOOST_AUTO_TEST_CASE(every_size_goes_from_and_to_every_kind_of_memory) {
  channel_duet(io, receive_every_way, send_every_way);
}

BOOST_AUTO_TEST_CASE(the_server_may_send_first_and_through_a_shared_queue) {
  channel_duet(io, send_every_way, receive_every_way, sharing);
}

BOOST_AUTO_TEST_CASE(many_pending_sends_keep_their_order_both_ways) {
  channel_duet(io, flood, flood);
  channel_duet(io, flood, flood, sharing);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(messages, with_context)

BOOST_AUTO_TEST_CASE(the_sides_agree_on_their_limits) {
  channel_ends ends(io, {.max_message_size = 100, .eager_limit = 20'000},
                    {.max_message_size = 50'000, .eager_limit = 512});
  BOOST_TEST(ends.client.eager_limit() == 512U);
  BOOST_TEST(ends.server.eager_limit() == 512U);
  BOOST_TEST(ends.client.peer_max_message_size() == 50'000U);

  const std::string text = pattern(101);
  BOOST_TEST(is(wait_for(io, ends.server.async_send(asio::buffer(text))), error::message_too_long));
  BOOST_TEST(mentions(ends.server.diagnostics(), "101 bytes; the peer's max_message_size is 100"));
  BOOST_TEST(is(wait_for(io, ends.server.async_send(asio::buffer(text, 100))), {}));
  BOOST_TEST((next_text(io, ends.client) == text.substr(0, 100)));
}

BOOST_AUTO_TEST_CASE(an_eager_limit_of_zero_works) {
  channel_ends ends(io, {.eager_limit = 0});
  round_trip(io, ends.client, ends.server);
  BOOST_TEST(is(wait_for(io, ends.client.async_send(asio::const_buffer())), {}));
  BOOST_TEST(next_text(io, ends.server).empty());
}

BOOST_AUTO_TEST_CASE(impossible_options_are_refused_at_once) {
  for (const channel_options& options :
       {channel_options{.max_message_size = std::size_t{1} << 32U},
        channel_options{.eager_limit = mebibyte + 1},
        channel_options{.max_buffer_size = (256 * mebibyte) + 1},
        channel_options{.shared_receives = shared_receive_queue{.buffers = 0}}}) {
    BOOST_TEST(
        is(failure_of([&] { const channel refused(io, options); }).code, error::invalid_option));
  }
}

BOOST_FIXTURE_TEST_CASE(a_message_that_does_not_fit_stays, with_channel) {
  std::array<char, 10> small{};
  for (const std::size_t size : {11U, 50'000U}) {
    const std::string text = pattern(size);
    client.async_send(asio::buffer(text), asio::detached);
    std::size_t reported = 0;
    server.async_receive(asio::buffer(small), [&](error_code code, std::size_t needed) {
      BOOST_TEST(is(code, error::message_too_long));
      reported = needed;
    });
    BOOST_TEST((next_text(io, server) == text));
    BOOST_TEST(reported == size);
  }
}

BOOST_FIXTURE_TEST_CASE(memory_that_cannot_be_used_is_refused_and_changes_nothing, with_channel) {
  const memory_region foreign = protection_domain(client.domain().device()).allocate(64);
  BOOST_TEST(is(wait_for(io, client.async_send(foreign)), error::foreign_buffer));
  BOOST_TEST(is(wait_for(io, client.async_receive(foreign)), error::foreign_buffer));
  const std::string constant = "constant";
  const memory_region read_only = client.domain().register_memory(asio::buffer(constant));
  BOOST_TEST(is(wait_for(io, client.async_receive(read_only)), error::invalid_option));
  round_trip(io, client, server);
}

BOOST_FIXTURE_TEST_CASE(small_messages_share_work_requests, with_channel) {
  const uninterrupted batches(io);
  constexpr unsigned count = 500;
  const std::uint64_t before = client.counters().sends;
  const std::string text = pattern(64);
  for (unsigned i = 0; i < count; ++i) {
    client.async_send(asio::buffer(text), asio::detached);
  }
  const std::byte* last = nullptr;
  unsigned neighbours = 0;
  for (unsigned received = 0; received < count;) {
    run_until(io, [&] {
      const std::optional<message> next = server.try_receive();
      if (next) {
        const auto* const bytes = static_cast<const std::byte*>(next->data().data());
        neighbours += last != nullptr && bytes == last + 72 ? 1U : 0U;
        last = bytes;
        ++received;
      }
      return next.has_value() || received == count;
    });
  }
  BOOST_TEST(client.counters().sends - before < count / 20);
  BOOST_TEST(neighbours > count * 9 / 10, "they lie as they did on the wire");
}

BOOST_AUTO_TEST_CASE(a_message_outlives_its_channel_and_context) {
  std::vector<message> kept;
  for (const channel_options& options : {channel_options(), sharing}) {
    asio::io_context brief;
    channel_ends ends(brief, options, options);
    ends.client.async_send(asio::buffer("kept", 4), asio::detached);
    ends.server.async_receive([&](error_code, message next) { kept.push_back(std::move(next)); });
    brief.restart();
    brief.run();
  }
  std::thread([&] {
    BOOST_TEST(text_of(kept.at(0).data()) + text_of(kept.at(1).data()) == "keptkept");
    kept.clear();
  }).join();
}

BOOST_FIXTURE_TEST_CASE(the_counters_have_the_bytes_of_the_application, with_channel) {
  std::size_t total = 0;
  for (const std::size_t size : {0UL, 1UL, 13UL, 5000UL, 70'001UL, 1'000'000UL}) {
    const std::string text = pattern(size);
    for (int i = 0; i < 3; ++i) {
      client.async_send(asio::buffer(text), asio::detached);
    }
    for (int i = 0; i < 3; ++i) {
      total += next_text(io, server).size();
    }
  }
  const memory_region theirs =
      server.domain().allocate(5000, remote_access::read | remote_access::write);
  const memory_region own = client.domain().allocate(5000);
  BOOST_TEST(is(wait_for(io, client.async_write(own, theirs.remote())), {}));
  BOOST_TEST(is(wait_for(io, client.async_write(asio::buffer("1234567"), theirs.remote())), {}));
  BOOST_TEST(is(wait_for(io, client.async_read(own.slice(0, 300), theirs.remote())), {}));
  BOOST_TEST(is(wait_for(io, client.async_close()), {}));
  BOOST_TEST(client.counters().bytes_sent == total + 5008);
  BOOST_TEST(client.counters().bytes_received == 300U);
  BOOST_TEST(server.counters().bytes_sent == 0U);
  BOOST_TEST(server.counters().bytes_received == total);
  BOOST_TEST(counters_of(io).traffic.bytes_received == total + 300);
}

BOOST_AUTO_TEST_CASE(private_data_arrives_at_its_exact_length) {
  channel::acceptor listener(io, site::here().local);
  for (const auto& [asked, answered] : {std::pair(0U, 0U), {1U, 180U}, {40U, 1U}}) {
    const std::string question =
        pattern(asked).replace(asked / 2, asked, asked - (asked / 2), '\0');
    const std::string answer(answered, '\0');
    channel client(io);
    channel server(io);
    std::array<outcome, 2> results;
    client.async_connect(listener.local_endpoint(), asio::buffer(question), results[0].handler());
    listener.async_next_request([&](error_code, connection_request request) {
      BOOST_TEST(text_of(request.private_data()) == question);
      server = channel(std::move(request));
      server.async_accept(asio::buffer(answer), results[1].handler());
    });
    BOOST_REQUIRE(is(result_of(io, results), {}));
    BOOST_TEST(text_of(server.private_data()) == question);
    BOOST_TEST(text_of(client.private_data()) == answer);
  }
  channel client(io);
  const std::string excess = pattern(300);
  BOOST_TEST(is(wait_for(io, client.async_connect(listener.local_endpoint(), asio::buffer(excess))),
                error::private_data_too_long));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
