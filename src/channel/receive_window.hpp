#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "channel/frame_receiver.hpp"
#include "channel/inbox.hpp"
#include "transport/growing_buffer.hpp"

namespace rdmasio::detail {

/// Decides how many credits and how much budget a channel's peer gets. A channel makes one when its
/// peer first runs out of either, or offers a message.
///
/// - While the application keeps up and the peer runs out, the window grows: into large buffers, or
///   by more of an SRQ's.
/// - While the application takes nothing, the budget alone grows, and messages wait on the heap. So
///   a send completes without a receive, as it does with TCP.
/// - Both go back to their first sizes when they are no longer used.
class receive_window {
 public:
  /// What has not moved for two of these counts as stalled.
  static constexpr std::chrono::milliseconds stall_tick{5};

  receive_window(channel_link& link, frame_receiver& frames, inbox& messages);
  receive_window(const receive_window&) = delete;
  receive_window& operator=(const receive_window&) = delete;
  ~receive_window();

  /// Call after the inbox has been served. It may send a frame.
  void serve();

  /// Whether all is as it was at the start, and has been unused for a while.
  [[nodiscard]] bool is_at_rest() const noexcept;

 private:
  /// Tells whether a number has stayed the same for two ticks.
  struct stall_check {
    [[nodiscard]] bool is_stalled(std::uint64_t progress) const noexcept {
      return progress == last && ticks >= 2;
    }
    void on_tick(std::uint64_t progress) noexcept {
      ticks = std::exchange(last, progress) == progress ? std::min(ticks + 1, 2) : 0;
    }

    std::uint64_t last = 0;
    int ticks = 0;
  };

  void note_limited();
  void follow_own_buffers();
  void follow_shared_buffers();
  void relieve_stalls();
  bool try_to_buffer(std::size_t budget, std::size_t prefetched) noexcept;
  void watch_for_stall();
  void watch_for_idleness();
  void on_idle_tick() noexcept;

  channel_link& link_;
  frame_receiver& frames_;
  inbox& inbox_;
  std::uint32_t first_budget_;
  std::uint32_t stalled_budget_ = 0;
  std::size_t on_heap_ = 0;  // What this channel has of the process's allowance.

  std::uint64_t received_at_tick_ = 0;

  std::uint8_t large_power_;
  std::optional<growing_buffer> own_growth_;
  window_tuner shared_window_;
  bool wants_to_narrow_ = false;
  bool is_narrowing_ = false;
  bool was_idle_ = false;  // At the last tick.

  stall_check application_;
  stall_check buffers_;
  deadline stall_timer_;
  deadline idle_timer_;
};

}  // namespace rdmasio::detail
