#pragma once

#include <array>
#include <boost/asio/buffer.hpp>
#include <cstdint>
#include <rdmasio/buffers.hpp>
#include <rdmasio/remote_buffer.hpp>
#include <span>

namespace rdmasio::detail {

/// A send, write or read, without its local buffers.
struct transfer {
  enum class verb : std::uint8_t { send, write, read };

  verb what = verb::send;
  bool has_immediate = false;
  std::uint32_t immediate = 0;
  remote_buffer target{};
};

struct atomic_transfer {
  enum class verb : std::uint8_t { fetch_add, compare_swap };

  verb what = verb::fetch_add;
  remote_buffer target{};
  std::uint64_t add_or_expected = 0;
  std::uint64_t desired = 0;
};

/// Calls `use` with a span of slices, or with one unregistered buffer.
template <source_buffers Buffers, class Use>
void visit_buffers(const Buffers& buffers, Use&& use) {
  if constexpr (std::convertible_to<const Buffers&, const memory_slice&>) {
    const memory_slice& only = buffers;
    use(std::span(&only, 1));
  } else if constexpr (registered_buffers<Buffers>) {
    use(std::span<const memory_slice>(buffers));
  } else if constexpr (std::convertible_to<const Buffers&, boost::asio::const_buffer>) {
    use(boost::asio::const_buffer(buffers));
  } else {
    // If the sequence is too long for this, it is refused by its size before a byte is read.
    std::array<std::byte, max_unregistered_size> joined;
    boost::asio::buffer_copy(boost::asio::buffer(joined), buffers);
    use(boost::asio::const_buffer(joined.data(), boost::asio::buffer_size(buffers)));
  }
}

}  // namespace rdmasio::detail
