#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <rdmasio/server.hpp>
#include <string>

namespace rdmasio::rpc {

/// The time from the arrival of each call until its answer, its cancellation or the end of its
/// connection.
///
/// Reading the clock would cost a busy server too much. So after its first 1,000 calls of a method,
/// a thread times at least 50 of them a second and 1 in 64, chosen at random. Each other call
/// counts with the latest time that was measured.
struct latency_histogram {
  static constexpr std::size_t size = 27;

  /// The longest time that `counts[bucket]` holds: 1 µs, 2 µs, 4 µs and so on to 34 s. The last
  /// bucket has no bound.
  static constexpr std::chrono::microseconds bound(std::size_t bucket) noexcept {
    return bucket + 1 < size ? std::chrono::microseconds(std::int64_t{1} << bucket)
                             : std::chrono::microseconds::max();
  }

  /// Each call is in one bucket.
  std::array<std::uint64_t, size> counts{};
  std::chrono::duration<double> sum{};
};

struct method_counters {
  std::uint64_t calls = 0;        ///< All that have arrived, whether they ran or not.
  std::uint64_t in_progress = 0;  ///< Those that have no answer yet.
  std::uint64_t request_bytes = 0;
  std::uint64_t reply_bytes = 0;

  /// The calls that did not succeed: an `application_error`, `overloaded`, `handler_failed`,
  /// `reply_too_long`, `operation_aborted` after a cancellation or a deadline, and
  /// `outcome_unknown` if the connection ended first.
  failure_counts failures{};

  latency_histogram latency{};
};

struct server_counters : rdmasio::server_counters {
  /// Every method of the service. A client cannot add a name.
  std::map<std::string, method_counters, std::less<>> methods{};
  std::uint64_t unknown_method_calls = 0;
};

}  // namespace rdmasio::rpc
