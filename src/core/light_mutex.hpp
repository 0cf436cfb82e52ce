#pragma once

#include <atomic>

#include "core/futex.hpp"

namespace rdmasio::detail {

/// A mutex whose uncontended lock and unlock are one instruction each. `std::mutex` takes sixty for
/// the pair, and each message needs three pairs.
class light_mutex {
 public:
  bool try_lock() noexcept {
    int expected = unlocked;
    return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire);
  }

  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }

  void unlock() noexcept {
    if (state_.exchange(unlocked, std::memory_order_release) == contended) [[unlikely]] {
      wake_one();
    }
  }

  /// For the holder: whether another thread may be waiting.
  [[nodiscard]] bool is_contended() const noexcept {
    return state_.load(std::memory_order_relaxed) == contended;
  }

 private:
  static constexpr int unlocked = 0;
  static constexpr int locked = 1;
  static constexpr int contended = 2;

  [[gnu::noinline]] void lock_contended() noexcept {
    while (state_.exchange(contended, std::memory_order_acquire) != unlocked) {
      futex_wait(state_, contended, nullptr);
    }
  }

  [[gnu::noinline]] void wake_one() noexcept { futex_wake_one(state_); }

  std::atomic<int> state_ = unlocked;
};

}  // namespace rdmasio::detail
