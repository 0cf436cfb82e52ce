#include <rdmasio/detail/recycler.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t most_blocks_kept = 0;  // Recycling would hide a use after free.
#else
constexpr std::size_t most_blocks_kept = 16384;
#endif

}  // namespace

constinit thread_local block_cache thread_blocks;

/// Opens the cache of its thread, and empties it when the thread ends.
struct block_cache::keeper {
  keeper() noexcept { thread_blocks.room_ = most_blocks_kept; }
  keeper(const keeper&) = delete;
  keeper& operator=(const keeper&) = delete;
  ~keeper() {
    for (free_block*& list : thread_blocks.lists_) {
      while (list != nullptr) {
        ::operator delete(std::exchange(list, list->next));
      }
    }
    thread_blocks.room_ = 0;
  }
};

void* block_cache::take_new(std::size_t size) {
  if (!std::exchange(opened_, true)) {
    const thread_local keeper until_thread_ends;
  }
  return ::operator new((class_of(size) + 1) * granule);
}

}  // namespace rdmasio::detail
