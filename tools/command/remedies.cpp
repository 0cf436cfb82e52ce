#include "remedies.hpp"

#include <spdlog/fmt/fmt.h>

#include <boost/algorithm/string/replace.hpp>
#include <cctype>

namespace rdmasio::command {

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view("-_.:/%=").find(static_cast<char>(each)) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  return "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

std::string as_root(const machine_facts& machine, const std::string& command) {
  return machine.is_root ? command : "sudo " + command;
}

std::string command_for_soft_device(const machine_facts& machine, const interface_facts* on) {
  const std::string_view type = machine.can_use_soft_roce ? "rxe" : "siw";
  unsigned number = 0;
  while (machine.find_device(fmt::format("{}{}", type, number)) != nullptr) ++number;
  std::string interface = "INTERFACE";
  // Soft-RoCE refuses a VLAN, and serves it from the interface below.
  if (on != nullptr) interface = shell_word(type == "rxe" ? on->without_vlans() : on->name);
  // The kernel loads the module by itself.
  return as_root(machine,
                 fmt::format("rdma link add {0}{1} type {0} netdev {2}", type, number, interface));
}

std::vector<std::string> commands_to_renew(const machine_facts& machine,
                                           const device_facts& device) {
  const std::string name = shell_word(device.name);
  return {as_root(machine, "rdma link delete " + name),
          as_root(machine, fmt::format("rdma link add {} type rxe netdev {}", name,
                                       shell_word(device.parent)))};
}

}  // namespace rdmasio::command
