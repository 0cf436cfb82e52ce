#pragma once

#include <boost/asio/buffer.hpp>
#include <rdmasio/memory_slice.hpp>
#include <utility>

namespace rdmasio::rpc {

/// Where a reply or a request is to be put. A large one reaches a registered slice without a copy,
/// if it comes from registered slices, and each side's memory is of its connection's domain.
/// Otherwise it is copied, so any host memory works on any connection.
struct into {
  explicit into(boost::asio::mutable_buffer memory) noexcept : bytes(memory) {}
  explicit into(memory_slice memory) noexcept : bytes(memory.buffer()), slice(std::move(memory)) {}

  boost::asio::mutable_buffer bytes;
  memory_slice slice;
};

}  // namespace rdmasio::rpc
