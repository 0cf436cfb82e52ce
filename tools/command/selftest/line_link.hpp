// The control protocol's framing, between a worker and its supervisor and between two supervisors.
#pragma once

#include <boost/asio/generic/stream_protocol.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "tasks.hpp"

namespace rdmasio::command::selftest {

/// A keyword, and the rest of the line.
struct line {
  std::string keyword;
  std::string text;
};

/// The bytes of one line. All but printable ASCII is escaped, and a long text is cut short.
std::string format_line(std::string_view keyword, std::string_view text);

/// Lines of printable ASCII over a TCP or Unix socket.
class line_link {
 public:
  using socket_type = boost::asio::generic::stream_protocol::socket;

  explicit line_link(socket_type socket) : socket_(std::move(socket)) {}

  /// Nothing once the other end has closed, or has sent a line that is too long.
  asio::awaitable<std::optional<line>> read();

  /// A failure is ignored, since the next `read` shows it.
  task write(std::string keyword, std::string text);

  /// The other end reads what was written, and then nothing.
  void finish_writing();

 private:
  socket_type socket_;
  std::string unread_;
};

/// Two connected Unix sockets.
std::pair<line_link::socket_type, line_link::socket_type> socket_pair(
    const asio::any_io_executor& executor);

}  // namespace rdmasio::command::selftest
