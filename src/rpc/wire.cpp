#include "rpc/wire.hpp"

#include <algorithm>
#include <bit>
#include <boost/endian/arithmetic.hpp>
#include <cstring>

#include <rdmasio/rpc/error.hpp>
#include "core/failure.hpp"

namespace rdmasio::detail::calls {
namespace {

using boost::endian::big_uint16_t;
using boost::endian::big_uint32_t;

constexpr std::uint32_t hello_mark = 0x7270;
constexpr std::uint8_t own_version = 1;
constexpr std::uint8_t may_offer_bit = 0x80;

struct hello_layout {
  big_uint32_t mark;
  std::uint8_t version;
  side from;
  big_uint16_t max_calls;
  big_uint32_t max_size;
  big_uint32_t inline_limit;
};

struct header_layout {
  big_uint32_t length;
  std::uint8_t kind_and_flag;
  std::uint8_t detail;
  big_uint16_t slot;
  big_uint32_t size;
  big_uint32_t argument;
};
static_assert(sizeof(header_layout) == header_size);

template <class Layout>
Layout layout_at(std::span<const std::byte> bytes) noexcept {
  Layout read;
  std::memcpy(&read, bytes.data(), sizeof read);
  return read;
}

/// So that a request starts on an 8-byte boundary.
constexpr std::size_t padded(std::size_t size) noexcept { return (size + 7) / 8 * 8; }

}  // namespace

void violation(std::string_view rule) {
  fail(error::protocol_error, "read a frame", {}, std::string(rule));
}

hello::bytes hello::encode() const noexcept {
  return std::bit_cast<bytes>(
      hello_layout{hello_mark, own_version, from, max_calls, max_size, inline_limit});
}

hello hello::decode(std::span<const std::byte> encoded, side expected) {
  const std::string_view peer = expected == side::server ? "server" : "client";
  const auto read =
      encoded.size() == sizeof(bytes) ? layout_at<hello_layout>(encoded) : hello_layout{};
  if (read.mark != hello_mark || read.from != expected) {
    violation(fmt::format("the peer is not an rdmasio::rpc::{}", peer));
  }
  // A later client can speak this version, once the server's hello has named it.
  if (expected == side::server ? read.version != own_version : read.version < own_version) {
    violation(fmt::format("the {} speaks version {} of the protocol, and this program version {}",
                          peer, read.version, own_version));
  }
  if (expected == side::server && (read.max_calls == 0 || read.inline_limit > largest_part)) {
    violation("the server's limits are out of range");
  }
  return {read.from, read.max_calls, read.max_size, read.inline_limit};
}

std::size_t encode(const frame& from, prefix_bytes& to) noexcept {
  const std::size_t size = header_size + padded(from.method.size());
  const header_layout header{static_cast<std::uint32_t>(size + from.body_size),
                             static_cast<std::uint8_t>(static_cast<unsigned>(from.what) |
                                                       (from.may_offer ? may_offer_bit : 0U)),
                             from.what == kind::call ? static_cast<std::uint8_t>(from.method.size())
                                                     : static_cast<std::uint8_t>(from.outcome),
                             from.slot,
                             from.size,
                             from.argument};
  std::memcpy(to.data(), &header, header_size);
  if (!from.method.empty()) {
    std::memset(to.data() + size - 8, 0, 8);
    std::memcpy(to.data() + header_size, from.method.data(), from.method.size());
  }
  return size;
}

std::size_t length_of_frame(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(big_uint32_t)) {
    return header_size;
  }
  const std::size_t length = layout_at<big_uint32_t>(bytes);
  if (length < header_size || length > largest_frame) {
    violation("a frame's length is out of range");
  }
  return length;
}

frame decode(std::span<const std::byte> bytes) {
  if (length_of_frame(bytes) != bytes.size()) {
    violation("a frame does not have the length that it claims");
  }
  const auto header = layout_at<header_layout>(bytes);
  frame read{.what = static_cast<kind>(header.kind_and_flag & (may_offer_bit - 1U)),
             .slot = header.slot,
             .may_offer = (header.kind_and_flag & may_offer_bit) != 0,
             .size = header.size,
             .argument = header.argument,
             .body_size = bytes.size() - header_size};
  if (read.what == kind::call) {
    if (header.detail == 0 || padded(header.detail) > read.body_size) {
      violation("a call lacks its method's name");
    }
    read.method = {reinterpret_cast<const char*>(&bytes[header_size]), header.detail};
    read.body_size -= padded(header.detail);
  } else if (read.what == kind::reply) {
    read.outcome = static_cast<status>(header.detail);
  }
  if (read.what > kind::goodbye || read.outcome > status::cancelled) {
    violation("a frame's kind or status is unknown");
  }
  return read;
}

offer_ranges decode_ranges(std::span<const std::byte> body, std::size_t size) {
  offer_ranges ranges;
  while (!body.empty() && ranges.size() < most_offer_ranges) {
    error_code malformed;
    const auto next = remote_buffer::decode(asio::buffer(body.data(), body.size()), malformed);
    if (malformed || next.size == 0 || next.size > size) {
      break;
    }
    ranges.push_back(next);
    size -= next.size;
    body = body.subspan(remote_buffer::encoded_size);
  }
  if (!body.empty() || size != 0) {
    violation("an offer's ranges do not add up to what was announced");
  }
  return ranges;
}

error_code code_of(const frame& reply) noexcept {
  switch (reply.outcome) {
    case status::application:
      return rpc::application_error(static_cast<std::int32_t>(reply.argument));
    case status::unknown_method:
      return rpc::error::unknown_method;
    case status::overloaded:
      return rpc::error::overloaded;
    case status::too_long:
      return rpc::error::reply_too_long;
    case status::cancelled:
      return asio::error::timed_out;  // A call that the client has cancelled has its outcome.
    default:
      return rpc::error::handler_failed;
  }
}

}  // namespace rdmasio::detail::calls
