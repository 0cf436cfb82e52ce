#include "core/deferred_release.hpp"

#include <mutex>
#include <vector>

#include "core/failure.hpp"
#include "core/helper_pool.hpp"
#include "core/process_wide.hpp"

namespace rdmasio::detail {
namespace {

struct release_queue {
  std::mutex releasing;
  std::mutex mutex;  // Never held while an object is dropped, which may queue its parents.
  std::vector<std::shared_ptr<void>> objects;
};

release_queue& the_release_queue() { return renewed_by_fork<release_queue>(); }

std::vector<std::shared_ptr<void>> take_queued_objects() {
  const std::scoped_lock lock(the_release_queue().mutex);
  return std::exchange(the_release_queue().objects, {});
}

}  // namespace

void release_later(std::shared_ptr<void> object) noexcept {
  attempt([&object] {
    release_queue& queue = the_release_queue();
    const std::scoped_lock lock(queue.mutex);
    if (queue.objects.empty()) {
      run_on_helper("release", finish_releases);
    }
    queue.objects.push_back(std::move(object));
  });
}

void finish_releases() {
  const std::scoped_lock one_at_a_time(the_release_queue().releasing);
  while (!take_queued_objects().empty()) {
  }
}

}  // namespace rdmasio::detail
