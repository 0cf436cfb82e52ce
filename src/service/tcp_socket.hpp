// What makes a TCP socket behave like a `stream`.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <chrono>

namespace rdmasio::detail {

using tcp_socket = boost::asio::ip::tcp::socket;

/// Turns Nagle's delay off, and keepalive on unless that is zero.
void tune(tcp_socket& socket, std::chrono::milliseconds keepalive) noexcept;

/// Closes it so that the peer gets `connection_reset`.
void reset(tcp_socket& socket) noexcept;

bool peer_has_gone(tcp_socket& socket) noexcept;

tcp_socket moved_to(const boost::asio::any_io_executor& executor, tcp_socket socket);

}  // namespace rdmasio::detail
