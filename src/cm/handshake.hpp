#pragma once

#include <cstdint>
#include <rdmasio/cm_event.hpp>
#include <rdmasio/connection_parameters.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/transport.hpp>
#include <string_view>

/// The rules of the connection manager, without any I/O.
namespace rdmasio::detail {

enum class effect : std::uint8_t {
  notice,          ///< The state is unchanged, and the observer is told of the event.
  step_succeeded,  ///< The pending step is done.
  step_failed,     ///< The pending step has failed, and the id is of no more use.
  new_request,     ///< A client is waiting.
  ended,           ///< The connection is over.
  accepted_ended,  ///< The client connected and left, but only the disconnect is reported.
  device_removed,
};

struct reaction {
  effect what;
  cm_state next;

  friend bool operator==(const reaction&, const reaction&) = default;
};

/// Defined for every state and every event, unknown ones included.
reaction react(cm_state state, cm_event_type event) noexcept;

/// What an event that fails a step, or ends a connection, means to the caller.
error_code code_for(cm_state state, const cm_event& event) noexcept;

private_data_limits limits_for(transport over, port_space space, address_family family) noexcept;

std::string_view name_of(cm_state state) noexcept;

}  // namespace rdmasio::detail
