#include "faults/footprint.hpp"

#include <malloc.h>

#include <filesystem>
#include <fstream>

#include "support/shell.hpp"

namespace rdmasio::test {

std::size_t open_descriptors() {
  return static_cast<std::size_t>(
      std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd")));
}

std::size_t locked_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t total = 0;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmPin:") || line.starts_with("VmLck:")) {
      total += 1024 * std::stoul(line.substr(line.find(':') + 1));
    }
  }
  return total;
}

std::size_t heap_bytes() {
  const auto usage = mallinfo2();
  return usage.uordblks + usage.hblkhd;
}

std::string kernel_resources() {
  const std::filesystem::path file = std::filesystem::temp_directory_path() / "rdma-resources";
  asio::io_context beside;
  shell(beside, "rdma resource show >'" + file.string() + "'");
  std::string text;
  std::getline(std::ifstream(file), text, '\0');
  return text;
}

}  // namespace rdmasio::test
