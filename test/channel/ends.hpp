// Both ends of a channel, and one end with a peer that the test drives frame by frame.
#pragma once

#include <optional>
#include <span>

#include "channel/frames.hpp"
#include "support/duet.hpp"

namespace rdmasio::test {

inline constexpr std::size_t mebibyte = 1 << 20;
inline const channel_options sharing{.shared_receives = shared_receive_queue()};

/// Its peer may send 64 KiB that the application has not received, and never more.
inline const channel_options fixed{.max_buffer_size = 0};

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

/// Passes the server's grant to the client as a user does: in a message.
remote_buffer hand_over(asio::io_context& io, channel_ends& ends, const memory_window& window);

/// Gives what is due on other channels the time of two round trips.
void settle(asio::io_context& io, channel_ends& bystanders);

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

  /// Returns what the peer's device made of it.
  error_code read(const remote_buffer& source);

  void offer(std::uint32_t size, const remote_buffer& where = {});

  /// Returns when the peer has taken all that was sent before.
  void ping();

  detail::channel_protocol& protocol() { return *protocol_; }

 private:
  asio::io_context& io_;
  connection link_;
  std::unique_ptr<detail::channel_protocol> protocol_;
};

}  // namespace rdmasio::test
