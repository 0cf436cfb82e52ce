// Reading sysfs, where a missing or unreadable entry is normal.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rdmasio::command {

namespace fs = std::filesystem;

/// Throws for an `errno` that would make `file` look absent only for want of descriptors or memory.
void throw_if_shortage(int error_number, const fs::path& file);

/// The first line. Empty if it cannot be read, as with an unused entry of a GID table.
std::string line_of(const fs::path& file);

/// The name of what a symbolic link points to. Empty if there is no such link.
std::string target_of(const fs::path& link);

/// Sorted. Empty if there is no such folder.
std::vector<fs::path> entries_of(const fs::path& folder);

bool is_there(const fs::path& file);

}  // namespace rdmasio::command
