#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <span>
#include <type_traits>

namespace rdmasio::detail {

/// The buffers of one `stream` operation; as with a socket, the rest wait for the next.
inline constexpr std::size_t most_stream_buffers = 16;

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
