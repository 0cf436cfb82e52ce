#pragma once

#include <array>
#include <bit>
#include <boost/asio/buffer.hpp>
#include <cstdint>
#include <rdmasio/remote_buffer.hpp>
#include <string_view>

namespace rdmasio::detail {

/// The private data of an rsocket's request and reply; docs/wire-stream.md has the format.
struct stream_hello {
  static constexpr std::size_t encoded_size = 40;

  /// A slot of a target list holds an address, a key and a length.
  static constexpr std::size_t slot_size = 16;

  [[nodiscard]] std::array<std::byte, encoded_size> encode() const noexcept;

  /// Returns why `bytes` are not an acceptable hello, or an empty string if they are.
  static std::string_view validate(boost::asio::const_buffer bytes, bool is_iwarp) noexcept;

  /// `bytes` must have passed `validate`.
  static stream_hello decode(boost::asio::const_buffer bytes) noexcept;

  std::endian byte_order = std::endian::native;
  bool is_extended = true;
  std::uint16_t credits = 0;
  remote_buffer target_list{};  ///< Its size is a count of slots.
  remote_buffer first_buffer{};
  bool gives_buffers_back = true;  ///< It has version 2 of the extension.
};

}  // namespace rdmasio::detail
