// Both ends on the simulated fabric, for callgrind to count what the library and Asio execute.
//
//   bench_own_cost callback|coroutine COUNT
//
// It makes COUNT sends of 64 bytes and COUNT receives, `depth` of each at a time. Lending each
// receive buffer again is part of the count.
#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <cstdlib>
#include <iostream>
#include <rdmasio/rdmasio.hpp>
#include <string>

#include "harness/workload.hpp"

namespace rdmasio::bench {
namespace {

namespace asio = boost::asio;

constexpr std::size_t depth = 64;

class pipeline {
 public:
  explicit pipeline(std::size_t count) : to_send_(count), to_receive_(count) {
    configure(io_.get_executor(), {.waiting = wait_mode::event});
    acceptor listener(io_, make_endpoint("192.0.2.1:7471"));
    listener.async_next_request([this](error_code /*ec*/, connection_request request) {
      receiver_ = connection(std::move(request));
      const memory_region memory = receiver_.domain().allocate(2 * depth * message_size);
      for (std::size_t offset = 0; offset < memory.size(); offset += message_size) {
        receiver_.post_receive(memory.slice(offset, message_size));
      }
      receiver_.async_accept(asio::detached);
    });
    sender_.async_connect(listener.local_endpoint(), asio::detached);
    io_.run();
    io_.restart();
  }

  /// Returns the bytes that arrived.
  std::size_t run(bool with_coroutines) {
    for (std::size_t i = 0; i < depth; ++i) {
      if (with_coroutines) {
        asio::co_spawn(io_, keep_sending(), asio::detached);
        asio::co_spawn(io_, keep_receiving(), asio::detached);
      } else {
        send_next();
        receive_next();
      }
    }
    io_.run();
    return arrived_;
  }

 private:
  static bool take_one(std::size_t& left) {
    if (left == 0) return false;
    --left;
    return true;
  }

  void consume(received&& message) {
    arrived_ += message.size();
    receiver_.post_receive(std::move(message).slice());
  }

  void send_next() {
    if (take_one(to_send_)) {
      sender_.async_send(asio::buffer(message_), [this](error_code ec, std::size_t /*sent*/) {
        if (!ec) {
          send_next();
        }
      });
    }
  }

  void receive_next() {
    if (take_one(to_receive_)) {
      receiver_.async_receive([this](error_code ec, received message) {
        if (!ec) {
          consume(std::move(message));
          receive_next();
        }
      });
    }
  }

  asio::awaitable<void> keep_sending() {
    while (take_one(to_send_)) {
      co_await sender_.async_send(asio::buffer(message_));
    }
  }

  asio::awaitable<void> keep_receiving() {
    while (take_one(to_receive_)) {
      consume(co_await receiver_.async_receive());
    }
  }

  asio::io_context io_{1};
  connection sender_{io_};
  connection receiver_{io_};
  std::array<std::byte, message_size> message_{};
  std::size_t to_send_;
  std::size_t to_receive_;
  std::size_t arrived_ = 0;
};

void run(std::span<char* const> arguments) {
  const std::string style = arguments.size() == 3 ? arguments[1] : "";
  if (style != "callback" && style != "coroutine") {
    throw std::invalid_argument("usage: bench_own_cost callback|coroutine COUNT");
  }
  const std::size_t count = std::stoul(arguments[2]);
  if (pipeline(count).run(style == "coroutine") != count * message_size) {
    throw std::runtime_error("not every message arrived");
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  try {
    rdmasio::bench::run(std::span(argv, static_cast<std::size_t>(argc)));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "bench_own_cost: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
