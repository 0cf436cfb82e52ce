#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace rdmasio::detail {

/// Costs a few nanoseconds. It advances with the kernel's tick, every 1 to 10 ms.
inline std::chrono::nanoseconds coarse_now() noexcept {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

/// Limits how long one poll iteration keeps Asio's timers and sockets waiting, by count and by
/// time. A step is one handler, or one poll that yielded none.
class time_slice {
 public:
  static constexpr unsigned max_steps = 256;
  static constexpr std::chrono::milliseconds max_duration{1};

  /// The clock is read before the first, second, third, fifth and ninth step, and then at this
  /// interval. Reading it before each step would add a sixth to the cost of a small message.
  static constexpr unsigned clock_interval = 16;

  /// Returns whether one more step may run. After the first `false` it never returns `true`.
  bool try_step() noexcept { return --steps_before_check_ >= 0 || check(); }

  /// The same for a poll. Most iterations need a few of them, which are too short to be worth
  /// timing.
  bool try_poll() noexcept { return --untimed_polls_ >= 0 || try_step(); }

  [[nodiscard]] bool has_expired() const noexcept { return has_expired_; }

 private:
  [[gnu::noinline]] bool check() noexcept {
    if (steps_ == 0) {
      end_ = coarse_now() + max_duration;
    } else if (has_expired_ || steps_ >= max_steps || coarse_now() >= end_) {
      has_expired_ = true;
      return false;
    }
    const unsigned granted = std::clamp(steps_, 1U, clock_interval);
    steps_ += granted;
    steps_before_check_ = static_cast<int>(granted) - 1;
    return true;
  }

  std::chrono::nanoseconds end_{};
  unsigned steps_ = 0;  // Granted so far.
  int steps_before_check_ = 0;
  std::int16_t untimed_polls_ = 4;
  bool has_expired_ = false;
};

}  // namespace rdmasio::detail
