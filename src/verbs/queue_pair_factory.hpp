#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <rdmasio/queue_options.hpp>

#include "verbs/device_watch.hpp"
#include "verbs/domain_state.hpp"

namespace rdmasio::detail {

/// Throws for sizes that no device could take.
void check_queue_options(const queue_options& options);

/// Throws for sizes that this device cannot take.
void check_queue_options(const queue_options& options, const device_state& device,
                         const capabilities& limits);

/// Slots beyond `send_depth`, for the marker that ends a connection.
inline constexpr std::uint32_t spare_send_slots = 1;

/// What a queue pair is made from. It refers to nothing on a loop, so a helper thread can use it.
struct queue_pair_plan {
  queue_options options;
  object_serial serial = object_serial::none;
  std::shared_ptr<ibv_cq> send_cq;
  std::shared_ptr<ibv_cq> receive_cq;
  std::shared_ptr<ibv_srq> srq{};
  std::shared_ptr<void> cq_room{};  ///< The pair holds it until its destruction has ended.
};

struct created_queue_pair {
  std::shared_ptr<ibv_qp> native;
  std::uint32_t max_slices = 0;
  std::uint32_t inline_size = 0;
  bool is_first_with_less_inline = false;  ///< Than was asked for, among pairs of its shape.
};

/// Creates a queue pair for `id`, but leaves `id->qp` null: librdmacm would otherwise make the
/// transitions, which can block, while it fetches an event.
created_queue_pair create_queue_pair(rdma_cm_id& id, const domain_state& domain,
                                     const queue_pair_plan& plan);

/// Drops a queue pair that has stopped, on a helper thread if that takes long and is safe there.
void dispose_of(std::shared_ptr<ibv_qp> stopped, const device_traits& traits) noexcept;

}  // namespace rdmasio::detail
