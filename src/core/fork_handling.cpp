#include "core/fork_handling.hpp"

#include <pthread.h>

#include <mutex>
#include <utility>

#include "core/io_engine.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {
namespace {

struct all_engines {
  std::mutex mutex;
  tagged_list<fork_handling> list;
};

}  // namespace

diagnostics explain_inheritance(std::string step) {
  return {error::wrong_state,
          std::move(step),
          {},
          "this process was forked, and the kernel leaves RDMA objects from before that to the "
          "parent; make them after the fork"};
}

std::unique_lock<std::mutex> hold_forks() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(fork_handling::before_fork, fork_handling::after_fork_in_parent,
                     fork_handling::after_fork_in_child);
  return std::unique_lock(never_destroyed<all_engines>().mutex);
}

fork_handling::fork_handling(io_engine& engine) : engine_(engine) {
  const auto held = hold_forks();
  never_destroyed<all_engines>().list.push_back(*this);
}

fork_handling::~fork_handling() {
  const auto held = hold_forks();
  unlink();
}

void fork_handling::before_fork() noexcept {
  auto& all = never_destroyed<all_engines>();
  all.mutex.lock();
  for (fork_handling& each : all.list) {
    io_engine& engine = each.engine_;
    // One that has not been taken over since the last fork is locked still.
    if (!each.is_abandoned_ && !engine.mutex().has_heir() &&
        engine.mutex().try_lock_for(io_engine::lock_patience)) {
      each.hold_ = engine.has_other_threads() ? hold::shared_with_other_threads : hold::exclusive;
    }
  }
}

void fork_handling::after_fork_in_parent() noexcept {
  auto& all = never_destroyed<all_engines>();
  for (fork_handling& each : all.list) {
    if (std::exchange(each.hold_, hold::none) != hold::none) {
      each.engine_.mutex().unlock();
    }
  }
  all.mutex.unlock();
}

/// This makes no call that could wait, as the child may be about to `exec`.
void fork_handling::after_fork_in_child() noexcept {
  auto& all = never_destroyed<all_engines>();
  for (fork_handling& each : all.list) {
    light_mutex& mutex = each.engine_.mutex();
    each.may_share_reactor_ = true;
    if (std::exchange(each.hold_, hold::none) == hold::exclusive) {
      mutex.leave_to(each);
    } else if (!mutex.has_heir()) {
      each.is_abandoned_ = true;
      mutex.unlock();
    }
  }
  all.mutex.unlock();
}

void fork_handling::take_over() noexcept {
  attempt([this] { engine_.take_over(); });
}

}  // namespace rdmasio::detail
