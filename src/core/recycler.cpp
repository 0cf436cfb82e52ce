#include <algorithm>
#include <rdmasio/detail/recycler.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr std::uint32_t most_kept_of_a_size = 0;  // Recycling would hide a use after free.
#else
constexpr std::uint32_t most_kept_of_a_size = 16384;
#endif

/// A list starts with two pages' worth, so that a rare overlap of operations, or a burst that fills
/// a channel's window of frames, does not allocate later.
constexpr std::uint32_t first_blocks(std::size_t block_size) {
  return static_cast<std::uint32_t>(std::max<std::size_t>(8192 / block_size, 4));
}

}  // namespace

constinit thread_local block_cache thread_blocks;

/// Opens the cache of its thread, and empties it when the thread ends.
struct block_cache::keeper {
  keeper() noexcept { thread_blocks.most_capacity_ = most_kept_of_a_size; }
  keeper(const keeper&) = delete;
  keeper& operator=(const keeper&) = delete;
  ~keeper() {
    for (free_list& list : thread_blocks.lists_) {
      while (list.first != nullptr) {
        ::operator delete(std::exchange(list.first, list.first->next));
      }
      list.room = 0;
    }
    thread_blocks.most_capacity_ = 0;
  }
};

void* block_cache::take_new(std::size_t size) {
  if (!std::exchange(opened_, true)) {
    const thread_local keeper until_thread_ends;
  }
  const std::size_t size_class = class_of(size);
  const std::size_t block_size = (size_class + 1) * granule;
  if (size_class < size_classes && lists_[size_class].capacity < most_capacity_) {
    free_list& list = lists_[size_class];
    const std::uint32_t added = list.capacity == 0 ? first_blocks(block_size) : 1;
    list.capacity += added;
    list.room += added;
    for (std::uint32_t spare = 1; spare < added; ++spare) {
      give_back(::operator new(block_size), size);
    }
  }
  return ::operator new(block_size);
}

}  // namespace rdmasio::detail
