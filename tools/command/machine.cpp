#include "machine.hpp"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "adapter_modules.hpp"
#include "cm/network_namespace.hpp"
#include "interfaces.hpp"
#include "sysfs_devices.hpp"
#include "verbs/device_traits.hpp"
#include "verbs/locked_memory_limit.hpp"
#include "verbs_probe.hpp"

namespace rdmasio::command {
namespace {

device_node examine_node(const std::string& name) {
  const std::string path = "/dev/infiniband/" + name;
  // Not `access`, which does not know of a control group's rules.
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor >= 0) {
    close(descriptor);
    return {path, node_state::usable};
  }
  const int number = errno;
  throw_if_shortage(number, path);
  struct statvfs mount{};
  const bool allows_no_devices =
      number == EACCES && statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NODEV) != 0;
  if (number == EPERM || allows_no_devices) return {path, node_state::withheld};
  return {path, number == EACCES ? node_state::forbidden : node_state::missing};
}

device_node verbs_node_of(const std::string& device) {
  for (const fs::path& each : entries_of("/sys/class/infiniband_verbs")) {
    if (line_of(each / "ibdev") == device) return examine_node(each.filename());
  }
  return {};
}

/// Adds what only opening the device tells.
void examine_device(device_facts& facts, const std::vector<device>& opened) {
  facts.node = verbs_node_of(facts.name);
  if (facts.node.state == node_state::usable) probe_with_verbs(facts);
  const auto handle = std::ranges::find(opened, facts.name, &device::name);
  facts.is_open = handle != opened.end();
  if (!facts.is_open) return;
  for (port_facts& port : facts.ports) {
    if (port.is_supported()) port.capabilities = handle->capabilities(port.number);
  }
}

}  // namespace

machine_facts examine_machine() {
  const std::vector<device> opened = devices();  // First, as the kernel may load modules for it.
  machine_facts machine{.is_root = geteuid() == 0,
                        .is_initial_namespace = detail::is_initial_namespace(),
                        .can_use_soft_roce = detail::can_use_soft_roce(),
                        .devices = devices_in("/sys"),
                        .interfaces = examine_interfaces(),
                        .rdma_core_version = detail::rdma_core_version(),
                        .missing_modules = missing_modules("/sys"),
                        .locked_memory_limit = detail::locked_memory_limit(),
                        .page_size = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)),
                        .is_fork_safe = ibv_is_fork_initialized() != IBV_FORK_DISABLED};
  for (device_facts& each : machine.devices) examine_device(each, opened);
  if (is_there("/sys/class/misc/rdma_cm")) machine.connection_manager = examine_node("rdma_cm");
  return machine;
}

bool is_shortage(const error_code& code) {
  namespace errc = boost::system::errc;
  return code == errc::too_many_files_open || code == errc::too_many_files_open_in_system ||
         code == errc::not_enough_memory || code == errc::resource_unavailable_try_again;
}

}  // namespace rdmasio::command
