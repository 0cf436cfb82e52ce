#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "core/spin_policy.hpp"
#include "core/tagged_list.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

class blocking_driver;
class io_engine;

/// A thread in a blocking call. It lives on that thread's stack, and needs the engine's lock.
class blocked_thread : public tagged_hook<blocked_thread> {
 public:
  /// Ends its wait, or keeps one from beginning.
  void release() noexcept {
    is_released_ = true;
    if (is_asleep_.load(std::memory_order_relaxed) != 0) {
      wake();
    }
  }

  [[nodiscard]] bool is_released() const noexcept { return is_released_; }

 private:
  friend blocking_driver;

  void wake() noexcept;

  bool is_released_ = false;
  std::atomic<int> is_asleep_ = 0;              // A futex.
  const blocking_driver* polls_for_ = nullptr;  // Set while it sleeps on the descriptors instead.
};

/// Lets the threads that are in blocking calls drive an engine, whether its context runs or not.
/// One of them is the poller. The others sleep until they are released, or must take its place.
/// Members need the engine's lock.
///
/// Like the background thread, the poller runs no handler, and leaves the buffers of asynchronous
/// operations alone.
class blocking_driver {
 public:
  using clock = std::chrono::steady_clock;

  explicit blocking_driver(io_engine& engine) noexcept : engine_(engine) {}

  /// Must have returned before the first `wait`. Throws if descriptors are lacking.
  void prepare() {
    if (!watched_) [[unlikely]] {
      open();
    }
  }

  /// Returns when `self` is released, or at `limit`. It releases the lock meanwhile.
  void wait(blocked_thread& self, clock::time_point limit) noexcept;

  /// Undoes `prepare`. No thread may be waiting.
  void close() noexcept { watched_.reset(); }

  [[nodiscard]] bool has_threads() const noexcept { return threads_ != 0; }

  /// Has the poller look at the engine again.
  void wake_poller() noexcept;

  void configure(const context_options& options) { spin_policy_ = spin_policy(options); }

  // ---- For `descriptor_watch` ----

  void watch(int descriptor);
  void forget(int descriptor) noexcept;

  /// For a descriptor that may have become readable without waking its waiters.
  void check_again(int descriptor) noexcept;

 private:
  friend blocked_thread;

  struct epoll_set {
    epoll_set();

    /// Returns what `epoll_ctl` does.
    [[nodiscard]] int change(int how, int descriptor) const noexcept;

    unique_descriptor epoll;
    unique_descriptor wakeup;  // An eventfd.
  };

  void open();
  void drive(blocked_thread& self, clock::time_point limit);
  bool poll();
  void read_descriptors(blocked_thread& self, clock::time_point limit);
  [[nodiscard]] bool is_context_driving(std::uint64_t iterations_before) const noexcept;
  void yield_to_context(blocked_thread& self, clock::time_point limit);
  void sleep(blocked_thread& self, clock::time_point limit);

  io_engine& engine_;
  std::optional<epoll_set> watched_;
  blocked_thread* poller_ = nullptr;
  tagged_list<blocked_thread> followers_;
  unsigned threads_ = 0;
  spin_policy spin_policy_;
  int rounds_left_ = 0;  // Until the descriptors are read, however much the CQs have.
};

}  // namespace rdmasio::detail
