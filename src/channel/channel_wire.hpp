#pragma once

#include <array>
#include <boost/asio/buffer.hpp>
#include <boost/container/static_vector.hpp>
#include <boost/endian/arithmetic.hpp>
#include <boost/endian/conversion.hpp>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <rdmasio/remote_buffer.hpp>
#include <string>

/// The formats of docs/wire-channel.md.
namespace rdmasio::detail {

inline constexpr std::size_t largest_eager_limit = std::size_t{1} << 20U;

/// A frame has room for a message of this size, however low the eager limit is.
inline constexpr std::size_t least_frame_payload = 256;

/// The receiver's budget that each message takes in addition to its bytes.
inline constexpr std::uint32_t message_overhead = 32;

/// The start of a channel's private data. The application's private data follows.
struct channel_hello {
  static constexpr std::size_t encoded_size = 16;

  [[nodiscard]] std::array<std::byte, encoded_size> encode() const noexcept;

  /// Returns why `bytes` are not an acceptable hello, or an empty string if they are.
  static std::string validate(boost::asio::const_buffer bytes);

  /// `bytes` must have passed `validate`.
  static channel_hello decode(boost::asio::const_buffer bytes) noexcept;

  std::uint8_t application_size = 0;
  std::uint8_t frames = 0;  ///< The first credit limit.
  std::uint32_t max_message_size = 0;
  std::uint32_t eager_limit = 0;
  /// The first limit on the bytes that the application has not received yet. A power of two.
  std::uint32_t budget = 0;
};

enum class frame_kind : std::uint8_t {
  credit,
  messages,
  fragment,
  offer,
  revoke,  // The kinds from `messages` to here have a body.
  abandon,
  withdraw,
  taken,
  declined,
  pull,
  grow,
  shrink,
  revoked,
  flush,
  flushed,
  ping,
  pong,
  close,
};

struct frame_header {
  static constexpr std::uint8_t budget_power_mask = 0x1F;
  static constexpr std::uint8_t ran_out_flag = 0x20;
  static constexpr std::uint8_t no_offers_flag = 0x40;

  frame_kind kind;
  std::uint8_t flags;
  boost::endian::big_uint16_t frame_limit;
  boost::endian::big_uint32_t released;
  boost::endian::big_uint32_t argument;
};

inline constexpr std::uint8_t largest_budget_power = 30;

/// The most offers that one side may have open, and the most ranges in one.
inline constexpr std::size_t most_offers = 16;
inline constexpr std::size_t most_offer_ranges = 4;
using offer_ranges = boost::container::static_vector<remote_buffer, most_offer_ranges>;

/// A large frame is 4 bytes short of a power of two. It so fills whole packets, and its body is a
/// multiple of 8 bytes.
inline constexpr std::uint8_t least_large_power = 16;
inline constexpr std::uint8_t most_large_power = 21;
constexpr std::size_t large_frame_size(std::uint8_t power) noexcept {
  return (std::size_t{1} << power) - 4;
}

/// One message in a frame: its length, then its bytes. Records start a multiple of 8 bytes apart.
struct record {
  static constexpr std::size_t prefix_size = sizeof(std::uint32_t);

  /// Where the next record starts, after `used` bytes of a frame's body.
  static constexpr std::size_t start_after(std::size_t used) noexcept { return (used + 7) / 8 * 8; }
  static constexpr std::size_t stride(std::size_t length) noexcept {
    return start_after(prefix_size + length);
  }
  static std::uint32_t length_at(const std::byte* start) noexcept {
    return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(start));
  }

  /// Writes the length prefix, and returns where the message's bytes go.
  static std::byte* begin_at(std::byte* start, std::size_t length) noexcept {
    boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(start),
                                 static_cast<std::uint32_t>(length));
    return start + prefix_size;
  }
};

inline constexpr std::size_t frame_overhead = sizeof(frame_header) + record::prefix_size;
static_assert(frame_overhead % 8 == 0);

constexpr std::size_t frame_size_for(std::size_t eager_limit) noexcept {
  return frame_overhead + (eager_limit < least_frame_payload ? least_frame_payload : eager_limit);
}

/// A frame that carries no message bytes.
struct control_frame {
  [[nodiscard]] std::size_t size() const noexcept { return sizeof header + body_size; }

  void append(const remote_buffer& range) noexcept {
    std::memcpy(body.data() + body_size, range.encode().data(), remote_buffer::encoded_size);
    body_size += remote_buffer::encoded_size;
  }

  frame_header header;
  std::array<std::byte, most_offer_ranges * remote_buffer::encoded_size> body;
  std::size_t body_size;
};

}  // namespace rdmasio::detail
