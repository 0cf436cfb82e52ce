// What goes on while a context stands still.
#include <sys/mman.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "sockets/sockets.hpp"
#include "support/backend.hpp"

namespace rdmasio::test {
namespace {

/// Long enough that a loaded machine still answers in time.
socket_timeouts watchful() { return {.keepalive = backend::is_simulated() ? 800ms : 2000ms}; }

/// Memory that ends the process if it is touched while `locked`.
class guarded_buffer {
 public:
  explicit guarded_buffer(std::size_t size)
      : bytes_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               size) {}
  guarded_buffer(const guarded_buffer&) = delete;
  guarded_buffer& operator=(const guarded_buffer&) = delete;
  ~guarded_buffer() { munmap(bytes_.data(), bytes_.size()); }

  [[nodiscard]] asio::mutable_buffer buffer() const { return bytes_; }
  void lock() const { BOOST_REQUIRE(mprotect(bytes_.data(), bytes_.size(), PROT_NONE) == 0); }
  void unlock() const {
    BOOST_REQUIRE(mprotect(bytes_.data(), bytes_.size(), PROT_READ | PROT_WRITE) == 0);
  }

 private:
  asio::mutable_buffer bytes_;
};

/// The background thread's folder in `/proc`, or an empty path.
std::filesystem::path background_thread() {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name == "rdmasio-backgnd") {
      return thread.path();
    }
  }
  return {};
}

std::string status_of(const std::filesystem::path& thread, const std::string& field) {
  std::ifstream status(thread / "status");
  std::string word;
  while (status >> word && word != field) {
  }
  status >> word;
  return word;
}

/// Runs only `io`, until `watcher` has had answers to more pings than its timeout allows to miss.
template <class Socket>
void outlast_keepalive(asio::io_context& io, Socket& watcher) {
  const std::uint64_t heard = watcher.counters().receives;
  run_until(io,
            [&] { return watcher.counters().receives >= heard + 3 || !watcher.is_connected(); });
  BOOST_TEST(watcher.is_connected(), watcher.diagnostics());
}

/// The client's context runs when the test says so, and the server's stands still.
template <class Socket>
struct half_stopped : with_context {
  half_stopped() { join(io, client, stopped, server, {.timeouts = {.keepalive = 0s}}); }

  asio::io_context stopped;
  Socket client{io, cloggable<Socket>(watchful())};
  Socket server{stopped};
};

BOOST_AUTO_TEST_SUITE(background)

BOOST_AUTO_TEST_CASE_TEMPLATE(a_context_that_stands_still_keeps_its_connections, Socket,
                              socket_types) {
  half_stopped<Socket> test;
  outlast_keepalive(test.io, test.client);
  BOOST_TEST(is(give_all(test.io, test.client, "waiting"), {}));
  BOOST_TEST(is(wait_for(test.io, test.client.async_close()), {}));
  BOOST_TEST(yields(test.stopped, test.server, "waiting", asio::error::eof));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(what_was_written_is_sent_and_a_close_is_finished, Socket,
                              socket_types) {
  half_stopped<Socket> test;
  for (unsigned round = 0; round < 3; ++round) {
    // All but the first of these gather for a poll iteration that never comes.
    const std::string sent = pattern(1000, round);
    for (std::size_t at = 0; at < sent.size(); at += 10) {
      async_give(test.server, asio::buffer(sent.data() + at, 10), asio::detached);
    }
    BOOST_TEST((take_all(test.io, test.client, sent.size()).bytes == sent));
  }
  test.server.close();
  BOOST_TEST(yields(test.io, test.client, "", asio::error::eof));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_blocked_handler_keeps_its_connection_and_sends_what_it_wrote,
                              Socket, socket_types) {
  half_stopped<Socket> test;
  char byte = 0;
  async_take(test.server, asio::buffer(&byte, 1), [&](error_code, std::size_t) {
    for (const std::string_view part : {"one ", "two ", "three"}) {
      async_give(test.server, asio::buffer(part), asio::detached);
    }
    BOOST_TEST(take_all(test.io, test.client, 13).bytes == "one two three");
    outlast_keepalive(test.io, test.client);
  });
  BOOST_TEST(is(give_all(test.io, test.client, "x"), {}));
  run_dry(test.stopped);
  BOOST_TEST(byte == 'x');
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_pending_read_is_left_alone, Socket, socket_types) {
  for (const bool is_resumed : {true, false}) {
    half_stopped<Socket> test;
    const guarded_buffer destination(piece_size);
    outcome taken;
    async_take(test.server, destination.buffer(), taken.handler());
    serve(test.stopped);
    destination.lock();
    BOOST_TEST(is(give_all(test.io, test.client, "late"), {}));
    BOOST_TEST(is(wait_for(test.io, test.client.async_close()), {}));
    BOOST_TEST(taken.calls == 0);
    if (is_resumed) {
      destination.unlock();
      BOOST_TEST(is(result_of(test.stopped, taken), {}));
      BOOST_TEST(unpadded(destination.buffer()) == "late");
    } else {
      test.server.close();
      BOOST_TEST(is(result_of(test.stopped, taken), asio::error::operation_aborted));
    }
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_pending_write_is_left_alone, Socket, socket_types) {
  half_stopped<Socket> test;
  const std::string sent = clog(test.stopped, test.server);
  const guarded_buffer source(piece_size);
  outcome given;
  async_give(test.server, source.buffer(), given.handler());
  serve(test.stopped);
  BOOST_REQUIRE(given.calls == 0);
  source.lock();
  BOOST_TEST((take_all(test.io, test.client, sent.size()).bytes == sent));
  outlast_keepalive(test.io, test.client);
  source.unlock();
  BOOST_TEST(is(result_of(test.stopped, given), {}));
  BOOST_TEST(take_all(test.io, test.client, piece_size).bytes == std::string(piece_size, '\0'));
}

BOOST_AUTO_TEST_CASE(the_parts_of_a_large_message_wait_for_the_context) {
  for (const bool is_resumed : {true, false}) {
    half_stopped<channel> test;
    const std::string sent = pattern(100'000);  // More than the first budget.
    const guarded_buffer destination(sent.size());
    outcome given;
    outcome taken;
    const std::uint64_t before = test.server.counters().receives;
    test.client.async_send(asio::buffer(sent), given.handler());
    run_until(test.stopped, [&] { return test.server.counters().receives > before; });
    serve(test.stopped);
    test.server.async_receive(destination.buffer(), taken.handler());
    destination.lock();
    BOOST_TEST(is(result_of(test.io, given), {}));
    outlast_keepalive(test.io, test.client);
    if (is_resumed) {
      destination.unlock();
      BOOST_TEST(is(result_of(test.stopped, taken), {}));
      BOOST_TEST((text_of(destination.buffer()) == sent));
    } else {
      test.server.close();
      BOOST_TEST(is(result_of(test.stopped, taken), asio::error::operation_aborted));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_pending_datagram_receive_is_left_alone) {
  half_stopped<stream> test;
  if (!device_here(test.io).capabilities().datagrams) {
    BOOST_TEST(is(failure_of([&] { datagram_socket(test.io).bind(site::here().local); }).code,
                  error::not_supported));
    return;
  }
  acceptor listener(test.stopped, site::here().local, {.space = port_space::datagram});
  datagram_socket receiver(test.stopped);
  datagram_socket sender(test.io);
  std::optional<datagram_peer> target;
  sender.async_lookup(
      listener.local_endpoint(), {},
      [&](error_code /*shows later*/, const lookup_result& found) { target = found.peer; });
  listener.async_next_request([&](error_code /*shows later*/, connection_request request) {
    receiver.accept(std::move(request));
  });
  run_until(test.io, [&] {
    serve(test.stopped);
    return target.has_value();
  });

  const guarded_buffer destination(piece_size);
  datagram_peer from;
  outcome taken;
  receiver.async_receive_from(destination.buffer(), from, taken.handler());
  serve(test.stopped);
  destination.lock();
  BOOST_TEST(is(wait_for(test.io, sender.async_send_to(asio::buffer("late", 4),
                                                       target.value_or(datagram_peer()))),
                {}));
  run_until(test.io, [&] { return receiver.counters().receives == 1; });
  destination.unlock();
  BOOST_TEST(is(result_of(test.stopped, taken), {}));
  BOOST_TEST(unpadded(destination.buffer()) == "late");
}

BOOST_AUTO_TEST_CASE(a_thread_pool_without_operations_keeps_its_connections) {
  with_context test;
  asio::thread_pool pool(1);
  stream::acceptor listener(pool, site::here().local, {.timeouts = {.keepalive = 0s}});
  std::future<stream> accepted = listener.async_accept(asio::use_future);
  stream client(test.io, {.timeouts = watchful()});
  BOOST_REQUIRE(is(wait_for(test.io, client.async_connect(listener.local_endpoint())), {}));
  const stream server = accepted.get();
  outlast_keepalive(test.io, client);
}

BOOST_AUTO_TEST_CASE(the_thread_sleeps_takes_no_signal_and_ends_with_the_last_connection) {
  with_context test;
  const auto has_ended = [] { return background_thread().empty(); };
  run_until(test.io, has_ended);
  configure(test.io, {.background_progress = false});
  joined<stream> ends(test.io, {.timeouts = {.keepalive = 0s}});
  BOOST_TEST(has_ended());

  configure(test.io, {});
  run_until(test.io, [&] { return !has_ended(); });
  const std::uint64_t blocked = std::stoull(status_of(background_thread(), "SigBlk:"), nullptr, 16);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGPIPE, SIGCHLD}) {
    BOOST_TEST(((blocked >> (signal - 1)) & 1U) == 1U);
  }
  // It never gets through ten of its ticks without a wakeup, unless it has stopped ticking.
  for (std::string before, now = "?"; std::exchange(before, now) != now;
       now = status_of(background_thread(), "voluntary_ctxt_switches:")) {
    std::this_thread::sleep_for(100ms);
  }

  ends.client.abort();
  ends.server.abort();
  run_until(test.io, has_ended);
}

BOOST_AUTO_TEST_CASE(a_forked_child_leaves_the_connections_of_its_parent_alone) {
  with_context test;
  auto shared = std::make_unique<asio::io_context>();
  {
    joined<stream> ends(*shared);
    outcome waited;
    ends.client.async_wait_disconnect(waited.handler());
    if (const pid_t child = fork(); child == 0) {
      shared->notify_fork(asio::io_context::fork_child);
      shared->restart();
      shared->run();
      ends.client.close();
      ends.server.close();
      shared.reset();
      _exit(waited.code == error::wrong_state ? 0 : 1);
    } else {
      int status = -1;
      BOOST_TEST(waitpid(child, &status, 0) == child);
      BOOST_TEST(status == 0);
    }
    BOOST_TEST(carries_both_ways(*shared, ends.client, ends.server));
    BOOST_TEST(waited.calls == 0);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmasio::test
