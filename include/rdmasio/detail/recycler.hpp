#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace rdmasio::detail {

/// One thread's free lists. Asio's own keep two blocks, which a deep queue outgrows. It is
/// trivially destructible, so it needs no guard and outlives the thread's other objects.
class block_cache {
 public:
  void* take(std::size_t size) {
    const std::size_t size_class = class_of(size);
    if (size_class >= size_classes || lists_[size_class] == nullptr) [[unlikely]] {
      return take_new(size);
    }
    free_block* const block = lists_[size_class];
    lists_[size_class] = block->next;
    ++room_;
    return block;
  }

  void give_back(void* block, std::size_t size) noexcept {
    const std::size_t size_class = class_of(size);
    if (size_class >= size_classes || room_ == 0) [[unlikely]] {
      ::operator delete(block);
      return;
    }
    lists_[size_class] = new (block) free_block{lists_[size_class]};
    --room_;
  }

 private:
  struct free_block {
    free_block* next;
  };
  struct keeper;

  static constexpr std::size_t granule = 64;
  static constexpr std::size_t size_classes = 32;
  static constexpr std::size_t class_of(std::size_t size) { return (size - 1) / granule; }

  void* take_new(std::size_t size);

  std::array<free_block*, size_classes> lists_{};
  std::size_t room_ = 0;  // In blocks.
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
