#include "stream/stream_hello.hpp"

#include <algorithm>
#include <boost/endian/arithmetic.hpp>
#include <cstring>
#include <limits>

#include "transport/credit_window.hpp"

namespace rdmasio::detail {
namespace {

namespace endian = boost::endian;

constexpr std::uint8_t rsocket_version = 1;
constexpr std::uint8_t big_endian_flag = 0x01;
constexpr std::uint8_t extension_flag = 0x80;
constexpr std::array<char, 2> extension_mark{'r', 'a'};
constexpr std::uint8_t first_extension = 1;
constexpr std::uint8_t extension_with_recall = 2;

struct wire_range {
  endian::big_uint64_t address;
  endian::big_uint32_t key;
  endian::big_uint32_t size;
};

struct wire_hello {
  std::uint8_t version;
  std::uint8_t flags;
  endian::big_uint16_t credits;
  std::array<char, 2> mark;
  std::uint8_t extension;
  std::uint8_t iomap_size;
  wire_range target_list;
  wire_range first_buffer;
};
static_assert(sizeof(wire_hello) == stream_hello::encoded_size);

wire_range to_wire(const remote_buffer& range) {
  return {range.address, range.key, static_cast<std::uint32_t>(range.size)};
}

remote_buffer from_wire(const wire_range& range) { return {range.address, range.size, range.key}; }

wire_hello read(boost::asio::const_buffer bytes) {
  wire_hello wire{};
  std::memcpy(&wire, bytes.data(), sizeof wire);
  return wire;
}

bool overflows(std::uint64_t address, std::uint64_t size) {
  return address > std::numeric_limits<std::uint64_t>::max() - size;
}

}  // namespace

std::array<std::byte, stream_hello::encoded_size> stream_hello::encode() const noexcept {
  wire_hello wire{.version = rsocket_version,
                  .flags = byte_order == std::endian::big ? big_endian_flag : std::uint8_t{0},
                  .credits = credits,
                  .mark = {},
                  .extension = 0,
                  .iomap_size = 0,
                  .target_list = to_wire(target_list),
                  .first_buffer = to_wire(first_buffer)};
  if (is_extended) {
    wire.flags |= extension_flag;
    wire.mark = extension_mark;
    wire.extension = gives_buffers_back ? extension_with_recall : first_extension;
  }
  return std::bit_cast<std::array<std::byte, encoded_size>>(wire);
}

stream_hello stream_hello::decode(boost::asio::const_buffer bytes) noexcept {
  const wire_hello wire = read(bytes);
  // The side with the later version of the extension falls back to the earlier.
  const bool has_mark = (wire.flags & extension_flag) != 0 && wire.mark == extension_mark;
  return {
      .byte_order = (wire.flags & big_endian_flag) != 0 ? std::endian::big : std::endian::little,
      .is_extended = has_mark && wire.extension >= first_extension,
      .credits = wire.credits,
      .target_list = from_wire(wire.target_list),
      .first_buffer = from_wire(wire.first_buffer),
      .gives_buffers_back = has_mark && wire.extension >= extension_with_recall};
}

std::string_view stream_hello::validate(boost::asio::const_buffer bytes, bool is_iwarp) noexcept {
  if (bytes.size() < encoded_size || read(bytes).version != rsocket_version) {
    return "this end is a stream, which speaks version 1 of the rsocket protocol, and the other is "
           "not";
  }
  const stream_hello hello = decode(bytes);
  if (hello.credits < (hello.is_extended ? credit_window::least_window : 1)) {
    return "the handshake grants too few credits";
  }
  if (hello.first_buffer.size == 0 || hello.target_list.size < 2) {
    return "the handshake offers an empty buffer, or fewer than two slots";
  }
  if (overflows(hello.first_buffer.address, hello.first_buffer.size) ||
      overflows(hello.target_list.address, hello.target_list.size * slot_size)) {
    return "the handshake names memory beyond the end of the address space";
  }
  if (is_iwarp && hello.byte_order != std::endian::native) {
    return "on iWARP both hosts must have the same byte order";
  }
  return {};
}

}  // namespace rdmasio::detail
