#pragma once

#include <memory>
#include <rdmasio/memory_region.hpp>
#include <string>

#include "verbs/domain_state.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

class growth_share;

constexpr bool allows(remote_access access, remote_access wanted) noexcept {
  return (access & wanted) != remote_access::none;
}

constexpr unsigned native_remote_flags(remote_access access) noexcept {
  return (allows(access, remote_access::read) ? unsigned{IBV_ACCESS_REMOTE_READ} : 0) |
         (allows(access, remote_access::write) ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0) |
         (allows(access, remote_access::atomic) ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0);
}

memory_region allocate_region(const std::shared_ptr<domain_state>& domain, std::size_t size,
                              memory_options options);
memory_region register_region(const std::shared_ptr<domain_state>& domain, user_memory memory,
                              memory_options options);

/// New memory that lives as long as one connection, and that nothing can reach once its queue pair
/// has stopped. Where deregistering sleeps, a helper thread does it. Any `growth` is given back
/// then.
memory_region allocate_connection_region(const std::shared_ptr<domain_state>& domain,
                                         std::size_t size, memory_options options,
                                         std::shared_ptr<growth_share> growth = nullptr);

/// A registration that only peers use, and the address at which they reach it.
struct granted_region {
  memory_region region;
  remote_buffer remote;
};

/// Registers `range` again, for peers. Every peer in the domain can use its key, and keys are easy
/// to guess, so it gets a random address.
granted_region register_grant(const memory_slice& range, remote_access access);

/// Keeps memory that the library has allocated, without keeping it registered.
std::shared_ptr<void> pages_of(const memory_slice& slice);

/// For buffers that are read only after a completion, so that the order of writes does not matter.
inline constexpr memory_options with_relaxed_ordering{.relaxed_ordering = true};

/// The MR behind `slice`, or null if no window can be bound to it: the device has no windows or is
/// removed, or the memory is on-demand, read-only or device memory. The caller must keep the slice,
/// because the MR does not stop a pool from reusing the buffer. Where a window exposes its whole
/// MR, a partial slice is registered again, which can throw.
std::shared_ptr<ibv_mr> bindable_region(const memory_slice& slice);

/// Whether the CPU may read the slice's bytes.
inline bool is_host_memory(const memory_slice& slice) noexcept {
  return slice.size() == 0 || internals::region_of(slice)->is_host_memory;
}

}  // namespace rdmasio::detail
