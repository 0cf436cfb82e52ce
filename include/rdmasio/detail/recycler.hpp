#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace rdmasio::detail {

/// One thread's free lists. Asio's own keep two blocks, which a deep queue outgrows. It is
/// trivially destructible, so it needs no guard and outlives the thread's other objects.
///
/// A list keeps no more blocks than this thread has allocated for it. Otherwise blocks that one
/// thread allocates and another frees would pile up in the second thread's list.
class block_cache {
 public:
  void* take(std::size_t size) {
    const std::size_t size_class = class_of(size);
    if (size_class >= size_classes || lists_[size_class].first == nullptr) [[unlikely]] {
      return take_new(size);
    }
    free_list& list = lists_[size_class];
    free_block* const block = list.first;
    list.first = block->next;
    ++list.room;
    return block;
  }

  void give_back(void* block, std::size_t size) noexcept {
    const std::size_t size_class = class_of(size);
    if (size_class >= size_classes || lists_[size_class].room == 0) [[unlikely]] {
      ::operator delete(block);
      return;
    }
    free_list& list = lists_[size_class];
    list.first = new (block) free_block{list.first};
    --list.room;
  }

 private:
  struct free_block {
    free_block* next;
  };
  struct free_list {
    free_block* first = nullptr;
    std::uint32_t room = 0;
    std::uint32_t capacity = 0;
  };
  struct keeper;

  static constexpr std::size_t granule = 64;
  static constexpr std::size_t size_classes = 32;
  static constexpr std::size_t class_of(std::size_t size) { return (size - 1) / granule; }

  void* take_new(std::size_t size);

  std::array<free_list, size_classes> lists_{};
  std::uint32_t most_capacity_ = 0;
  bool opened_ = false;
};

extern constinit thread_local block_cache thread_blocks;

template <class T>
struct recycler {
  using value_type = T;

  recycler() = default;
  template <class Other>
  recycler(const recycler<Other>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    static_assert(alignof(T) <= alignof(std::max_align_t));
    return static_cast<T*>(thread_blocks.take(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) noexcept {
    thread_blocks.give_back(block, count * sizeof(T));
  }

  friend bool operator==(const recycler&, const recycler&) = default;
};

}  // namespace rdmasio::detail
