#pragma once

#include <algorithm>
#include <boost/asio/buffer.hpp>
#include <boost/assert.hpp>
#include <cstddef>
#include <cstring>
#include <span>

namespace rdmasio::detail {

/// A ring buffer of bytes, in memory that it does not own.
class byte_ring {
 public:
  explicit byte_ring(std::span<std::byte> memory) noexcept : memory_(memory) {}

  [[nodiscard]] std::size_t capacity() const noexcept { return memory_.size(); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t room() const noexcept { return capacity() - size_; }

  /// The contiguous bytes that start at `offset`, up to the end of the data or the wrap-around.
  [[nodiscard]] std::span<const std::byte> run_at(std::size_t offset) const noexcept {
    BOOST_ASSERT(offset <= size_);
    const std::size_t start = wrap(start_ + offset);
    return memory_.subspan(start, std::min(size_ - offset, capacity() - start));
  }

  /// Copies in what fits, and returns how much.
  std::size_t put(boost::asio::const_buffer bytes) noexcept {
    const std::size_t count = std::min(bytes.size(), room());
    const std::size_t end = wrap(start_ + size_);
    const std::size_t first = std::min(count, capacity() - end);
    const auto* const from = static_cast<const std::byte*>(bytes.data());
    std::memcpy(memory_.data() + end, from, first);
    if (first != count) {
      std::memcpy(memory_.data(), from + first, count - first);
    }
    size_ += count;
    return count;
  }

  void drop(std::size_t count) noexcept {
    BOOST_ASSERT(count <= size_);
    start_ = wrap(start_ + count);
    size_ -= count;
  }

  /// Moves an empty ring to the start of its memory, so that the next bytes are contiguous.
  void rewind_if_empty() noexcept { start_ = size_ == 0 ? 0 : start_; }

 private:
  [[nodiscard]] std::size_t wrap(std::size_t index) const noexcept {
    return index >= capacity() ? index - capacity() : index;
  }

  std::span<std::byte> memory_;
  std::size_t start_ = 0;
  std::size_t size_ = 0;
};

}  // namespace rdmasio::detail
