#include "verbs_probe.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <spdlog/fmt/fmt.h>

#include <boost/algorithm/string/split.hpp>
#include <boost/lexical_cast/try_lexical_convert.hpp>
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

/// No call gives it, but the library's file is named like libibverbs.so.1.14.44.0.
std::optional<unsigned> rdma_core_version() {
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), dlclose);
  link_map* loaded = nullptr;
  if (!library || dlinfo(library.get(), RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) {
    return std::nullopt;
  }
  std::error_code absent;
  const std::string name = fs::canonical(loaded->l_name, absent).filename();
  std::vector<std::string> fields;
  boost::split(fields, name, [](char each) { return each == '.'; });
  unsigned version = 0;
  const bool is_known =
      fields.size() == 6 && boost::conversion::try_lexical_convert(fields[4], version);
  return is_known ? std::optional(version) : std::nullopt;
}

}  // namespace rdmasio::command
