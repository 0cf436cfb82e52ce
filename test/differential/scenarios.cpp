// Each scenario runs on both kinds of socket. The last suite has the deliberate differences, which
// docs/streams.md lists.
#include <atomic>
#include <deque>
#include <latch>
#include <thread>

#include "differential/sockets.hpp"

namespace rdmasio::test {
namespace {

/// Returns once `to` can read `text` without waiting.
template <class Socket>
void deliver(asio::io_context& io, Socket& from, Socket& to, const std::string& text) {
  BOOST_REQUIRE(is(wait_for(io, asio::async_write(from, asio::buffer(text), asio::deferred)), {}));
  run_until(io, [&] { return to.available() >= text.size(); });
  io.restart();
}

/// Reads byte after byte, and calls `on_each` until it returns false.
template <class Socket>
struct byte_reader {
  void start() {
    from.async_read_some(asio::buffer(byte), [this](error_code code, std::size_t /*one*/) {
      if (!code && ++count != limit) {
        start();
      }
      on_each();
    });
  }

  Socket& from;
  std::size_t limit;
  std::function<void()> on_each = [] {};
  std::size_t count = 0;
  std::array<char, 1> byte{};
};

template <class Socket>
transcript strands_on_four_threads() {
  constexpr std::size_t count = 4;
  asio::io_context io;
  std::deque<socket_pair<Socket>> pairs;
  std::deque<asio::strand<asio::io_context::executor_type>> strands;
  while (pairs.size() < count) {
    auto& ends = pairs.emplace_back(io, io.get_executor(), strands.emplace_back(io.get_executor()));
    deliver(io, ends.first, ends.second, "x");
  }
  std::latch all_inside(count);
  std::atomic<std::size_t> on_own_strand = 0;
  std::array<char, count> bytes{};
  for (std::size_t i = 0; i < count; ++i) {
    pairs[i].second.async_read_some(asio::buffer(&bytes.at(i), 1), [&, i](error_code, std::size_t) {
      on_own_strand += strands[i].running_in_this_thread() ? 1U : 0U;
      all_inside.arrive_and_wait();
    });
  }
  {
    std::array<std::jthread, count> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&io] { io.run(); });
    }
  }
  return {line("at once, each on its strand", on_own_strand), text_of(asio::buffer(bytes))};
}

template <class Socket>
transcript a_thread_pool() {
  asio::io_context io;
  asio::thread_pool pool(2);
  socket_pair<Socket> ends(io, io.get_executor(), pool.get_executor());
  transcript seen;
  std::array<char, 5> bytes{};
  asio::async_read(ends.second, asio::buffer(bytes), [&](error_code code, std::size_t size) {
    seen.push_back(line("read", code, size));
    seen.push_back(line("on the pool", pool.get_executor().running_in_this_thread()));
  });
  wait_for(io, asio::async_write(ends.first, asio::buffer("hello", 5), asio::deferred));
  pool.join();  // It waits for the read, and not for the idle socket.
  seen.push_back(line("open", ends.second.is_open()));
  return seen;
}

template <class Socket>
transcript stop_and_restart() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  deliver(io, ends.first, ends.second, pattern(300));
  byte_reader<Socket> reader{ends.second, 300};
  reader.on_each = [&] {
    if (reader.count % 70 == 1) {
      io.stop();
    }
  };
  transcript seen;
  reader.start();
  while (reader.count < 300) {
    io.run();
    seen.push_back(line("after run", reader.count));
    io.run();
    io.poll();
    seen.push_back(line("without a restart", reader.count));
    io.restart();
  }
  return seen;
}

template <class Socket>
transcript polling() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  transcript seen;
  io.poll();
  seen.push_back(line("stopped with idle sockets", io.stopped()));
  io.restart();
  byte_reader<Socket> reader{ends.second, 40};
  reader.start();
  io.poll();
  seen.push_back(line("stopped with a pending read", io.stopped()));
  const std::string text = pattern(40);
  ends.first.async_write_some(asio::buffer(text), [&](error_code code, std::size_t size) {
    seen.push_back(line("write", code, size));
  });
  seen.emplace_back("started the write");
  while (!io.stopped()) {
    io.poll();
  }
  seen.push_back(line("read when the work ran out", reader.count));
  return seen;
}

template <class Socket>
transcript one_at_a_time() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  deliver(io, ends.first, ends.second, pattern(40));
  byte_reader<Socket> reader{ends.second, 40};
  reader.start();
  while (io.run_one() != 0) {
  }
  return {line("read when run_one returned 0", reader.count), line("stopped", io.stopped())};
}

template <class Socket>
transcript running_for_a_time() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  transcript seen;
  std::string bytes = "....";
  ends.second.async_read_some(asio::buffer(bytes), [&](error_code code, std::size_t size) {
    seen.push_back(line("read " + bytes, code, size));
  });
  io.run_for(20ms);
  seen.push_back(line("stopped", io.stopped()));
  ends.first.async_write_some(asio::buffer("late", 4), asio::detached);
  std::this_thread::sleep_for(100ms);  // The context stands still, as after a return from `main`.
  seen.emplace_back("the buffer is " + bytes);
  io.run_for(1h);
  seen.push_back(line("stopped", io.stopped()));
  return seen;
}

template <class Socket>
transcript exceptions() {
  asio::io_context io;
  socket_pair<Socket> ends(io, io.get_executor(), asio::make_strand(io));
  deliver(io, ends.first, ends.second, pattern(30));
  deliver(io, ends.second, ends.first, pattern(30));
  transcript seen;
  for (Socket* const from : {&ends.first, &ends.second}) {
    byte_reader<Socket> reader{*from, 30};
    reader.on_each = [&] {
      if (reader.count % 10 == 0) {
        throw std::runtime_error(line("thrown at", reader.count));
      }
    };
    reader.start();
    for (io.restart(); !io.stopped();) {
      try {
        io.run();
      } catch (const std::runtime_error& failure) {
        seen.push_back(line(failure.what(), reader.count));
      }
    }
  }
  return seen;
}

/// `co_spawn` dispatches its handler, so the exception does not pass through the socket's handler.
template <class Socket>
transcript coroutines_that_fail_together() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  deliver(io, ends.first, ends.second, "x");
  deliver(io, ends.second, ends.first, "y");
  const auto read_and_fail = [](Socket& from) -> asio::awaitable<void> {
    char byte = 0;
    co_await from.async_read_some(asio::buffer(&byte, 1), asio::use_awaitable);
    throw std::runtime_error("from a coroutine");
  };
  for (Socket* const from : {&ends.first, &ends.second}) {
    asio::co_spawn(io, read_and_fail(*from),
                   [](const std::exception_ptr& failure) { std::rethrow_exception(failure); });
  }
  transcript seen;
  while (!io.stopped()) {
    try {
      io.run();
    } catch (const std::exception& failure) {
      seen.emplace_back(failure.what());
    }
  }
  return seen;
}

template <class Socket>
transcript a_socket_goes_first() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  transcript seen;
  const std::string sent = pattern(30'000);
  wait_for(io, asio::async_write(ends.first, asio::buffer(sent), asio::deferred));
  {
    Socket doomed = std::move(ends.first);
    char byte = 0;
    doomed.async_read_some(asio::buffer(&byte, 1), [&](error_code code, std::size_t size) {
      seen.push_back(line("read", code, size));
    });
  }
  seen.emplace_back("destroyed");
  io.restart();
  io.run();
  seen.push_back(read_to_end(io, ends.second, sent));
  return seen;
}

template <class Socket>
transcript a_context_goes_first() {
  asio::io_context io;
  transcript seen;
  const std::string sent = pattern(30'000);
  Socket reader(io);
  {
    asio::io_context doomed;
    {
      auto work = asio::make_work_guard(doomed);
      const std::jthread accepts([&doomed] { doomed.run(); });
      socket_pair<Socket> ends(io, io.get_executor(), doomed.get_executor());
      reader = std::move(ends.first);
      asio::co_spawn(
          doomed,
          [](Socket owned, const std::string& text, transcript& out) -> task {
            const std::shared_ptr<void> on_destruction(
                nullptr, [&out](void* /*none*/) { out.emplace_back("the frame was destroyed"); });
            co_await asio::async_write(owned, asio::buffer(text), asio::deferred);
            static_cast<asio::io_context&>(
                asio::query(owned.get_executor(), asio::execution::context))
                .stop();
            char byte = 0;
            co_await owned.async_read_some(asio::buffer(&byte, 1), checked);
            out.emplace_back("the read completed");
          }(std::move(ends.second), sent, seen),
          asio::detached);
    }
    seen.emplace_back("stopped");
  }
  seen.push_back(read_to_end(io, reader, sent));
  return seen;
}

BOOST_FIXTURE_TEST_SUITE(same_as_tcp, clean_slate)

BOOST_AUTO_TEST_CASE(with_strands) {
  expect_same(strands_on_four_threads<tcp_socket>(), strands_on_four_threads<stream>());
}
BOOST_AUTO_TEST_CASE(on_a_thread_pool) {
  expect_same(a_thread_pool<tcp_socket>(), a_thread_pool<stream>());
}
BOOST_AUTO_TEST_CASE(with_stop_and_restart) {
  expect_same(stop_and_restart<tcp_socket>(), stop_and_restart<stream>());
}
BOOST_AUTO_TEST_CASE(with_poll) { expect_same(polling<tcp_socket>(), polling<stream>()); }
BOOST_AUTO_TEST_CASE(with_run_one) {
  expect_same(one_at_a_time<tcp_socket>(), one_at_a_time<stream>());
}
BOOST_AUTO_TEST_CASE(with_run_for) {
  expect_same(running_for_a_time<tcp_socket>(), running_for_a_time<stream>());
}
BOOST_AUTO_TEST_CASE(when_handlers_throw) {
  expect_same(exceptions<tcp_socket>(), exceptions<stream>());
}
BOOST_AUTO_TEST_CASE(when_coroutines_fail_together) {
  expect_same(coroutines_that_fail_together<tcp_socket>(), coroutines_that_fail_together<stream>());
}
BOOST_AUTO_TEST_CASE(when_the_socket_is_destroyed_first) {
  expect_same(a_socket_goes_first<tcp_socket>(), a_socket_goes_first<stream>());
}
BOOST_AUTO_TEST_CASE(when_the_context_is_destroyed_first) {
  expect_same(a_context_goes_first<tcp_socket>(), a_context_goes_first<stream>());
}

BOOST_AUTO_TEST_SUITE_END()

/// The most read handlers that one `run_one` ran.
template <class Socket>
std::size_t most_handlers_in_run_one() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  deliver(io, ends.first, ends.second, pattern(200));
  byte_reader<Socket> reader{ends.second, 200};
  reader.start();
  std::size_t most = 0;
  for (std::size_t before = 0; io.run_one() != 0; before = reader.count) {
    most = std::max(most, reader.count - before);
  }
  return most;
}

/// Whether a handler without a strand saw a second one begin within `patience`.
template <class Socket>
bool plain_handlers_overlap(std::chrono::milliseconds patience) {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  deliver(io, ends.first, ends.second, "x");
  deliver(io, ends.second, ends.first, "y");
  std::promise<void> second_began;
  std::atomic<int> begun = 0;
  bool overlapped = false;
  const auto handler = [&](error_code, std::size_t) {
    if (begun++ == 0) {
      overlapped = second_began.get_future().wait_for(patience) == std::future_status::ready;
    } else {
      second_began.set_value();
    }
  };
  std::array<char, 2> bytes{};
  ends.first.async_read_some(asio::buffer(&bytes.front(), 1), handler);
  ends.second.async_read_some(asio::buffer(&bytes.back(), 1), handler);
  {
    const std::jthread other([&io] { io.run(); });
    io.run();
  }
  return overlapped;
}

/// Whether `run()` returned while the peer, which does not read, still lacked written bytes.
template <class Socket>
bool run_returns_before_delivery() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  const std::string sent = pattern(150'000);
  while (!wait_for(io, ends.first.async_write_some(asio::buffer(sent), timeout(200ms)))) {
  }
  io.restart();
  io.run_for(200ms);
  const bool has_returned = io.stopped();
  ends.second.close();
  return has_returned;
}

/// What the peer reads after a close that left its data unread.
template <class Socket>
error_code ending_after_unread_data() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  deliver(io, ends.first, ends.second, "unread");
  ends.second.close();
  char byte = 0;
  return wait_for(io, ends.first.async_read_some(asio::buffer(&byte, 1), asio::deferred));
}

/// The result of the first write after the peer's close is known.
template <class Socket>
error_code first_write_after_close() {
  asio::io_context io;
  socket_pair<Socket> ends(io);
  ends.second.close();
  read_to_end(io, ends.first, "");
  return wait_for(io, ends.first.async_write_some(asio::buffer("x", 1), asio::deferred));
}

BOOST_FIXTURE_TEST_SUITE(deliberate_differences, clean_slate)

BOOST_AUTO_TEST_CASE(run_one_runs_several_handlers) {
  BOOST_TEST(most_handlers_in_run_one<tcp_socket>() == 1U);
  BOOST_TEST(most_handlers_in_run_one<stream>() > 1U);
}

BOOST_AUTO_TEST_CASE(handlers_without_a_strand_are_serial) {
  BOOST_TEST(plain_handlers_overlap<tcp_socket>(30s));
  BOOST_TEST(!plain_handlers_overlap<stream>(200ms));
}

BOOST_AUTO_TEST_CASE(bytes_in_the_send_buffer_keep_run_alive) {
  BOOST_TEST(run_returns_before_delivery<tcp_socket>());
  BOOST_TEST(!run_returns_before_delivery<stream>());
}

BOOST_AUTO_TEST_CASE(closing_with_data_unread_is_no_reset) {
  BOOST_TEST(is(ending_after_unread_data<tcp_socket>(), asio::error::connection_reset));
  BOOST_TEST(is(ending_after_unread_data<stream>(), asio::error::eof));
}

BOOST_AUTO_TEST_CASE(a_write_after_the_peers_close_fails_at_once) {
  BOOST_TEST(is(first_write_after_close<tcp_socket>(), {}));
  BOOST_TEST(is(first_write_after_close<stream>(), asio::error::broken_pipe));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
