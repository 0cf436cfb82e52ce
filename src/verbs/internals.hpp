#pragma once

#include <memory>
#include <rdmasio/protection_domain.hpp>
#include <utility>

namespace rdmasio::detail {

/// Gives the library access to the private members of the public handles.
struct internals {
  template <class Handle, class... Args>
  static Handle make(Args&&... args) {
    return Handle(std::forward<Args>(args)...);
  }

  template <class Handle>
  static auto& state_of(Handle& handle) noexcept {
    return handle.state_;
  }

  template <class Handle>
  static auto& core_of(Handle& handle) {
    return handle.core();
  }

  template <class Socket, class... Args>
  static void adopt(Socket& socket, Args&&... args) {
    socket.adopt(std::forward<Args>(args)...);
  }

  /// Leaves a `message` only its last `size` bytes.
  template <class Message>
  static void keep_last(Message& whole, std::size_t size) noexcept {
    whole.data_ += whole.data_.size() - size;
  }

  static const boost::intrusive_ptr<const registration>& region_of(
      const memory_slice& slice) noexcept {
    return slice.region_;
  }
};

}  // namespace rdmasio::detail
