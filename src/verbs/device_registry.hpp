#pragma once

#include <memory>
#include <vector>

#include "verbs/device_state.hpp"

/// The process's devices, as librdmacm has opened them. Thread-safe.
namespace rdmasio::detail::device_registry {

/// Looks for devices that came or went, and returns those present. May block.
std::vector<std::shared_ptr<device_state>> scan();

/// Whether the last scan found a device, so that librdmacm's slow first call is behind us.
bool is_warm();

/// Scans unless that is so by now, as it is for all but the first of many that found it was not.
void warm_up();

/// The device behind a context of librdmacm's. Throws `device_removed` if it has gone.
std::shared_ptr<device_state> find(ibv_context* context);

/// Scans on a helper thread. A device's removal finishes only after a scan.
void scan_later();

}  // namespace rdmasio::detail::device_registry
