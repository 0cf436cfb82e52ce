#include "selftest/survey.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/utsname.h>

#include <boost/asio/io_context.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <filesystem>
#include <fstream>
#include <set>

#include "machine.hpp"
#include "output.hpp"
#include "selftest/side.hpp"

namespace rdmasio::command::selftest {
namespace {

namespace fs = std::filesystem;

/// The addresses of the interfaces that are up, IPv4 first.
std::vector<endpoint> candidate_addresses(const machine_facts& machine) {
  std::vector<endpoint> all;
  for (const interface_facts& interface : machine.interfaces) {
    if (interface.is_loopback || !interface.has_carrier) continue;
    for (const interface_address& each : interface.addresses) {
      if (is_link_local(each.address)) continue;
      // Not stable_sort: libstdc++ 12's makes a call that Clang reports as deprecated.
      const endpoint found(each.address, 0);
      all.insert(std::ranges::upper_bound(all, found.family(), {}, &endpoint::family), found);
    }
  }
  return all;
}

json::object discover() {
  const machine_facts machine = examine_machine();
  std::set<std::string> untested;
  for (const device_facts& each : machine.devices) untested.insert(each.name);
  std::set<std::pair<std::string, std::uint8_t>> ports;
  json::array addresses;
  asio::io_context io(1);
  for (const endpoint& each : candidate_addresses(machine)) {
    try {
      const device_port port(io, each);
      untested.erase(port.device.name());
      if (ports.emplace(port.device.name(), port.number).second) {
        addresses.emplace_back(each.to_string());
      }
    } catch (const diagnosed_error& failure) {
      if (is_shortage(failure.code())) throw;  // Otherwise no device has this address.
    }
  }
  return {{"addresses", addresses}, {"untested", json::array(untested.begin(), untested.end())}};
}

json::value known_or_null(std::string_view text) {
  return text.empty() ? json::value() : json::value(text);
}

std::string first_line(const fs::path& file) {
  std::string text;
  std::ifstream input(file);
  std::getline(input, text);
  return text;
}

/// The name of what `path` leads to; empty if that is nothing.
std::string target_name(const fs::path& path) {
  std::error_code absent;
  return fs::canonical(path, absent).filename();
}

/// The file name of the shared library that has `function`.
template <class Function>
std::string library_with(Function* function) {
  Dl_info found{};
  const bool is_known = dladdr(reinterpret_cast<void*>(function), &found) != 0;
  const std::string name = is_known ? target_name(found.dli_fname) : "";
  return name.find(".so") == std::string::npos ? "" : name;
}

/// No call tells it, but libibverbs.so.1.14.44.0 is of rdma-core 44.0.
std::string rdma_core_version() {
  constexpr std::string_view prefix = "libibverbs.so.1.";
  const std::string name = library_with(&ibv_query_device);
  return name.starts_with(prefix) ? name.substr(name.find('.', prefix.size()) + 1) : name;
}

json::object versions_of(const device& adapter, const ibv_device_attr& attributes) {
  const fs::path driver = fs::path("/sys/class/infiniband") / adapter.name() / "device/driver";
  utsname system{};
  uname(&system);
  const std::string provider = library_with(adapter.native_handle()->ops.post_recv);
  // A soft device is on no bus. Its provider, such as librxe-rdmav34.so, has its driver's name.
  std::string name = target_name(driver);
  if (name.empty() && provider.starts_with("lib"))
    name = provider.substr(3, provider.find('-') - 3);
  // A driver that comes with the kernel has no version of its own.
  const std::string version = first_line(driver / "module/version");
  return {{"rdmasio", RDMASIO_VERSION_TEXT},
          {"rdma_core", known_or_null(rdma_core_version())},
          {"provider", known_or_null(provider)},
          {"kernel", system.release},
          {"machine", system.machine},
          {"driver", known_or_null(name)},
          {"driver_version", version.empty() ? system.release : version.c_str()},
          {"firmware", known_or_null(attributes.fw_ver)}};
}

json::object capabilities_of(const capabilities& can) {
  return {{"reads", can.reads},
          {"atomics", can.atomics},
          {"immediate_data", can.immediate_data},
          {"immediate_writes", can.immediate_writes},
          {"datagrams", can.datagrams},
          {"multicast", can.multicast},
          {"memory_windows", can.memory_windows},
          {"shared_receive_queues", can.shared_receive_queues},
          {"on_demand_paging", can.on_demand_paging},
          {"max_queue_depth", can.max_queue_depth},
          {"max_slices", can.max_slices},
          {"max_read_slices", can.max_read_slices},
          {"max_message_size", can.max_message_size}};
}

json::object survey(const endpoint& local) {
  asio::io_context io(1);
  const device_port port(io, local);
  const device& adapter = port.device;
  ibv_device_attr attributes{};
  ibv_port_attr link{};
  expect(ibv_query_device(adapter.native_handle(), &attributes) == 0 &&
             ibv_query_port(adapter.native_handle(), port.number, &link) == 0,
         "{} cannot be queried", adapter.name());
  const machine_facts machine = examine_machine();
  const device_facts* const known = machine.find_device(adapter.name());
  // A connect would put its GSI queue pair in error, for every program on the machine.
  expect(known == nullptr || !known->is_soft_roce() || machine.can_use_soft_roce,
         "{} is Soft-RoCE, which works only in the initial network namespace", adapter.name());
  const std::optional<std::uint64_t> limit = machine.locked_memory_limit;
  const json::object identity{{"name", adapter.name()},
                              {"port", port.number},
                              {"address", port.address.address().to_string()},
                              {"transport", to_string(adapter.transport(port.number))},
                              {"treated_as", detail::traits_of(adapter).family},
                              {"mtu", 128U << link.active_mtu},
                              {"vendor_id", fmt::format("{:#x}", attributes.vendor_id)},
                              {"part_id", fmt::format("{:#x}", attributes.vendor_part_id)},
                              {"locked_memory_limit", limit ? json::value(*limit) : json::value()}};
  return {{"device", identity},
          {"versions", versions_of(adapter, attributes)},
          {"capabilities", capabilities_of(adapter.capabilities(port.number))}};
}

json::value printable_copy(const json::value& given) {
  if (given.is_string()) return json::string(printable(given.get_string()));
  if (given.is_array()) {
    json::array copy;
    for (const json::value& each : given.get_array()) copy.push_back(printable_copy(each));
    return copy;
  }
  if (given.is_object()) {
    json::object copy;
    for (const auto& each : given.get_object()) {
      copy[printable(each.key())] = printable_copy(each.value());
    }
    return copy;
  }
  return given;
}

result passed_with(const json::object& facts) {
  return {status::pass, json::serialize(printable_copy(facts))};
}

}  // namespace

job discovery_job() {
  return [] { return passed_with(discover()); };
}

job survey_job(const endpoint& local, role part) {
  return [=]() -> result {
    report_step(part, "open the device");
    try {
      return passed_with(survey(local));
    } catch (const std::exception& failure) {
      return {status::fail,
              fmt::format("{}: {}; run 'rdmasio doctor'", name_of(part), failure.what())};
    }
  };
}

json::object facts_in(const result& passed) {
  error_code malformed;
  const json::value parsed = json::parse(passed.detail, malformed);
  expect(parsed.is_object(), "the description of a device is malformed");
  return printable_copy(parsed).as_object();
}

}  // namespace rdmasio::command::selftest
