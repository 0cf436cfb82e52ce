#pragma once

namespace rdmasio::detail {

/// Whether the cancellation that this thread is passing on comes from a `timeout`.
bool is_timeout_expiring() noexcept;

}  // namespace rdmasio::detail
