#include <array>
#include <new>
#include <rdmasio/detail/recycler.hpp>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace rdmasio::detail {
namespace {

constexpr std::size_t granule = 64;
constexpr std::size_t size_classes = 32;
constexpr std::size_t most_bytes_kept = std::size_t{4} << 20U;

struct free_block {
  free_block* next;
};

// Trivially destructible, so that it needs no guard and outlives the thread's other objects.
struct block_cache {
  std::array<free_block*, size_classes> lists{};
  std::size_t room = 0;
  bool opened = false;
};

constinit thread_local block_cache cache;

constexpr std::size_t class_of(std::size_t size) { return (size - 1) / granule; }
constexpr std::size_t bytes_of(std::size_t size_class) { return (size_class + 1) * granule; }

void* pop(std::size_t size_class) {
  free_block* const block = cache.lists[size_class];
  ASAN_UNPOISON_MEMORY_REGION(block, bytes_of(size_class));
  cache.lists[size_class] = block->next;
  cache.room += bytes_of(size_class);
  return block;
}

struct cache_keeper {
  cache_keeper() noexcept { cache.room = most_bytes_kept; }
  cache_keeper(const cache_keeper&) = delete;
  cache_keeper& operator=(const cache_keeper&) = delete;
  ~cache_keeper() {
    for (std::size_t size_class = 0; size_class < size_classes; ++size_class) {
      while (cache.lists[size_class] != nullptr) {
        ::operator delete(pop(size_class));
      }
    }
    cache.room = 0;
  }
};

[[gnu::noinline]] void* take_new_block(std::size_t size_class) {
  if (!cache.opened) {
    cache.opened = true;
    const thread_local cache_keeper keeper;
  }
  return ::operator new(bytes_of(size_class));
}

}  // namespace

void* take_block(std::size_t size) {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes) {
    return ::operator new(size);
  }
  return cache.lists[size_class] != nullptr ? pop(size_class) : take_new_block(size_class);
}

void return_block(void* block, std::size_t size) noexcept {
  const std::size_t size_class = class_of(size);
  if (size_class >= size_classes || cache.room < bytes_of(size_class)) {
    ::operator delete(block);
    return;
  }
  cache.room -= bytes_of(size_class);
  cache.lists[size_class] = new (block) free_block{cache.lists[size_class]};
  // The link stays readable, or a leak checker would lose the rest of the list.
  ASAN_POISON_MEMORY_REGION(cache.lists[size_class] + 1, bytes_of(size_class) - sizeof(free_block));
}

}  // namespace rdmasio::detail
