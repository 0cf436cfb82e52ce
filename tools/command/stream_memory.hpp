#pragma once

#include "machine.hpp"

namespace rdmasio::command {

/// The bytes that a stream with the default options locks on `device`. On hardware it is an
/// estimate, from the sizes of mlx5's queue entries.
std::uint64_t locked_by_a_stream(const device_facts& device, std::uint64_t page_size);

}  // namespace rdmasio::command
