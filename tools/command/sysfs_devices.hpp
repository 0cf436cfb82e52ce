#pragma once

#include "machine.hpp"
#include "sysfs.hpp"

namespace rdmasio::command {

/// The RDMA devices, their ports and the ports' interfaces, as the sysfs at `sys` describes them.
/// It opens no device.
std::vector<device_facts> devices_in(const fs::path& sys);

}  // namespace rdmasio::command
