#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "histogram.hpp"
#include "tasks.hpp"

namespace rdmasio::command {

/// Tells a test's loop how long to go on, and counts what it does.
class perf_meter {
 public:
  perf_meter(clock::duration time, std::size_t message_size)
      : time_(time), batch_(std::clamp<std::size_t>(65'536 / message_size, 1, 64)) {}

  /// Call it before each round trip. Those that start in the first tenth of the time only warm up.
  [[nodiscard]] bool next_round_trip() {
    const clock::time_point now = clock::now();
    if (sent_ == 0) {
      start_ = now;
    } else if (lap_start_ - start_ >= time_ / 10) {
      round_trips_.add(now - lap_start_);
      if (now - start_ >= time_) return false;
    }
    lap_start_ = now;
    ++sent_;
    return true;
  }

  /// Call it before each message. Reading the clock for every small one would show in the rate.
  [[nodiscard]] bool next_message() {
    if (sent_ == 0) start_ = clock::now();
    if (--until_clock_ == 0) {
      if (clock::now() - start_ >= time_) return false;
      until_clock_ = batch_;
    }
    ++sent_;
    return true;
  }

  void stop() { end_ = clock::now(); }

  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] const histogram& round_trips() const { return round_trips_; }
  [[nodiscard]] clock::duration elapsed() const {
    return sent_ == 0 ? clock::duration() : end_.value_or(clock::now()) - start_;
  }

 private:
  clock::duration time_;
  std::size_t batch_;
  std::size_t until_clock_ = batch_ + 1;
  std::uint64_t sent_ = 0;
  clock::time_point start_;
  clock::time_point lap_start_;
  std::optional<clock::time_point> end_;
  histogram round_trips_;
};

}  // namespace rdmasio::command
