// Which handlers run at the same time on a context that several threads run.
#include <atomic>
#include <deque>
#include <future>
#include <latch>
#include <thread>

#include "service/scenes.hpp"
#include "support/watchdog.hpp"
#include "support/wrapped_executor.hpp"

namespace rdmasio::test {
namespace {

constexpr std::size_t thread_count = 4;

/// Runs a context on several threads until it is destroyed.
class running {
 public:
  explicit running(asio::io_context& io) : io_(io), work_(io.get_executor()) {
    io.restart();
    for (std::jthread& thread : threads_) {
      thread = std::jthread([&io] { io.run(); });
    }
  }
  running(const running&) = delete;
  running& operator=(const running&) = delete;
  ~running() { io_.stop(); }

 private:
  asio::io_context& io_;
  asio::executor_work_guard<asio::io_context::executor_type> work_;
  std::array<std::jthread, thread_count> threads_;
};

struct stream_ends {
  /// The context of `server` must be running. That of `client` is `io`.
  stream_ends(asio::io_context& io, const asio::any_io_executor& of_server)
      : client(io), server(of_server) {
    stream::acceptor listener(of_server, site::here().local);
    std::future<void> accepted = listener.async_accept(server, asio::use_future);
    BOOST_REQUIRE(is(wait_for(io, client.async_connect(listener.local_endpoint())), {}));
    accepted.get();
  }

  void send(asio::io_context& io, const std::string& text) {
    BOOST_REQUIRE(
        is(wait_for(io, asio::async_write(client, asio::buffer(text), asio::deferred)), {}));
    io.restart();
    io.run();
  }

  stream client;
  stream server;
  std::array<char, 1> byte{};
};

/// Each read handler waits until all have begun, which takes a thread for each.
void expect_parallel_reads(asio::io_context& io,
                           const std::function<asio::any_io_executor()>& make_executor) {
  std::deque<stream_ends> pairs;
  std::latch begun(thread_count);
  std::latch finished(thread_count);
  while (pairs.size() < thread_count) {
    stream_ends& ends = pairs.emplace_back(io, make_executor());
    ends.server.async_read_some(asio::buffer(ends.byte), [&](error_code, std::size_t) {
      begun.arrive_and_wait();
      finished.count_down();
    });
  }
  for (stream_ends& ends : pairs) {
    ends.send(io, "x");
  }
  finished.wait();
}

}  // namespace

// Boost.Test's checks are not thread-safe, so only the main thread makes them.
BOOST_FIXTURE_TEST_SUITE(handlers, with_context)

BOOST_AUTO_TEST_CASE(strands_of_an_io_context_run_in_parallel) {
  asio::io_context shared;
  const running threads(shared);
  expect_parallel_reads(io, [&] { return asio::make_strand(shared); });
  expect_parallel_reads(
      io, [&] { return asio::make_strand(asio::any_io_executor(shared.get_executor())); });
}

BOOST_AUTO_TEST_CASE(strands_of_a_thread_pool_run_in_parallel) {
  asio::thread_pool pool(thread_count);
  expect_parallel_reads(io, [&] { return asio::make_strand(pool); });
}

BOOST_AUTO_TEST_CASE(a_blocked_serial_handler_delays_no_strand_and_no_other_context) {
  asio::io_context shared;
  asio::io_context other;
  const running threads(shared);
  const running other_threads(other);
  stream_ends blocked(io, shared.get_executor());
  stream_ends on_strand(io, asio::make_strand(shared));
  stream_ends elsewhere(io, shared.get_executor());

  std::latch has_begun(1);
  std::latch others_done(2);
  std::latch has_returned(1);
  blocked.server.async_read_some(asio::buffer(blocked.byte), [&](error_code, std::size_t) {
    has_begun.count_down();
    others_done.wait();
    has_returned.count_down();
  });
  blocked.send(io, "x");
  has_begun.wait();

  const auto done = [&](error_code, std::size_t) { others_done.count_down(); };
  on_strand.server.async_read_some(asio::buffer(on_strand.byte), done);
  elsewhere.server.async_read_some(asio::buffer(elsewhere.byte), asio::bind_executor(other, done));
  on_strand.send(io, "y");
  elsewhere.send(io, "z");
  has_returned.wait();
  BOOST_TEST(on_strand.byte[0] == 'y');
  BOOST_TEST(elsewhere.byte[0] == 'z');
}

BOOST_AUTO_TEST_CASE(handlers_without_a_strand_run_one_at_a_time) {
  namespace execution = asio::execution;
  constexpr std::size_t reads_each = 50;
  asio::io_context shared;
  const auto own = shared.get_executor();
  const std::vector<asio::any_io_executor> executors{
      own, asio::require(own, execution::outstanding_work_t::tracked),
      asio::require(own, execution::blocking_t::never),
      asio::require(own, execution::relationship_t::continuation), wrapped_executor{own}};
  const running threads(shared);
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  std::latch finished(std::ssize(executors) * std::ptrdiff_t{reads_each});
  const auto handler = [&](error_code, std::size_t) {
    overlaps += inside++;
    std::this_thread::sleep_for(100us);
    --inside;
    finished.count_down();
  };

  // A pending operation on a strand makes the other threads take part.
  stream_ends on_strand(io, asio::make_strand(shared));
  on_strand.server.async_read_some(asio::buffer(on_strand.byte), [](error_code, std::size_t) {});
  std::deque<stream_ends> pairs;
  for (const asio::any_io_executor& executor : executors) {
    stream_ends& ends = pairs.emplace_back(io, executor);
    for (std::size_t i = 0; i < reads_each; ++i) {
      if (i % 2 == 0) {
        ends.server.async_read_some(asio::buffer(ends.byte), handler);
      } else {
        ends.server.async_read_some(asio::buffer(ends.byte),
                                    asio::bind_executor(executor, handler));
      }
    }
  }
  for (std::size_t i = 0; i < reads_each; ++i) {
    for (stream_ends& ends : pairs) {
      ends.send(io, "x");
    }
  }
  finished.wait();
  BOOST_TEST(overlaps == 0);
}

BOOST_AUTO_TEST_CASE(the_reads_of_a_stream_reach_its_strand_in_order) {
  constexpr std::size_t count = 2000;
  asio::io_context shared;
  const running threads(shared);
  stream_ends ends(io, asio::make_strand(shared));
  std::vector<std::size_t> order;
  std::latch finished(count);
  for (std::size_t i = 0; i < count; ++i) {
    ends.server.async_read_some(asio::buffer(ends.byte), [&, i](error_code, std::size_t) {
      order.push_back(i);
      finished.count_down();
    });
  }
  ends.send(io, pattern(count));
  finished.wait();
  BOOST_TEST(std::ranges::is_sorted(order));
}

BOOST_AUTO_TEST_CASE(a_thread_pool_runs_no_handler_after_stop) {
  std::atomic<std::size_t> calls = 0;
  asio::thread_pool pool(1);
  stream_ends ends(io, pool.get_executor());
  for (int i = 0; i < 100; ++i) {
    ends.server.async_read_some(asio::buffer(ends.byte), [&](error_code, std::size_t) {
      ++calls;
      pool.stop();
    });
  }
  ends.send(io, pattern(100));
  pool.join();
  BOOST_TEST(calls == 1U);
}

// The handler blocks for as long as `RDMASIO_BLOCK_SECONDS` says, and otherwise for several
// keepalive timeouts.
BOOST_AUTO_TEST_CASE(a_server_serves_its_other_clients_while_one_handler_blocks) {
  const char* const setting = std::getenv("RDMASIO_BLOCK_SECONDS");
  const auto blocked_for = std::chrono::seconds(setting != nullptr ? std::stoi(setting) : 3);
  const stream_options watchful{.timeouts = {.keepalive = setting != nullptr ? 30s : 1s}};
  std::latch has_blocked(1);
  std::latch may_return(1);
  std::atomic<int> failures = 0;
  asio::io_context shared;
  server<stream> host(shared, rdma_here(),
                      [&](stream& socket) -> task {
                        const std::string request = co_await hear(socket, 5);
                        if (request == "block") {
                          has_blocked.count_down();
                          may_return.wait();
                        }
                        co_await say(socket, request);
                        co_await echo(socket);
                      },
                      {.socket = watchful, .on_failure = [&](const diagnostics&) { ++failures; }});
  const running threads(shared);
  const auto connect = [&] {
    stream client(io, watchful);
    BOOST_REQUIRE(is(wait_for(io, client.async_connect(endpoint_of(host))), {}));
    return client;
  };

  stream idle = connect();
  stream busy = connect();
  stream blocker = connect();
  result_of(io, say(blocker, "block"));
  run_until(io, [&] { return has_blocked.try_wait(); });
  // Only the test lets the handler return, so every answer here came while it was blocked.
  for (const auto end = std::chrono::steady_clock::now() + blocked_for;
       std::chrono::steady_clock::now() < end;) {
    restart_watchdog();
    stream newcomer = connect();
    BOOST_TEST(result_of(io, ask(newcomer, "hello")) == "hello");
    BOOST_TEST(result_of(io, ask(busy, "again")) == "again");
    BOOST_TEST(is(wait_for(io, newcomer.async_close()), {}));
    asio::steady_timer pause(io, 100ms);
    BOOST_TEST(is(wait_for(io, pause.async_wait(asio::deferred)), {}));
  }
  may_return.count_down();
  BOOST_TEST(result_of(io, hear(blocker, 5)) == "block");
  BOOST_TEST(result_of(io, ask(idle, "still")) == "still");
  BOOST_TEST(failures == 0);
  host.stop(0ms);
  host.wait();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
