#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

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
      futex(FUTEX_WAIT_PRIVATE, contended);
    }
  }

  [[gnu::noinline]] void wake_one() noexcept { futex(FUTEX_WAKE_PRIVATE, 1); }

  // `std::atomic::wait` would spin and yield first, which starves a holder on the same processor.
  void futex(int operation, int value) noexcept {
    const int saved = errno;
    syscall(SYS_futex, &state_, operation, value, nullptr, nullptr, 0);
    errno = saved;
  }

  std::atomic<int> state_ = unlocked;
};

}  // namespace rdmasio::detail
