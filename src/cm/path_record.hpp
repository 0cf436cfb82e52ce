#pragma once

#include <infiniband/sa.h>

namespace rdmasio::detail {

/// The form in which the kernel takes a path.
ibv_path_data to_wire(const ibv_sa_path_rec& path) noexcept;

}  // namespace rdmasio::detail
