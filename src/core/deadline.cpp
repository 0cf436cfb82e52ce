#include "core/deadline.hpp"

#include <sys/timerfd.h>

#include <boost/intrusive/set.hpp>
#include <memory>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

#include "core/descriptor_watch.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

/// All the deadlines of one engine, on one timer descriptor.
class deadline_queue {
 public:
  explicit deadline_queue(io_engine& engine) : engine_(engine) { open(); }

  void add(deadline& entry) {
    if (!timer_) [[unlikely]] {
      open();
    }
    entries_.insert(entry);
    if (entry.when_ < expiry_) {
      set_expiry(entry.when_);
    }
  }

 private:
  using clock = deadline::clock;
  static constexpr clock::time_point never = clock::time_point::max();

  struct watched_timer {
    explicit watched_timer(deadline_queue& queue)
        : descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer"),
          watch(
              queue.engine_, descriptor.get(), [&queue] { queue.fire(); },
              [&queue] { queue.open(); }) {}

    unique_descriptor descriptor;
    descriptor_watch watch;
  };

  /// A forked child calls it again, as it shares the first timer with its parent.
  void open() {
    timer_.reset();
    timer_ = std::make_unique<watched_timer>(*this);
    expiry_ = never;
    if (!entries_.empty()) {
      set_expiry(entries_.begin()->when_);
    }
  }

  void fire() {
    const clock::time_point now = clock::now();
    while (!entries_.empty() && entries_.begin()->when_ <= now) {
      deadline& due = *entries_.begin();
      due.cancel();
      std::exchange(due.on_expiry_, nullptr)();
    }
    set_expiry(entries_.empty() ? never : entries_.begin()->when_);
  }

  /// Setting the timer also makes it unreadable again.
  void set_expiry(clock::time_point when) {
    expiry_ = when;
    itimerspec setting{};
    if (when != never) {
      const auto seconds = std::chrono::floor<std::chrono::seconds>(when.time_since_epoch());
      setting.it_value.tv_sec = seconds.count();
      setting.it_value.tv_nsec =
          std::chrono::nanoseconds(when.time_since_epoch() - seconds).count();
    }
    // Between a fork and `open` the descriptor is no timer, and `open` sets the new one.
    timerfd_settime(timer_->descriptor.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  io_engine& engine_;
  boost::intrusive::multiset<deadline, boost::intrusive::constant_time_size<false>> entries_;
  clock::time_point expiry_ = never;
  std::unique_ptr<watched_timer> timer_;
};

void deadline::set(io_engine& engine, std::chrono::milliseconds delay,
                   std::function<void()> on_expiry) {
  cancel();
  when_ = clock::now() + saturate(delay);
  on_expiry_ = std::move(on_expiry);
  engine.service<deadline_queue>().add(*this);
}

}  // namespace rdmasio::detail
