#pragma once

#include <atomic>
#include <chrono>

#include "core/futex.hpp"

namespace rdmasio::detail {

/// A mutex whose uncontended lock and unlock are one instruction each. `std::mutex` takes sixty for
/// the pair, and each message needs three pairs.
class light_mutex {
 public:
  /// What must run first when a forked child takes a lock that was held across the fork.
  class heir {
   public:
    virtual ~heir() = default;
    virtual void take_over() noexcept = 0;
  };

  bool try_lock() noexcept {
    int expected = unlocked;
    return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire);
  }

  /// For a thread that may hold it already, because a signal handler has interrupted that.
  bool try_lock_for(std::chrono::milliseconds limit) noexcept {
    const auto end = std::chrono::steady_clock::now() + limit;
    constexpr timespec pause{.tv_sec = 0, .tv_nsec = 1'000'000};
    while (state_.exchange(contended, std::memory_order_acquire) != unlocked) {
      if (std::chrono::steady_clock::now() >= end) {
        return false;
      }
      futex_wait(state_, contended, &pause);
    }
    return true;
  }

  /// In place of `unlock`: the next `lock` gets the mutex, and calls `next` under it. This costs
  /// nothing where the mutex is free.
  void leave_to(heir& next) noexcept { heir_.store(&next); }
  [[nodiscard]] bool has_heir() const noexcept { return heir_.load() != nullptr; }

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
    if (heir* const next = heir_.exchange(nullptr)) {
      next->take_over();
      return;
    }
    while (state_.exchange(contended, std::memory_order_acquire) != unlocked) {
      futex_wait(state_, contended, nullptr);
    }
  }

  [[gnu::noinline]] void wake_one() noexcept { futex_wake_one(state_); }

  std::atomic<int> state_ = unlocked;
  std::atomic<heir*> heir_ = nullptr;
};

}  // namespace rdmasio::detail
