// The engines of this process that have a connection.
#pragma once

#include <memory>
#include <vector>

namespace rdmasio::detail {

class io_engine;

/// Call these with the engine's lock held. The list has a lock of its own, taken second.
void add_active_engine(io_engine& engine);
void remove_active_engine(const io_engine& engine) noexcept;

/// Replaces the contents of `copy`, whose memory is reused.
void copy_active_engines(std::vector<std::shared_ptr<io_engine>>& copy);

}  // namespace rdmasio::detail
