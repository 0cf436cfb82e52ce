#pragma once

#include <cstddef>

namespace rdmasio::detail {

/// Per-thread free lists. Asio's own keep two blocks, which a deep queue outgrows.
void* take_block(std::size_t size);
void return_block(void* block, std::size_t size) noexcept;

template <class T>
struct recycler {
  using value_type = T;

  recycler() = default;
  template <class Other>
  recycler(const recycler<Other>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    return static_cast<T*>(take_block(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) noexcept { return_block(block, count * sizeof(T)); }

  friend bool operator==(const recycler&, const recycler&) = default;
};

}  // namespace rdmasio::detail
