#pragma once

#include <boost/assert.hpp>
#include <cstdint>
#include <string_view>

namespace rdmasio::detail {

/// Throws `protocol_error`. `what` must not contain bytes from the peer.
[[noreturn]] void fail_protocol(std::string_view what);

/// Credit-based flow control for messages that each consume one of the other side's receives.
/// Limits are absolute, modulo 65536. It does no I/O.
///
/// Where credit updates themselves need a credit, the last credit is reserved for an update that
/// `is_update_due`. The two sides then cannot both run out: whichever sent last had seen all that
/// the other sent, and raised its limit. With a window of at least `least_window`, an update alone
/// never makes another one due.
class credit_window {
 public:
  static constexpr std::uint16_t least_window = 3;

  credit_window(std::uint16_t own_window, std::uint16_t peer_limit) noexcept
      : window_(own_window), advertised_(own_window), limit_(peer_limit) {}

  [[nodiscard]] std::uint16_t available() const noexcept { return difference(limit_, sent_); }
  void spend() noexcept {
    BOOST_ASSERT(available() != 0);
    ++sent_;
  }

  /// Whether a message other than a due credit update may be sent.
  [[nodiscard]] bool has_spare() const noexcept { return available() > 1; }

  void raise_limit(std::uint16_t limit) {
    const std::uint16_t rise = difference(limit, limit_);
    if (rise > INT16_MAX || rise > UINT16_MAX - available()) [[unlikely]] {
      fail_protocol("the peer's credit limit went backwards");
    }
    limit_ = limit;
  }

  void count_arrival() {
    if (received_ == advertised_) [[unlikely]] {
      fail_protocol("the peer sent beyond its credit limit");
    }
    ++received_;
  }

  /// The credits that the peer has, or will have once our credit updates arrive.
  [[nodiscard]] std::uint16_t outstanding() const noexcept {
    return difference(advertised_, received_);
  }
  [[nodiscard]] bool is_update_due() const noexcept { return 2 * outstanding() <= window_; }

  /// The limit to send to the peer. Every consumed receive must be reposted before it is sent.
  std::uint16_t advertise() noexcept {
    if (outstanding() < window_) {
      advertised_ = static_cast<std::uint16_t>(received_ + window_);
    }
    return advertised_;
  }

  [[nodiscard]] std::uint16_t window() const noexcept { return window_; }

  /// A smaller window takes effect as the peer uses the credits that it has.
  void resize(std::uint16_t window) noexcept { window_ = window; }

 private:
  static std::uint16_t difference(std::uint16_t a, std::uint16_t b) noexcept {
    return static_cast<std::uint16_t>(a - b);
  }

  std::uint16_t window_;
  std::uint16_t advertised_;
  std::uint16_t received_ = 0;
  std::uint16_t limit_;
  std::uint16_t sent_ = 0;
};

}  // namespace rdmasio::detail
