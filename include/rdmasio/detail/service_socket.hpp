// What differs between the sockets that `server` and `connection_pool` take.
#pragma once

#include <concepts>
#include <rdmasio/any_stream.hpp>
#include <rdmasio/channel.hpp>
#include <rdmasio/connection.hpp>
#include <rdmasio/stream.hpp>

namespace rdmasio::detail {

template <class Socket>
concept service_socket = std::same_as<Socket, stream> || std::same_as<Socket, channel> ||
                         std::same_as<Socket, connection> || std::same_as<Socket, any_stream>;

template <class Socket>
inline constexpr bool takes_tcp = std::same_as<Socket, any_stream>;

}  // namespace rdmasio::detail
