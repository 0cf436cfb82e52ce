#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/socket_base.hpp>
#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <span>
#include <type_traits>

namespace rdmasio::detail {

template <class T>
concept mutable_buffers = boost::asio::is_mutable_buffer_sequence<T>::value;
template <class T>
concept const_buffers = boost::asio::is_const_buffer_sequence<T>::value;

/// The buffers of one `stream` operation; as with a socket, the rest wait for the next.
inline constexpr std::size_t most_stream_buffers = 16;

/// Asio's old way to ask for a wait in place of a transfer.
template <class Buffers>
inline constexpr bool is_null_buffers = false;
#ifndef BOOST_ASIO_NO_DEPRECATED
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
template <>
inline constexpr bool is_null_buffers<boost::asio::null_buffers> = true;
#pragma GCC diagnostic pop
#endif

/// The wait that ends when a transfer with this type of buffer can go on.
template <class Buffer>
inline constexpr auto wait_type_for =
    std::is_same_v<Buffer, boost::asio::const_buffer> ? boost::asio::socket_base::wait_write
                                                      : boost::asio::socket_base::wait_read;

/// Calls `use` with a span of the first `limit` buffers of the sequence that have bytes.
template <class Buffer, class Sequence, class Use>
void visit_sequence(const Sequence& sequence, std::size_t limit, Use&& use) {
  if constexpr (std::is_convertible_v<const Sequence&, Buffer>) {
    const Buffer only(sequence);
    use(std::span(&only, only.size() != 0 ? 1 : 0));
  } else {
    boost::container::small_vector<Buffer, most_stream_buffers> buffers;
    const auto end = boost::asio::buffer_sequence_end(sequence);
    for (auto each = boost::asio::buffer_sequence_begin(sequence);
         each != end && buffers.size() < limit; ++each) {
      if (const Buffer buffer(*each); buffer.size() != 0) {
        buffers.push_back(buffer);
      }
    }
    use(std::span<const Buffer>(buffers.data(), buffers.size()));
  }
}

}  // namespace rdmasio::detail
