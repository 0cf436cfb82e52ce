#pragma once

#include <algorithm>
#include <boost/assert.hpp>
#include <cstddef>
#include <cstdint>

#include "transport/credit_window.hpp"

namespace rdmasio::detail {

/// Flow control for the bytes that the receiving application has not taken yet, in one direction.
/// Each side keeps a copy. Totals are modulo 2^32. It does no I/O.
///
/// The limit is what has been released plus the size, and never goes back. So a smaller size takes
/// effect only as the application takes messages.
class byte_budget {
 public:
  explicit byte_budget(std::uint32_t size) noexcept : size_(size), limit_(size) {}

  /// What the sender may still send.
  [[nodiscard]] std::uint32_t left() const noexcept { return limit_ - charged_; }

  /// What has been sent, and not released.
  [[nodiscard]] std::uint32_t held() const noexcept { return charged_ - released_; }

  [[nodiscard]] std::uint32_t charged() const noexcept { return charged_; }
  [[nodiscard]] std::uint32_t released() const noexcept { return released_; }
  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }

  void charge(std::size_t cost) noexcept {
    BOOST_ASSERT(cost <= left());
    charged_ += static_cast<std::uint32_t>(cost);
  }

  // ---- At the receiver ----

  void release(std::size_t cost) noexcept {
    BOOST_ASSERT(cost <= held());
    released_ += static_cast<std::uint32_t>(cost);
  }

  /// `size` is a power of two.
  void resize(std::uint32_t size) noexcept { size_ = size; }

  [[nodiscard]] bool is_update_due() const noexcept { return limit_ - released_ <= size_ / 2; }

  /// Call when the peer is told `released()` and `size()`.
  void advertise() noexcept { limit_ = released_ + std::max(limit_ - released_, size_); }

  // ---- At the sender ----

  void on_advertisement(std::uint32_t released, std::uint32_t size) {
    if (released - released_ > held()) [[unlikely]] {
      fail_protocol("the peer's budget went backwards, or released more than was sent");
    }
    released_ = released;
    size_ = size;
    advertise();
  }

 private:
  std::uint32_t size_;
  std::uint32_t limit_;
  std::uint32_t charged_ = 0;
  std::uint32_t released_ = 0;
};

}  // namespace rdmasio::detail
