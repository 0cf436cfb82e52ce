// Linking rdmasio_allocation_count replaces the program's operator new.
#pragma once

#include <cstddef>

namespace rdmasio::fabric {

/// How often this thread has called operator new.
std::size_t allocation_count() noexcept;

/// Fails this thread's `nth` allocation from now, once; the fabric's own do not count. 0 cancels
/// it. Returns how many were still to come before an earlier one, or 0 if that has happened.
std::size_t fail_allocation(std::size_t nth) noexcept;

}  // namespace rdmasio::fabric
