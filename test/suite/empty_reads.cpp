// Soft-iWARP mishandles an empty read that comes while it is sending. A disconnect there makes one.
#include "support/duet.hpp"

namespace rdmasio::test {
namespace {

task see_an_orderly_end(end& self) {
  const error_code ec = co_await code_of(self.link.async_wait_disconnect());
  BOOST_TEST(is(ec, {}));
}

task disconnect_in_order(end& self) {
  const error_code ec = co_await code_of(self.link.async_disconnect());
  BOOST_TEST(is(ec, {}));
}

task offer_a_pattern(end& self) {
  put(self.memory, pattern(end::memory_size));
  co_await self.meet();
  co_await see_an_orderly_end(self);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(two_sided)
BOOST_FIXTURE_TEST_SUITE(empty_reads, with_context)

BOOST_AUTO_TEST_CASE(one_behind_a_large_read_leaves_the_connection_alone) {
  connected_duet(io, offer_a_pattern, [](end& self) -> task {
    co_await self.meet();
    self.link.post_read(self.memory, self.theirs);
    const std::size_t size = co_await self.link.async_read(self.memory.slice(0, 0), self.theirs);
    BOOST_TEST(size == 0U);
    BOOST_TEST((text_of(self.memory.buffer()) == pattern(end::memory_size)));
    co_await self.link.async_read(self.memory.slice(0, 1), self.theirs);
    co_await disconnect_in_order(self);
  });
}

BOOST_AUTO_TEST_CASE(a_disconnect_behind_a_large_read_is_orderly) {
  connected_duet(io, offer_a_pattern, [](end& self) -> task {
    co_await self.meet();
    self.link.post_read(self.memory, self.theirs);
    co_await disconnect_in_order(self);
    BOOST_TEST((text_of(self.memory.buffer()) == pattern(end::memory_size)));
  });
}

BOOST_AUTO_TEST_CASE(a_disconnect_from_a_peer_that_is_sending_is_orderly) {
  for (const remote_access access : {remote_access::none, remote_access::read}) {
    connected_duet(
        io,
        [access](end& self) -> task {
          const memory_region source = self.link.domain().allocate(end::memory_size, access);
          co_await self.link.async_receive();
          self.link.post_send(asio::buffer("reply"));
          for (int i = 0; i < 4; ++i) {
            self.link.post_write(source, self.theirs);
          }
          co_await see_an_orderly_end(self);
        },
        [](end& self) -> task {
          co_await self.link.async_send(asio::buffer("request"));
          co_await self.link.async_receive();
          co_await disconnect_in_order(self);
        });
  }
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
