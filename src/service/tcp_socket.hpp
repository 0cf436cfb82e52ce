// Helpers that make a TCP socket behave like a `stream`.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <chrono>

namespace rdmasio::detail {

using tcp_socket = boost::asio::ip::tcp::socket;

/// Disables Nagle's algorithm, and enables keepalive unless `keepalive` is zero.
void tune(tcp_socket& socket, std::chrono::milliseconds keepalive) noexcept;

/// Closes the socket so that the peer gets `connection_reset`.
void reset(tcp_socket& socket) noexcept;

bool peer_has_gone(tcp_socket& socket) noexcept;

tcp_socket moved_to(const boost::asio::any_io_executor& executor, tcp_socket socket);

}  // namespace rdmasio::detail
