// Each allocation on the way of a burst of messages fails in turn. None may be lost in silence.
#include <algorithm>
#include <deque>

#include "fabric/allocation_count.hpp"
#include "sockets/sockets.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t message_count = 120;
constexpr std::size_t message_size = 1000;

/// Holds every spare request of the context, so that those of others have to be allocated.
struct hoarder : link {
  explicit hoarder(asio::io_context& io) : link(io, {.receives = 0}) {
    const memory_region memory = client.domain().allocate(slot_size);
    for (int request = 0; request < 1000; ++request) {
      client.post_send(memory);
    }
  }
};

/// Runs what is ready. A failure may come out of the context, which must be able to go on.
void serve_despite_failure(asio::io_context& io) {
  try {
    serve(io);
  } catch (const std::bad_alloc&) {
    serve(io);
  }
}

struct gift {
  std::string bytes;
  std::size_t taken = 0;
  int calls = 0;
};

template <class Socket>
void give(Socket& to, gift& each) {
  try {
    async_give(to, asio::buffer(each.bytes), [&each](error_code code, std::size_t size) {
      each.taken = code ? 0 : size;
      ++each.calls;
    });
  } catch (const std::bad_alloc&) {
    ++each.calls;  // It was not started.
  }
}

/// Returns whether there were as many allocations as `nth`.
template <class Socket>
bool survives_failure(std::size_t nth, const typename Socket::options_type& options) {
  BOOST_TEST_INFO_SCOPE("allocation " << nth);
  with_context test;
  configure(test.io.get_executor(), {.waiting = wait_mode::event});
  joined<Socket> ends(test.io, options);
  const hoarder others(test.io);
  std::deque<gift> gifts;
  for (unsigned number = 0; number < message_count; ++number) {
    gifts.push_back({.bytes = pattern(message_size, number)});
  }

  fabric::fail_allocation(nth);
  for (std::size_t number = 0; number < gifts.size(); ++number) {
    give(ends.client, gifts[number]);
    if (number % 30 == 29) {
      serve_despite_failure(test.io);
    }
  }
  const bool has_failed = fabric::fail_allocation(0) == 0;

  outcome closed;
  ends.client.async_close(closed.handler());
  const inflow taken = take_all(test.io, ends.server);
  ends.server.close();
  const error_code closing = result_of(test.io, closed);
  std::string given;
  for (const gift& each : gifts) {
    BOOST_TEST(each.calls == 1);
    given += each.bytes.substr(0, each.taken);
  }
  BOOST_TEST(given.starts_with(taken.bytes));
  if (!closing || taken.ending == asio::error::eof || !has_failed) {
    BOOST_TEST(taken.bytes.size() == given.size());
  }
  return has_failed;
}

template <class Socket>
void fail_each_allocation(const typename Socket::options_type& options) {
  std::size_t nth = 1;
  while (survives_failure<Socket>(nth, options)) {
    ++nth;
  }
  BOOST_TEST(nth > 1U);
}

BOOST_AUTO_TEST_SUITE(allocation_failures)

BOOST_AUTO_TEST_CASE(on_a_stream) { fail_each_allocation<stream>({}); }

BOOST_AUTO_TEST_CASE(on_a_channel) { fail_each_allocation<channel>({}); }

BOOST_AUTO_TEST_CASE(on_a_channel_that_shares_its_receives) {
  fail_each_allocation<channel>({.shared_receives = shared_receive_queue()});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
