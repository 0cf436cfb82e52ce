#include "cm/transitions.hpp"

#include "core/credentials.hpp"

namespace rdmasio::detail {

queue_pair_attributes attributes_for(rdma_cm_id& id, ibv_qp_state target, std::string_view device) {
  queue_pair_attributes found;
  found.attributes.qp_state = target;
  check(rdma_init_qp_attr(&id, &found.attributes, &found.mask), "get queue pair attributes",
        device);
  return found;
}

bool has_peer_left(rdma_cm_id& id) {
  // No event reports this, but `rdma_init_qp_attr` fails with `EINVAL` once the handshake is over.
  return attempt([&id] { attributes_for(id, IBV_QPS_INIT, {}); }).code ==
         asio::error::invalid_argument;
}

diagnostics peer_left(std::string_view step, std::string_view device) {
  return {asio::error::connection_aborted, std::string(step), std::string(device),
          "the peer left during the handshake"};
}

readiness readiness_for(const connection_info& info, const connection_parameters& parameters) {
  return {.depths = info.offered ? std::optional(info.depths_for(parameters)) : std::nullopt,
          .not_ready_timer = parameters.not_ready_timer};
}

void make_ready(rdma_cm_id& id, ibv_qp& qp, const readiness& wanted, std::string_view device) {
  constexpr std::string_view step = "make the queue pair ready";
  require_credentials_for(id.channel->fd);
  // INIT again, because the access flags depend on what the handshake has agreed since.
  for (const ibv_qp_state target : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    queue_pair_attributes next;
    if (diagnostics failure = attempt([&] { next = attributes_for(id, target, device); });
        failure.code) {
      throw diagnosed_error(has_peer_left(id) ? peer_left(step, device) : std::move(failure));
    }
    auto& [attributes, mask] = next;
    attributes.min_rnr_timer = wanted.not_ready_timer;
    if (wanted.depths) {
      attributes.max_rd_atomic = wanted.depths->outgoing;
      attributes.max_dest_rd_atomic = wanted.depths->incoming;
    }
    check(ibv_modify_qp(&qp, &attributes, mask), step, device);
  }
}

void apply_agreed_ece(rdma_cm_id& id, ibv_qp& qp, std::string_view device) {
  ibv_ece offered{};
  if (ibv_query_ece(&qp, &offered) != 0 || offered.vendor_id == 0) {
    return;
  }
  constexpr std::string_view step = "apply the agreed vendor options";
  ibv_ece answer{};
  check(rdma_get_remote_ece(&id, &answer), step, device);
  offered.options = answer.vendor_id == offered.vendor_id ? answer.options : 0;
  // mlx5 answers the query even if its firmware has no ECE, and then refuses to set it. librdmacm
  // also ignores that error.
  if (const int status = ibv_set_ece(&qp, &offered);
      status != 0 && system_error_from(status) != asio::error::operation_not_supported) {
    check(status, step, device);
  }
}

}  // namespace rdmasio::detail
