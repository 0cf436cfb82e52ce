#pragma once

#include <cstdint>
#include <optional>

namespace rdmasio::detail {

/// The most that this process may lock. Empty if it has no limit, or is exempt from it.
std::optional<std::uint64_t> locked_memory_limit();

}  // namespace rdmasio::detail
