#pragma once

#include <infiniband/verbs.h>

#include <rdmasio/error.hpp>

namespace rdmasio::detail {

/// What a failed completion means to the caller.
error_code code_for(ibv_wc_status status, bool is_receive) noexcept;

}  // namespace rdmasio::detail
