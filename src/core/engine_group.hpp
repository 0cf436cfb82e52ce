// Contexts that the application sees as one, such as those of a server's threads. These functions
// take the engines' locks, one at a time.
#pragma once

#include <memory>

#include "core/io_engine.hpp"

namespace rdmasio::detail {

void add_to_group(io_engine& first, std::shared_ptr<io_engine> member);

/// The totals of `first`, and of the members that were added to it.
context_counters totals_of_group(io_engine& first);

}  // namespace rdmasio::detail
