// What the calling thread's network namespace allows.
#pragma once

#include "core/step_name.hpp"
#include "verbs/device_state.hpp"

namespace rdmasio::detail {

bool is_initial_namespace();

/// Whether the kernel has opened RoCE's UDP port here. Linux 6.12 does so only in the initial one.
bool can_use_soft_roce();

/// Throws for a Soft-RoCE device that cannot be used from here. A connect would put its GSI queue
/// pair in error, for every program on the machine.
void require_usable_from_here(const device_state& device, const step_name& step);

}  // namespace rdmasio::detail
