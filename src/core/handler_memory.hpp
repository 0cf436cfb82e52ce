#pragma once

#include <array>
#include <boost/asio/bind_allocator.hpp>
#include <cstddef>
#include <utility>

namespace rdmasio::detail {

/// Memory for one posted handler at a time, so that posting it neither allocates nor fails. Asio
/// is done with the memory before it runs the handler.
class handler_memory {
 public:
  /// Post the result to a context's own executor, because a type-erased one ignores allocators.
  template <class Handler>
  auto bind(Handler handler) noexcept {
    return boost::asio::bind_allocator(allocator<void>(*this), std::move(handler));
  }

 private:
  template <class T>
  struct allocator {
    using value_type = T;

    explicit allocator(handler_memory& in) noexcept : memory(&in) {}
    template <class Other>
    allocator(const allocator<Other>& other) noexcept : memory(other.memory) {}

    T* allocate(std::size_t /*one*/) noexcept {
      static_assert(sizeof(T) <= size && alignof(T) <= alignof(std::max_align_t));
      void* const bytes = memory->bytes_.data();
      return static_cast<T*>(bytes);
    }
    void deallocate(T* /*block*/, std::size_t /*one*/) noexcept {}

    friend bool operator==(const allocator&, const allocator&) = default;

    handler_memory* memory;
  };

  static constexpr std::size_t size = 128;
  alignas(std::max_align_t) std::array<std::byte, size> bytes_{};
};

}  // namespace rdmasio::detail
