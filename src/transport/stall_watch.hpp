#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

namespace rdmasio::detail {

/// Decides when a close has gone without progress for its whole timeout. It does no I/O: the owner
/// samples the progress once in each `tick_for(timeout)`.
class stall_watch {
 public:
  static std::chrono::milliseconds tick_for(std::chrono::milliseconds timeout) noexcept {
    using std::chrono::milliseconds;
    return (timeout - milliseconds(1)) / ticks_per_timeout + milliseconds(1);  // Rounds up.
  }

  /// `progress` is any number that changes when the close gets further.
  explicit stall_watch(std::uint64_t progress = 0) noexcept : progress_(progress) {}

  /// Returns whether the timeout has passed.
  bool on_tick(std::uint64_t progress) noexcept {
    idle_ticks_ = std::exchange(progress_, progress) == progress ? idle_ticks_ + 1 : 0;
    return idle_ticks_ >= ticks_per_timeout;
  }

 private:
  static constexpr int ticks_per_timeout = 4;

  std::uint64_t progress_;
  int idle_ticks_ = 0;
};

}  // namespace rdmasio::detail
