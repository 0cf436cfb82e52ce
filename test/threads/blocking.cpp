// Blocking calls on several threads, compared with a `tcp::socket`.
#include <pthread.h>

#include <csignal>
#include <deque>
#include <thread>

#include "differential/sockets.hpp"

namespace rdmasio::test {
namespace {

template <class Function>
auto on_a_thread(Function function) {
  return std::async(std::launch::async, std::move(function));
}

/// Writes on one thread and reads the echo on another.
template <class Socket>
bool is_echoed(Socket& socket, const std::string& text) {
  auto writer = on_a_thread([&] { write_all(socket, text); });
  const bool is_same = read_exactly(socket, text.size()) == text;
  writer.get();
  return is_same;
}

template <class Socket>
task echo_forever(Socket& socket) {
  std::array<char, 64> data{};
  for (;;) {
    const std::size_t size = co_await socket.async_read_some(asio::buffer(data), asio::deferred);
    co_await asio::async_write(socket, asio::buffer(data, size), asio::deferred);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(blocked_threads, clean_slate)

BOOST_AUTO_TEST_CASE(each_connection_has_a_thread_and_no_context_runs) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    constexpr unsigned count = 4;
    unaided_context io;
    auto listener = listen_here<Socket>(io);
    const auto address = socket_kind<Socket>::address_of(listener);
    std::vector<std::future<void>> servers;
    std::vector<std::future<bool>> clients;
    for (unsigned i = 0; i < count; ++i) {
      servers.push_back(on_a_thread([&] {
        Socket socket = listener.accept();
        echo_until_eof(socket);
      }));
      clients.push_back(on_a_thread([&, i] {
        Socket socket(io);
        socket.connect(address);
        return is_echoed(socket, pattern(300'000, i));
      }));
    }
    transcript seen;
    for (unsigned i = 0; i < count; ++i) {
      seen.push_back(line("echoed", clients[i].get()));
    }
    std::ranges::for_each(servers, &std::future<void>::get);
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(the_poller_passes_its_job_on_when_it_leaves) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    constexpr unsigned count = 4;
    unaided_context io;
    configure(io, {.waiting = wait_mode::event, .background_progress = false});
    std::deque<socket_pair<Socket>> pairs;
    while (pairs.size() < count) {
      pairs.emplace_back(io);
    }
    transcript seen;
    for (unsigned round = 0; round < 20; ++round) {
      std::vector<std::future<std::string>> readers;
      readers.reserve(count);
      for (auto& ends : pairs) {
        readers.push_back(on_a_thread([&ends] { return read_exactly(ends.second, 1); }));
      }
      for (unsigned i = 0; i < count; ++i) {
        const unsigned next = (i + round) % count;
        write_all(pairs[next].first, std::to_string(next));
        seen.push_back(readers[next].get());
      }
    }
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_shutdown_ends_a_blocked_read_and_a_cancel_does_not) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    const auto read = [&] {
      char byte = 0;
      return outcome_of("read", [&](error_code& code) {
        return ends.first.read_some(asio::buffer(&byte, 1), code);
      });
    };
    auto first = on_a_thread(read);
    for (int i = 0; i < 10 && first.wait_for(1ms) == std::future_status::timeout; ++i) {
      ends.first.cancel();
    }
    write_all(ends.second, "x");
    transcript seen{first.get()};
    auto second = on_a_thread(read);
    seen.push_back(line("waits", second.wait_for(10ms) == std::future_status::timeout));
    ends.first.shutdown(Socket::shutdown_both);
    seen.push_back(second.get());
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_blocked_thread_goes_on_beside_a_context_and_after_it) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> served(io);
    socket_pair<Socket> idle(io);
    auto waiting = on_a_thread([&] { return read_exactly(idle.second, 4); });
    asio::co_spawn(io, echo_forever(served.second), asio::detached);
    std::jthread context([&io] { io.run(); });
    transcript seen;
    for (unsigned round = 0; round < 100; ++round) {
      write_all(served.first, pattern(8, round));
      seen.push_back(read_exactly(served.first, 8));
    }
    io.stop();
    context.join();
    write_all(idle.first, "late");
    seen.push_back(waiting.get());
    served.second.close();
    io.restart();
    io.run();
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(steady_writes_on_a_thread_pool_starve_no_accept) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    asio::thread_pool pool(1);
    configure(pool, {.background_progress = false});
    acceptor_for<Socket> listener(pool, socket_kind<Socket>::any_port());
    const auto greeted = [&] {
      auto accepted = on_a_thread([&] { return listener.accept(); });
      Socket client(pool);
      client.connect(socket_kind<Socket>::address_of(listener));
      return std::pair(std::move(client), accepted.get());
    };
    auto busy = greeted();
    std::atomic<bool> is_done = false;
    auto echoing = on_a_thread([&] { echo_until_eof(busy.second); });
    auto writing = on_a_thread([&] {
      while (!is_done) {
        write_all(busy.first, "x");
        read_exactly(busy.first, 1);
      }
      busy.first.shutdown(Socket::shutdown_send);
    });
    auto late = greeted();
    write_all(late.first, "late");
    const transcript seen{read_exactly(late.second, 4)};
    is_done = true;
    writing.get();
    echoing.get();
    return seen;
  });
}

BOOST_AUTO_TEST_CASE(a_handler_that_blocks_holds_up_no_blocked_thread) {
  expect_same_everywhere([]<class Socket>() -> transcript {
    unaided_context io;
    socket_pair<Socket> ends(io);
    socket_pair<Socket> other(io);
    auto server = on_a_thread([&] { echo_until_eof(other.second); });
    transcript seen;
    char byte = 0;
    ends.second.async_read_some(asio::buffer(&byte, 1), [&](error_code, std::size_t) {
      seen.push_back(line(
          "echoed", on_a_thread([&] { return is_echoed(other.first, pattern(200'000)); }).get()));
    });
    write_all(ends.first, "x");
    io.run();
    other.first.close();
    server.get();
    return seen;
  });
}

// With TCP the read would be `interrupted`.
BOOST_AUTO_TEST_CASE(a_signal_does_not_end_a_blocking_read) {
  unaided_context io;
  socket_pair<stream> ends(io);
  const auto before = std::signal(SIGUSR2, [](int /*signal*/) {});
  std::string text;
  std::jthread reader([&] { text = read_exactly(ends.first, 1); });
  for (int i = 0; i < 20; ++i) {
    BOOST_TEST(pthread_kill(reader.native_handle(), SIGUSR2) == 0);
    std::this_thread::sleep_for(1ms);  // So that some find it asleep.
  }
  write_all(ends.second, "x");
  reader.join();
  BOOST_TEST(text == "x");
  BOOST_TEST((std::signal(SIGUSR2, before) != SIG_ERR));
}

// With TCP the thread would stay blocked.
BOOST_AUTO_TEST_CASE(a_close_ends_the_blocking_read_of_another_thread) {
  unaided_context io;
  socket_pair<stream> ends(io);
  char byte = 0;
  auto read = on_a_thread(
      [&] { return failure_of([&] { ends.first.read_some(asio::buffer(&byte, 1)); }).code; });
  BOOST_TEST((read.wait_for(10ms) == std::future_status::timeout));
  BOOST_TEST(is(wait_for(io, ends.first.async_close()), {}));
  const error_code code = read.get();  // The read may have begun only after the close.
  BOOST_TEST((code == asio::error::operation_aborted || code == asio::error::bad_descriptor));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmasio::test
