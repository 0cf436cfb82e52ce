// The devices as the kernel lists them, whether this process can use them or not.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rdmasio::detail {

struct device_file {
  std::string device;
  std::filesystem::path path;  ///< Such as /dev/infiniband/uverbs0, which need not exist.
};

/// Empty if sysfs cannot be read.
std::vector<device_file> device_files();

/// Why this process cannot open `path`, with the cure. Empty if it can.
std::string explain_unusable_file(const std::filesystem::path& path);

}  // namespace rdmasio::detail
