// What the command line asks for. Free of Asio, so that the parser compiles without it.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rdmasio::command {

struct doctor_settings {
  std::optional<std::string> address;
  bool json = false;
  std::chrono::milliseconds timeout{5000};
};

struct selftest_settings {
  static constexpr std::uint16_t default_port = 7480;
  static constexpr std::chrono::seconds default_timeout{15};
  static constexpr std::chrono::seconds longest_timeout{600};

  std::optional<std::string> address;  ///< Of this machine.
  std::optional<std::string> peer;
  bool listens = false;
  bool lists = false;
  bool json = false;
  std::vector<std::string> only;
  std::vector<std::string> skipped;
  std::chrono::milliseconds timeout = default_timeout;  ///< For each check.
};

struct ping_settings {
  static constexpr std::uint16_t default_port = 7478;
  static constexpr std::size_t largest_size = 65'536;
  static constexpr std::chrono::seconds longest_interval{60};

  std::string address;
  bool listens = false;
  bool json = false;
  bool quiet = false;
  bool connects_only = false;
  std::optional<std::string> private_data;
  std::uint64_t count = 4;  ///< Zero is no end.
  std::size_t size = 64;
  std::chrono::milliseconds interval{1000};
  std::chrono::milliseconds timeout{5000};
};

struct perf_settings {
  using names = std::array<std::string_view, 3>;
  static constexpr names all_layers{"connection", "channel", "stream"};
  static constexpr names all_waits{"event", "adaptive", "busy"};
  static constexpr names all_tests{"latency", "rate", "bandwidth"};
  static constexpr std::uint16_t default_port = 7479;
  static constexpr std::size_t largest_size = std::size_t{16} << 20U;

  std::string address;
  bool listens = false;
  bool json = false;
  std::vector<std::string> layers{all_layers.begin(), all_layers.end()};
  std::vector<std::string> waits{all_waits.begin(), all_waits.end()};
  std::vector<std::string> tests{all_tests.begin(), all_tests.end()};
  std::optional<std::size_t> size;
  std::chrono::milliseconds time{1000};
  std::chrono::milliseconds timeout{10'000};
};

/// For the connections of `cat` and `proxy`.
struct relay_settings {
  std::chrono::milliseconds timeout{5000};
  std::chrono::milliseconds keepalive{30'000};
  bool verbose = false;
};

struct cat_settings {
  std::string addresses;
  bool listens = false;
  bool has_no_input = false;
  relay_settings relay;
};

struct proxy_settings {
  std::string from;
  std::string to;
  std::size_t max_connections = 1024;
  std::chrono::milliseconds close_timeout{300'000};
  relay_settings relay;
};

using settings = std::variant<doctor_settings, selftest_settings, ping_settings, perf_settings,
                              cat_settings, proxy_settings>;

}  // namespace rdmasio::command
