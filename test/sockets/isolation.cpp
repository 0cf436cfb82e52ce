// What connections share, with more stopped, dead or slow peers than it has room for.
#include <deque>

#include "sockets/sockets.hpp"
#include "transport/socket_core.hpp"
#include "verbs/growth_budget.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;
constexpr std::uint32_t shared_buffers = 4;

link_options sharing(const simulated_device& on, std::uint32_t buffer_size = 8192) {
  return {.server = {.shared_receives = shared_receive_queue{.buffers = shared_buffers,
                                                             .buffer_size = buffer_size}},
          .address = at(on.address)};
}

bool carries_many(asio::io_context& io, link& ends) {
  return std::ranges::all_of(std::array<int, 12>(), [&](int) { return carries_data(io, ends); });
}

/// Runs the context until the shared queue has a buffer for the message to begin in.
void stall_in_mid_message(asio::io_context& io, ibv_qp* receiver) {
  run_until(io, [receiver] {
    try {
      fabric::begin_endless_message(receiver);
      return true;
    } catch (const std::invalid_argument&) {
      return false;
    }
  });
}

/// A peer at the address of `roce1`, which the test can silence.
template <class Socket>
struct distant {
  explicit distant(asio::io_context& io) : far(io, {.local = at(roce1.address)}), near(io) {
    join(io, far, io, near, {}, at(roce0.address));
  }
  distant(const distant&) = delete;
  distant& operator=(const distant&) = delete;
  ~distant() {
    near.abort();
    far.abort();
  }

  Socket far;
  Socket near;
};

/// Sends all of `text` in the background.
void pour(stream& to, std::string_view text) {
  asio::async_write(to, asio::buffer(text), asio::detached);
}
void pour(channel& to, std::string_view text) {
  for (; !text.empty(); text.remove_prefix(std::min(text.size(), piece_size))) {
    to.async_send(asio::buffer(text, piece_size), asio::detached);
  }
}

BOOST_FIXTURE_TEST_SUITE(isolation, with_context)

BOOST_AUTO_TEST_CASE(buffers_that_killed_peers_took_along_come_back_beside_an_idle_connection) {
  link idle(io, sharing(roce0));
  const std::size_t at_first = fabric::locked_memory();
  for (std::uint32_t round = 0; round < 5; ++round) {
    std::deque<link> killed;
    while (killed.size() < shared_buffers) {
      stall_in_mid_message(io, killed.emplace_back(io, sharing(roce0)).server.native_queue_pair());
    }
  }
  {
    link healthy(io, sharing(roce0));
    BOOST_TEST(carries_many(io, healthy));
  }
  run_until(io,
            [&] { return fabric::locked_memory() <= at_first + (3UL * shared_buffers * 8192); });
  BOOST_TEST(carries_many(io, idle));
}

BOOST_AUTO_TEST_CASE(peers_that_stall_in_mid_message_hold_nobody_up_and_may_go_on) {
  for (const simulated_device& on : {roce0, mlx5}) {
    BOOST_TEST_INFO_SCOPE(on.name);
    link healthy(io, sharing(on));
    std::deque<link> slow;
    while (slow.size() < 2UL * shared_buffers) {
      stall_in_mid_message(io, slow.emplace_back(io, sharing(on)).server.native_queue_pair());
    }
    BOOST_TEST(carries_many(io, healthy));
    for (link& each : slow) {
      fabric::end_endless_message(each.server.native_queue_pair());
      BOOST_TEST(next_message(io, each.server) == "endless.");
    }
  }
}

BOOST_AUTO_TEST_CASE(one_that_goes_on_in_a_buffer_that_was_given_up_harms_only_itself) {
  link late(io, sharing(roce0));
  link healthy(io, sharing(roce0));
  stall_in_mid_message(io, late.server.native_queue_pair());
  const std::size_t released = fabric::call_count("ibv_dereg_mr");
  for (std::uint32_t i = 0; i < shared_buffers; ++i) {
    link_options without_memory = sharing(roce0);
    without_memory.receives = 0;
    stall_in_mid_message(io, link(io, without_memory).server.native_queue_pair());
  }
  run_until(io, [&] { return fabric::call_count("ibv_dereg_mr") != released; });
  BOOST_TEST(carries_many(io, healthy));
  healthy.client.post_send(asio::buffer("unharmed", 8));
  fabric::end_endless_message(late.server.native_queue_pair());
  BOOST_TEST(is(wait_for(io, late.server.async_receive()), asio::error::timed_out));
  BOOST_TEST(mentions(late.server.diagnostics(), "stalled in the middle of a message"));
  BOOST_TEST(next_message(io, healthy.server) == "unharmed");
}

BOOST_AUTO_TEST_CASE(channels_that_stall_in_mid_frame_hold_nobody_up) {
  const channel_options few{.shared_receives = shared_receive_queue{.buffers = shared_buffers}};
  joined<channel> healthy(io, few);
  std::deque<joined<channel>> slow;
  while (slow.size() < shared_buffers) {
    slow.emplace_back(io, few);
  }
  for (joined<channel>& each : slow) {
    connected_socket& receiver = each.server;
    stall_in_mid_message(io, detail::internals::core_of(receiver).queues().native().get());
  }
  BOOST_TEST(carries_both_ways(io, healthy.client, healthy.server));
}

BOOST_AUTO_TEST_CASE(a_flood_that_is_not_received_ends_its_own_connection_and_stays_readable) {
  link healthy(io, sharing(mlx5, mebibyte));
  link flooded(io, sharing(mlx5, mebibyte));
  const memory_slice source = put(flooded.client.domain().allocate(mebibyte), pattern(mebibyte));
  for (int i = 0; i < 50; ++i) {
    flooded.client.post_send(source);
  }
  run_until(io, [&] { return flooded.server.counters().receives >= shared_buffers; });
  BOOST_TEST(carries_data(io, healthy));
  outcome awaited;
  healthy.server.async_receive(awaited.handler());
  BOOST_TEST(
      is(wait_for(io, flooded.server.async_wait_disconnect()), asio::error::no_buffer_space));
  BOOST_TEST(mentions(flooded.server.diagnostics(), "kept others from the shared queue"));
  healthy.client.post_send(asio::buffer("ping", 4));
  BOOST_TEST(is(result_of(io, awaited), {}));

  const std::size_t limit = fabric::locked_memory();
  fabric::limit_locked_memory(0);
  BOOST_TEST(is(wait_for(io, flooded.server.async_receive()), error::locked_memory_limit));
  BOOST_TEST(!flooded.server.try_receive());
  fabric::limit_locked_memory(limit + mebibyte);
  std::uint64_t readable = 0;
  while (const std::optional<received> next = flooded.server.try_receive()) {
    readable += text_of(next->data()) == text_of(source.buffer()) ? 1U : 0U;
  }
  BOOST_TEST((readable > 32 && readable == flooded.server.counters().receives));
}

BOOST_AUTO_TEST_CASE(a_flood_that_is_received_slowly_loses_nothing) {
  link healthy(io, sharing(mlx5, mebibyte));
  link flooded(io, sharing(mlx5, mebibyte));
  healthy.server.async_receive(asio::detached);
  const memory_region source = flooded.client.domain().allocate(mebibyte);
  constexpr std::uint64_t count = 50;
  for (std::uint64_t i = 0; i < count; ++i) {
    flooded.client.post_send(source);
  }
  constexpr std::uint64_t full = 33 + shared_buffers;
  for (std::uint64_t taken = 0; taken < count; ++taken) {
    run_until(io, [&] {
      return flooded.server.counters().receives >= std::min(full + taken, count) ||
             !flooded.server.is_connected();
    });
    BOOST_REQUIRE(flooded.server.try_receive());
  }
  BOOST_TEST(flooded.server.is_connected());
}

BOOST_AUTO_TEST_CASE(a_flood_is_only_slowed_while_no_other_connection_wants_a_message) {
  link unasked(io, sharing(mlx5));
  link flooded(io, sharing(mlx5));
  for (int i = 0; i < 50; ++i) {
    flooded.client.post_send(asio::buffer("ping", 4));
  }
  BOOST_TEST(is(wait_for(io, flooded.client.async_flush(timeout(50ms))), asio::error::timed_out));
  BOOST_TEST(flooded.server.counters().receives == shared_buffers);
}

BOOST_AUTO_TEST_CASE(a_frame_that_waited_for_a_credit_needs_no_buffer_that_dead_peers_hold) {
  asio::io_context stopped;
  configure(stopped, {.background_progress = false});
  joined<channel> healthy(io, stopped);
  distant<channel> dead(io);
  const auto message = [](unsigned i) { return pattern(i < 12 ? 1 : (i * 37) % 411, i); };
  constexpr unsigned count = 40;
  for (unsigned i = 0; i < count; ++i) {
    BOOST_REQUIRE(is(wait_for(io, healthy.client.async_send(asio::buffer(message(i)))), {}));
  }
  fabric::limit_locked_memory(fabric::locked_memory());
  fabric::silence(roce1.address);
  const std::string text = pattern(60'000);
  dead.near.async_send(asio::buffer(text), asio::detached);
  const std::uint64_t before = healthy.client.counters().sends;
  for (unsigned i = 0; i < count; ++i) {
    std::optional<rdmasio::message> next;
    run_until(io, [&] {
      serve(stopped);
      next = healthy.server.try_receive();
      return next.has_value();
    });
    BOOST_REQUIRE((next && text_of(next->data()) == message(i)));
  }
  BOOST_TEST(dead.near.is_connected());
  BOOST_TEST(healthy.client.counters().sends > before + 10, "it had no buffer");
  healthy.client.abort();
}

// They share a completion queue, and channels their frames too.
BOOST_AUTO_TEST_CASE_TEMPLATE(dead_peers_with_full_queues_and_grown_buffers_hold_nobody_up, Socket,
                              socket_types) {
  const std::string text = pattern(mebibyte);
  std::deque<distant<Socket>> dead;
  while (dead.size() < 12) {
    dead.emplace_back(io);
  }
  joined<Socket> healthy(io);
  fabric::limit_locked_memory(8 * mebibyte);
  for (distant<Socket>& each : dead) {
    pour(each.far, text);
    take_all(io, each.near, text.size() / 2);
  }
  while (detail::grown_bytes() == 0) {
    pour(dead.front().far, text);
    take_all(io, dead.front().near, text.size());
  }
  fabric::silence(roce1.address);
  for (distant<Socket>& each : dead) {
    pour(each.near, text);
  }
  serve(io);
  fabric::limit_locked_memory(fabric::locked_memory());
  pour(healthy.client, text);
  BOOST_TEST((take_all(io, healthy.server, text.size()).bytes == text));
  BOOST_TEST(dead.back().near.is_connected());
  fabric::limit_locked_memory(8 * mebibyte);
  joined<Socket> newcomer(io);
  BOOST_TEST(carries_both_ways(io, newcomer.client, newcomer.server));
}

BOOST_AUTO_TEST_CASE(a_channel_that_has_the_whole_heap_budget_holds_nobody_up) {
  const std::string text(mebibyte, 'x');
  joined<channel> hog(io, {.max_buffer_size = 256 * mebibyte});
  for (int i = 0; i < 130; ++i) {  // Its budget doubles, so that it then has all 256 MiB.
    BOOST_REQUIRE(is(wait_for(io, hog.client.async_send(asio::buffer(text))), {}));
  }
  joined<channel> healthy(io);
  const std::string_view early = std::string_view(text).substr(0, 200'000);
  BOOST_TEST(is(give_all(io, healthy.client, early), {}));
  BOOST_TEST(is(give_all(io, healthy.server, early), {}));
  pour(healthy.client, text);
  BOOST_TEST(take_all(io, healthy.server, early.size() + text.size()).bytes.size() ==
             early.size() + text.size());
  hog.client.abort();
  healthy.server.abort();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
