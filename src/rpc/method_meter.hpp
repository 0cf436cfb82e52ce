#pragma once

#include <chrono>
#include <cstdint>
#include <random>
#include <rdmasio/rpc/counters.hpp>

#include "core/tally.hpp"

namespace rdmasio::detail::calls {

/// Counts the calls of one method on one engine, and times a sample of them. A call that is not
/// timed costs a few instructions. The caller reads the clock, and this does no I/O.
// NOLINTNEXTLINE(bugprone-random-generator-seed): the gaps only have to be irregular
class method_meter {
 public:
  using clock = std::chrono::steady_clock;

  /// Returns whether the call is to be timed. `begin_timed` must then follow.
  [[nodiscard]] bool begin(std::size_t request_size) noexcept {
    tally(totals_.request_bytes, request_size);
    return is_counting && --until_timed_ == 0;
  }
  void begin_timed(clock::time_point now) noexcept;

  void count_reply(std::size_t size) noexcept { tally(totals_.reply_bytes, size); }
  void count_failure(const error_code& cause) noexcept;

  /// One of these ends each call.
  void end() noexcept { tally(untimed_ends_); }
  void end_timed(clock::duration latency) noexcept;

  /// This also has the next call timed, so that a quiet method soon forgets a busy time.
  void add_to(rpc::method_counters& sum) noexcept;

 private:
  void settle_untimed() noexcept;
  void record(std::uint64_t calls) noexcept;

  std::uint64_t until_timed_ = 1;
  std::uint64_t planned_ = 1;  // The calls so far, and those up to the next timed one.
  std::uint64_t untimed_ends_ = 0;
  rpc::method_counters totals_;
  std::optional<clock::duration> latest_;

  // The rate of calls is measured over periods, and gives the mean gap between the timed ones.
  clock::time_point period_start_;
  std::uint64_t calls_before_period_ = 0;
  double mean_gap_ = 1;
  std::minstd_rand random_;
};

}  // namespace rdmasio::detail::calls
