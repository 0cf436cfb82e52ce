#include "core/credentials.hpp"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "core/failure.hpp"

namespace rdmasio::detail {

/// The kernel checks the credentials before it finds that the command is empty.
bool refuses_this_thread(int descriptor) noexcept {
  return ::write(descriptor, "", 0) < 0 && errno == EACCES;
}

diagnostics explain_credentials(std::string step, std::string_view effect) {
  return {asio::error::access_denied,
          std::move(step),
          {},
          fmt::format("the process has changed its user, groups or capabilities, and {}; drop "
                      "privileges before you start threads or use RDMA",
                      effect)};
}

void require_credentials_for(int descriptor) {
  if (refuses_this_thread(descriptor)) {
    throw wrong_credentials(explain_credentials({}, "the kernel now tells its threads apart"));
  }
}

}  // namespace rdmasio::detail
