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
  /// Post the result to an `io_context`'s own executor: a type-erased one ignores allocators.
  template <class Handler>
  auto bind(Handler handler) noexcept {
    return boost::asio::bind_allocator(allocator<void>(*this), std::move(handler));
  }

 private:
  template <class T>
  struct allocator {
    using value_type = T;

    explicit allocator(handler_memory& in) noexcept : room(&in) {}
    template <class Other>
    allocator(const allocator<Other>& other) noexcept : room(other.room) {}

    T* allocate(std::size_t /*one*/) noexcept {
      static_assert(sizeof(T) <= size && alignof(T) <= alignof(std::max_align_t));
      void* const memory = room->bytes_.data();
      return static_cast<T*>(memory);
    }
    void deallocate(T* /*memory*/, std::size_t /*one*/) noexcept {}

    friend bool operator==(const allocator&, const allocator&) = default;

    handler_memory* room;
  };

  static constexpr std::size_t size = 128;
  alignas(std::max_align_t) std::array<std::byte, size> bytes_{};
};

}  // namespace rdmasio::detail
