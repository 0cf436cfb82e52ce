#include "verbs/locked_memory_limit.hpp"

#include <linux/capability.h>
#include <sys/resource.h>

#include <array>
#include <fstream>
#include <string>

// The C library has it, and no header declares it.
extern "C" int capget(cap_user_header_t header, cap_user_data_t sets);

namespace rdmasio::detail {
namespace {

/// The capability counts only outside a container's user namespace, which maps fewer users.
bool may_lock_any_amount() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (capget(&header, sets.data()) != 0 || (sets[0].effective & (1U << CAP_IPC_LOCK)) == 0) {
    return false;
  }
  std::string users;
  std::getline(std::ifstream("/proc/self/uid_map"), users);
  return users.empty() || users.ends_with(" 4294967295");
}

}  // namespace

std::optional<std::uint64_t> locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || may_lock_any_amount()) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

}  // namespace rdmasio::detail
