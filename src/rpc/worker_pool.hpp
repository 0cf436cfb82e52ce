#pragma once

#include <algorithm>
#include <utility>

#include "core/deadline.hpp"
#include "rpc/worker.hpp"

namespace rdmasio::detail::calls {

/// The workers of one connection. Only one is roused at a time, so that handlers which answer at
/// once share a worker. Of those that were not needed for a second, it keeps a few. Its members
/// need the engine's lock.
class worker_pool {
 public:
  worker_pool(io_engine& engine, std::size_t most) noexcept : engine_(engine), most_(most) {}

  [[nodiscard]] bool is_empty() const noexcept { return count_ == 0; }

  /// Whether a call that is ready needs a new worker.
  [[nodiscard]] bool needs_more() const noexcept {
    return roused_ == nullptr && idle_.empty() && count_ < most_;
  }

  void add(worker& made) noexcept {
    ++count_;
    roused_ = &made;
  }

  void remove(worker& gone) noexcept {
    BOOST_ASSERT(!gone.is_linked());
    --count_;
    note_arrival(gone);
  }

  /// `comer` has come for a call.
  void note_arrival(const worker& comer) noexcept {
    roused_ = roused_ == &comer ? nullptr : roused_;
  }

  /// `op` completes with true when the worker is to come for a call, or false when it is to end.
  void wait(worker& free, operation_for<bool>& op) noexcept {
    free.waiting = &op;
    idle_.push_back(free);
    ++idle_count_;
  }

  /// It takes the worker that has waited least, so that the others can be spared.
  void rouse_one() noexcept {
    if (roused_ == nullptr && !idle_.empty()) {
      roused_ = &idle_.back();
      end_wait(idle_.back(), true);
      least_idle_ = std::min(least_idle_, idle_count_);
    }
  }

  void dismiss_idle() noexcept {
    timer_.cancel();
    while (!idle_.empty()) {
      end_wait(idle_.front(), false);
    }
  }

  void trim_later() {
    if (count_ > always_kept && !timer_.is_set()) {
      least_idle_ = idle_count_;
      timer_.set(engine_, std::chrono::seconds(1), [this] {
        for (std::size_t spare = least_idle_; spare > always_kept; --spare) {
          end_wait(idle_.front(), false);
        }
        trim_later();
      });
    }
  }

 private:
  static constexpr std::size_t always_kept = 8;

  void end_wait(worker& idle, bool goes_on) noexcept {
    idle.unlink();
    --idle_count_;
    idle.waiting->results = {goes_on};
    attempt([&] { engine_.complete(*std::exchange(idle.waiting, nullptr)); });
  }

  io_engine& engine_;
  std::size_t most_;
  tagged_list<worker> idle_;
  const worker* roused_ = nullptr;  // It is on its way, to come for a call.
  std::size_t count_ = 0;
  std::size_t idle_count_ = 0;
  std::size_t least_idle_ = 0;  // Since the timer was set.
  deadline timer_;
};

}  // namespace rdmasio::detail::calls
