#include "core/shortage.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <list>
#include <map>
#include <sstream>

#include "core/proc_files.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {
namespace {

rlim_t soft_limit(int resource) noexcept {
  rlimit limit{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

/// The figures in a file whose lines are like `rxe0 hca_handle=2 hca_object=max`, by names like
/// `rxe0 hca_handle`.
std::map<std::string, std::uint64_t> object_figures(const std::filesystem::path& file) {
  std::map<std::string, std::uint64_t> figures;
  for (const std::string& line : lines_of(file)) {
    std::istringstream fields(line);
    std::string device;
    fields >> device;
    for (std::string name, value; std::getline(fields, name, '=') && fields >> value;) {
      if (value != "max") {
        figures[device + name] = std::stoull(value);
      }
    }
  }
  return figures;
}

std::string explain_object_limit() {
  for (const std::filesystem::path& group : control_groups()) {
    auto used = object_figures(group / "rdma.current");
    for (const auto& [name, most] : object_figures(group / "rdma.max")) {
      if (used[name] >= most) {
        return fmt::format("the limit {}={} in {} is reached", name, most,
                           (group / "rdma.max").string());
      }
    }
  }
  return {};
}

std::string explain_thread_limit() {
  for (const std::filesystem::path& group : control_groups()) {
    const auto most = number_in(group / "pids.max");
    if (most && number_in(group / "pids.current") >= most) {
      return fmt::format("the limit of {} threads in {} is reached; raise it, or TasksMax", *most,
                         (group / "pids.max").string());
    }
  }
  pthread_attr_t usual{};
  std::size_t stack_size = 0;
  pthread_getattr_default_np(&usual);
  pthread_attr_getstacksize(&usual, &stack_size);
  pthread_attr_destroy(&usual);
  if (const std::string limit = explain_mapping_limit(stack_size); !limit.empty()) {
    return "there is no room for its stack: " + limit;
  }
  if (const rlim_t most = soft_limit(RLIMIT_NPROC); most != RLIM_INFINITY && getuid() != 0) {
    return fmt::format("the limit is {} threads for this user; raise it with 'ulimit -u'", most);
  }
  return "the machine's limit on threads is reached; see the sysctls kernel.threads-max and "
         "kernel.pid_max";
}

}  // namespace

bool is_descriptor_shortage(const error_code& code) noexcept {
  return code == asio::error::no_descriptors ||
         code == boost::system::errc::too_many_files_open_in_system;
}

std::string explain_limit(const error_code& code) {
  if (code == asio::error::no_descriptors) {
    return fmt::format("the limit is {} descriptors; raise it with 'ulimit -n' or LimitNOFILE",
                       soft_limit(RLIMIT_NOFILE));
  }
  if (is_descriptor_shortage(code)) {
    return "raise the sysctl fs.file-max";
  }
  return code == asio::error::try_again ? explain_object_limit() : std::string();
}

std::string explain_mapping_limit(std::size_t size) {
  // The call that failed may have undone mappings of its own, and other threads free some too.
  constexpr std::uint64_t margin = 16;
  std::ifstream maps("/proc/self/maps");
  const auto mappings = static_cast<std::uint64_t>(
      std::count(std::istreambuf_iterator<char>(maps), std::istreambuf_iterator<char>(), '\n'));
  if (const auto most = number_in("/proc/sys/vm/max_map_count");
      most && mappings + margin >= most) {
    return fmt::format("the limit of {} mappings is reached; raise the sysctl vm.max_map_count",
                       *most);
  }
  const auto exceeds = [size](int resource, std::string_view figure) {
    const rlim_t most = soft_limit(resource);
    const std::uint64_t used = figure_in("/proc/self/status", figure) * 1024;
    return most != RLIM_INFINITY && size > most - std::min<rlim_t>(most, used);
  };
  if (exceeds(RLIMIT_AS, "VmSize:")) {
    return fmt::format("the address space is limited to {} bytes; raise that with 'ulimit -v'",
                       soft_limit(RLIMIT_AS));
  }
  if (exceeds(RLIMIT_DATA, "VmData:")) {
    return fmt::format("data is limited to {} bytes; raise that with 'ulimit -d'",
                       soft_limit(RLIMIT_DATA));
  }
  return {};
}

diagnostics explain_thread_failure(std::string step) {
  return {asio::error::try_again, std::move(step), {}, explain_thread_limit()};
}

void require_descriptors(std::size_t count, std::string_view step) {
  std::list<unique_descriptor> trials;
  while (trials.size() < count) {
    trials.emplace_back(open("/", O_PATH | O_CLOEXEC), step);
  }
}

}  // namespace rdmasio::detail
