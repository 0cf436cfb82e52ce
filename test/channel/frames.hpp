// Frames as strings, for the tests that play a channel's peer.
#pragma once

#include "channel/channel_protocol.hpp"
#include "support/test.hpp"

namespace rdmasio::test {

inline std::string bytes_of(const detail::control_frame& frame) {
  return text_of(asio::buffer(&frame, frame.size()));
}
inline std::string bytes_of(const detail::frame_header& header) {
  return text_of(asio::buffer(&header, sizeof header));
}

/// The start of a record.
inline std::string prefix_for(std::size_t size) {
  const boost::endian::big_uint32_t length(static_cast<std::uint32_t>(size));
  return text_of(asio::buffer(&length, sizeof length));
}

/// For an end that has no message left to send if its peer closes.
inline detail::channel_protocol::arrival take_frame(detail::channel_protocol& end,
                                                    std::span<std::byte> frame) {
  const std::size_t header = std::min(frame.size(), sizeof(detail::frame_header));
  const auto next = end.on_frame(frame.first(header), frame.subspan(header));
  if (next.kind == detail::frame_kind::close) {
    end.on_close(next, false);
  }
  return next;
}

}  // namespace rdmasio::test
