#pragma once

#include <rdmasio/detail/service_socket.hpp>

namespace rdmasio::detail {

/// Aborts the connection and resets the socket to its initial state.
template <service_socket Socket>
void abort_socket(Socket& socket) {
  if constexpr (std::same_as<Socket, connection>) {
    socket.close();
  } else {
    socket.abort();
  }
}

}  // namespace rdmasio::detail
