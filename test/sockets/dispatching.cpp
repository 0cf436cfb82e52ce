// How handlers share one thread with timers, `stop()`, the logger and wrapped executors.
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <deque>
#include <thread>

#include "sockets/sockets.hpp"
#include "support/wrapped_executor.hpp"

namespace rdmasio::test {
namespace {

/// Takes one byte or message at a time until `count` have come, and calls `on_each` for them.
template <class Socket>
struct chain_of_reads {
  void start() {
    async_take(from, asio::buffer(byte), [this](error_code code, std::size_t /*one*/) {
      BOOST_REQUIRE(is(code, {}));
      ++taken;
      on_each();
      if (taken < count) {
        start();
      }
    });
  }

  Socket& from;
  std::size_t count;
  std::function<void()> on_each;
  std::size_t taken = 0;
  std::array<char, 1> byte{};
};

/// Returns once the server holds `count` bytes or messages, so that each read completes at once.
template <class Socket>
void preload(asio::io_context& io, joined<Socket>& ends, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    async_give(ends.client, asio::buffer("x", 1), asio::detached);
  }
  BOOST_REQUIRE(is(wait_for(io, ends.client.async_close()), {}));
}

class calling_sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit calling_sink(std::function<void()> call) : call_(std::move(call)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& /*record*/) override { call_(); }
  void flush_() override {}

  std::function<void()> call_;
};

BOOST_FIXTURE_TEST_SUITE(dispatching, with_context)

BOOST_AUTO_TEST_CASE_TEMPLATE(no_handler_runs_after_stop, Socket, socket_types) {
  joined<Socket> ends(io);
  preload(io, ends, 1000);
  chain_of_reads<Socket> reads{ends.server, 1000, [this] { io.stop(); }};
  reads.start();
  for (std::size_t round = 1; round <= 3; ++round) {
    run_dry(io);
    BOOST_TEST(reads.taken == round);
  }
  reads.on_each = [] {};
  run_dry(io);
  BOOST_TEST(reads.taken == 1000U);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(slow_handlers_let_a_timer_run_between_them, Socket, socket_types) {
  constexpr std::size_t count = 30;
  joined<Socket> ends(io);
  preload(io, ends, count);
  // Each handler outlasts the coarsest kernel tick, and the timer is always due.
  chain_of_reads<Socket> reads{ends.server, count, [] { std::this_thread::sleep_for(12ms); }};
  asio::steady_timer timer(io);
  std::size_t most_between_ticks = 0;
  std::function<void(std::size_t)> tick = [&](std::size_t taken_before) {
    most_between_ticks = std::max(most_between_ticks, reads.taken - taken_before);
    if (reads.taken < count) {
      timer.expires_after(0ms);
      timer.async_wait([&, taken = reads.taken](error_code /*code*/) { tick(taken); });
    }
  };
  reads.start();
  tick(0);
  run_dry(io);
  BOOST_TEST(reads.taken == count);
  BOOST_TEST(most_between_ticks <= 6U);  // Each of the context's descriptors can add one.
}

BOOST_AUTO_TEST_CASE_TEMPLATE(any_of_many_waiting_operations_can_be_cancelled, Socket,
                              socket_types) {
  constexpr std::size_t count = 60;
  joined<Socket> ends(io);
  std::array<char, count> bytes{};
  std::array<outcome, count> results;
  std::deque<asio::cancellation_signal> signals(count);
  for (std::size_t i = 0; i < count; ++i) {
    async_take(ends.server, asio::buffer(&bytes.at(i), 1),
               asio::bind_cancellation_slot(signals[i].slot(), results.at(i).handler()));
  }
  // From the back, so that the last, the middle and the first place each have their turn.
  for (std::size_t i = count; i-- != 0;) {
    if (i % 3 != 1) {
      signals[i].emit(asio::cancellation_type::total);
    }
  }
  const std::string sent = pattern(count / 3);
  for (const char& each : sent) {
    async_give(ends.client, asio::buffer(&each, 1), asio::detached);
  }
  for (std::size_t i = 0; i < count; ++i) {
    const bool was_cancelled = i % 3 != 1;
    BOOST_TEST(is(result_of(io, results.at(i)),
                  was_cancelled ? asio::error::operation_aborted : error_code()));
    BOOST_TEST(bytes.at(i) == (was_cancelled ? '\0' : sent[i / 3]));
  }
}

BOOST_AUTO_TEST_CASE(private_data_of_any_length_is_too_long_and_not_fatal) {
  const char byte = 0;
  const endpoint server = with_port(site::here().local, 1);
  for (const std::size_t size : {SIZE_MAX, SIZE_MAX / 2, std::size_t{1} << 40U}) {
    const asio::const_buffer absurd(&byte, size);
    connection plain(io);
    channel framed(io);
    BOOST_TEST(is(wait_for(io, plain.async_connect(server, absurd)), error::private_data_too_long));
    BOOST_TEST(
        is(wait_for(io, framed.async_connect(server, absurd)), error::private_data_too_long));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_wrapped_first_executor_does_not_stop_idle_sockets, Socket,
                              socket_types) {
  const wrapped_executor wrapper{io.get_executor()};
  const typename Socket::acceptor first(wrapper, site::here().local);
  asio::io_context elsewhere;
  joined<Socket> ends(elsewhere, io);

  // The server has no operation, so only its context's service of idle objects answers the close.
  outcome closed;
  ends.client.async_close(closed.handler());
  run_until(elsewhere, [&] {
    serve(io);
    return closed.calls != 0;
  });
  BOOST_TEST(is(closed.code, {}));
  run_dry(io);  // No wait that began under the wrapper is left to keep it running.
}

BOOST_AUTO_TEST_CASE_TEMPLATE(handlers_go_through_a_wrapped_executor, Socket, socket_types) {
  Socket client(wrapped_executor{io.get_executor()});
  Socket server(io);
  join(io, client, io, server);
  bool was_inside = false;
  async_give(client, asio::buffer("x", 1),
             [&](error_code, std::size_t) { was_inside = wrapped_executor::depth != 0; });
  run_dry(io);
  BOOST_TEST(was_inside);
}

BOOST_AUTO_TEST_CASE(a_log_sink_may_call_the_library) {
  std::uint64_t connections_seen = 0;
  const auto sink =
      std::make_shared<calling_sink>([&] { connections_seen = counters_of(io).connections; });
  configure(io, {.logger = std::make_shared<spdlog::logger>("test", sink)});
  const joined<stream> ends(io);
  run_until(io, [&] { return connections_seen == 2; });
  configure(io, {});
}

BOOST_AUTO_TEST_CASE(records_reach_the_logger_though_the_context_never_runs_again) {
  std::size_t records = 0;
  const auto logger =
      std::make_shared<spdlog::logger>("test", std::make_shared<calling_sink>([&] { ++records; }));
  for (const bool replaces_logger : {true, false}) {
    std::optional<asio::io_context> doomed(std::in_place);
    {
      joined<stream> ends(*doomed);
      configure(*doomed, {.logger = logger});
      records = 0;
      ends.client.abort();
      ends.server.abort();
    }
    BOOST_TEST(records == 0U);
    replaces_logger ? configure(*doomed, {}) : doomed.reset();
    BOOST_TEST(records == 2U);
  }
}

/// Otherwise the last owner of the engine, which may be a thread of the library, would destroy it.
BOOST_AUTO_TEST_CASE(a_context_releases_its_logger_though_a_socket_outlives_it) {
  const auto logger = std::make_shared<spdlog::logger>("test");
  std::optional<asio::io_context> doomed(std::in_place);
  configure(*doomed, {.logger = logger});
  const joined<stream> ends(*doomed);
  doomed.reset();
  BOOST_TEST(logger.use_count() == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
