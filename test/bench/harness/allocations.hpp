#pragma once

#include <cstdint>

namespace rdmasio::bench {

// Heap allocations so far, by every thread and library of the process, in C and C++ alike.
std::uint64_t allocation_count() noexcept;

// Throws unless allocations are really being counted, so that a count of zero means something.
void require_allocation_counting();

}  // namespace rdmasio::bench
