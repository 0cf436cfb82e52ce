#pragma once

#include <cstdint>

namespace rdmasio {

/// The values of `rdma_cm_event_type`. A newer kernel may send others.
enum class cm_event_type : int {
  address_resolved,
  address_error,
  route_resolved,
  route_error,
  connect_request,
  connect_response,
  connect_error,
  unreachable,
  rejected,
  established,
  disconnected,
  device_removal,
  multicast_join,
  multicast_error,
  address_change,
  timewait_exit,
};

struct cm_event {
  cm_event_type type{};
  int status = 0;  ///< A negated `errno`, or a code of InfiniBand's.
};

enum class cm_state : std::uint8_t {
  closed,  ///< No native id.
  idle,    ///< Open, and perhaps bound.
  listening,
  resolving_address,
  address_resolved,
  resolving_route,
  route_resolved,
  connecting,
  responded,  ///< The server has accepted; `establish()` is next.
  requested,  ///< Made from a request, and not yet accepted.
  accepting,
  established,
  disconnecting,
  disconnected,
};

enum class port_space : std::uint8_t {
  reliable,  ///< `RDMA_PS_TCP`
  datagram,  ///< `RDMA_PS_UDP`
};

}  // namespace rdmasio
