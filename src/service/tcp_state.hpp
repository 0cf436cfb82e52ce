// What the kernel knows of a connected TCP socket. None of these takes the socket's error, which
// the next read has to report.
#pragma once

#include <netinet/tcp.h>

#include <chrono>
#include <optional>
#include <rdmasio/error.hpp>

namespace rdmasio::detail {

/// How often the kernel has tried in vain when a peer begins to count as silent.
inline constexpr int tries_of_silent_peer = 3;

int unread_bytes(int descriptor) noexcept;

/// `has_shut_down` says that the sending side is shut down, which the kernel counts as one byte.
int unacknowledged_bytes(int descriptor, bool has_shut_down) noexcept;

tcp_info info_of(int descriptor) noexcept;

/// `TCP_USER_TIMEOUT`, or zero.
std::chrono::milliseconds user_timeout(int descriptor) noexcept;

/// Empty while the peer may still send, and clear after it has finished in order. Once the socket's
/// error has been read, only `has_shut_down` tells a reset from an orderly end.
std::optional<error_code> ending_of(int descriptor, bool has_shut_down) noexcept;

}  // namespace rdmasio::detail
