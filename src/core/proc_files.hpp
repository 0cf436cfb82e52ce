// Reads what the kernel tells about this process and its limits. A file that is missing gives
// nothing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rdmasio::detail {

std::vector<std::string> lines_of(const std::filesystem::path& file);

/// The number that a file starts with.
std::optional<std::uint64_t> number_in(const std::filesystem::path& file);

/// The number after `label` in a file such as /proc/meminfo, or zero.
std::uint64_t figure_in(const std::filesystem::path& file, std::string_view label);

/// The folders of this process's control group and of those above it, whose limits all apply.
std::vector<std::filesystem::path> control_groups();

}  // namespace rdmasio::detail
