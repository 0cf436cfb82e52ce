// Explains the kernel's refusals to pin memory. One errno has several causes there, so each is
// checked before it is named.
#pragma once

#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <string_view>

#include "verbs/device_state.hpp"

namespace rdmasio::detail {

/// Throws the `errno` of a call that creates a queue of about `size` bytes.
[[noreturn]] void fail_to_pin(std::size_t size, std::string_view step, std::string_view device);

/// Throws the `errno` of a call that registers `memory`.
[[noreturn]] void fail_to_register(asio::const_buffer memory, bool is_writable,
                                   std::string_view step, const device_state& device);

}  // namespace rdmasio::detail
