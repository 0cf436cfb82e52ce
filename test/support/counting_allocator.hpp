#pragma once

#include <cstddef>
#include <memory>

namespace rdmasio::test {

template <class T>
struct counting_allocator {
  using value_type = T;

  counting_allocator(int& ever, int& now) : total(&ever), live(&now) {}
  template <class Other>
  counting_allocator(const counting_allocator<Other>& other)
      : total(other.total), live(other.live) {}

  T* allocate(std::size_t count) {
    ++*total;
    ++*live;
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* block, std::size_t count) {
    --*live;
    std::allocator<T>().deallocate(block, count);
  }
  friend bool operator==(const counting_allocator&, const counting_allocator&) = default;

  int* total;
  int* live;
};

}  // namespace rdmasio::test
