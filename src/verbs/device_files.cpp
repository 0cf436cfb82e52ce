#include "verbs/device_files.hpp"

#include <fcntl.h>

#include <system_error>

#include "core/proc_files.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

std::vector<device_file> device_files() {
  namespace fs = std::filesystem;
  std::vector<device_file> found;
  std::error_code has_none;
  for (const auto& entry : fs::directory_iterator("/sys/class/infiniband_verbs", has_none)) {
    for (std::string& name : lines_of(entry.path() / "ibdev")) {
      found.push_back({std::move(name), "/dev/infiniband" / entry.path().filename()});
    }
  }
  return found;
}

std::string explain_unusable_file(const std::filesystem::path& path) {
  // Not `access`, which does not know of a control group's rules.
  const diagnostics failure =
      attempt([&] { unique_descriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC), {}); });
  if (failure.code == boost::system::errc::no_such_file_or_directory) {
    return path.string() + " is missing; a container needs --device /dev/infiniband";
  }
  if (failure.code == asio::error::access_denied || failure.code == asio::error::no_permission) {
    return "this user may not open " + path.string();
  }
  return failure.code ? path.string() + ": " + failure.message() : "";
}

}  // namespace rdmasio::detail
