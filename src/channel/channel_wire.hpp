#pragma once

#include <array>
#include <boost/asio/buffer.hpp>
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
  /// Limits the bytes of messages that the application has not received yet. A power of two.
  std::uint32_t budget = 0;
};

enum class frame_kind : std::uint8_t {
  credit,
  messages,
  offer,
  pull,
  fragment,
  written,
  withdraw,
  ping,
  pong,
  close,
};

struct frame_header {
  frame_kind kind;
  std::uint8_t reserved;
  boost::endian::big_uint16_t frame_limit;
  boost::endian::big_uint32_t budget_limit;
  boost::endian::big_uint32_t argument;
};

struct pull_body {
  boost::endian::big_uint32_t length;
  std::uint8_t has_window;
  std::array<std::uint8_t, 3> reserved;
  boost::endian::big_uint64_t address;
  boost::endian::big_uint32_t key;
};

/// One message in a frame: its length, then its bytes. Records start a multiple of 8 bytes apart.
struct record {
  static constexpr std::size_t prefix_size = sizeof(std::uint32_t);

  static constexpr std::size_t stride(std::size_t length) noexcept {
    return (prefix_size + length + 7) / 8 * 8;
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
static_assert(frame_overhead % 8 == 0 && sizeof(pull_body) == 20);

constexpr std::size_t frame_size_for(std::size_t eager_limit) noexcept {
  return frame_overhead + (eager_limit < least_frame_payload ? least_frame_payload : eager_limit);
}

/// A frame that carries no message bytes.
struct control_frame {
  [[nodiscard]] std::size_t size() const noexcept {
    return header.kind == frame_kind::pull ? sizeof(control_frame) : sizeof header;
  }

  frame_header header;
  pull_body pull;
};

}  // namespace rdmasio::detail
