#pragma once

#include "core/io_engine.hpp"
#include "core/spin_policy.hpp"

namespace rdmasio::detail {

/// Calls `poll` until it or `has_work` returns true, or `policy` gives up. It needs the engine's
/// lock, and holds it nearly all the time, so it stops if another thread wants that.
template <class Poll, class HasWork>
spin_policy::decision spin(io_engine& engine, spin_policy& policy, Poll poll, HasWork has_work) {
  using decision = spin_policy::decision;
  constexpr int polls_per_reading = 16;  // Of the clock.
  if (!engine.has_pollers() || !policy.begin_spin(spin_policy::clock::now)) {
    return decision::sleep;
  }
  ++engine.totals().spins;
  for (;;) {
    for (int i = 0; i < polls_per_reading; ++i) {
      if (poll()) {
        return policy.judge_success();
      }
    }
    if (engine.mutex().is_contended()) {
      return decision::sleep;
    }
    engine.mutex().unlock();
    const auto now = spin_policy::clock::now();
    engine.mutex().lock();
    const decision next = policy.judge(now, polls_per_reading * engine.poller_count(), has_work());
    if (next != decision::spin) {
      return next;
    }
  }
}

}  // namespace rdmasio::detail
