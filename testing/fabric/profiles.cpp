// Each rule names the function that it comes from: in rdma-core's providers/ or, for queries and
// the connection manager, in drivers/infiniband/hw/ of Linux 6.12. Where releases of rdma-core from
// 44 to 65 differ, a profile has the faults of them all. "Firmware" marks a figure that no source
// gives, and that is a likely one.
#include "fabric/profiles.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <string>
#include <utility>

namespace rdmasio::fabric {
namespace {

bool is_inline(const ibv_send_wr& wr) { return (wr.send_flags & IBV_SEND_INLINE) != 0; }

bool is_empty_read(const ibv_send_wr& wr) {
  return wr.opcode == IBV_WR_RDMA_READ && size_of(wr) == 0;
}

verdict siw_send(const ibv_qp_cap& /*granted*/, const ibv_send_wr& /*chain*/,
                 const ibv_send_wr& wr) {
  // siw_post_send
  return {.error = wr.opcode == IBV_WR_RDMA_READ && wr.num_sge != 1 ? EINVAL : 0};
}

verdict siw_receive(const ibv_recv_wr& /*chain*/, const ibv_recv_wr& wr) {
  return {.error = wr.num_sge == 0 ? EINVAL : 0};  // push_recv_wqe
}

verdict bnxt_re_send(const ibv_qp_cap& /*granted*/, const ibv_send_wr& chain,
                     const ibv_send_wr& wr) {
  // bnxt_re_build_fna_sqe, before 47
  if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) return {.harm = "adds a stale value"};
  // bnxt_re_post_send, before 50
  for (const ibv_send_wr* earlier = &chain; wr.num_sge == 0 && earlier != &wr;
       earlier = earlier->next) {
    if (earlier->num_sge != 0) return {.harm = "gives an empty request an earlier one's length"};
  }
  return {};
}

/// bnxt_re_build_rqe and irdma_upost_recv, in 44
verdict receive_with_stale_element(const ibv_recv_wr& /*chain*/, const ibv_recv_wr& wr) {
  return {.harm = wr.num_sge == 0 ? "gives an empty receive an earlier one's buffer" : nullptr};
}

verdict irdma_send(const ibv_qp_cap& /*granted*/, const ibv_send_wr& /*chain*/,
                   const ibv_send_wr& wr) {
  // irdma_uk_rdma_read, irdma_uk_rdma_write
  const bool is_one_sided = wr.opcode == IBV_WR_RDMA_READ || wr.opcode == IBV_WR_RDMA_WRITE;
  const bool has_stale_element =
      wr.num_sge == 0 && wr.sg_list != nullptr && wr.sg_list->length != 0;
  return {.harm = is_one_sided && has_stale_element ? "uses an element past num_sge" : nullptr};
}

verdict irdma_iwarp_send(const ibv_qp_cap& granted, const ibv_send_wr& chain,
                         const ibv_send_wr& wr) {
  // irdma_sc_send_rtt gives the driver's own empty read two keys that are not zero.
  if (is_empty_read(wr) && (!wr.sg_list || wr.sg_list->lkey == 0 || wr.wr.rdma.rkey == 0)) {
    return {.harm = "gives the device an empty read with key 0"};
  }
  return irdma_send(granted, chain, wr);
}

verdict cxgb4_send(const ibv_qp_cap& /*granted*/, const ibv_send_wr& chain, const ibv_send_wr& wr) {
  // build_rdma_read supplies keys of its own, but only to a read without elements.
  if (is_empty_read(wr) && wr.num_sge != 0) return {.harm = "passes on an empty read's keys"};
  // c4iw_post_send
  if (wr.opcode == IBV_WR_RDMA_READ && wr.num_sge == 0 && wr.sg_list && wr.sg_list->length != 0) {
    return {.harm = "takes a read's length from an element past num_sge"};
  }
  // c4iw_post_send looks for a write and a 16-byte send, which post_write_cmpl makes one request.
  const ibv_send_wr* const second = wr.next;
  if (&wr != &chain || !second || second->next || wr.opcode != IBV_WR_RDMA_WRITE) return {};
  if (!wr.sg_list) return {.harm = "reads through a null sg_list"};
  if (wr.sg_list->length == 0 || second->opcode != IBV_WR_SEND) return {};
  if (!second->sg_list) return {.harm = "reads through a null sg_list"};
  const bool is_fused = second->num_sge == 1 && second->sg_list->length == 16;
  return {.harm = is_fused && is_inline(wr) ? "ignores the write's inline flag" : nullptr};
}

verdict hns_send(const ibv_qp_cap& granted, const ibv_send_wr& /*chain*/, const ibv_send_wr& wr) {
  // Beyond 32 bytes, set_rc_inl puts the payload into the ring of further elements.
  const std::size_t size = size_of(wr);
  if (!is_inline(wr) || size <= 32) return {};
  // fill_ext_sge_inl_data, before 46 or with an older kernel
  if (size > std::size_t{16} * granted.max_send_sge) return {.error = EINVAL};
  // set_ext_sge_param gives each request two elements fewer than that.
  const bool overruns = size + 32 > std::size_t{16} * granted.max_send_sge;
  return {.harm = overruns ? "overwrites the inline data of an earlier request" : nullptr};
}

verdict erdma_send(const ibv_qp_cap& /*granted*/, const ibv_send_wr& /*chain*/,
                   const ibv_send_wr& wr) {
  // erdma_push_one_sqe
  const bool crashes = wr.opcode == IBV_WR_RDMA_READ && wr.sg_list == nullptr;
  return {.harm = crashes ? "reads through a null sg_list" : nullptr};
}

verdict mana_send(const ibv_qp_cap& /*granted*/, const ibv_send_wr& /*chain*/,
                  const ibv_send_wr& wr) {
  // mana_ib_post_send_request
  if (is_inline(wr)) return {.harm = "ignores the inline flag, and uses the element's key"};
  // gdma_write_sge, before 61
  return {.harm = wr.num_sge > 1 ? "repeats the first element" : nullptr};
}

verdict mana_receive(const ibv_recv_wr& chain, const ibv_recv_wr& wr) {
  // gdma_write_sge, before 61
  if (wr.num_sge > 1) return {.harm = "repeats the first element"};
  // mana_ib_post_recv counts a chain in 8 bits.
  std::size_t count = 0;
  for (const ibv_recv_wr* each = &chain; !wr.next && each; each = each->next) ++count;
  return {.harm = count > 255 ? "tells the device of too few receives" : nullptr};
}

constexpr profile rxe(std::string_view name, std::uint32_t max_inline) {
  return {.name = name,
          .soft = true,
          .vendor = 0xffffff,
          .max_inline = max_inline,
          .max_sge = 32,
          .max_reads = 128,
          .atomics = true,
          .shared_queues = true,
          .datagrams = true,
          .multicast = true,
          .immediate_sends = true,
          .immediate_writes = true,
          .windows = window_support::working,
          .after_error = late_post::sends_flushed};
}

constexpr profile siw{.name = "siw",
                      .kind = transport::iwarp,
                      .soft = true,
                      .vendor = 0x626d74,
                      .max_inline = 80,
                      .max_sge = 6,
                      .max_read_sge = 1,
                      .max_reads = 128,
                      .shared_queues = true,
                      .after_error = late_post::swallowed,
                      .negates_errors = true,
                      .depths = reply_depths::swapped,
                      .on_send = siw_send,
                      .on_receive = siw_receive};

/// mlx5_query_ece always succeeds. mlx5_set_ece refuses unless the firmware has ECE.
constexpr profile mlx5(std::string_view name, transport kind, ece_support ece) {
  return {.name = name,
          .kind = kind,
          .vendor = 0x2c9,    // firmware
          .max_inline = 512,  // mlx5_calc_send_wqe; firmware
          .max_sge = 30,      // firmware
          // process_create_flags
          .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB | IBV_QP_CREATE_PCI_WRITE_END_PADDING,
          .atomics = true,  // mlx5_ib_query_device, for all the features
          .shared_queues = true,
          .datagrams = true,
          .multicast = true,
          .immediate_sends = true,
          .immediate_writes = true,
          .unpinned_memory = true,
          .windows = window_support::working,
          .ece = ece,
          .purges_completions = true,  // mlx5_destroy_qp
          .scatters_in_poll = true};   // handle_responder, use_scatter_to_cqe
}

constexpr profile bnxt_re{
    .name = "bnxt_re",
    .vendor = 0x14e4,  // bnxt_re_query_device, for the limits and features too
    .max_inline = 96,  // bnxt_re_check_qp_limits
    .beyond_max_inline = excess_inline::refused_without_errno,
    .max_sge = 6,
    .max_reads = 126,
    .atomics = true,
    .shared_queues = true,
    .datagrams = true,
    .immediate_sends = true,
    .immediate_writes = true,
    .windows = window_support::flag_only,  // bnxt_re_cntx_ops has no alloc_mw
    .after_error = late_post::refused,     // bnxt_re_post_send and bnxt_re_post_recv, in 44
    .flushes_delivered = true,             // bnxt_re_poll_flush_wcs, bnxt_re_poll_err_scqe
    .purges_completions = true,            // bnxt_re_cleanup_cq
    // bnxt_re_poll_flush_wqes, before 64
    .shared_queue_harm = "the next poll reads through a null pointer",
    .on_send = bnxt_re_send,
    .on_receive = receive_with_stale_element};

/// The E810.
constexpr profile irdma_roce{
    .name = "irdma_roce",
    .vendor = 0x8086,   // irdma_query_device, for the limits and features too
    .max_inline = 101,  // irdma_ucreate_qp
    .max_sge = 13,
    .max_reads = 127,
    .datagrams = true,
    .multicast = true,
    .immediate_sends = true,  // irdma_upost_send
    .immediate_writes = true,
    .windows = window_support::allocation_only,  // irdma_ualloc_mw
    .after_error = late_post::swallowed,         // irdma_issue_flush
    .flushes_delivered = true,                   // irdma_uk_cq_poll_cmpl
    .purges_completions = true,                  // irdma_uk_clean_cq
    .poll_stops_at_flush = true,                 // irdma_uk_cq_poll_cmpl, __irdma_upoll_cq
    .on_send = irdma_send,
    .on_receive = receive_with_stale_element};

constexpr profile irdma_iwarp = [] {
  profile device = irdma_roce;
  device.name = "irdma_iwarp";
  device.kind = transport::iwarp;
  device.datagrams = device.multicast = false;  // irdma_ucreate_qp
  device.immediate_sends = false;               // irdma_upost_send
  device.destroy_waits_for_tcp = true;          // irdma_destroy_qp
  device.error_resets_closing = true;           // irdma_modify_qp
  device.names_rejects = true;                  // irdma_cm_event_handler
  device.ignores_incoming_depth = true;         // irdma_accept
  device.hides_incoming_depth = true;           // irdma_send_cm_event
  device.depths = reply_depths::swapped;        // irdma_get_cmevent_info
  device.private_data_excess = 4;               // irdma_parse_mpa
  device.on_send = irdma_iwarp_send;
  return device;
}();

constexpr profile cxgb4{
    .name = "cxgb4",
    .kind = transport::iwarp,
    .vendor = 0x1425,   // c4iw_query_device, for the limits and features too
    .max_inline = 280,  // c4iw_create_qp
    .max_sge = 4,
    .max_read_sge = 1,  // build_rdma_read
    .max_reads = 32,
    .shared_queues = true,
    .immediate_writes = false,          // c4iw_post_send has them only with some firmware
    .after_error = late_post::refused,  // c4iw_post_send, c4iw_post_receive
    .negates_errors = true,
    .flushes_delivered = true,  // c4iw_flush_sq
    .flush_garbles_cq = true,   // c4iw_flush_hw_cq, before 54
    .fences_only_sends = true,  // c4iw_post_send
    // c4iw_flush_qp, c4iw_post_srq_recv
    .shared_queue_harm = "a buffer that it had taken can hold up every later one",
    .destroy_waits_for_tcp = true,        // c4iw_destroy_qp
    .refuses_error_while_closing = true,  // c4iw_modify_qp
    .reports_reset = true,                // peer_abort_upcall
    .names_rejects = true,                // process_mpa_reply
    .on_send = cxgb4_send};

/// HIP09.
constexpr profile hns{
    .name = "hns",
    .vendor = 0x19e5,    // hns_roce_query_device, for the features too
    .max_inline = 1024,  // get_max_inline_data; firmware
    .max_sge = 64,       // firmware
    .max_reads = 128,    // firmware
    .atomics = true,
    .shared_queues = true,
    .datagrams = true,  // check_qp_create_mask
    .immediate_sends = true,
    .immediate_writes = true,
    .windows = window_support::allocation_only,  // hns_roce_u_alloc_mw, in 44
    .purges_completions = true,                  // hns_roce_u_v2_destroy_qp
    .destroy_races_poll = true,  // the same, which forgets the QP before it locks the CQ
    .scatters_in_poll = true,    // parse_cqe_for_resp
    .on_send = hns_send};

constexpr profile erdma{.name = "erdma",
                        .kind = transport::iwarp,
                        .vendor = 0x1ded,  // erdma_query_device, for the limits and features too
                        .max_inline = 96,  // erdma_qp_validate_cap
                        .max_sge = 1,
                        .max_reads = 128,
                        .immediate_sends = true,  // erdma_push_one_sqe
                        .immediate_writes = true,
                        .after_error = late_post::swallowed,  // erdma_post_send
                        .negates_errors = true,
                        .purges_completions = true,      // __erdma_poll_one_cqe
                        .destroy_races_poll = true,      // erdma_destroy_qp takes no CQ lock
                        .ignores_incoming_depth = true,  // erdma_accept
                        .depths = reply_depths::zero,    // erdma_cm_upcall
                        .on_send = erdma_send};

constexpr profile mana{.name = "mana",
                       .vendor = 0,  // mana_ib_query_device, for the features too
                       .beyond_max_inline = excess_inline::echoed,  // mana_ib_create_rc_qp
                       .max_sge = 30,                               // firmware
                       .max_posted_reads = 128,                     // get_queue_size
                       .immediate_sends = true,                     // is_opcode_supported
                       .immediate_writes = true,
                       .after_error = late_post::refused,  // mana_ib_post_send, mana_ib_post_recv
                       .purges_completions = true,         // mana_handle_cqe
                       .on_send = mana_send,
                       .on_receive = mana_receive};

/// A vendor that the library has never heard of, whose device follows the specification.
constexpr profile unlisted = [] {
  profile device = rxe("unlisted", 64);
  device.soft = false;
  device.vendor = 0xabcd;
  device.after_error = late_post::flushed;
  return device;
}();

constexpr std::array all{
    rxe("rxe", 512),
    rxe("rxe_small_inline", 64),
    siw,
    mlx5("mlx5", transport::roce, ece_support::full),
    mlx5("mlx5_without_ece", transport::roce, ece_support::query_only),
    mlx5("mlx5_ib", transport::infiniband, ece_support::full),
    mlx5("mlx5_ib_without_ece", transport::infiniband, ece_support::query_only),
    bnxt_re,
    irdma_roce,
    irdma_iwarp,
    cxgb4,
    hns,
    erdma,
    mana,
    unlisted};

bool has_opcode(const profile& device, ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_READ:
      return true;
    case IBV_WR_SEND_WITH_IMM:
      return device.immediate_sends;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return device.immediate_writes;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return device.atomics;
    case IBV_WR_BIND_MW:
    case IBV_WR_LOCAL_INV:
      return device.windows == window_support::working;
    default:
      return false;
  }
}

}  // namespace

std::span<const profile> profiles() { return all; }

const profile& profile_named(std::string_view name) {
  for (const profile& each : all) {
    if (each.name == name) return each;
  }
  throw std::invalid_argument("there is no profile " + std::string(name));
}

void describe(const profile& device, ibv_device_attr& attributes) {
  constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  const auto limit = [](int& value, std::uint32_t most) {
    value = std::min(value, static_cast<int>(most));
  };
  attributes.vendor_id = device.vendor;
  limit(attributes.max_sge, device.max_sge);
  limit(attributes.max_sge_rd, device.max_read_sge);
  limit(attributes.max_qp_rd_atom, device.max_reads);
  limit(attributes.max_qp_init_rd_atom, device.max_reads);
  if (!device.atomics) attributes.atomic_cap = IBV_ATOMIC_NONE;
  if (!device.shared_queues) attributes.max_srq = attributes.max_srq_wr = 0;
  if (!device.multicast) attributes.max_mcast_grp = attributes.max_mcast_qp_attach = 0;
  if (device.windows != window_support::working && device.windows != window_support::flag_only) {
    attributes.device_cap_flags &= ~type_2;
  }
}

int check_creation(const profile& device, ibv_qp_type type, const ibv_qp_cap& wanted) {
  if (type != IBV_QPT_RC && (type != IBV_QPT_UD || !device.datagrams)) return EOPNOTSUPP;
  const bool has_excess_inline = wanted.max_inline_data > device.max_inline &&
                                 device.beyond_max_inline != excess_inline::echoed;
  if (!has_excess_inline && std::max(wanted.max_send_sge, wanted.max_recv_sge) <= device.max_sge) {
    return 0;
  }
  return device.beyond_max_inline == excess_inline::refused_without_errno ? errno_untouched
                                                                          : EINVAL;
}

verdict check_send(const profile& device, const ibv_qp_cap& granted, const ibv_send_wr& chain,
                   const ibv_send_wr& wr) {
  const bool is_read = wr.opcode == IBV_WR_RDMA_READ;
  if (!has_opcode(device, wr.opcode) ||
      (is_read && std::cmp_greater(wr.num_sge, device.max_read_sge)) ||
      (is_inline(wr) && size_of(wr) > granted.max_inline_data)) {
    return {.error = EINVAL};
  }
  return device.on_send ? device.on_send(granted, chain, wr) : verdict();
}

verdict check_receive(const profile& device, const ibv_recv_wr& chain, const ibv_recv_wr& wr) {
  return device.on_receive ? device.on_receive(chain, wr) : verdict();
}

std::size_t size_of(const ibv_send_wr& wr) {
  std::size_t size = 0;
  for (const ibv_sge& sge : std::span(wr.sg_list, static_cast<std::size_t>(wr.num_sge))) {
    size += sge.length;
  }
  return size;
}

}  // namespace rdmasio::fabric
