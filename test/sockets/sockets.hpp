// One way to drive a `stream` and a `channel`, for the tests of what they share.
#pragma once

#include <boost/mpl/list.hpp>

#include "simulated/scenes.hpp"

namespace rdmasio::test {

using socket_types = boost::mpl::list<stream, channel>;

/// The most that is given or taken at once, which a channel sends eagerly.
inline constexpr std::size_t piece_size = 4096;

template <class Token = default_token>
auto async_give(stream& to, asio::const_buffer bytes, Token&& token = {}) {
  return to.async_write_some(bytes, std::forward<Token>(token));
}
template <class Token = default_token>
auto async_give(channel& to, asio::const_buffer bytes, Token&& token = {}) {
  return to.async_send(bytes, std::forward<Token>(token));
}
template <class Token = default_token>
auto async_take(stream& from, asio::mutable_buffer bytes, Token&& token = {}) {
  return from.async_read_some(bytes, std::forward<Token>(token));
}
template <class Token = default_token>
auto async_take(channel& from, asio::mutable_buffer bytes, Token&& token = {}) {
  return from.async_receive(bytes, std::forward<Token>(token));
}

/// Like `wait_for`, with the operation's value.
template <class Value, class Operation>
std::pair<error_code, Value> values_of(asio::io_context& io, Operation operation) {
  std::optional<std::pair<error_code, Value>> result;
  std::move(operation)([&](error_code ec, Value value) { result.emplace(ec, std::move(value)); });
  run_until(io, [&] { return result.has_value(); });
  return std::move(result).value();  // NOLINT(bugprone-unchecked-optional-access)
}

template <class Socket>
error_code give_all(asio::io_context& io, Socket& to, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto [ec, size] =
        values_of<std::size_t>(io, async_give(to, asio::buffer(bytes, piece_size)));
    if (ec) {
      return ec;
    }
    bytes.remove_prefix(size);
  }
  return {};
}

struct inflow {
  std::string bytes;
  error_code ending;
};

/// Takes until there are `least` bytes, or an error.
template <class Socket>
inflow take_all(asio::io_context& io, Socket& from, std::size_t least = SIZE_MAX) {
  inflow taken;
  std::array<char, piece_size> piece{};
  while (!taken.ending && taken.bytes.size() < least) {
    const auto [ec, size] = values_of<std::size_t>(io, async_take(from, asio::buffer(piece)));
    taken.bytes.append(piece.data(), size);
    taken.ending = ec;
  }
  return taken;
}

/// Whether `bytes` come, and then `ending`.
template <class Socket>
boost::test_tools::predicate_result yields(asio::io_context& io, Socket& from,
                                           std::string_view bytes, const error_code& ending) {
  const inflow taken = take_all(io, from);
  boost::test_tools::predicate_result result(taken.bytes == bytes && taken.ending == ending);
  result.message() << taken.bytes.size() << " bytes for " << bytes.size() << ", then \""
                   << taken.ending.message() << "\": " << from.diagnostics();
  return result;
}

template <class Socket>
bool carries_both_ways(asio::io_context& io, Socket& one, Socket& other) {
  return !give_all(io, one, "there") && take_all(io, other, 5).bytes == "there" &&
         !give_all(io, other, "back") && take_all(io, one, 4).bytes == "back";
}

/// Options for a receiver that `clog` can fill. A channel would otherwise take up to 8 MiB.
template <class Socket>
Socket::options_type cloggable(const socket_timeouts& timeouts = {}) {
  typename Socket::options_type options{.timeouts = timeouts};
  if constexpr (std::is_same_v<Socket, channel>) {
    options.max_buffer_size = 0;
  }
  return options;
}

/// Gives to a peer that takes nothing until no more goes, and returns what went.
template <class Socket>
std::string clog(asio::io_context& io, Socket& to) {
  const std::string supply = pattern(1 << 19);
  std::size_t given = 0;
  for (int stalls = 0; stalls < 2;) {
    const counters before = to.counters();
    const auto [ec, size] = values_of<std::size_t>(
        io, async_give(to, asio::buffer(asio::buffer(supply) + given, piece_size), timeout(20ms)));
    BOOST_REQUIRE(ec ? ec == asio::error::timed_out : size != 0);
    given += size;
    stalls = ec && to.counters() == before ? stalls + 1 : 0;
  }
  return supply.substr(0, given);
}

/// Connects `client`, which runs on `io`, to a new `server`, which runs on `server_io`.
template <class Socket>
void join(asio::io_context& io, Socket& client, asio::io_context& server_io, Socket& server,
          const typename Socket::options_type& options = {},
          const endpoint& where = site::here().local) {
  typename Socket::acceptor listener(io, where);
  outcome connected;
  outcome accepted;
  client.async_connect(listener.local_endpoint(), connected.handler());
  server = Socket(server.get_executor(), next_request(io, listener), options);
  server.async_accept(accepted.handler());
  const auto work = asio::make_work_guard(server_io);
  server_io.restart();
  run_until(io, [&] {
    server_io.poll();
    return connected.calls != 0 && accepted.calls != 0;
  });
  BOOST_REQUIRE(is(connected.code, {}));
  BOOST_REQUIRE(is(accepted.code, {}));
}

/// Two connected ends with the same options. No context is running.
template <class Socket>
struct joined {
  using options_type = typename Socket::options_type;

  explicit joined(asio::io_context& io, const options_type& options = {},
                  const endpoint& where = site::here().local)
      : joined(io, io, options, where) {}
  joined(asio::io_context& io, asio::io_context& server_io, const options_type& options = {},
         const endpoint& where = site::here().local)
      : client(io, options), server(server_io) {
    join(io, client, server_io, server, options, where);
  }

  Socket client;
  Socket server;
};

/// erdma does not tell that from a rejection without data.
inline error_code code_for_no_listener() {
  return site::here().local == at(erdma.address) ? error_code(error::rejected)
                                                 : asio::error::connection_refused;
}

inline void run_dry(asio::io_context& io) {
  io.restart();
  io.run();
}

/// Checks that each operation ended once, with `expected`.
inline void expect_each(asio::io_context& io, std::span<const outcome> results,
                        const error_code& expected) {
  for (const outcome& each : results) {
    BOOST_TEST(is(result_of(io, each), expected));
  }
}

}  // namespace rdmasio::test
