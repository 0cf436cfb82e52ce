#pragma once

#include <boost/asio/buffer.hpp>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <rdmasio/memory_slice.hpp>
#include <span>

namespace rdmasio {

/// The most that can be sent or written from memory that is not registered, on every device.
inline constexpr std::size_t max_unregistered_size = 256;

/// A `memory_slice`, a `memory_region`, or an array, vector or span of slices.
template <class T>
concept registered_buffers = std::convertible_to<const T&, const memory_slice&> ||
                             std::convertible_to<const T&, std::span<const memory_slice>>;

/// Registered buffers, or an Asio buffer sequence. Only `channel::async_send` takes a sequence of
/// more than `max_unregistered_size` bytes.
template <class T>
concept source_buffers = registered_buffers<T> || boost::asio::is_const_buffer_sequence<T>::value;

/// 32 bits that travel beside a send or write and come out of `received::immediate()`. They are in
/// host order in both places, and big-endian on the wire, so a plain verbs peer needs `ntohl`.
struct immediate {
  std::uint32_t value = 0;
};

}  // namespace rdmasio
