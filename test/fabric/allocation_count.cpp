#include "fabric/allocation_count.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "fabric/call_depth.hpp"

namespace {
thread_local std::size_t allocations = 0;
thread_local std::size_t allocations_until_failure = 0;
}  // namespace

// Not inlined, or GCC takes the free for a mismatch with new.
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (allocations_until_failure != 0 && !rdmasio::fabric::call_depth::is_in_call()) {
    --allocations_until_failure;
    if (allocations_until_failure == 0) throw std::bad_alloc();
  }
  if (void* memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

std::size_t rdmasio::fabric::allocation_count() noexcept { return allocations; }

std::size_t rdmasio::fabric::fail_allocation(std::size_t nth) noexcept {
  return std::exchange(allocations_until_failure, nth);
}
