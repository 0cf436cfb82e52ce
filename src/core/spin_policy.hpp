#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <rdmasio/context.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

namespace rdmasio::detail {

/// Decides whether a thread that has run out of work spins or sleeps. It does no I/O.
class spin_policy {
 public:
  using clock = std::chrono::steady_clock;

  enum class decision : std::uint8_t {
    spin,   ///< Keep polling.
    work,   ///< There is something to do.
    yield,  ///< Let timers and sockets run, then come back.
    sleep,  ///< Wait for a wakeup.
  };

  /// The longest that spinning keeps other handlers waiting.
  static constexpr std::chrono::microseconds iteration_limit{250};

  /// After repeated failures, adaptive mode tries once in this many sleeps.
  static constexpr unsigned longest_pause = 255;

  /// The most that an empty poll takes on a real processor. Where it takes longer, as under
  /// emulation, so do a reply and a sleep, and adaptive mode spins longer by the same factor.
  static constexpr std::chrono::nanoseconds slowest_poll{40};

  spin_policy() : spin_policy(context_options()) {}
  explicit spin_policy(const context_options& options)
      : spin_policy(options.waiting, saturate(options.spin_limit), saturate(options.busy_limit)) {}
  spin_policy(wait_mode mode, clock::duration spin_limit, clock::duration busy_limit)
      : mode_(mode), limit_(mode == wait_mode::busy ? busy_limit : spin_limit) {}

  [[nodiscard]] bool may_spin() const noexcept { return mode_ != wait_mode::event; }
  void begin_iteration() noexcept { iteration_ends_.reset(); }
  void saw_traffic() noexcept { traffic_ = true; }

  /// Returns whether to spin at all. `now` is called only if so.
  template <class Clock>
  bool begin_spin(Clock now) {
    if (!may_spin()) {
      return false;
    }
    if (pause_left_ > 0) {
      --pause_left_;
      return false;
    }
    const clock::time_point started = last_reading_ = now();
    if (std::exchange(traffic_, false) || !gives_up_) {
      gives_up_ = started + limit_;
      polls_left_ = mode_ == wait_mode::adaptive ? limit_ / slowest_poll : 0;
    }
    if (!iteration_ends_) {
      iteration_ends_ = started + iteration_limit;
    }
    return true;
  }

  /// For a poll that found something. That must not wait for the clock, so this goes by the last
  /// reading.
  decision judge_success() noexcept { return judge(last_reading_, 0, true); }

  /// `polls` were made since the last call.
  decision judge(clock::time_point now, std::int64_t polls, bool found_work) noexcept {
    last_reading_ = now;
    polls_left_ -= polls;
    if (found_work) {
      pause_ = 0;
      return now >= iteration_ends_ ? decision::yield : decision::work;
    }
    if (now >= gives_up_ && polls_left_ <= 0) {
      gives_up_.reset();
      if (mode_ == wait_mode::adaptive) {
        pause_ = std::min((2 * pause_) + 1, longest_pause);
        pause_left_ = pause_;
      }
      return decision::sleep;
    }
    return now >= iteration_ends_ ? decision::yield : decision::spin;
  }

 private:
  wait_mode mode_;
  clock::duration limit_;
  clock::time_point last_reading_;
  std::optional<clock::time_point> gives_up_;
  std::optional<clock::time_point> iteration_ends_;
  std::int64_t polls_left_ = 0;
  bool traffic_ = false;
  unsigned pause_ = 0;
  unsigned pause_left_ = 0;
};

}  // namespace rdmasio::detail
