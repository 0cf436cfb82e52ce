#pragma once

#include <memory>
#include <vector>

#include "verbs/device_state.hpp"

/// The process's devices, as librdmacm has opened them. Thread-safe.
namespace rdmasio::detail::device_registry {

/// Looks for added and removed devices, and returns those present. A device that cannot be queried
/// is skipped until a later scan. May block.
///
/// If descriptors are short, it gives the devices that are known already, or throws if none is.
std::vector<std::shared_ptr<device_state>> scan();

/// Whether the last scan found a device, which means that librdmacm's slow first call is done.
bool is_warm();

/// Scans unless `is_warm`. Concurrent callers wait for the first one's scan, and do not repeat it
/// if it found a device.
void warm_up();

/// The device for a context that librdmacm opened. Throws `device_removed` if the device is gone,
/// or the error for which the scan skipped it.
std::shared_ptr<device_state> find(ibv_context* context);

/// Why the last scan gave no device.
diagnostics explain_no_device(std::string step);

/// Names each device that the kernel has and this process cannot use, with the reason. Empty if
/// there is none.
std::string explain_unusable_devices();

/// Whether some device's node GUID is zero. librdmacm cannot match an id to such a device.
bool has_device_without_guid();

bool has_iwarp_device();

/// Scans on a helper thread. A device's removal finishes only after a scan.
void scan_later();

}  // namespace rdmasio::detail::device_registry
