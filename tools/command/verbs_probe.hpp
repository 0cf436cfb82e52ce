#pragma once

#include "machine.hpp"

namespace rdmasio::command {

/// Opens and queries `device` through libibverbs, for what neither sysfs nor the library tells:
/// the vendor, each port's MTU, and why a device that has a provider cannot be used.
void probe_with_verbs(device_facts& device);

}  // namespace rdmasio::command
