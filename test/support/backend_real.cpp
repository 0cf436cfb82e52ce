#include <filesystem>
#include <fstream>

#include "support/backend.hpp"

namespace rdmasio::test::backend {

bool is_simulated() { return false; }

void begin_test() {}

/// Every id keeps its event channel open, and every registration and completion queue is pinned or
/// mapped, so the process's own tables show a leak.
std::string leftovers() {
  std::string found;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_meanwhile;
    if (read_symlink(descriptor.path(), closed_meanwhile).filename() == "rdma_cm") {
      found += "an event channel; ";
    }
  }
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmPin:") && !line.ends_with(" 0 kB")) {
      found += line + "; ";
    }
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/dev/infiniband/uverbs") != std::string::npos) {
      return found + "a queue";
    }
  }
  return found;
}

std::string end_test() { return {}; }

}  // namespace rdmasio::test::backend
