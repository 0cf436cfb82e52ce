#pragma once

#include <algorithm>
#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rdmasio/memory_slice.hpp>

namespace rdmasio {

namespace detail {
class receive_queue;
}

/// A completed receive: a posted slice, and what arrived in it.
class received {
 public:
  /// The message. If it was scattered over several slices, the part in the first. Empty for a
  /// write.
  [[nodiscard]] boost::asio::mutable_buffer data() const noexcept {
    return {slice_.data(), is_write_ ? 0 : std::min<std::size_t>(size_, slice_.size())};
  }

  /// The length of the whole message, or of the write.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  [[nodiscard]] std::optional<std::uint32_t> immediate() const noexcept {
    return has_immediate_ ? std::optional(immediate_) : std::nullopt;
  }

  /// Whether this announces a write with immediate data, whose bytes are at the write's target.
  [[nodiscard]] bool is_write() const noexcept { return is_write_; }

  /// The (first) slice as it was posted, ready to be posted again.
  [[nodiscard]] const memory_slice& slice() const& noexcept { return slice_; }
  [[nodiscard]] memory_slice slice() && noexcept { return std::move(slice_); }

 private:
  friend detail::receive_queue;

  memory_slice slice_;
  std::uint32_t size_ = 0;
  std::uint32_t immediate_ = 0;
  bool has_immediate_ = false;
  bool is_write_ = false;
};

}  // namespace rdmasio
