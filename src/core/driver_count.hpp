#pragma once

#include <boost/assert.hpp>
#include <cstdint>
#include <utility>

namespace rdmasio::detail {

/// A thread that sleeps on an engine's descriptors, and must be told of work that they do not show.
enum class sleeper : std::uint8_t { background_thread = 1, blocked_thread = 2 };

/// How many drivers will look at an engine soon, and whether it has a `sleeper`. Both share one
/// word, because every operation asks `is_attended`.
class driver_count {
 public:
  void add() noexcept { ++value_; }
  void remove() noexcept {
    BOOST_ASSERT(!is_zero());
    --value_;
  }
  [[nodiscard]] bool is_zero() const noexcept { return (value_ & ~asleep_bit) == 0; }
  [[nodiscard]] bool has_sleeper() const noexcept { return value_ < 0; }

  /// Returns the old value.
  bool set_asleep(sleeper who, bool is_asleep) noexcept {
    const auto bit = static_cast<unsigned>(who);
    const unsigned before =
        std::exchange(sleepers_, is_asleep ? sleepers_ | bit : sleepers_ & ~bit);
    value_ = (value_ & ~asleep_bit) | (sleepers_ != 0 ? asleep_bit : 0);
    return (before & bit) != 0;
  }

  /// Whether new work needs neither a posted iteration nor a wakeup of a sleeper.
  [[nodiscard]] bool is_attended() const noexcept { return value_ > 0; }

 private:
  static constexpr int asleep_bit = 1 << 31;

  int value_ = 0;
  unsigned sleepers_ = 0;
};

}  // namespace rdmasio::detail
