#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "rpc/exchange.hpp"

namespace rdmasio::detail::calls {

class client_link;

/// A client's call. One that was given up keeps its slot, without an operation, until the server
/// has answered.
struct outgoing_call : exchange {
  using time_point = std::chrono::steady_clock::time_point;

  /// An `async_connect` waits among the calls, and has no method.
  [[nodiscard]] bool is_connect() const noexcept { return method.empty(); }

  void reset() noexcept {
    reset_bodies();
    link = nullptr;
    deadline = unreachable_since = time_point::max();
    outcome.reset();
    result_size = 0;
  }

  operation* op = nullptr;
  client_link* link = nullptr;  ///< Null until it is sent.
  std::string method;
  time_point deadline = time_point::max();
  time_point unreachable_since = time_point::max();

  /// Set once it is known. The operation still waits for its memory to be free.
  std::optional<error_code> outcome;
  std::string detail;  ///< Of a failure.
  std::size_t result_size = 0;
};

}  // namespace rdmasio::detail::calls
