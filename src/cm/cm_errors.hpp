// Explains the failures of the connection manager to the user.
#pragma once

#include <string>

#include "cm/connection_info.hpp"
#include "cm/event_channel.hpp"

namespace rdmasio::detail {

/// Its name, and its status in words.
std::string describe(const cm_event& event);

/// For an event that fails a step or ends a connection. A rejection is also stored in `info`.
diagnostics explain_event(const received_event& event, cm_state state, std::string step,
                          connection_info& info, event_channel& channel);

/// For a call that failed with `cause.code`. A refused TCP connect is also stored in `info`.
diagnostics explain_refused_call(diagnostics cause, cm_state state, connection_info& info,
                                 event_channel& channel);

/// For `ENODEV` from binding or resolving `id`. Clear unless the kernel has found a device, which
/// librdmacm lacks.
diagnostics explain_unusable_device(std::string step, const rdma_cm_id& id);

/// Whether a listener may be on an iWARP device.
bool may_clash_with_tcp(const connection_info& info);

/// For an address that no device can reach.
diagnostics explain_missing_device(std::string step, const connection_info& info,
                                   event_channel& channel);

}  // namespace rdmasio::detail
