#include <bit>
#include <boost/endian/buffers.hpp>
#include <cstring>
#include <limits>
#include <rdmasio/memory_slice.hpp>
#include <rdmasio/remote_buffer.hpp>

#include "core/failure.hpp"

namespace rdmasio {
namespace {

struct wire_form {
  boost::endian::big_uint64_buf_t address;
  boost::endian::big_uint64_buf_t size;
  boost::endian::big_uint32_buf_t key;
};
static_assert(sizeof(wire_form) == remote_buffer::encoded_size);

}  // namespace

void detail::throw_out_of_range(std::uint64_t offset, std::uint64_t length, std::uint64_t size) {
  fail(error::out_of_range, "take a slice", {},
       fmt::format("{} bytes at offset {} of {} bytes", length, offset, size));
}

std::array<std::byte, remote_buffer::encoded_size> remote_buffer::encode() const noexcept {
  wire_form wire{};
  wire.address = address;
  wire.size = size;
  wire.key = key;
  return std::bit_cast<std::array<std::byte, encoded_size>>(wire);
}

remote_buffer remote_buffer::decode(boost::asio::const_buffer bytes) {
  constexpr std::string_view step = "decode a remote buffer";
  if (bytes.size() < encoded_size) {
    detail::fail(error::malformed_remote_buffer, step, {},
                 fmt::format("got {} bytes of {}", bytes.size(), encoded_size));
  }
  wire_form wire{};
  std::memcpy(&wire, bytes.data(), sizeof wire);
  const remote_buffer decoded{wire.address.value(), wire.size.value(), wire.key.value()};
  if (decoded.size > std::numeric_limits<std::uint64_t>::max() - decoded.address) {
    detail::fail(error::malformed_remote_buffer, step, {},
                 "the range passes the end of the address space");
  }
  return decoded;
}

remote_buffer remote_buffer::decode(boost::asio::const_buffer bytes, error_code& ec) {
  return detail::with_error_code(ec, [&] { return decode(bytes); });
}

remote_buffer remote_buffer::slice(std::uint64_t offset, std::uint64_t length) const {
  if (offset > size || length > size - offset) {
    detail::throw_out_of_range(offset, length, size);
  }
  return {.address = address + offset, .size = length, .key = key};
}

}  // namespace rdmasio
