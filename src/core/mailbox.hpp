#pragma once

#include <cstddef>
#include <deque>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

/// Events that wait for operations, or operations that wait for events. It keeps the newest.
template <class Event>
class mailbox {
 public:
  void put(io_engine& engine, const Event& event) {
    if (events_.size() == most_kept) {
      events_.pop_front();
    }
    events_.push_back(event);
    hand_out(engine);
  }

  void take(io_engine& engine, operation_for<Event>& op) {
    waiting_.push(op);
    hand_out(engine);
  }

  bool cancel(io_engine& engine, operation& op) { return engine.abort_if_in(waiting_, op); }
  void fail_waiting(io_engine& engine, const error_code& cause) {
    engine.complete_all(waiting_, cause);
  }
  void discard_events() noexcept { events_.clear(); }

  [[nodiscard]] bool has_events() const noexcept { return !events_.empty(); }
  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }

 private:
  static constexpr std::size_t most_kept = 64;

  void hand_out(io_engine& engine) {
    for (; has_waiting() && has_events(); events_.pop_front()) {
      auto& op = static_cast<operation_for<Event>&>(waiting_.pop());
      op.results = {events_.front()};
      engine.complete(op);
    }
  }

  std::deque<Event> events_;
  operation_queue<> waiting_;
};

}  // namespace rdmasio::detail
