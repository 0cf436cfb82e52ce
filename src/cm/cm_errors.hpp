// Explains the failures of the connection manager to the user.
#pragma once

#include <string>

#include "cm/connection_info.hpp"
#include "cm/event_channel.hpp"

namespace rdmasio::detail {

/// For an event that fails a step or ends a connection. A rejection is also stored in `info`.
diagnostics explain_event(const received_event& event, cm_state state, std::string step,
                          connection_info& info, event_channel& channel);

/// For a call that failed with `cause.code`. A refused TCP connect is also stored in `info`.
diagnostics explain_refused_call(diagnostics cause, cm_state state, connection_info& info,
                                 event_channel& channel);

/// For an address that no device can reach.
diagnostics explain_missing_device(std::string step, const connection_info& info,
                                   event_channel& channel);

}  // namespace rdmasio::detail
