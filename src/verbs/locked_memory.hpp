#pragma once

#include <cstddef>
#include <string_view>

namespace rdmasio::detail {

/// Throws the `errno` of a call that pins about `size` bytes. The kernel reports the locked-memory
/// limit as `ENOMEM`; where that limit applies, the error is `locked_memory_limit` with its
/// figures.
[[noreturn]] void fail_to_pin(std::size_t size, std::string_view step, std::string_view device);

}  // namespace rdmasio::detail
