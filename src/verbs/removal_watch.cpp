#include "verbs/removal_watch.hpp"

#include <sys/inotify.h>

#include <array>
#include <mutex>

#include "core/log.hpp"
#include "verbs/device_registry.hpp"

namespace rdmasio::detail {
namespace {

struct shared_inotify {
  std::shared_ptr<const unique_descriptor> get() {
    constexpr std::string_view step = "watch for the removal of unused devices";
    const std::scoped_lock lock(mutex);
    auto found = instance.lock();
    if (!found) {
      found = std::make_shared<unique_descriptor>(inotify_init1(IN_CLOEXEC), step);
      check(inotify_add_watch(found->get(), "/dev/infiniband", IN_DELETE) < 0 ? -1 : 0, step);
      instance = found;
    }
    return found;
  }

  std::mutex mutex;
  std::weak_ptr<const unique_descriptor> instance;
};

}  // namespace

void removal_watch::start() {
  if (readable_ || is_impossible_) {
    return;
  }
  const diagnostics failure = attempt([this] {
    notifications_ = renewed_by_fork<shared_inotify>().get();
    const auto on_readable = [descriptor = notifications_->get()] {
      std::array<char, 4096> ignored{};
      if (::read(descriptor, ignored.data(), ignored.size()) > 0) {
        attempt(device_registry::scan_later);
      }
    };
    readable_.emplace(engine_, notifications_->get(), on_readable, [this] { stop(); });
  });
  if (failure.code) {
    stop();
    is_impossible_ = failure.code == boost::system::errc::no_such_file_or_directory;
    // `EMFILE` may mean fs.inotify.max_user_instances here, so the usual advice is left out.
    log(engine_, events::removal_watch_failed, field("step", failure.step),
        field("cause", failure.code));
  }
}

void removal_watch::stop() noexcept {
  readable_.reset();
  notifications_.reset();
}

}  // namespace rdmasio::detail
