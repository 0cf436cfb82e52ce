// Tests in two parts, a server's and a client's. Within one guest, and on the simulated fabric,
// both run on one context. Between two guests each runs one, so they share nothing but a `cue`.
#pragma once

#include <type_traits>

#include "support/link.hpp"

namespace rdmasio::test {

/// A socket between the two parts, beside the connection under test.
class cue {
 public:
  explicit cue(asio::generic::stream_protocol::socket socket) : socket_(std::move(socket)) {}

  /// Returns when the other part has got as far.
  task meet();

  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  asio::awaitable<Value> exchange(Value ours) {
    Value theirs{};
    co_await swap_bytes(asio::buffer(&ours, sizeof ours), asio::buffer(&theirs, sizeof theirs));
    co_return theirs;
  }

 private:
  task swap_bytes(asio::const_buffer ours, asio::mutable_buffer theirs);

  asio::generic::stream_protocol::socket socket_;
};

/// To the other guest of a pair, over the link that has these addresses: the same at every call.
cue cue_to_other_guest(asio::io_context& io, const endpoint& local, const endpoint& peer);

/// The server listens at `where`, and the client connects to it.
using server_part = std::function<task(acceptor& listener, cue& other)>;
using client_part = std::function<task(endpoint where, cue& other)>;
void duet(asio::io_context& io, const server_part& server, const client_part& client,
          const acceptor_options& options = {});

/// One end of an established connection.
struct end {
  static constexpr std::size_t memory_size = 1 << 20;

  task meet() const { return other.meet(); }

  connection link;
  memory_region memory;  ///< Open to the peer.
  remote_buffer theirs;  ///< The peer's `memory`.
  cue& other;
};

/// Both ends stay until both parts have returned. On iWARP the client must send first.
using connected_part = std::function<task(end& self)>;
void connected_duet(asio::io_context& io, const connected_part& server,
                    const connected_part& client, const link_options& options = {});

}  // namespace rdmasio::test
