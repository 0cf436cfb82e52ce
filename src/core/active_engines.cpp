#include "core/active_engines.hpp"

#include <algorithm>
#include <mutex>

#include "core/io_engine.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {
namespace {

struct engine_list {
  std::mutex mutex;
  std::vector<std::shared_ptr<io_engine>> engines;
};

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
  auto& list = renewed_by_fork<engine_list>();
  const std::scoped_lock lock(list.mutex);
  list.engines.push_back(engine.shared_from_this());
}

void remove_active_engine(const io_engine& engine) noexcept {
  auto& list = renewed_by_fork<engine_list>();
  const std::scoped_lock lock(list.mutex);
  std::erase_if(list.engines, [&engine](const auto& each) { return each.get() == &engine; });
}

void copy_active_engines(std::vector<std::shared_ptr<io_engine>>& copy) {
  copy.clear();
  auto& list = renewed_by_fork<engine_list>();
  const std::scoped_lock lock(list.mutex);
  copy.assign(list.engines.begin(), list.engines.end());
}

}  // namespace rdmasio::detail
