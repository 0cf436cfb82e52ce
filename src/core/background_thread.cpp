#include "core/background_thread.hpp"

#include <sys/timerfd.h>

#include <mutex>
#include <optional>
#include <tuple>

#include "core/active_engines.hpp"
#include "core/io_engine.hpp"
#include "core/library_thread.hpp"
#include "core/process_wide.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {
namespace {

/// The engines' descriptors are in a `poll` only while the thread sleeps on them. In an epoll set,
/// each event of a running context would pay for a second callback in the kernel.
class background_thread {
 public:
  void request_tick(bool may_start) {
    const std::scoped_lock lock(mutex_);
    if (!timer_ && may_start) {
      start();
    } else if (timer_ && !std::exchange(is_tick_due_, true)) {
      set_timer(timer_->get());
    }
  }

  void replace() {
    const std::scoped_lock lock(mutex_);
    if (timer_) {
      const int timer = timer_->get();
      start_thread(timer);
      set_timer(timer);  // Wakes the old thread.
    }
  }

 private:
  using clock = std::chrono::steady_clock;

  static constexpr clock::time_point never = clock::time_point::max();
  static constexpr std::size_t usual_count = 64;
  static constexpr long tick_in_ns = std::chrono::nanoseconds(background_tick).count();

  /// A timer, so that the caller does not pay for waking a thread.
  static void set_timer(int timer) noexcept {
    const itimerspec once{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = tick_in_ns}};
    timerfd_settime(timer, 0, &once, nullptr);
  }

  void start_thread(int timer) {
    start_library_thread("rdmasio-backgnd", [this, timer, own = newest_ + 1] { run(timer, own); });
    ++newest_;
  }

  void start() {
    const int timer =
        timer_
            .emplace(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer")
            .get();
    try {
      start_thread(timer);
    } catch (...) {
      timer_.reset();
      throw;
    }
    is_tick_due_ = true;
  }

  void run(int timer, unsigned number) {
    const std::scoped_lock after_the_last_thread(running_);
    std::vector<pollfd> polled;
    std::vector<pollfd> to_poll;
    std::vector<std::shared_ptr<io_engine>> engines;
    attempt([&] {  // So that a program that is warm does not see an allocation later.
      polled.reserve(usual_count);
      to_poll.reserve(usual_count);
      engines.reserve(usual_count);
    });
    clock::time_point next_tick = clock::now() + background_tick;
    while (is_newest(number)) {
      const bool is_tick = wait(polled, next_tick);
      bool is_wanted = true;
      bool needs_tick = true;  // Both stand if memory runs out.
      set_tick_due(false);
      attempt([&] {
        to_poll.assign({{.fd = timer, .events = POLLIN, .revents = 0}});
        copy_active_engines(engines);
        std::erase_if(engines, [](const auto& each) { return !each->background().is_enabled(); });
        bool any_needs_tick = false;
        for (const std::shared_ptr<io_engine>& engine : engines) {
          any_needs_tick |= engine->background().visit(is_tick, polled, to_poll);
        }
        is_wanted = !engines.empty();
        needs_tick = any_needs_tick;
      });
      engines.clear();
      polled.swap(to_poll);
      if (!needs_tick) {
        next_tick = never;
      } else if (set_tick_due(true); is_tick || next_tick == never) {
        next_tick = clock::now() + background_tick;
      }
      if (!is_wanted && try_end(number)) {
        return;
      }
    }
  }

  /// The first descriptor, if there is any, is the timer. Returns whether a tick has passed.
  static bool wait(std::vector<pollfd>& descriptors, clock::time_point next_tick) {
    using std::chrono::milliseconds;
    const milliseconds left =
        next_tick == never
            ? milliseconds(-1)
            : std::max(std::chrono::ceil<milliseconds>(next_tick - clock::now()), milliseconds(0));
    ::poll(descriptors.data(), descriptors.size(), static_cast<int>(left.count()));
    const bool has_timer_expired = !descriptors.empty() && descriptors.front().revents != 0;
    if (has_timer_expired) {
      std::uint64_t expirations = 0;
      std::ignore = ::read(descriptors.front().fd, &expirations, sizeof expirations);
    }
    return next_tick == never ? has_timer_expired : clock::now() >= next_tick;
  }

  void set_tick_due(bool is_due) {
    const std::scoped_lock lock(mutex_);
    is_tick_due_ = is_due;
  }

  bool is_newest(unsigned number) {
    const std::scoped_lock lock(mutex_);
    return number == newest_;
  }

  /// Fails if an engine has asked for a tick since the thread last looked.
  bool try_end(unsigned number) {
    const std::scoped_lock lock(mutex_);
    if (!is_tick_due_ && number == newest_) {
      timer_.reset();
    }
    return !timer_;
  }

  std::mutex running_;
  std::mutex mutex_;                        // Taken after an engine's lock.
  std::optional<unique_descriptor> timer_;  // Exists while the thread does.
  bool is_tick_due_ = false;
  unsigned newest_ = 0;  // The number of the thread that is to run.
};

}  // namespace

void start_background_ticks() { renewed_by_fork<background_thread>().request_tick(true); }

void replace_background_thread() noexcept {
  attempt([] { renewed_by_fork<background_thread>().replace(); });
}

void notify_background_thread() noexcept {
  attempt([] { renewed_by_fork<background_thread>().request_tick(false); });
}

}  // namespace rdmasio::detail
