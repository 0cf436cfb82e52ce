// Pending operations on the simulated fabric, for callgrind to count what ending them costs.
//
//   bench_cancellation OPERATION expire|cancel COUNT
//
// It starts COUNT operations that have to wait. They then all reach their `timeout`, or are
// cancelled one by one in a shuffled order.
#include <algorithm>
#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/detached.hpp>
#include <deque>
#include <numeric>
#include <random>
#include <rdmasio/rdmasio.hpp>
#include <string>

#include "harness/command_line.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

/// Two connected ends. The server neither sends nor receives.
template <class Link>
struct idle_pair {
  idle_pair() {
    configure(io, {.waiting = wait_mode::event, .background_progress = false});
    acceptor listener(io, make_endpoint("192.0.2.1:7471"));
    listener.async_next_request([this](error_code /*ec*/, connection_request request) {
      server = Link(std::move(request));
      server.async_accept(asio::detached);
    });
    client.async_connect(listener.local_endpoint(), asio::detached);
    io.run();
    io.restart();
  }
  idle_pair(const idle_pair&) = delete;
  idle_pair& operator=(const idle_pair&) = delete;
  ~idle_pair() = default;

  asio::io_context io{1};
  Link client{io};
  Link server{io};
};

/// `start(link, token)` starts one operation.
template <class Link, class Start>
void end_pending(bool by_timeout, std::size_t count, Start start) {
  idle_pair<Link> ends;
  // The first few hundred sends find room, and so do not wait.
  constexpr std::size_t room = 1000;
  for (std::size_t i = 0; i < room; ++i) {
    start(ends.client, asio::detached);
  }
  const error_code expected = by_timeout ? asio::error::timed_out : asio::error::operation_aborted;
  std::size_t ended = 0;
  const auto handler = [&](error_code code, auto&& /*result*/) {
    if (code != expected) {
      throw std::runtime_error("an operation ended with: " + code.message());
    }
    ++ended;
  };
  std::deque<asio::cancellation_signal> signals(by_timeout ? 0 : count);
  for (std::size_t i = 0; i < count; ++i) {
    if (by_timeout) {
      start(ends.client, timeout(1ms, handler));
    } else {
      start(ends.client, asio::bind_cancellation_slot(signals[i].slot(), handler));
    }
  }
  std::vector<std::size_t> order(signals.size());
  std::iota(order.begin(), order.end(), 0);
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): runs must repeat.
  std::ranges::shuffle(order, std::minstd_rand());
  for (const std::size_t each : order) {
    signals[each].emit(asio::cancellation_type::total);
  }
  while (ended < count) {  // NOLINT(bugprone-infinite-loop): the handlers count.
    ends.io.run_one();
  }
}

void run(std::span<char* const> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (words.size() != 3) {
    throw std::invalid_argument("arguments: OPERATION expire|cancel COUNT");
  }
  const bool by_timeout = words[1] == "expire";
  const std::size_t count = std::stoul(words[2]);
  std::array<std::byte, 256> bytes{};
  const auto send = [&](auto& link, auto token) { link.async_send(asio::buffer(bytes), token); };
  const auto receive = [](auto& link, auto token) { link.async_receive(token); };
  if (words[0] == "connection-send") {
    end_pending<connection>(by_timeout, count, send);
  } else if (words[0] == "connection-receive") {
    end_pending<connection>(by_timeout, count, receive);
  } else if (words[0] == "channel-send") {
    end_pending<channel>(by_timeout, count, send);
  } else if (words[0] == "channel-receive") {
    end_pending<channel>(by_timeout, count, receive);
  } else if (words[0] == "stream-write") {
    end_pending<stream>(by_timeout, count, [&](stream& link, auto token) {
      link.async_write_some(asio::buffer(bytes), token);
    });
  } else if (words[0] == "stream-read") {
    end_pending<stream>(by_timeout, count, [&](stream& link, auto token) {
      link.async_read_some(asio::buffer(bytes), token);
    });
  } else {
    throw std::invalid_argument("there is no operation " + words[0]);
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
