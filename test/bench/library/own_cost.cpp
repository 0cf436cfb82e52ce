// Both ends on the simulated fabric, for callgrind to count what the library and Asio execute.
//
//   bench_own_cost connection|stream|channel callback|coroutine event|busy COUNT
//
// It makes COUNT sends of 64 bytes and COUNT receives, `depth` of each at a time, and prints the
// sender's posts and completions. Posting each receive again is part of the count.
#include <array>
#include <boost/asio/detached.hpp>
#include <iostream>
#include <rdmasio/rdmasio.hpp>
#include <string>

#include "harness/command_line.hpp"
#include "library/running.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;
using bytes = std::array<std::byte, message_size>;

constexpr std::size_t depth = 64;

void prepare(connection& receiver) {
  const memory_region memory = receiver.domain().allocate(2 * depth * message_size);
  for (std::size_t offset = 0; offset < memory.size(); offset += message_size) {
    receiver.post_receive(memory.slice(offset, message_size));
  }
}
void prepare(connected_socket& /*receiver*/) {}

auto async_put(stream& to, const bytes& from, auto&& token) {
  return to.async_write_some(asio::buffer(from), std::forward<decltype(token)>(token));
}
auto async_put(auto& to, const bytes& from, auto&& token) {
  return to.async_send(asio::buffer(from), std::forward<decltype(token)>(token));
}
auto async_get(stream& from, bytes& to, auto&& token) {
  return from.async_read_some(asio::buffer(to), std::forward<decltype(token)>(token));
}
auto async_get(auto& from, bytes& /*to*/, auto&& token) {
  return from.async_receive(std::forward<decltype(token)>(token));
}

std::size_t consume(connection& receiver, received&& next) {
  const std::size_t size = next.size();
  receiver.post_receive(std::move(next).slice());
  return size;
}
std::size_t consume(stream& /*receiver*/, std::size_t size) { return size; }
std::size_t consume(channel& /*receiver*/, const message& next) { return next.size(); }

template <class Link>
class pipeline {
 public:
  pipeline(wait_mode waiting, std::size_t count) : to_send_(count), to_receive_(count) {
    // Spinning while it waits for the helpers would make each count of the set-up differ. Under
    // callgrind an iteration is so slow that the background thread would take over.
    configure(io_, {.waiting = wait_mode::event, .background_progress = false});
    acceptor listener(io_, make_endpoint("192.0.2.1:7471"));
    listener.async_next_request([this](error_code /*ec*/, connection_request request) {
      receiver_ = Link(std::move(request));
      prepare(receiver_);
      receiver_.async_accept(asio::detached);
    });
    sender_.async_connect(listener.local_endpoint(), asio::detached);
    io_.run();
    io_.restart();
    configure(io_, {.waiting = waiting, .background_progress = false});
  }

  void run(bool with_coroutines) {
    const std::size_t expected = to_send_ * message_size;
    for (std::size_t i = 0; i < depth; ++i) {
      if (with_coroutines) {
        asio::co_spawn(io_, keep_sending(), rethrow);
        asio::co_spawn(io_, keep_receiving(), rethrow);
      } else {
        send_next();
        receive_next();
      }
    }
    io_.run();
    if (arrived_ != expected) {
      throw std::runtime_error("not every message arrived");
    }
    std::cout << sender_.counters().send_posts << ' ' << sender_.counters().send_completions
              << '\n';
  }

 private:
  static bool take_one(std::size_t& left) {
    if (left == 0) return false;
    --left;
    return true;
  }

  void send_next() {
    if (take_one(to_send_)) {
      async_put(sender_, source_, [this](error_code ec, std::size_t /*sent*/) {
        if (!ec) {
          send_next();
        }
      });
    }
  }

  void receive_next() {
    if (take_one(to_receive_)) {
      async_get(receiver_, destination_, [this](error_code ec, auto next) {
        if (!ec) {
          arrived_ += consume(receiver_, std::move(next));
          receive_next();
        }
      });
    }
  }

  asio::awaitable<void> keep_sending() {
    while (take_one(to_send_)) {
      co_await async_put(sender_, source_, asio::deferred);
    }
  }

  asio::awaitable<void> keep_receiving() {
    while (take_one(to_receive_)) {
      const std::size_t size =
          consume(receiver_, co_await async_get(receiver_, destination_, asio::deferred));
      arrived_ += size;
    }
  }

  asio::io_context io_{1};
  Link sender_{io_};
  Link receiver_{io_};
  bytes source_{};
  bytes destination_{};
  std::size_t to_send_;
  std::size_t to_receive_;
  std::size_t arrived_ = 0;
};

void run(std::span<char* const> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (words.size() != 4) {
    throw std::invalid_argument(
        "arguments: connection|stream|channel callback|coroutine event|busy COUNT");
  }
  const bool with_coroutines = words[1] == "coroutine";
  const wait_mode waiting = words[2] == "busy" ? wait_mode::busy : wait_mode::event;
  const std::size_t count = std::stoul(words[3]);
  if (words[0] == "connection") {
    pipeline<connection>(waiting, count).run(with_coroutines);
  } else if (words[0] == "stream") {
    pipeline<stream>(waiting, count).run(with_coroutines);
  } else {
    pipeline<channel>(waiting, count).run(with_coroutines);
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
