#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace rdmasio::detail {

/// Decides when to ping a silent peer, and when to give up on it. It does no I/O, and counts ticks
/// rather than time, so that a pause of this process is not held against the peer.
class keepalive {
 public:
  enum class step : std::uint8_t { wait, ping, give_up };

  /// The first tick may follow the peer's last message at once, the next two ping, and the fourth
  /// gives up. So that happens within `timeout`.
  static std::chrono::milliseconds tick_for(std::chrono::milliseconds timeout) noexcept {
    return std::max(timeout / ticks_per_timeout, std::chrono::milliseconds(1));
  }

  void note_heard() noexcept { has_heard_ = true; }

  step on_tick() noexcept {
    if (std::exchange(has_heard_, false)) {
      silent_ticks_ = 0;
      return step::wait;
    }
    return ++silent_ticks_ == ticks_per_timeout - 1 ? step::give_up : step::ping;
  }

 private:
  static constexpr std::uint8_t ticks_per_timeout = 4;

  std::uint8_t silent_ticks_ = 0;
  bool has_heard_ = false;
};

}  // namespace rdmasio::detail
