// The table of vendors. Each entry names the functions of rdma-core's providers, or of the kernel's
// drivers, that it rests on.
#include "verbs/device_traits.hpp"

#include <algorithm>
#include <rdmasio/buffers.hpp>

namespace rdmasio::detail {
namespace {

bool pages_every_transfer(const ibv_odp_caps& paging) {
  constexpr std::uint32_t needed =
      IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
  return (paging.general_caps & IBV_ODP_SUPPORT) != 0 &&
         (paging.per_transport_caps.rc_odp_caps & needed) == needed;
}

void apply_transport(device_traits& traits, bool is_iwarp) {
  traits.completion_proves_delivery = traits.retries_when_not_ready = traits.close_spares_queues =
      traits.any_side_speaks_first = !is_iwarp;
  traits.datagrams = traits.immediate_sends = traits.immediate_writes = !is_iwarp;
  traits.transition_may_block = traits.route_may_block = !is_iwarp;
  traits.handshake_may_block = traits.destroy_may_block = is_iwarp;
  // On iWARP even a zero-length read carries its destination buffer on the wire.
  traits.empty_read_needs_sge = traits.empty_receive_needs_sge = is_iwarp;
  traits.depths_in_reply = is_iwarp ? reply_depths::unreliable : reply_depths::as_specified;
}

/// The defaults for a provider whose source has been read. Its entry overrides what differs.
void assume_specification(device_traits& traits, std::string_view family) {
  traits.family = family;
  traits.max_inline = max_unregistered_size;
  traits.max_slices = traits.max_read_slices = device_traits::no_limit;
  traits.fence_is_honoured = true;
  traits.poll_copies_messages = traits.ignores_iova = traits.posts_by_write = false;
}

void apply_rxe(device_traits& traits) {
  assume_specification(traits, "Soft-RoCE");
  traits.commands_sleep = traits.srq_needs_last_wqe_event = false;
  traits.flush_is_exact = traits.retries_on_processor = traits.window_opens_region = true;
  traits.posts_by_write = true;         // post_send_db
  traits.needs_roce_socket = true;      // rxe_net_init
  traits.max_region_pages = 1U << 18U;  // __alloc_mr_page_info: 16 bytes each, in one kcalloc
  traits.unbinds_unbound_windows = traits.memory_windows;  // rxe_check_bind_mw
}

void apply_siw(device_traits& traits) {
  assume_specification(traits, "Soft-iWARP");
  traits.commands_sleep = traits.srq_needs_last_wqe_event = traits.destroy_may_block = false;
  traits.completes_in_order = false;
  traits.keeps_unsignalled_pages = traits.garbles_empty_reads = true;
  traits.close_fails_current_send = traits.needs_mapping_guard = true;
  traits.early_data_fails_connect = true;
  traits.posts_by_write = true;  // siw_db
  traits.ignores_iova = true;    // siw_reg_user_mr
  traits.raises_sigpipe = true;  // siw_tx_hdt, siw_send_terminate
  traits.depths_in_reply = reply_depths::swapped;
}

void apply_mlx(device_traits& traits, const device_description& device) {
  assume_specification(traits, "NVIDIA");
  traits.flush_is_exact = true;
  traits.destroys_beside_polling = true;                        // mlx5_destroy_qp
  traits.poll_copies_messages = !device.scatter_to_cqe_is_off;  // use_scatter_to_cqe
  const std::uint32_t part = device.attributes.orig_attr.vendor_part_id;
  const bool is_mlx4 = (part >= 0x1002 && part <= 0x1010) || (part >= 0x6340 && part <= 0x676e);
  traits.unbinds_unbound_windows = traits.memory_windows && !is_mlx4;  // set_umr_control_seg
}

void apply_bnxt_re(device_traits& traits, unsigned version) {
  assume_specification(traits, "Broadcom");
  traits.empty_receive_needs_sge = true;         // bnxt_re_build_rqe
  traits.destroys_beside_polling = true;         // bnxt_re_cleanup_cq
  traits.chains_empty_requests = version >= 50;  // bnxt_re_post_send
  if (traits.atomics && version < 47) {          // bnxt_re_build_fna_sqe
    traits.atomics = false;
    traits.why_no_atomics = "before rdma-core 47, this device's fetch-and-add gives wrong sums";
  }
  if (version < 64) {  // bnxt_re_poll_flush_wqes
    traits.shared_receive_queues = false;
    traits.why_no_shared_queues =
        "before rdma-core 64, this device's provider crashes when a member of one ends";
  }
}

void apply_irdma(device_traits& traits, const device_description& device) {
  assume_specification(traits, "Intel");
  traits.empty_receive_needs_sge = true;  // irdma_upost_recv
  traits.destroys_beside_polling = true;  // irdma_clean_cqes
  traits.poll_stops_at_flush = true;      // irdma_uk_cq_poll_cmpl
  if (device.is_iwarp) {
    const bool is_x722 = device.attributes.orig_attr.vendor_part_id >> 8U == 0x37;
    traits.immediate_writes = !is_x722;              // irdma_create_qp
    traits.reset_means_no_listener = true;           // irdma_event_connect_error
    traits.depths_in_reply = reply_depths::swapped;  // irdma_get_cmevent_info
    traits.private_data_excess = 4;                  // irdma_parse_mpa counts MPA 2's own header
  }
}

void apply_cxgb4(device_traits& traits) {
  assume_specification(traits, "Chelsio");
  traits.empty_read_needs_sge = false;  // build_rdma_read supplies keys only if there is none
  traits.fuses_write_and_send = true;   // c4iw_post_send
  traits.fence_is_honoured = false;     // c4iw_post_send
  // c4iw_flush_hw_cq, before 54; and c4iw_poll_cq_one fails the whole poll on a solicited send.
  traits.shares_completion_queues = false;
  traits.reset_means_no_listener = true;                // status2errno
  traits.depths_in_reply = reply_depths::as_specified;  // connect_reply_upcall
  traits.shared_receive_queues = false;                 // c4iw_flush_qp, c4iw_post_srq_recv
  traits.why_no_shared_queues = "on this device, one member that is cut off can stall them all";
}

void apply_hns(device_traits& traits, const device_description& device) {
  assume_specification(traits, "HiSilicon");
  traits.inline_uses_sge_room = true;  // fill_ext_sge_inl_data, set_ext_sge_param
  traits.poll_copies_messages = true;  // parse_cqe_for_resp
  traits.datagrams = device.attributes.orig_attr.hw_ver != 0x100;  // check_qp_create_mask
}

void apply_erdma(device_traits& traits) {
  assume_specification(traits, "Alibaba");
  traits.immediate_sends = traits.immediate_writes = true;  // erdma_push_one_sqe
  traits.destroy_may_block = false;                         // erdma_destroy_qp
}

void apply_mana(device_traits& traits, unsigned version) {
  assume_specification(traits, "Microsoft");
  traits.max_inline = 0;                                       // mana_ib_post_send_request
  traits.max_slices = version >= 61 ? traits.max_slices : 1U;  // gdma_write_sge
  traits.max_read_slices = 1;                                  // get_queue_size
  traits.max_posted_sends = 128;                               // get_queue_size, for reads
  traits.datagrams = false;                                    // mana_create_qp
}

void apply_qedr(device_traits& traits, bool is_iwarp) {
  traits.family = "Marvell";
  traits.max_inline = max_unregistered_size;  // qelr_post_send
  if (is_iwarp) {
    traits.depths_in_reply = reply_depths::swapped;  // qed_iwarp_parse_private_data
  }
}

/// Most drivers report their vendor's PCI id. Others report its OUI.
void apply_vendor(device_traits& traits, const device_description& device) {
  switch (device.attributes.orig_attr.vendor_id) {
    case 0xffffff:
      apply_rxe(traits);
      break;
    case 0x626d74:
      apply_siw(traits);
      break;
    case 0x0002c9:
    case 0x15b3:
      apply_mlx(traits, device);
      break;
    case 0x14e4:
      apply_bnxt_re(traits, device.rdma_core_version);
      break;
    case 0x8086:
      apply_irdma(traits, device);
      break;
    case 0x1425:
      apply_cxgb4(traits);
      break;
    case 0x19e5:
      apply_hns(traits, device);
      break;
    case 0x1ded:
      apply_erdma(traits);
      break;
    case 0x1414:
    case 0:  // In Linux 6.12, only mana_ib_query_device leaves the vendor unset.
      apply_mana(traits, device.rdma_core_version);
      break;
    case 0x1077:
      apply_qedr(traits, device.is_iwarp);
      break;
    default:
      break;
  }
}

}  // namespace

device_traits traits_for(const device_description& device) {
  const ibv_device_attr& claims = device.attributes.orig_attr;
  device_traits traits;
  traits.memory_windows = device.allocates_windows;
  traits.on_demand_paging = pages_every_transfer(device.attributes.odp_caps);
  traits.atomics = claims.atomic_cap != IBV_ATOMIC_NONE;
  traits.shared_receive_queues = claims.max_srq > 0;
  traits.fork_moves_pinned_pages = !device.has_safe_fork;
  apply_transport(traits, device.is_iwarp);
  apply_vendor(traits, device);
  traits.multicast = traits.datagrams && claims.max_mcast_grp > 0;
  traits.max_slices = std::min(traits.max_slices, static_cast<std::uint32_t>(claims.max_sge));
  traits.max_read_slices = std::min({traits.max_read_slices, traits.max_slices,
                                     static_cast<std::uint32_t>(std::max(claims.max_sge_rd, 1))});
  return traits;
}

}  // namespace rdmasio::detail
