#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace rdmasio::command {

/// Any number of times in bounded memory. A percentile is too high by less than 1%; the rest is
/// exact. With no samples, everything is zero.
class histogram {
 public:
  using duration = std::chrono::nanoseconds;

  void add(duration time);

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] duration min() const { return min_; }
  [[nodiscard]] duration max() const { return max_; }
  [[nodiscard]] duration total() const { return total_; }
  [[nodiscard]] duration mean() const;

  /// The least time that `percent` of the samples do not exceed.
  [[nodiscard]] duration percentile(double percent) const;

 private:
  std::vector<std::uint64_t> buckets_;
  std::uint64_t count_ = 0;
  duration min_{};
  duration max_{};
  duration total_{};
};

inline double in_microseconds(std::chrono::duration<double, std::micro> time) {
  return time.count();
}

}  // namespace rdmasio::command
