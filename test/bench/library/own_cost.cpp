// Both ends on the simulated fabric, for callgrind to count what the library and Asio execute.
//
//   bench_own_cost connection|stream|channel|rpc callback|coroutine|ping-pong event|busy COUNT
//
// It makes COUNT sends of 64 bytes and COUNT receives, and prints the senders' posts and
// completions. Posting each receive again is part of the count. With `callback` or `coroutine`,
// `depth` of each are pending at a time. With `ping-pong`, two coroutines answer each other, so
// that every message is alone. With `rpc` the messages are the requests and the replies of
// COUNT / 2 calls.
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

/// Two connected ends on one context.
template <class Link>
struct linked_pair {
  explicit linked_pair(wait_mode waiting) {
    // Spinning while it waits for the helpers would make each count of the set-up differ. Under
    // callgrind an iteration is so slow that the background thread would take over.
    configure(io, {.waiting = wait_mode::event, .background_progress = false});
    acceptor listener(io, make_endpoint("192.0.2.1:7471"));
    listener.async_next_request([this](error_code /*ec*/, connection_request request) {
      server = Link(std::move(request));
      prepare(server);
      server.async_accept(asio::detached);
    });
    client.async_connect(listener.local_endpoint(), asio::detached);
    io.run();
    io.restart();
    configure(io, {.waiting = waiting, .background_progress = false});
  }

  asio::io_context io{1};
  Link client{io};
  Link server{io};
};

void require_all(std::size_t arrived_bytes, std::size_t messages) {
  if (arrived_bytes != messages * message_size) {
    throw std::runtime_error("not every message arrived");
  }
}

void print(const counters& senders) {
  std::cout << senders.send_posts << ' ' << senders.send_completions << '\n';
}

template <class Link>
class pipeline {
 public:
  pipeline(wait_mode waiting, std::size_t count)
      : ends_(waiting), to_send_(count), to_receive_(count) {}

  void run(bool with_coroutines) {
    const std::size_t count = to_send_;
    for (std::size_t i = 0; i < depth; ++i) {
      if (with_coroutines) {
        asio::co_spawn(ends_.io, keep_sending(), rethrow);
        asio::co_spawn(ends_.io, keep_receiving(), rethrow);
      } else {
        send_next();
        receive_next();
      }
    }
    ends_.io.run();
    require_all(arrived_, count);
    print(ends_.client.counters());
  }

 private:
  static bool take_one(std::size_t& left) {
    if (left == 0) return false;
    --left;
    return true;
  }

  void send_next() {
    if (take_one(to_send_)) {
      async_put(ends_.client, source_, [this](error_code ec, std::size_t /*sent*/) {
        if (!ec) {
          send_next();
        }
      });
    }
  }

  void receive_next() {
    if (take_one(to_receive_)) {
      async_get(ends_.server, destination_, [this](error_code ec, auto next) {
        if (!ec) {
          arrived_ += consume(ends_.server, std::move(next));
          receive_next();
        }
      });
    }
  }

  asio::awaitable<void> keep_sending() {
    while (take_one(to_send_)) {
      co_await async_put(ends_.client, source_, asio::deferred);
    }
  }

  asio::awaitable<void> keep_receiving() {
    while (take_one(to_receive_)) {
      const std::size_t size =
          consume(ends_.server, co_await async_get(ends_.server, destination_, asio::deferred));
      arrived_ += size;
    }
  }

  linked_pair<Link> ends_;
  bytes source_{};
  bytes destination_{};
  std::size_t to_send_;
  std::size_t to_receive_;
  std::size_t arrived_ = 0;
};

template <class Link>
class ping_pong {
 public:
  ping_pong(wait_mode waiting, std::size_t count) : ends_(waiting), round_trips_(count / 2) {
    prepare(ends_.client);
  }

  void run() {
    asio::co_spawn(ends_.io, answer(ends_.server), rethrow);
    asio::co_spawn(ends_.io, ask(ends_.client), rethrow);
    ends_.io.run();
    require_all(arrived_, 2 * round_trips_);
    counters both = ends_.client.counters();
    both += ends_.server.counters();
    print(both);
  }

 private:
  asio::awaitable<void> ask(Link& link) {
    bytes data{};
    for (std::size_t left = round_trips_; left != 0; --left) {
      co_await async_put(link, data, asio::deferred);
      const std::size_t size = consume(link, co_await async_get(link, data, asio::deferred));
      arrived_ += size;
    }
  }

  asio::awaitable<void> answer(Link& link) {
    bytes data{};
    for (std::size_t left = round_trips_; left != 0; --left) {
      const std::size_t size = consume(link, co_await async_get(link, data, asio::deferred));
      arrived_ += size;
      co_await async_put(link, data, asio::deferred);
    }
  }

  linked_pair<Link> ends_;
  std::size_t round_trips_;
  std::size_t arrived_ = 0;
};

template <class Link>
void exchange(const std::string& style, wait_mode waiting, std::size_t count) {
  if (style == "ping-pong") {
    ping_pong<Link>(waiting, count).run();
  } else {
    pipeline<Link>(waiting, count).run(style == "coroutine");
  }
}

asio::awaitable<void> keep_calling(rpc::client& client, std::size_t& left, std::size_t& arrived) {
  const bytes request{};
  while (left != 0) {
    --left;
    const message reply = co_await client.async_call("echo", asio::buffer(request));
    arrived += reply.size();
  }
}

void make_calls(std::size_t at_once, wait_mode waiting, std::size_t count) {
  asio::io_context io{1};
  configure(io, {.waiting = wait_mode::event, .background_progress = false});
  rpc::service methods;
  methods.on("echo", [](rpc::call& call) -> asio::awaitable<void> {
    co_await call.async_reply(call.request());
  });
  rpc::server server(io, "rdma://192.0.2.1:7471", methods);
  rpc::client client(io, server.local_addresses());
  std::size_t left = count;
  std::size_t arrived = 0;
  std::size_t callers = at_once;
  client.async_connect([&](error_code /*shows in the calls*/) {
    configure(io, {.waiting = waiting, .background_progress = false});
    for (std::size_t i = 0; i < at_once; ++i) {
      asio::co_spawn(io, keep_calling(client, left, arrived),
                     [&](const std::exception_ptr& thrown) {
                       rethrow(thrown);
                       if (--callers == 0) {
                         io.stop();
                       }
                     });
    }
  });
  io.run();
  require_all(arrived, count);
  print(counters_of(io).traffic);
}

void run(std::span<char* const> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (words.size() != 4) {
    throw std::invalid_argument(
        "arguments: connection|stream|channel|rpc callback|coroutine|ping-pong event|busy COUNT");
  }
  const wait_mode waiting = words[2] == "busy" ? wait_mode::busy : wait_mode::event;
  const std::size_t count = std::stoul(words[3]);
  if (words[0] == "connection") {
    exchange<connection>(words[1], waiting, count);
  } else if (words[0] == "stream") {
    exchange<stream>(words[1], waiting, count);
  } else if (words[0] == "rpc") {
    make_calls(words[1] == "ping-pong" ? 1 : depth, waiting, count / 2);
  } else {
    exchange<channel>(words[1], waiting, count);
  }
}

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  return rdmasio::bench::guarded_main(argc, argv, rdmasio::bench::run);
}
