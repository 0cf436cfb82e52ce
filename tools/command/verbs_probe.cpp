#include "verbs_probe.hpp"

#include <infiniband/verbs.h>
#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <span>
#include <system_error>

#include "mtu.hpp"
#include "sysfs.hpp"

namespace rdmasio::command {
namespace {

/// Providers return `errno`, its negative, or -1 with `errno` set.
std::string failure_to(std::string_view step, int result) {
  const int number = result == -1 ? errno : std::abs(result);
  return fmt::format("cannot {}: {}", step, std::generic_category().message(number));
}

/// Returns the first failure, or nothing.
std::string query(ibv_device& listed, device_facts& device) {
  const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(ibv_open_device(&listed),
                                                                    ibv_close_device);
  if (!context) return failure_to("open it", -1);
  ibv_device_attr_ex attributes{};
  if (const int result = ibv_query_device_ex(context.get(), nullptr, &attributes)) {
    return failure_to("query it", result);
  }
  device.vendor_id = attributes.orig_attr.vendor_id;
  for (port_facts& port : device.ports) {
    ibv_port_attr found{};
    if (const int result = ibv_query_port(context.get(), port.number, &found)) {
      return failure_to(fmt::format("query port {}", port.number), result);
    }
    port.active_mtu = bytes_of_mtu(found.active_mtu);
  }
  return {};
}

}  // namespace

void probe_with_verbs(device_facts& device) {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                  ibv_free_device_list);
  if (!list) return;
  for (ibv_device* const each : std::span(list.get(), static_cast<std::size_t>(count))) {
    if (device.name == ibv_get_device_name(each)) {
      device.has_provider = true;
      device.failure = query(*each, device);
    }
  }
}

}  // namespace rdmasio::command
