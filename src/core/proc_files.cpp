#include "core/proc_files.hpp"

#include <fstream>

namespace rdmasio::detail {

std::vector<std::string> lines_of(const std::filesystem::path& file) {
  std::vector<std::string> lines;
  std::ifstream text(file);
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

std::optional<std::uint64_t> number_in(const std::filesystem::path& file) {
  std::uint64_t value = 0;
  return std::ifstream(file) >> value ? std::optional(value) : std::nullopt;
}

std::uint64_t figure_in(const std::filesystem::path& file, std::string_view label) {
  std::ifstream figures(file);
  for (std::string word; figures >> word;) {
    if (std::uint64_t value = 0; word == label && figures >> value) {
      return value;
    }
  }
  return 0;
}

std::vector<std::filesystem::path> control_groups() {
  constexpr std::string_view unified = "0::/";
  std::vector<std::filesystem::path> folders{"/sys/fs/cgroup"};
  for (const std::string& line : lines_of("/proc/self/cgroup")) {
    if (line.starts_with(unified)) {
      for (const auto& name : std::filesystem::path(line.substr(unified.size()))) {
        folders.push_back(folders.back() / name);
      }
    }
  }
  return folders;
}

}  // namespace rdmasio::detail
