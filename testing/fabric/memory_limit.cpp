// The locked-memory limit. The program is told the fabric's limit in place of the process's own, so
// that a test does the same whoever runs it.
#include <linux/capability.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "fabric/call.hpp"

namespace rdmasio::fabric {

void limit_locked_memory(std::size_t bytes, limit_kind kind) {
  const std::scoped_lock lock(world().mutex);
  world().locked_memory_limit = bytes;
  world().is_memory_limit_stated = kind == limit_kind::stated;
}

std::size_t locked_memory() {
  const std::scoped_lock lock(world().mutex);
  return world().locked_memory;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
extern "C" {

int __real_getrlimit(int resource, rlimit* limit);
int __wrap_getrlimit(int resource, rlimit* limit);
int __wrap_capget(cap_user_header_t header, cap_user_data_t sets);

int __wrap_getrlimit(int resource, rlimit* limit) {
  if (resource != RLIMIT_MEMLOCK) return __real_getrlimit(resource, limit);
  constexpr rlim_t generous = rlim_t{64} << 30U;
  const std::scoped_lock lock(world().mutex);
  const rlim_t stated = world().is_memory_limit_stated ? world().locked_memory_limit : generous;
  limit->rlim_cur = limit->rlim_max = std::min(stated, generous);
  return 0;
}

int __wrap_capget(cap_user_header_t /*header*/, cap_user_data_t sets) {
  std::memset(sets, 0, 2 * sizeof *sets);
  return 0;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace rdmasio::fabric
