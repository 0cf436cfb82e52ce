#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace rdmasio::detail {

/// Decides how large a window should be, from how fast bytes pass through it. It does no I/O.
///
/// A window grows only while it is the limit, and only to what the link carries in `longest_drain`.
/// Keepalives and small messages wait behind a full window, and that bounds their wait.
class window_tuner {
 public:
  using clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds longest_drain{200};

  window_tuner(std::size_t least, std::size_t most) noexcept
      : least_(least), most_(std::max(least, most)), size_(least) {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  void resize(std::size_t size) noexcept { size_ = std::clamp(size, least_, most_); }

  /// Whether a whole window has passed since `judge` was called. `total` counts the bytes so far.
  [[nodiscard]] bool is_due(std::uint64_t total) const noexcept {
    return !last_ || total - last_->total >= size_;
  }

  /// The window is full. Returns the size that it should have: up to eight times as much, or less.
  [[nodiscard]] std::size_t judge(std::uint64_t total, clock::time_point now) noexcept {
    const std::optional<sample> before = std::exchange(last_, sample{total, now});
    if (!before) {
      return size_;
    }
    const std::chrono::duration<double> elapsed = std::max(now - before->time, clock::duration(1));
    const double drainable = static_cast<double>(total - before->total) * (longest_drain / elapsed);
    const double windows = drainable / static_cast<double>(size_);
    if (windows < 0.5) {
      return std::max(size_ / 2, least_);
    }
    return std::min(size_ * static_cast<std::size_t>(std::clamp(windows, 1.0, largest_step)),
                    most_);
  }

  /// The window is full, and needs no memory to change its size.
  void adjust(std::uint64_t total) noexcept {
    if (is_due(total)) {
      resize(judge(total, clock::now()));
    }
  }

 private:
  static constexpr double largest_step = 8;

  struct sample {
    std::uint64_t total;
    clock::time_point time;
  };

  std::size_t least_;
  std::size_t most_;
  std::size_t size_;
  std::optional<sample> last_;
};

}  // namespace rdmasio::detail
