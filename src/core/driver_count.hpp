#pragma once

#include <boost/assert.hpp>

namespace rdmasio::detail {

/// How many drivers will look at an engine soon, and whether the background thread is asleep on it.
/// Both share one word, because every operation asks `is_attended`.
class driver_count {
 public:
  void add() noexcept { ++value_; }
  void remove() noexcept {
    BOOST_ASSERT(!is_zero());
    --value_;
  }
  [[nodiscard]] bool is_zero() const noexcept { return (value_ & ~asleep_bit) == 0; }

  /// Returns the old value.
  bool set_background_asleep(bool is_asleep) noexcept {
    const bool was_asleep = value_ < 0;
    value_ = (value_ & ~asleep_bit) | (is_asleep ? asleep_bit : 0);
    return was_asleep;
  }

  /// Whether new work needs neither a posted iteration nor a wakeup of the background thread.
  [[nodiscard]] bool is_attended() const noexcept { return value_ > 0; }

 private:
  static constexpr int asleep_bit = 1 << 31;

  int value_ = 0;
};

}  // namespace rdmasio::detail
