#pragma once

#include <memory>
#include <vector>

#include "verbs/device_state.hpp"

/// The process's devices, as librdmacm has opened them. Thread-safe.
namespace rdmasio::detail::device_registry {

/// Looks for devices that came or went, and returns those present. It passes over one that cannot
/// be queried, until a later scan. May block.
std::vector<std::shared_ptr<device_state>> scan();

/// Whether the last scan found a device, so that librdmacm's slow first call is behind us.
bool is_warm();

/// Scans unless that is so by now, as it is for all but the first of many that found it was not.
void warm_up();

/// The device behind a context of librdmacm's. Throws `device_removed` if it has gone, or why it
/// was passed over.
std::shared_ptr<device_state> find(ibv_context* context);

/// Why the last scan gave no device.
diagnostics explain_no_device(std::string step);

/// Whether some device's node GUID is zero. librdmacm cannot match an id to such a device.
bool has_device_without_guid();

/// Scans on a helper thread. A device's removal finishes only after a scan.
void scan_later();

}  // namespace rdmasio::detail::device_registry
