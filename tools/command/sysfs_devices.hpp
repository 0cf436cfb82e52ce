#pragma once

#include "machine.hpp"
#include "sysfs.hpp"

namespace rdmasio::command {

/// The RDMA devices, their ports and the ports' interfaces, as the sysfs at `sys` describes them.
/// It opens no device.
std::vector<device_facts> devices_in(const fs::path& sys);

/// For the folder of a VLAN, the first interface below it that is none. Otherwise empty.
std::string below_vlans(const fs::path& interface);

}  // namespace rdmasio::command
