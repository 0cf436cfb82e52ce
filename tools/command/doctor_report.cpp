#include "doctor_report.hpp"

#include "json_report.hpp"
#include "output.hpp"
#include "stream_memory.hpp"

namespace rdmasio::command {
namespace {

using words = std::vector<std::string>;

json::array array_of(const words& all) {
  json::array made(all.begin(), all.end());
  return made;
}

json::value text_or_null(const std::string& text) {
  return text.empty() ? json::value() : json::value(printable(text));
}

json::value number_or_null(std::optional<unsigned> number) {
  return number ? json::value(*number) : json::value();
}

std::string mtu_in_words(std::optional<unsigned> mtu) {
  return mtu ? fmt::format(", MTU {}", *mtu) : "";
}

std::optional<unsigned> mtu_of(const machine_facts& machine, const std::string& interface) {
  const interface_facts* const known = machine.find_interface(interface);
  return known != nullptr ? known->mtu : std::nullopt;
}

std::string_view transport_of(const port_facts& port) {
  return port.is_supported() ? to_string(port.transport) : "unsupported";
}

std::string_view severity_of(const finding& each) {
  return each.is_problem ? "problem" : "warning";
}

words addresses_of(const machine_facts& machine, const std::string& interface) {
  words all;
  if (const interface_facts* const known = machine.find_interface(interface)) {
    for (const interface_address& own : known->addresses) {
      all.push_back(fmt::format("{}/{}", own.address.to_string(), own.prefix_length));
    }
  }
  return all;
}

words features_of(const capabilities& can) {
  words all;
  for (const auto& [name, has] : {std::pair{"reads", can.reads},
                                  {"atomics", can.atomics},
                                  {"immediate_data", can.immediate_data},
                                  {"datagrams", can.datagrams},
                                  {"memory_windows", can.memory_windows},
                                  {"shared_receive_queues", can.shared_receive_queues},
                                  {"on_demand_paging", can.on_demand_paging}}) {
    if (has) all.emplace_back(name);
  }
  return all;
}

void print_port(const machine_facts& machine, const port_facts& port) {
  const std::string status = port.state.empty() ? "not answering" : port.state + ", " + port.rate;
  print("  port {}: {}, {}{}", port.number, transport_of(port), status,
        mtu_in_words(port.active_mtu));
  for (const std::string& each : port.interfaces) {
    const words addresses = addresses_of(machine, each);
    print("    interface {}{}: {}", each, mtu_in_words(mtu_of(machine, each)),
          addresses.empty() ? "no address" : fmt::format("{}", fmt::join(addresses, ", ")));
  }
  if (const auto& can = port.capabilities) {
    print("    features: {}", fmt::format("{}", fmt::join(features_of(*can), ", ")));
    print("    limits: queue depth {}, buffers {} (in a read {}), message {} bytes",
          can->max_queue_depth, can->max_slices, can->max_read_slices, can->max_message_size);
  }
}

json::value json_of(const machine_facts& machine, const port_facts& port) {
  json::array interfaces;
  for (const std::string& each : port.interfaces) {
    interfaces.push_back({{"name", printable(each)},
                          {"addresses", array_of(addresses_of(machine, each))},
                          {"mtu", number_or_null(mtu_of(machine, each))}});
  }
  json::value abilities;
  if (const auto& can = port.capabilities) {
    abilities = {{"features", array_of(features_of(*can))},
                 {"max_queue_depth", can->max_queue_depth},
                 {"max_slices", can->max_slices},
                 {"max_read_slices", can->max_read_slices},
                 {"max_message_size", can->max_message_size}};
  }
  return {{"number", port.number},
          {"transport", transport_of(port)},
          {"state", port.state},
          {"rate", port.rate},
          {"interfaces", interfaces},
          {"capabilities", abilities},
          {"active_mtu", number_or_null(port.active_mtu)}};
}

}  // namespace

void doctor_report::print_as_text() const {
  for (const device_facts& device : machine.devices) {
    print("device {}, GUID {}", device.name, device.guid);
    for (const port_facts& port : device.ports) print_port(machine, port);
  }
  if (machine.rdma_core_version) print("rdma-core: {}", *machine.rdma_core_version);
  const std::optional<std::uint64_t>& limit = machine.locked_memory_limit;
  print("locked memory: {}", limit ? fmt::format("{} KiB", *limit / 1024) : "unlimited");
  for (const self_connect& each : machine.self_connects) {
    if (each.outcome != self_connect::connected) continue;
    print("connected to itself at {} on {}", each.address.to_string(), each.device);
  }
  if (address && !address->device.empty()) {
    print("{} is reached from {} on {}", address->host, address->source, address->device);
  }
  for (const finding& each : findings) {
    print("\n{}: {}", severity_of(each), each.message);
    for (const std::string& command : each.fix) print("  run: {}", command);
  }
  if (is_healthy()) {
    print("\nno problem found; to test the library on this machine, run: rdmasio selftest");
  }
}

void doctor_report::print_as_json() const {
  json::array devices;
  for (const device_facts& device : machine.devices) {
    json::array ports;
    for (const port_facts& port : device.ports) ports.push_back(json_of(machine, port));
    json::value locked;
    if (device.is_open && device.is_supported()) {
      locked = locked_by_a_stream(device, machine.page_size);
    }
    devices.push_back({{"name", printable(device.name)},
                       {"guid", device.guid},
                       {"ports", ports},
                       {"locked_by_a_stream", locked}});
  }
  json::value limit;
  if (machine.locked_memory_limit) limit = *machine.locked_memory_limit;
  json::value way;
  if (address) {
    way = {{"host", printable(address->host)},
           {"interface", text_or_null(address->interface)},
           {"source", text_or_null(address->source)},
           {"device", text_or_null(address->device)}};
  }
  json::array attempts;
  for (const self_connect& each : machine.self_connects) {
    attempts.push_back({{"address", printable(each.address.to_string())},
                        {"device", text_or_null(each.device)},
                        {"ok", each.outcome == self_connect::connected}});
  }
  json::array found;
  for (const finding& each : findings) {
    json::array fix;
    for (const std::string& command : each.fix) fix.emplace_back(printable(command));
    found.push_back({{"severity", severity_of(each)},
                     {"code", each.code},
                     {"message", printable(each.message)},
                     {"fix", fix}});
  }
  print_json({{"ok", is_healthy()},
              {"devices", devices},
              {"rdma_core_version", number_or_null(machine.rdma_core_version)},
              {"locked_memory_limit", limit},
              {"address", way},
              {"self_connects", attempts},
              {"findings", found}});
}

}  // namespace rdmasio::command
