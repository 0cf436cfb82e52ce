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

/// Send queue slots beyond `send_depth`, for the zero-length write that ends a connection.
inline constexpr std::uint32_t spare_send_slots = 1;

/// The inputs for creating a QP. It refers to nothing on an engine, so a helper thread can use it.
struct queue_pair_plan {
  queue_options options;
  object_serial serial = object_serial::none;
  std::shared_ptr<ibv_cq> send_cq;
  std::shared_ptr<ibv_cq> receive_cq;
  std::shared_ptr<ibv_srq> srq{};
  /// Keeps the CQ entries reserved. The QP holds it until its destruction has finished.
  std::shared_ptr<void> cq_room{};
  bool wants_unbound_window = false;
};

struct created_queue_pair {
  std::shared_ptr<ibv_qp> native;
  ibv_mw* unbound_window = nullptr;  ///< The QP keeps it. It may be null though it was wanted.
  std::uint32_t max_slices = 0;
  std::uint32_t inline_size = 0;
  /// Whether this is the first QP of its shape to get a smaller inline size than was asked for.
  bool is_first_with_less_inline = false;
};

/// Creates a queue pair for `id`, but leaves `id->qp` null: librdmacm would otherwise make the
/// transitions, which can block, while it fetches an event.
created_queue_pair create_queue_pair(rdma_cm_id& id, const domain_state& domain,
                                     const queue_pair_plan& plan);

/// Releases a stopped QP, on a helper thread if destroying it is slow and is safe there. Where
/// that waits for the peer, it waits behind only the QPs of the same `host`.
void dispose_of(std::shared_ptr<ibv_qp> stopped, const device_traits& traits,
                std::uint32_t host = 0) noexcept;

}  // namespace rdmasio::detail
