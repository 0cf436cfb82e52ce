// What a socket's own members do not tell: how far its bytes have got, and whether its peer is
// left.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <cstdint>
#include <rdmasio/stream.hpp>

#include "tasks.hpp"

namespace rdmasio::command {

/// The bytes that the peer has yet to acknowledge. The end of the output counts as one.
std::size_t unacknowledged(asio::ip::tcp::socket& socket);

/// Changes whenever written bytes move on towards the peer's application.
std::uint64_t delivery_progress(stream& socket);

/// These return once what was written has arrived, or the connection is lost. They leave it open.
task await_delivery(asio::ip::tcp::socket& socket);
task await_delivery(stream& socket);

/// Returns when the connection has failed, or both directions are shut down. It leaves the error
/// for the next read or write.
task await_hang_up(asio::ip::tcp::socket& socket);

}  // namespace rdmasio::command
