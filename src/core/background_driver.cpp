#include "core/background_driver.hpp"

#include <algorithm>
#include <utility>

#include "core/background_thread.hpp"
#include "core/io_engine.hpp"

namespace rdmasio::detail {

void background_driver::wake() {
  if (is_enabled()) {
    is_woken_.store(true);
    start_background_ticks();
  }
}

bool background_driver::visit(bool is_tick, std::span<const pollfd> polled,
                              std::vector<pollfd>& to_poll) {
  const std::size_t count = std::exchange(polled_count_, 0);
  const bool is_woken = is_woken_.exchange(false);
  const std::uint64_t iterations = iterations_.load(std::memory_order_relaxed);
  if (std::exchange(iterations_seen_, iterations) != iterations) {
    mode_ = mode::watching;
    quiet_ticks_ = 0;
    return true;
  }
  // An engine that has missed a round of the thread was woken, so its indices are not used.
  if (count != 0 && !is_woken && first_polled_ + count <= polled.size()) {
    const std::span<const pollfd> own = polled.subspan(first_polled_, count);
    if (std::ranges::all_of(own, [](const pollfd& each) { return each.revents == 0; })) {
      first_polled_ = to_poll.size();
      to_poll.insert(to_poll.end(), own.begin(), own.end());
      polled_count_ = count;
      return false;
    }
  }
  if (mode_ == mode::idle) {
    mode_ = mode::watching;
    quiet_ticks_ = 0;
    return true;
  }
  return (!is_tick && mode_ != mode::driving) || look(to_poll);
}

/// Returns whether it needs another tick.
bool background_driver::look(std::vector<pollfd>& to_poll) {
  const auto held = engine_.lock();
  if (engine_.is_shut_down() || iterations_.load(std::memory_order_relaxed) != iterations_seen_) {
    return true;
  }
  engine_.handlers().set_asleep(sleeper::background_thread, false);
  if (mode_ == mode::suspecting || mode_ == mode::driving) {
    mode_ = mode::driving;
    if (!engine_.drive()) {
      return true;
    }
  } else if (engine_.has_work()) {
    mode_ = mode::suspecting;
    return true;
  } else if (++quiet_ticks_ < ticks_until_idle) {
    return true;
  } else {
    mode_ = mode::idle;
  }
  first_polled_ = to_poll.size();
  engine_.list_descriptors(to_poll);
  polled_count_ = to_poll.size() - first_polled_;
  engine_.handlers().set_asleep(sleeper::background_thread, true);
  return false;
}

}  // namespace rdmasio::detail
