#include "verbs/removal_watch.hpp"

#include <sys/inotify.h>

#include <array>

#include "core/log.hpp"
#include "verbs/device_registry.hpp"

namespace rdmasio::detail {

removal_watch::removal_watch(io_engine& engine) {
  const diagnostics failure = attempt([&] {
    constexpr std::string_view step = "watch for the removal of unused devices";
    const int descriptor = notifications_.emplace(inotify_init1(IN_CLOEXEC), step).get();
    check(inotify_add_watch(descriptor, "/dev/infiniband", IN_DELETE) < 0 ? -1 : 0, step);
    readable_.emplace(engine, descriptor, [descriptor] {
      std::array<char, 4096> ignored{};
      if (::read(descriptor, ignored.data(), ignored.size()) > 0) {
        attempt(device_registry::scan_later);
      }
    });
  });
  // A failure is only logged, because everything else works without this watch.
  if (failure.code) {
    notifications_.reset();
    log(engine, log_level::debug, "{}", failure);
  }
}

}  // namespace rdmasio::detail
