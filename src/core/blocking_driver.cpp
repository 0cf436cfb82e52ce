#include "core/blocking_driver.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <tuple>

#include "core/futex.hpp"
#include "core/io_engine.hpp"
#include "core/spin.hpp"

namespace rdmasio::detail {
namespace {

using blocking_clock = blocking_driver::clock;

constexpr blocking_clock::time_point no_limit = blocking_clock::time_point::max();
constexpr blocking_clock::time_point no_sleep = blocking_clock::time_point::min();

/// Bounds the time for which steady traffic keeps timers and CM events waiting.
constexpr int rounds_between_reads = 64;

/// The longest that a context can stand still before the poller takes over again.
constexpr std::chrono::milliseconds context_patience{1};

/// As `epoll_wait` takes it.
int milliseconds_until(blocking_clock::time_point limit) {
  if (limit == no_limit || limit == no_sleep) {
    return limit == no_limit ? -1 : 0;
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(limit - blocking_clock::now());
  return static_cast<int>(
      std::clamp<std::int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

bool is_over(const blocked_thread& thread, blocking_clock::time_point limit) {
  return thread.is_released() || (limit != no_limit && blocking_clock::now() >= limit);
}

}  // namespace

void blocked_thread::wake() noexcept {
  if (is_asleep_.exchange(0, std::memory_order_relaxed) == 0) {
    return;
  }
  if (polls_for_ != nullptr && polls_for_->watched_) {
    eventfd_write(polls_for_->watched_->wakeup.get(), 1);
  } else {
    futex_wake_one(is_asleep_);
  }
}

blocking_driver::epoll_set::epoll_set()
    : epoll(epoll_create1(EPOLL_CLOEXEC), "prepare for blocking calls"),
      wakeup(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "prepare for blocking calls") {
  // Edge-triggered, so that it need never be read.
  epoll_event wanted{.events = EPOLLIN | EPOLLET, .data = {.fd = wakeup.get()}};
  check(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, wakeup.get(), &wanted), "prepare for blocking calls");
}

int blocking_driver::epoll_set::change(int how, int descriptor) const noexcept {
  epoll_event wanted{.events = EPOLLIN, .data = {.fd = descriptor}};
  return epoll_ctl(epoll.get(), how, descriptor, &wanted);
}

void blocking_driver::open() {
  std::vector<pollfd> existing;
  engine_.list_descriptors(existing);
  watched_.emplace();
  try {
    for (const pollfd& each : existing) {
      watch(each.fd);
    }
  } catch (...) {
    watched_.reset();
    throw;
  }
}

void blocking_driver::watch(int descriptor) {
  if (watched_) {
    check(watched_->change(EPOLL_CTL_ADD, descriptor), "watch a descriptor for blocking calls");
  }
}

void blocking_driver::forget(int descriptor) noexcept {
  if (watched_) {
    std::ignore = watched_->change(EPOLL_CTL_DEL, descriptor);
  }
}

void blocking_driver::check_again(int descriptor) noexcept {
  if (watched_) {
    std::ignore = watched_->change(EPOLL_CTL_MOD, descriptor);
  }
}

void blocking_driver::wake_poller() noexcept {
  if (poller_ != nullptr) {
    poller_->wake();
  }
}

void blocking_driver::wait(blocked_thread& self, clock::time_point limit) noexcept {
  ++threads_;
  if (poller_ != nullptr) {
    followers_.push_back(self);
    while (poller_ != nullptr && !is_over(self, limit)) {
      sleep(self, limit);
    }
    self.unlink();
  }
  if (poller_ == nullptr) {
    poller_ = &self;
    spin_policy_.begin_iteration();
    while (!is_over(self, limit)) {
      // A task that throws has left the list, and the caller's operation is still pending.
      attempt([&] { drive(self, limit); });
    }
    poller_ = nullptr;
    if (!followers_.empty()) {
      followers_.front().wake();
    }
  }
  --threads_;
}

bool blocking_driver::poll() {
  bool any = false;
  engine_.run_in_background([&] { any = engine_.poll(); });
  if (any) {
    spin_policy_.saw_traffic();
  }
  return any;
}

/// One round: does what is due, and then spins or sleeps if there was nothing.
void blocking_driver::drive(blocked_thread& self, clock::time_point limit) {
  using decision = spin_policy::decision;
  if (--rounds_left_ < 0) {
    read_descriptors(self, no_sleep);
  }
  const bool has_found_work = poll();
  engine_.run_in_background([this] { engine_.run_deferred_tasks(); });
  if (has_found_work || self.is_released()) {
    return;
  }
  const auto has_work = [&] { return self.is_released() || engine_.has_tasks_for_any_thread(); };
  const decision next = spin(engine_, spin_policy_, [this] { return poll(); }, has_work);
  if (next == decision::yield) {
    rounds_left_ = 0;
  } else if (next == decision::sleep) {
    bool is_armed = false;
    engine_.run_in_background([&] { is_armed = engine_.arm(); });
    if (is_armed && !has_work()) {
      read_descriptors(self, limit);
    }
  }
}

/// Sleeps until `limit` if none is readable.
void blocking_driver::read_descriptors(blocked_thread& self, clock::time_point limit) {
  BOOST_ASSERT(watched_);
  const int epoll = watched_ ? watched_->epoll.get() : -1;
  rounds_left_ = rounds_between_reads;
  spin_policy_.begin_iteration();
  engine_.background().note_iteration();
  const std::uint64_t iterations = engine_.background().iterations();

  std::array<epoll_event, 8> events;
  self.polls_for_ = this;
  self.is_asleep_.store(1, std::memory_order_relaxed);
  engine_.handlers().set_asleep(sleeper::blocked_thread, true);
  engine_.mutex().unlock();
  const int count = epoll_wait(epoll, events.data(), events.size(), milliseconds_until(limit));
  engine_.mutex().lock();
  engine_.handlers().set_asleep(sleeper::blocked_thread, false);
  self.is_asleep_.store(0, std::memory_order_relaxed);
  self.polls_for_ = nullptr;

  if (is_context_driving(iterations) && limit != no_sleep) {
    yield_to_context(self, limit);
    return;
  }
  engine_.run_in_background([&] {
    for (const epoll_event& each :
         std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
      engine_.notify_watch(each.data.fd);
    }
  });
}

bool blocking_driver::is_context_driving(std::uint64_t iterations_before) const noexcept {
  return engine_.background().iterations() != iterations_before && engine_.handlers().keeps_waits();
}

/// A context that runs does all the work, and releases this thread. Waking for each of its events
/// too would only slow it down.
void blocking_driver::yield_to_context(blocked_thread& self, clock::time_point limit) {
  for (bool has_run = true; has_run && !is_over(self, limit);) {
    const std::uint64_t iterations = engine_.background().iterations();
    sleep(self, std::min(limit, clock::now() + context_patience));
    has_run = is_context_driving(iterations);
  }
}

/// Until `limit` at most.
void blocking_driver::sleep(blocked_thread& self, clock::time_point limit) {
  const int left = milliseconds_until(limit);
  const timespec pause{.tv_sec = left / 1000, .tv_nsec = left % 1000 * 1'000'000L};
  self.is_asleep_.store(1, std::memory_order_relaxed);
  engine_.mutex().unlock();
  futex_wait(self.is_asleep_, 1, left < 0 ? nullptr : &pause);
  engine_.mutex().lock();
  self.is_asleep_.store(0, std::memory_order_relaxed);
}

}  // namespace rdmasio::detail
