// Both ends of a channel, and one end with a peer that the test drives frame by frame.
#pragma once

#include <optional>
#include <span>

#include "channel/channel_protocol.hpp"
#include "support/duet.hpp"

namespace rdmasio::test {

inline constexpr std::size_t mebibyte = 1 << 20;
inline const channel_options sharing{.shared_receives = shared_receive_queue()};

/// Connects `client` to a new `server` with `options`.
task join(channel& client, channel& server, channel_options options);

/// Two connected ends on one context, which is not running.
struct channel_ends {
  explicit channel_ends(asio::io_context& io, const channel_options& for_client = {},
                        const channel_options& for_server = {});

  channel client;
  channel server;
};

struct with_channel : with_context, channel_ends {
  with_channel() : channel_ends(io) {}
};

/// As `connected_duet`. Both ends close in order when their parts have returned.
using channel_part = std::function<task(channel& self, cue& other)>;
void channel_duet(asio::io_context& io, const channel_part& server, const channel_part& client,
                  const channel_options& options = {});

/// The next message, or the error in words.
std::string next_text(asio::io_context& io, channel& from);

/// Returns once a message has gone each way, so that all that was due before has happened.
void round_trip(asio::io_context& io, channel& one, channel& other);

error_code result_of(asio::io_context& io, std::span<const outcome> pending);

/// A plain `connection` that has shaken hands with a `channel` server.
class raw_peer {
 public:
  struct frame {
    detail::frame_header header{};
    std::string body;
  };

  raw_peer(asio::io_context& io, channel& server, const channel_options& options = {});

  void send(const detail::control_frame& control) { send(asio::buffer(&control, control.size())); }
  void send(asio::const_buffer bytes);

  /// Skips frames of other kinds.
  frame await(detail::frame_kind kind);

  /// Writes through `window`, and returns what the peer's device made of it.
  error_code write(std::string_view bytes, const remote_buffer& window);

  detail::channel_protocol& protocol() { return *protocol_; }

 private:
  asio::io_context& io_;
  connection link_;
  std::unique_ptr<detail::channel_protocol> protocol_;
};

}  // namespace rdmasio::test
