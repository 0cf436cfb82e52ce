// Many connections on one thread.
//
//   bench_crowd connection|channel server|client ADDRESS PORT COUNT
//
// `connection` sets up COUNT side by side, and tears them down. `channel` times a ping-pong on one
// channel, connects the rest, checks an echo on each, and times the ping-pong again; it also
// reports what the idle channels cost in anonymous memory and in descriptors.
#include <boost/asio/as_tuple.hpp>
#include <deque>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <rdmasio/rdmasio.hpp>
#include <thread>

#include "harness/harness.hpp"
#include "library/running.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using task = asio::awaitable<void>;

constexpr std::size_t round_trips = 500;
constexpr std::chrono::milliseconds longest_delayed_acknowledgement{200};

// cmtime's sizes.
constexpr connection_options smallest{.queues = {.send_depth = 1, .receive_depth = 1}};

// On iWARP each channel adds three buffers to the queue.
const channel_options sharing{.shared_receives =
                                  shared_receive_queue{.buffer_size = 256, .depth = 16'000}};

struct footprint {
  static footprint now() {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "RssAnon:") {
    }
    footprint result;
    status >> result.kibibytes;
    result.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    return result;
  }

  void print_growth() const {
    const footprint later = now();
    std::cout << " bytes=" << 1024 * (later.kibibytes - kibibytes)
              << " descriptors=" << later.descriptors - descriptors << '\n';
  }

  std::int64_t kibibytes = 0;
  std::int64_t descriptors = 0;
};

/// Runs `step` for each number below `count`, `width` at a time, and returns the time taken.
std::int64_t for_each(asio::io_context& io, std::size_t count, std::size_t width,
                      const std::function<task(std::size_t)>& step) {
  std::size_t next = 0;
  const auto worker = [&]() -> task {
    while (next < count) {
      co_await step(next++);
    }
  };
  const meter running;
  for (std::size_t i = 0; i < width; ++i) {
    asio::co_spawn(io, worker(), rethrow);
  }
  io.restart();
  io.run();
  return running.stop().elapsed.count();
}

void run_connections(asio::io_context& io, role side, const endpoint& where, std::size_t count) {
  if (side == role::server) {
    acceptor listener(io, where, {.max_pending = count});
    announce_listening();
    for_each(io, count, count, [&](std::size_t) -> task {
      connection link(co_await listener.async_next_request(), smallest);
      co_await link.async_accept();
      co_await link.async_wait_disconnect();
    });
    std::cout << "result role=server\n";
    return;
  }
  devices();  // cmtime, too, loads the providers before it starts its clock.
  std::deque<connection> all;
  const std::int64_t connecting = for_each(io, count, count, [&](std::size_t) -> task {
    co_await all.emplace_back(io, smallest).async_connect(where);
  });
  const std::int64_t ending = for_each(io, count, count, [&](std::size_t number) -> task {
    co_await all[number].async_disconnect();
    all[number].close();
  });
  std::cout << "result role=client operations=" << count << " nanoseconds=" << connecting + ending
            << " connecting=" << connecting << '\n';
}

task echo_all(channel link, std::function<void()> on_empty_message) {
  for (;;) {
    const auto [ec, next] = co_await link.async_receive(asio::as_tuple(asio::deferred));
    if (ec) {
      co_return;
    }
    if (next.size() == 0) {
      on_empty_message();
    }
    co_await link.async_send(next.data());
  }
}

/// An empty message says that the first channel is warm, and the next one that all are idle.
void serve_channels(asio::io_context& io, const endpoint& where, std::size_t count) {
  channel::acceptor listener(io, where, sharing);
  announce_listening();
  std::optional<footprint> alone;
  const auto measure = [&] {
    if (!alone) {
      alone = footprint::now();
      return;
    }
    std::cout << "result role=server";
    alone->print_growth();
  };
  for_each(io, count, 1, [&](std::size_t) -> task {
    channel link = co_await listener.async_accept();
    asio::co_spawn(io, echo_all(std::move(link), measure), rethrow);
  });
}

task expect_echo(channel& link, std::size_t number) {
  std::array<std::byte, message_size> bytes{};
  stamp_message(bytes, number);
  co_await link.async_send(asio::buffer(bytes));
  const message echoed = co_await link.async_receive();
  check_message({static_cast<const std::byte*>(echoed.data().data()), echoed.size()}, number);
}

void use_channels(asio::io_context& io, const endpoint& where, std::size_t count) {
  constexpr std::size_t width = 32;
  std::deque<channel> all;
  const auto connect = [&](std::size_t) -> task {
    co_await all.emplace_back(io, sharing).async_connect(where);
  };
  const auto ping = [&](std::size_t number) { return expect_echo(all.front(), number); };
  const auto tell_server = [&](std::size_t) -> task {
    co_await all.front().async_send(asio::const_buffer());
    co_await all.front().async_receive();
  };
  for_each(io, 1, 1, connect);
  const auto time_pings = [&] {
    // On iWARP, TCP still owes a delayed acknowledgement for each channel's last message.
    std::this_thread::sleep_for(longest_delayed_acknowledgement);
    for_each(io, round_trips, 1, ping);
    return for_each(io, round_trips, 1, ping);
  };
  const std::int64_t alone = time_pings();
  for_each(io, 1, 1, tell_server);
  const footprint before = footprint::now();

  const std::int64_t connecting = for_each(io, count - 1, width, connect);
  for_each(io, count, width, [&](std::size_t number) { return expect_echo(all[number], number); });
  const std::int64_t among_all = time_pings();
  std::cout << "result role=client operations=" << count << " nanoseconds=" << connecting
            << " connecting=" << connecting << " alone=" << alone << " among_all=" << among_all;
  before.print_growth();
  for_each(io, 1, 1, tell_server);
}

void run(std::span<char* const> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (words.size() != 5) {
    throw std::invalid_argument("arguments: connection|channel server|client ADDRESS PORT COUNT");
  }
  const role side = words[1] == "server" ? role::server : role::client;
  const endpoint where = make_endpoint(words[2] + ":" + words[3]);
  const std::size_t count = std::stoul(words[4]);
  asio::io_context io(1);
  configure(io.get_executor(), {.waiting = wait_mode::event});
  if (words[0] == "connection") {
    run_connections(io, side, where, count);
  } else if (side == role::server) {
    serve_channels(io, where, count);
  } else {
    use_channels(io, where, count);
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
