#pragma once

#include <array>
#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <rdmasio/error.hpp>

namespace rdmasio {

/// A range of a peer's memory, and the key that opens it.
struct remote_buffer {
  /// On the wire, big-endian: address (8 bytes), size (8), key (4).
  static constexpr std::size_t encoded_size = 20;

  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint32_t key = 0;

  [[nodiscard]] std::array<std::byte, encoded_size> encode() const noexcept;

  /// Reads the first `encoded_size` bytes. Fails with `malformed_remote_buffer` if there are
  /// fewer, or if the range passes the end of the address space.
  static remote_buffer decode(boost::asio::const_buffer bytes);
  static remote_buffer decode(boost::asio::const_buffer bytes, error_code& ec);

  /// Throws `out_of_range`.
  [[nodiscard]] remote_buffer slice(std::uint64_t offset, std::uint64_t length) const;

  friend bool operator==(const remote_buffer&, const remote_buffer&) = default;
};

}  // namespace rdmasio
