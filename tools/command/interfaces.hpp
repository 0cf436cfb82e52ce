// The network interfaces, and the routes through them.
#pragma once

#include "machine.hpp"

namespace rdmasio::command {

std::vector<interface_facts> examine_interfaces();

/// The interface that has `where`, or by which IP would leave for it.
std::string interface_towards(const machine_facts& machine, const endpoint& where);

}  // namespace rdmasio::command
