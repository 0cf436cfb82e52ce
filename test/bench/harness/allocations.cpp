// Replaces malloc and its relatives with functions that count, then call glibc's own. operator new
// calls them too. free needs no replacement, because the heap stays glibc's.
#include "harness/allocations.hpp"

#include <malloc.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <stdexcept>

// A sanitizer has a heap of its own, whose free would be handed glibc's blocks.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define RDMASIO_BENCH_FOREIGN_HEAP
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define RDMASIO_BENCH_FOREIGN_HEAP
#endif
#endif

namespace {

std::atomic<std::uint64_t>& counter() noexcept {
  static constinit std::atomic<std::uint64_t> allocations{0};
  return allocations;
}

[[maybe_unused]] void* counted(void* memory) noexcept {
  counter().fetch_add(1, std::memory_order_relaxed);
  return memory;
}

}  // namespace

#ifndef RDMASIO_BENCH_FOREIGN_HEAP
// The names are glibc's, and shared libraries must see the replacements.
// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming,*-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(std::size_t size) noexcept;
void* __libc_calloc(std::size_t count, std::size_t size) noexcept;
void* __libc_realloc(void* memory, std::size_t size) noexcept;
void* __libc_memalign(std::size_t alignment, std::size_t size) noexcept;
void* __libc_valloc(std::size_t size) noexcept;
void* __libc_pvalloc(std::size_t size) noexcept;

void* malloc(std::size_t size) noexcept { return counted(__libc_malloc(size)); }

void* calloc(std::size_t count, std::size_t size) noexcept {
  return counted(__libc_calloc(count, size));
}

void* realloc(void* memory, std::size_t size) noexcept {
  return counted(__libc_realloc(memory, size));
}

void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}

int posix_memalign(void** result, std::size_t alignment, std::size_t size) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) {
    return EINVAL;
  }
  void* const memory = counted(__libc_memalign(alignment, size));
  if (memory == nullptr) {
    return ENOMEM;
  }
  *result = memory;
  return 0;
}

void* valloc(std::size_t size) noexcept { return counted(__libc_valloc(size)); }

void* pvalloc(std::size_t size) noexcept { return counted(__libc_pvalloc(size)); }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(*-reserved-identifier,*-identifier-naming,*-inconsistent-declaration-parameter-name)
#endif

namespace rdmasio::bench {

std::uint64_t allocation_count() noexcept { return counter().load(std::memory_order_relaxed); }

void require_allocation_counting() {
  // operator new reaches malloc from another shared library, as rdma-core does. The volatile keeps
  // the compiler from removing the pair.
  const std::uint64_t before = allocation_count();
  void* const volatile probe = ::operator new(1);
  ::operator delete(probe);
  if (allocation_count() == before) {
    throw std::runtime_error("allocations cannot be counted: build without sanitizers");
  }
}

}  // namespace rdmasio::bench
