#pragma once

#include <rdmasio/detail/transfer.hpp>
#include <span>

#include "verbs/send_queue.hpp"

/// Checks what a caller asked for and turns it into a request. Each throws before it queues
/// anything, and `op` may be null.
namespace rdmasio::detail {

using transfer_operation = operation_for<std::size_t>;
using atomic_operation = operation_for<std::uint64_t>;

void submit_transfer(queue_link& link, send_queue& sends, transfer_operation* op,
                     const transfer& what, std::span<const memory_slice> slices);
void submit_transfer(queue_link& link, send_queue& sends, transfer_operation* op,
                     const transfer& what, asio::const_buffer unregistered);
void submit_atomic(queue_link& link, send_queue& sends, atomic_operation& op,
                   const atomic_transfer& what);

}  // namespace rdmasio::detail
