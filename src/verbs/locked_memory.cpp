#include "verbs/locked_memory.hpp"

#include <sys/resource.h>

#include <cerrno>

#include "core/failure.hpp"

namespace rdmasio::detail {

void fail_to_pin(std::size_t size, std::string_view step, std::string_view device) {
  const error_code cause = system_error_from(-1);
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  // A limit of zero is EPERM.
  const bool refused = cause == asio::error::no_memory ||
                       (cause == asio::error::no_permission && limit.rlim_cur == 0);
  if (refused && limit.rlim_cur != RLIM_INFINITY) {
    fail(error::locked_memory_limit, step, device,
         fmt::format("{} more bytes are needed; the limit is {} bytes, and every registration "
                     "counts against it",
                     size, limit.rlim_cur));
  }
  fail(cause, step, device, refused ? fmt::format("{} bytes", size) : "");
}

}  // namespace rdmasio::detail
