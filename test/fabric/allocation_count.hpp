// Linking rdmasio_allocation_count replaces the program's operator new.
#pragma once

#include <cstddef>

namespace rdmasio::fabric {

/// How often this thread has called operator new.
std::size_t allocation_count() noexcept;

}  // namespace rdmasio::fabric
