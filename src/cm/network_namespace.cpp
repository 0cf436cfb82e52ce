#include "cm/network_namespace.hpp"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "core/failure.hpp"
#include "core/proc_files.hpp"

namespace rdmasio::detail {
namespace {

bool is_there(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

/// No other has the settings that are for the whole machine.
bool is_initial_namespace() {
  return is_there("/proc/sys/net/core/netdev_max_backlog") || !is_there("/proc/sys/net/core");
}

bool can_use_soft_roce() {
  return is_initial_namespace() ||
         std::ranges::any_of(lines_of("/proc/thread-self/net/udp"), [](const std::string& line) {
           return line.find(": 00000000:12B7 ") != std::string::npos;  // Bound to port 4791.
         });
}

void require_usable_from_here(const device_state& device, const step_name& step) {
  if (device.traits().needs_roce_socket && !can_use_soft_roce() &&
      is_there("/sys/class/infiniband/" + device.name())) {
    fail(error::no_device_for_address, step.text(), device.name(),
         "Soft-RoCE works only in the initial network namespace; use the host's network, or "
         "Soft-iWARP");
  }
}

}  // namespace rdmasio::detail
