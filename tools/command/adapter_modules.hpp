#pragma once

#include "sysfs.hpp"

namespace rdmasio::command {

/// The RDMA modules that serve the adapters in the sysfs at `sys`, and that are not loaded.
std::vector<std::string> missing_modules(const fs::path& sys);

}  // namespace rdmasio::command
