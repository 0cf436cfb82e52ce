#pragma once

#include <infiniband/verbs.h>

#include <rdmasio/diagnostics.hpp>
#include <string_view>

#include "verbs/completion_queue.hpp"

namespace rdmasio::detail {

/// What a failed completion means to the caller.
error_code code_for(ibv_wc_status status, bool is_receive) noexcept;

/// The fault that an asynchronous event means for the QP `subject`. The code is clear if the event
/// does not make that QP fail.
diagnostics fault_in(const device_notice& notice, object_serial subject,
                     const completion_queue& completions, std::string_view device);

}  // namespace rdmasio::detail
