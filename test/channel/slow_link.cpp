// Between two guests, over a link that is slow or long.
#include "channel/ends.hpp"
#include "support/shell.hpp"

namespace rdmasio::test {
namespace {

task send_grant(channel& self, const memory_window& window) {
  const auto encoded = window.remote().encode();
  co_await self.async_send(asio::buffer(encoded));
}

asio::awaitable<remote_buffer> receive_grant(channel& self) {
  const message key = co_await self.async_receive();
  co_return remote_buffer::decode(key.data());
}

BOOST_FIXTURE_TEST_SUITE(slow_link, with_context, *boost::unit_test::disabled())

// The writes take 10 s at this rate, which is more than three keepalive timeouts.
BOOST_AUTO_TEST_CASE(a_queue_of_writes_that_outlasts_the_keepalive_timeout_succeeds) {
  const impaired_link slow("rate 20mbit");
  channel_duet(
      io,
      [](channel& self, cue&) -> task {
        const memory_window open =
            self.grant(self.domain().allocate(mebibyte), remote_access::write);
        co_await send_grant(self, open);
        co_await self.async_receive();
      },
      [](channel& self, cue&) -> task {
        const remote_buffer target = co_await receive_grant(self);
        const memory_region source = self.domain().allocate(mebibyte);
        std::vector<outcome> writes(24);
        for (outcome& each : writes) {
          self.async_write(source, target, each.handler());
        }
        co_await until([&] { return std::ranges::all_of(writes, &outcome::calls); });
        for (const outcome& each : writes) {
          BOOST_TEST(is(each.code, {}), self.diagnostics());
        }
        co_await self.async_send(asio::const_buffer());
      },
      {.timeouts = {.keepalive = 3s}});
}

// The message takes more than 3 s at this rate.
BOOST_AUTO_TEST_CASE(a_close_waits_for_a_message_that_is_steadily_being_fetched) {
  const impaired_link slow("rate 20mbit");
  static constexpr std::size_t size = 8 * mebibyte;
  duet(
      io,
      [](acceptor& listener, cue& other) -> task {
        channel self(co_await listener.async_next_request());
        const memory_region destination = self.domain().allocate(size);
        co_await self.async_accept();
        BOOST_TEST(is(co_await code_of(self.async_receive(destination)), {}));
        co_await self.async_wait_disconnect();
        co_await other.meet();
      },
      [](endpoint where, cue& other) -> task {
        channel self(co_await asio::this_coro::executor, {.timeouts = {.close = 2s}});
        co_await self.async_connect(where);
        self.async_send(self.domain().allocate(size), asio::detached);
        BOOST_TEST(is(co_await code_of(self.async_close()), {}), self.diagnostics());
        co_await other.meet();
      });
}

// The cue goes over the same link here, but through a connection of its own, with less to carry.
BOOST_AUTO_TEST_CASE(what_is_flushed_is_in_place_before_word_of_it_comes_another_way) {
  static constexpr unsigned rounds = 40;
  static constexpr std::size_t size = 200'000;
  const impaired_link distant("delay 5ms");
  channel_duet(
      io,
      [](channel& self, cue& other) -> task {
        const memory_region memory = self.domain().allocate(size);
        const memory_window open = self.grant(memory, remote_access::write);
        co_await send_grant(self, open);
        for (unsigned round = 0; round < rounds; ++round) {
          co_await other.meet();
          const std::string found = text_of(memory.buffer());
          BOOST_TEST((found == pattern(size, round)));
          co_await other.meet();
        }
      },
      [](channel& self, cue& other) -> task {
        const remote_buffer target = co_await receive_grant(self);
        const memory_region memory = self.domain().allocate(size);
        for (unsigned round = 0; round < rounds; ++round) {
          co_await self.async_write(put(memory, pattern(size, round)), target);
          co_await self.async_flush();
          co_await other.meet();
          co_await other.meet();
        }
      });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
