#pragma once

#include <algorithm>
#include <boost/assert.hpp>
#include <boost/container/static_vector.hpp>

#include "transport/lifecycle.hpp"

namespace rdmasio::detail {

/// The events that a `lifecycle` has yet to take. Each kind waits at most once, so the queue has a
/// fixed size, and adding to it cannot fail.
class event_queue {
 public:
  using event = lifecycle::event;

  /// For what happens below: it waits behind everything that happened earlier.
  void post(event what) noexcept {
    if (std::ranges::find(events_, what) == events_.end()) {
      events_.push_back(what);
    }
  }

  /// For a result of the event that is being handled: it goes before all posted events.
  void raise(event what) noexcept {
    remove(what);
    events_.insert(events_.begin() + raised_++, what);
  }

  void remove(event what) noexcept {
    if (const auto found = std::ranges::find(events_, what); found != events_.end()) {
      raised_ -= found - events_.begin() < raised_ ? 1 : 0;
      events_.erase(found);
    }
  }

  event pop() noexcept {
    BOOST_ASSERT(!empty());
    const event first = events_.front();
    remove(first);
    return first;
  }

  void remove_all_but(event kept) noexcept {
    const bool had_it = std::ranges::find(events_, kept) != events_.end();
    clear();
    if (had_it) {
      post(kept);
    }
  }

  void clear() noexcept {
    events_.clear();
    raised_ = 0;
  }

  [[nodiscard]] bool empty() const noexcept { return events_.empty(); }

 private:
  boost::container::static_vector<event, static_cast<std::size_t>(event::close_exchanged) + 1>
      events_;
  int raised_ = 0;
};

}  // namespace rdmasio::detail
