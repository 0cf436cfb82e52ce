#pragma once

#include <optional>

#include "settings.hpp"

namespace rdmasio::command {

/// Empty once it has printed the help or the version. Throws `usage_error`.
std::optional<settings> parse_arguments(int count, const char* const* words);

}  // namespace rdmasio::command
