#include "core/deadline.hpp"

#include <sys/timerfd.h>

#include <boost/intrusive/set.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <utility>

#include "core/descriptor_watch.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

/// All the deadlines of one engine, on one timer descriptor.
class deadline_queue {
 public:
  explicit deadline_queue(io_engine& engine)
      : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer"),
        watch_(engine, timer_.get(), [this] { fire(); }) {}

  void add(deadline& entry) {
    entries_.insert(entry);
    if (entry.when_ < expiry_) {
      set_expiry(entry.when_);
    }
  }

 private:
  using clock = deadline::clock;
  static constexpr clock::time_point never = clock::time_point::max();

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
    check(timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr), "set a timer");
  }

  boost::intrusive::multiset<deadline, boost::intrusive::constant_time_size<false>> entries_;
  clock::time_point expiry_ = never;
  unique_descriptor timer_;
  descriptor_watch watch_;
};

void deadline::set(io_engine& engine, std::chrono::milliseconds delay,
                   std::function<void()> on_expiry) {
  cancel();
  when_ = clock::now() + saturate(delay);
  on_expiry_ = std::move(on_expiry);
  engine.service<deadline_queue>().add(*this);
}

}  // namespace rdmasio::detail
