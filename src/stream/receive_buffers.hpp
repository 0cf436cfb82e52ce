#pragma once

#include <algorithm>
#include <array>
#include <boost/asio/buffer.hpp>
#include <cstdint>
#include <cstring>
#include <rdmasio/memory_slice.hpp>
#include <rdmasio/remote_buffer.hpp>
#include <span>
#include <utility>
#include <vector>

namespace rdmasio::detail {

/// The two buffers into which a stream's peer writes by turns. Each is advertised again when the
/// application has read all of it, and may then be in other memory. It does no I/O.
class receive_buffers {
 public:
  /// Each half is one buffer.
  struct memory {
    std::span<std::byte> bytes{};
    remote_buffer remote{};
    memory_slice owner{};  ///< Kept for as long as a buffer is in it.
  };

  /// The first half of `first` counts as advertised.
  explicit receive_buffers(memory first);

  /// Later advertisements come from `grown`, or from the first memory if that is empty.
  void use(memory grown) noexcept { grown_ = std::move(grown); }

  /// Whether the peer may still write to grown memory that is no longer wanted.
  [[nodiscard]] bool wants_buffers_back() const noexcept;

  /// The peer writes no more to the buffers that it has. What is unread moves to the heap.
  void take_back();

  [[nodiscard]] bool has_free() const noexcept { return advertised_ - reading_ < 2; }
  [[nodiscard]] std::uint64_t advertised() const noexcept { return advertised_; }
  remote_buffer advertise() noexcept;

  /// What is left of the buffer that the peer is filling; zero if it has none.
  [[nodiscard]] std::size_t room() const noexcept {
    const buffer& current = buffers_[filling_ % 2];
    return filling_ == advertised_ ? 0 : current.bytes.size() - current.filled;
  }

  /// The peer has written `size` more bytes, at most `room()`.
  void fill(std::size_t size) noexcept {
    buffer& current = buffers_[filling_ % 2];
    current.filled += size;
    filling_ += current.filled == current.bytes.size() ? 1U : 0U;
    unread_ += size;
  }

  [[nodiscard]] std::size_t unread() const noexcept { return unread_; }

  /// Copies out what there is, and returns how much.
  std::size_t take(boost::asio::mutable_buffer to) noexcept {
    buffer& current = buffers_[reading_ % 2];
    const std::size_t count = std::min(to.size(), unread_);
    if (count >= current.bytes.size() - current.read || !spilled_.empty()) [[unlikely]] {
      take_in_parts(static_cast<std::byte*>(to.data()), count);
    } else {
      std::memcpy(to.data(), current.bytes.data() + current.read, count);
      current.read += count;
      unread_ -= count;
    }
    return count;
  }

  /// Copies out what there is, and leaves it unread.
  [[nodiscard]] std::size_t peek(std::span<const boost::asio::mutable_buffer> to) const noexcept;

  void drop_unread() noexcept { take_in_parts(nullptr, unread_); }

 private:
  struct buffer {
    std::span<std::byte> bytes{};
    std::size_t filled = 0;
    std::size_t read = 0;
    memory_slice owner{};
    bool is_grown = false;
  };

  /// Drops the bytes if `to` is null.
  void take_in_parts(std::byte* to, std::size_t count) noexcept;

  memory first_;
  memory grown_;
  // Buffer k is element k % 2. These three are such numbers.
  std::array<buffer, 2> buffers_;
  std::uint64_t advertised_ = 0;
  std::uint64_t filling_ = 0;
  std::uint64_t reading_ = 0;
  std::size_t unread_ = 0;
  std::vector<std::byte> spilled_;  // It comes before the buffers.
  std::size_t spilled_read_ = 0;
};

}  // namespace rdmasio::detail
