#include "core/active_engines.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "core/io_engine.hpp"

namespace rdmasio::detail {
namespace {

struct engine_list {
  unsigned generation = 0;
  std::mutex mutex{};
  std::vector<std::shared_ptr<io_engine>> engines{};
};

engine_list& the_engine_list() {
  // Never destroyed, as it is used after `main`. A forked child starts with an empty one.
  static engine_list* list = [] {
    pthread_atfork(nullptr, nullptr, [] {
      engine_list& inherited = the_engine_list();
      new (&inherited) engine_list{.generation = inherited.generation + 1};
    });
    return new engine_list;
  }();
  return *list;
}

/// A TCP socket delivers what was written after the process has ended, but a QP ends with it. So a
/// process that exits without destroying its contexts closes their sockets here. This runs after
/// the static destructors, which may still write.
[[gnu::destructor]] void close_sockets_at_exit() {
  attempt([] {
    std::vector<std::shared_ptr<io_engine>> engines;
    copy_active_engines(engines);
    std::erase_if(engines, [](const auto& engine) { return !engine->begin_exit(); });
    // In turns, because the two ends of a connection may be on different engines.
    while (!engines.empty()) {
      std::erase_if(engines, [](const auto& engine) {
        const auto held = engine->lock();
        engine->drive_and_wait();
        return !engine->has_connections();
      });
    }
  });
}

}  // namespace

void add_active_engine(io_engine& engine) {
  engine_list& list = the_engine_list();
  const std::scoped_lock lock(list.mutex);
  list.engines.push_back(engine.shared_from_this());
}

void remove_active_engine(const io_engine& engine) noexcept {
  engine_list& list = the_engine_list();
  const std::scoped_lock lock(list.mutex);
  std::erase_if(list.engines, [&engine](const auto& each) { return each.get() == &engine; });
}

void copy_active_engines(std::vector<std::shared_ptr<io_engine>>& copy) {
  copy.clear();
  engine_list& list = the_engine_list();
  const std::scoped_lock lock(list.mutex);
  copy.assign(list.engines.begin(), list.engines.end());
}

unsigned fork_generation() { return the_engine_list().generation; }

}  // namespace rdmasio::detail
