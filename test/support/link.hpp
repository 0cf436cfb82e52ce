// Both ends of a connection in one process.
#pragma once

#include "support/site.hpp"

namespace rdmasio::test {

inline constexpr std::size_t slot_size = 4096;

/// Posts `count` receives of `slot_size`.
void post_receives(connection& to, std::size_t count);

/// Everything that the device lets a peer do.
remote_access full_access(const connection& over);

template <class Acceptor>
connection_request next_request(asio::io_context& io, Acceptor& listener) {
  connection_request request;
  listener.async_next_request([&](error_code code, connection_request next) {
    BOOST_REQUIRE(is(code, {}));
    request = std::move(next);
  });
  run_until(io, [&] { return static_cast<bool>(request); });
  return request;
}

struct link_options {
  connection_options client{};
  connection_options server{};
  std::size_t receives = 8;  ///< By each end.
  std::optional<endpoint> address{};
};

/// Resolves, posts receives, connects and accepts. It runs on the context of `server`.
task join(connection& client, connection& server, link_options options = {});

/// Two connected ends on one context, which is not running.
struct link {
  explicit link(asio::io_context& io, const link_options& options = {});

  connection client;
  connection server;
};

/// A fixture with a `link` made with the default options.
struct linked : with_context, link {
  linked() : link(io) {}
};

}  // namespace rdmasio::test
