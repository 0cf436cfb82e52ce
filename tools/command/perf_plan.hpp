// The two sides of `perf` agree on each test in lines of text, over a stream of their own:
//
//   client: rdmasio perf 1 LAYER WAIT TEST SIZE
//   server: port NUMBER     The client connects there, runs the test and closes.
//   server: bytes NUMBER    What has arrived.
//
// In place of either of its lines, the server may send `error WORDS`.
#pragma once

#include <optional>
#include <rdmasio/any_stream.hpp>
#include <string>

#include "tasks.hpp"

namespace rdmasio::command {

struct perf_plan {
  std::string layer;
  std::string wait;
  std::string test;
  std::size_t size = 0;

  /// Throws unless every field is one of `perf_settings`' choices.
  static perf_plan parse(const std::string& line);

  [[nodiscard]] std::string to_line() const;
  [[nodiscard]] bool echoes() const { return test == "latency"; }
  [[nodiscard]] wait_mode waiting() const;
};

class control_line {
 public:
  explicit control_line(any_stream connected) : socket_(std::move(connected)) {}

  task send(std::string line);

  /// Nothing once the peer has ended.
  asio::awaitable<std::optional<std::string>> receive();

  [[nodiscard]] any_stream& socket() { return socket_; }

 private:
  any_stream socket_;
  std::string unread_;
};

}  // namespace rdmasio::command
