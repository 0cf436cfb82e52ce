#include "cm/handshake.hpp"

#include <array>
#include <cerrno>

#include "core/failure.hpp"

namespace rdmasio::detail {
namespace {

using type = cm_event_type;

constexpr bool breaks_connection(type event) {
  return event == type::rejected || event == type::unreachable || event == type::connect_error ||
         event == type::disconnected;
}

reaction resolving(cm_state state, type event, type success, type failure, cm_state next) {
  if (event == success) {
    return {effect::step_succeeded, next};
  }
  return event == failure ? reaction{effect::step_failed, cm_state::closed}
                          : reaction{effect::notice, state};
}

reaction connecting(type event) {
  if (event == type::connect_response) {
    return {effect::step_succeeded, cm_state::responded};
  }
  if (event == type::established) {
    return {effect::step_succeeded, cm_state::established};
  }
  // A datagram lookup reports the wrong queue key as an address error.
  return breaks_connection(event) || event == type::address_error
             ? reaction{effect::step_failed, cm_state::closed}
             : reaction{effect::notice, cm_state::connecting};
}

reaction accepting(type event) {
  if (event == type::established) {
    return {effect::step_succeeded, cm_state::established};
  }
  if (event == type::disconnected) {
    return {effect::accepted_ended, cm_state::disconnected};
  }
  return breaks_connection(event) ? reaction{effect::step_failed, cm_state::closed}
                                  : reaction{effect::notice, cm_state::accepting};
}

error_code from_status(int status, const error_code& otherwise) {
  return status < 0 && status > -4096 ? error_code(-status, boost::system::system_category())
                                      : otherwise;
}

}  // namespace

reaction react(cm_state state, type event) noexcept {
  if (event == type::device_removal && state != cm_state::closed) {
    return {effect::device_removed, cm_state::closed};
  }
  const reaction unchanged{effect::notice, state};
  switch (state) {
    case cm_state::listening:
      return event == type::connect_request ? reaction{effect::new_request, state} : unchanged;
    case cm_state::resolving_address:
      return resolving(state, event, type::address_resolved, type::address_error,
                       cm_state::address_resolved);
    case cm_state::resolving_route:
      return resolving(state, event, type::route_resolved, type::route_error,
                       cm_state::route_resolved);
    case cm_state::connecting:
      return connecting(event);
    case cm_state::accepting:
      return accepting(event);
    case cm_state::responded:
    case cm_state::established:
      return breaks_connection(event) ? reaction{effect::ended, cm_state::disconnected} : unchanged;
    case cm_state::disconnecting:
      return breaks_connection(event) ? reaction{effect::step_succeeded, cm_state::disconnected}
                                      : unchanged;
    default:
      return unchanged;
  }
}

error_code code_for(cm_state state, const cm_event& event) noexcept {
  const bool was_up = state == cm_state::responded || state == cm_state::established ||
                      state == cm_state::disconnecting;
  switch (event.type) {
    case type::device_removal:
      return error::device_removed;
    case type::address_error:
    case type::route_error:
      if (event.status == -ENODEV || event.status == -EADDRNOTAVAIL) {
        return error::no_device_for_address;
      }
      // A neighbour that does not answer is `host_unreachable`, as in TCP, which distinguishes it
      // from a server that does not answer. `EINVAL` is how the kernel passes on the subnet
      // administrator's "no such path".
      return event.status == -ETIMEDOUT ||
                     (event.type == type::route_error && event.status == -EINVAL)
                 ? asio::error::host_unreachable
                 : from_status(event.status, asio::error::host_unreachable);
    case type::disconnected:
      return state == cm_state::connecting ? error_code(asio::error::connection_reset)
                                           : from_status(event.status, asio::error::eof);
    case type::rejected:
      if (state == cm_state::connecting) {
        return error::rejected;
      }
      return was_up ? asio::error::connection_reset : asio::error::connection_aborted;
    case type::unreachable:
      return was_up ? asio::error::host_unreachable
                    : from_status(event.status, asio::error::host_unreachable);
    default:
      return event.status == -EINVAL ? asio::error::connection_aborted
                                     : from_status(event.status, asio::error::connection_aborted);
  }
}

private_data_limits limits_for(transport over, port_space space, address_family family) noexcept {
  if (over == transport::iwarp) {
    return {251, 251, 251};  // iWARP's header takes 4 of the 255 bytes that the API allows.
  }
  const std::size_t ip_header = family == address_family::infiniband ? 0 : 36;
  return space == port_space::datagram ? private_data_limits{216 - ip_header, 136, 136}
                                       : private_data_limits{92 - ip_header, 196, 148};
}

std::string_view name_of(cm_state state) noexcept {
  constexpr std::array<std::string_view, 14> names{"closed",
                                                   "idle",
                                                   "listening",
                                                   "resolving its address",
                                                   "waiting for a route",
                                                   "resolving its route",
                                                   "ready to connect",
                                                   "connecting",
                                                   "waiting for establish()",
                                                   "waiting to be accepted",
                                                   "accepting",
                                                   "established",
                                                   "disconnecting",
                                                   "disconnected"};
  static_assert(names.size() == static_cast<std::size_t>(cm_state::disconnected) + 1);
  return names[static_cast<std::size_t>(state)];
}

}  // namespace rdmasio::detail
