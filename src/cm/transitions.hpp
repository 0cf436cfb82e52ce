#pragma once

#include <rdma/rdma_cma.h>

#include <optional>
#include <rdmasio/cm_id.hpp>

#include "cm/connection_info.hpp"

namespace rdmasio::detail {

queue_pair_attributes attributes_for(rdma_cm_id& id, ibv_qp_state target, std::string_view device);

bool has_peer_left(rdma_cm_id& id);
diagnostics peer_left(std::string_view step, std::string_view device);

struct readiness {
  /// Set only on the server. A client uses the depths in the server's reply.
  std::optional<read_depths> depths;
  std::uint8_t not_ready_timer = 0;
};

readiness readiness_for(const connection_info& info, const connection_parameters& parameters);

/// Takes `qp` through INIT and RTR to RTS. On RoCE this waits for the neighbour's address.
void make_ready(rdma_cm_id& id, ibv_qp& qp, const readiness& wanted, std::string_view device);

/// Gives a client's queue pair the vendor options that the server agreed to.
void apply_agreed_ece(rdma_cm_id& id, ibv_qp& qp, std::string_view device);

}  // namespace rdmasio::detail
