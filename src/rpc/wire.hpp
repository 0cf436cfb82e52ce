#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <rdmasio/error.hpp>
#include "channel/channel_wire.hpp"

/// The formats of docs/wire-rpc.md.
namespace rdmasio::detail::calls {

inline constexpr std::size_t header_size = 16;
inline constexpr std::size_t longest_method = 255;
inline constexpr std::size_t longest_text = 1024;

/// The most bytes of a request or a reply in one frame.
inline constexpr std::size_t largest_part = std::size_t{64} * 1024;

/// A header and the longest name, padded.
inline constexpr std::size_t largest_prefix = header_size + longest_method + 1;
inline constexpr std::size_t largest_frame = largest_prefix + largest_part;

enum class side : std::uint8_t { client = 1, server };

/// What each side sends first.
struct hello {
  using bytes = std::array<std::byte, 16>;

  [[nodiscard]] bytes encode() const noexcept;

  /// Throws `protocol_error` unless `encoded` is an acceptable hello of that side.
  static hello decode(std::span<const std::byte> encoded, side expected);

  side from = side::client;
  std::uint16_t max_calls = 0;     ///< Of a server.
  std::uint32_t max_size = 0;      ///< The largest request or reply that it receives.
  std::uint32_t inline_limit = 0;  ///< Of a server: the largest request that comes unasked.
};

enum class kind : std::uint8_t { call, reply, begin, pull, data, offer, taken, cancel, goodbye };

enum class status : std::uint8_t {
  ok,
  application,
  unknown_method,
  overloaded,
  handler_failed,
  too_long,
  cancelled,
};

struct frame {
  kind what = kind::goodbye;
  std::uint16_t slot = 0;
  status outcome = status::ok;  ///< Of a `reply`.
  bool may_offer = false;       ///< The sender of a `call` or a `pull` can read an offer.
  std::uint32_t size = 0;       ///< Of the request or the reply.
  std::uint32_t argument = 0;   ///< A call's milliseconds, or an application's code.
  std::string_view method{};
  std::size_t body_size = 0;  ///< The body is the end of the frame.
};

using prefix_bytes = std::array<std::byte, largest_prefix>;

/// Writes all that comes before the body, and returns its size.
std::size_t encode(const frame& from, prefix_bytes& to) noexcept;

/// The length that the frame at the start of `bytes` claims, or `header_size` if too few are there
/// to tell. Throws `protocol_error` if no frame has that length.
std::size_t length_of_frame(std::span<const std::byte> bytes);

/// The result refers to `bytes`. Throws `protocol_error`.
frame decode(std::span<const std::byte> bytes);

/// The ranges of an offer of `size` bytes. Throws `protocol_error`.
offer_ranges decode_ranges(std::span<const std::byte> body, std::size_t size);

/// Throws `protocol_error`.
[[noreturn]] void violation(std::string_view rule);

/// What a `reply` frame that is not `ok` means to the client.
error_code code_of(const frame& reply) noexcept;

}  // namespace rdmasio::detail::calls
