#pragma once

#include <bitset>
#include <chrono>
#include <optional>
#include <rdmasio/endpoint.hpp>

namespace rdmasio::detail {

/// What a socket remembers of the calls that it shares with `tcp::socket`, until it is closed.
struct socket_settings {
  /// From `open`. Such a socket is open without a connection.
  std::optional<address_family> opened_as;
  bool is_bound = false;
  bool is_non_blocking = false;

  /// The options that have no effect and were set to other than their default.
  std::bitset<16> changed_flags;

  /// How long `close` waits for the delivery; with zero it resets the connection.
  std::optional<std::chrono::duration<int>> linger;
};

}  // namespace rdmasio::detail
