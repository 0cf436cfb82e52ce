#include "verbs/hoard_watch.hpp"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <limits>

namespace rdmasio::detail {

void hoard_watch::relieve() noexcept {
  if (holders_.empty() || std::next(holders_.begin()) == holders_.end() || timer_.is_set()) {
    return;
  }
  if (!senders_retry_) {
    // The next message to find the SRQ empty would end its connection, so there is no time to wait.
    for (holder& each : holders_) {
      each.park(std::numeric_limits<std::size_t>::max(), true);
    }
  } else if (std::ranges::any_of(holders_, &holder::holds_buffers)) {
    attempt([this] {
      timer_.set(engine_, std::chrono::milliseconds(10), [this] {
        park_the_stalled();
        on_tick_();
      });
    });
  }
}

/// While the whole context stands still, nobody is held up by anyone else. An application that is
/// slow but steady keeps its connection, and frees a buffer with each message that it receives.
void hoard_watch::park_the_stalled() noexcept {
  constexpr std::size_t each_tick = 8;
  constexpr std::uint32_t ticks_of_patience = 100;
  if (engine_.is_in_background()) {
    return;
  }
  bool is_wanted = false;
  for (holder& each : holders_) {
    is_wanted |= each.take_demand();
  }
  for (holder& each : holders_) {
    each.stalled_ticks_ = each.take_stall() ? each.stalled_ticks_ + 1 : 0;
    if (each.stalled_ticks_ != 0 && is_wanted) {
      each.park(each_tick, each.stalled_ticks_ >= ticks_of_patience);
    }
  }
}

}  // namespace rdmasio::detail
