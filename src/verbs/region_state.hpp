#pragma once

#include <memory>
#include <rdmasio/memory_region.hpp>
#include <string>

#include "verbs/domain_state.hpp"

namespace rdmasio::detail {

/// Registers `memory`, or as many new bytes if its pointer is null.
memory_region make_region(const std::shared_ptr<domain_state>& domain, asio::mutable_buffer memory,
                          remote_access access);

}  // namespace rdmasio::detail
