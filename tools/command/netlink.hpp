// What the kernel tells only over netlink.
#pragma once

#include <boost/asio/ip/address_v4.hpp>
#include <cstdint>
#include <string>

namespace rdmasio::command {

/// The index of the interface by which a packet from `source` to `target` would leave; 0 if none.
unsigned interface_of_route(const boost::asio::ip::address_v4& source,
                            const boost::asio::ip::address_v4& target);

/// Whether the GSI queue pair of a port, which carries every handshake, is known to be in error.
bool has_failed_gsi(const std::string& device, std::uint8_t port);

}  // namespace rdmasio::command
