#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <rdmasio/queue_options.hpp>

#include "verbs/completion_queue.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/shared_receives.hpp"

namespace rdmasio::detail {

/// Throws for sizes that no device could take.
void check_queue_options(const queue_options& options);

/// Throws for sizes that this device cannot take.
void check_queue_options(const queue_options& options, const device_state& device,
                         const capabilities& limits);

/// Slots beyond `send_depth`, for the marker that ends a connection.
inline constexpr std::uint32_t spare_send_slots = 1;

struct created_queue_pair {
  std::shared_ptr<ibv_qp> native;
  std::uint32_t max_slices;
  std::uint32_t inline_size;
};

/// Creates a queue pair for `id`, but leaves `id->qp` null: librdmacm would otherwise make the
/// transitions, which can block, while it fetches an event.
created_queue_pair create_queue_pair(rdma_cm_id& id, const domain_state& domain,
                                     const completion_queue& completions,
                                     const queue_options& options, object_serial serial,
                                     const shared_receives* shared = nullptr);

}  // namespace rdmasio::detail
