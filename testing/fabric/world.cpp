#include "fabric/world.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>

namespace rdmasio::fabric {
namespace {

std::atomic<world_state*> made_world = nullptr;
thread_local world_state* forking_world = nullptr;

/// A process that has not used the fabric yet leaves each child to make its own.
void before_fork() {
  forking_world = made_world;
  if (forking_world) forking_world->mutex.lock();
}

void after_fork_in_parent() {
  if (forking_world) forking_world->mutex.unlock();
}

void after_fork_in_child() {
  if (!forking_world) return;
  std::construct_at(&forking_world->alarm_changed);  // Its waiter, the clock, is not in the child.
  forking_world->alarm = time_point::max();
  forking_world->has_clock = false;
  forking_world->mutex.unlock();
}

/// The library calls in under its own locks, which it also takes for a fork. So `before_fork` must
/// be registered before the library's handler, to run after it.
[[gnu::constructor(101)]] void prepare_for_forks() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

world_state& world() {
  static auto* const state = made_world = new world_state;
  return *state;
}

void violation(std::string text) { world().violations.push_back(std::move(text)); }

bool is_cut(const host& where) {
  const device* owner = world().has_cut_links ? owner_of(where) : nullptr;
  return owner != nullptr && owner->faults.is_cut;
}

bool is_silent(const host& where) {
  if (is_cut(where)) return true;
  return std::ranges::any_of(world().silent_hosts, [&](const host& silent) {
    // An InfiniBand port's GID and its IPoIB address fall silent together.
    const device* owner = owner_of(silent);
    return silent == where || (owner && owner->is(transport::infiniband) && owner->owns(where));
  });
}

}  // namespace rdmasio::fabric
