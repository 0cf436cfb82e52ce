#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace rdmasio {
class device;
}

namespace rdmasio::detail {

/// How a driver reports the agreed read depths to a client.
enum class reply_depths : std::uint8_t { as_specified, swapped, unreliable };

/// Every way in which devices differ, by name. Other code asks for a property here, and never for
/// the vendor. Each default is the cautious value, which an unknown device gets.
struct device_traits {
  static constexpr std::uint32_t no_limit = std::numeric_limits<std::uint32_t>::max();

  /// The name of the vendor table's entry that applies, for display only.
  std::string_view family = "unknown";

  // ---- Features ----

  bool memory_windows = false;  ///< Of type 2.
  bool on_demand_paging = false;
  bool atomics = false;
  bool shared_receive_queues = false;
  bool datagrams = false;
  bool multicast = false;
  bool immediate_sends = false;
  bool immediate_writes = false;

  /// Why the feature is missing, if it is.
  std::string_view why_no_atomics = "the device has no atomics";
  std::string_view why_no_shared_queues = "the device has none";

  // ---- Limits ----

  /// The most inline data to ask for. The device may still refuse it, or grant less.
  std::uint32_t max_inline = 0;
  /// Inline data beyond 32 bytes uses the space of a work request's third and later SGEs.
  bool inline_uses_sge_room = false;
  std::uint32_t max_slices = 8;
  std::uint32_t max_read_slices = 8;
  /// The most requests to have posted at once, whatever the depth of the send queue.
  std::uint32_t max_posted_sends = no_limit;

  // ---- What the transport promises: all true on InfiniBand and RoCE, and false on iWARP ----

  /// A successful send or write has reached the peer's device, and not only TCP's buffer.
  bool completion_proves_delivery = false;
  /// A sender retries while the receiver has no buffer (RNR), instead of losing the connection.
  bool retries_when_not_ready = false;
  /// A peer's orderly close leaves our QP as it was, instead of flushing it.
  bool close_spares_queues = false;
  /// Either side may send first, and the first message is seen at once.
  bool any_side_speaks_first = false;

  // ---- Posting ----

  /// An empty read needs one SGE, of length zero, instead of none.
  bool empty_read_needs_sge = false;
  /// The same for an empty receive.
  bool empty_receive_needs_sge = false;
  /// A request without SGEs can follow one that has some in the same post.
  bool chains_empty_requests = true;
  /// Posting a chain of exactly one write and one more request takes a faulty fast path in the
  /// provider.
  bool fuses_write_and_send = false;
  /// `IBV_SEND_FENCE` works for every opcode. If not, the send queue holds a fenced request back
  /// until earlier reads have completed.
  bool fence_is_honoured = false;
  /// A request that follows a read completes after it, even without a fence.
  bool completes_in_order = true;
  /// The device may read an unsignalled request's memory after a later request has completed.
  bool keeps_unsignalled_pages = false;
  /// A zero-length read that reaches a peer of this kind while that peer is sending can end the
  /// connection.
  bool garbles_empty_reads = false;
  /// Posting, and ending a connection, write to a TCP socket from the calling thread. That raises
  /// SIGPIPE if the peer has just reset it.
  bool raises_sigpipe = false;
  /// RNR retries use the host's processor time.
  bool retries_on_processor = false;
  /// A memory window exposes its whole MR, whatever range it was bound to.
  bool window_opens_region = false;
  /// Peers reach an MR at its virtual address, whatever address it was registered with.
  bool ignores_iova = true;

  // ---- Polling and flushing ----

  /// The first request that a QP flushes is the first that did not arrive, signalled or not.
  bool flush_is_exact = false;
  /// A work request can unbind a type 1 window that is not bound, and leave it its key. That does
  /// nothing, sends nothing, and completes in its turn.
  bool unbinds_unbound_windows = false;
  /// The request that was being sent when the peer closed fails with `IBV_WC_LOC_QP_OP_ERR`.
  bool close_fails_current_send = false;
  /// The provider copies small messages to their buffers while it polls.
  bool poll_copies_messages = true;
  /// Flushing an empty work queue ends one poll early, although the CQ has more completions.
  bool poll_stops_at_flush = false;
  /// QPs can share a CQ without one's failure harming the others.
  bool shares_completion_queues = true;
  /// A QP on an SRQ raises `IBV_EVENT_QP_LAST_WQE_REACHED` some time after it has failed. If the QP
  /// is destroyed before that, the SRQ loses a slot.
  bool srq_needs_last_wqe_event = true;

  // ---- Creating and destroying ----

  /// Creating or destroying a PD, MR or QP waits for the adapter's firmware.
  bool commands_sleep = true;
  /// Destroying a QP waits for its TCP connection to close. During that close, moving the QP to the
  /// error state is refused or resets the connection.
  bool destroy_may_block = false;
  /// One thread can destroy a QP while another polls its CQ.
  bool destroys_beside_polling = false;
  /// Moving a QP to RTR may wait for the address of a neighbour.
  bool transition_may_block = true;
  /// The provider cannot map a queue at offset 0x90000.
  bool needs_mapping_guard = false;
  /// Some kernels refuse a region of more pages, whatever the device claims. Zero if none does.
  std::uint32_t max_region_pages = 0;
  /// A post is a `write` to the device's file, which the kernel refuses after a change of user.
  bool posts_by_write = true;
  /// After a fork, the device may go on using pages that now belong to the child.
  bool fork_moves_pinned_pages = true;

  // ---- The connection manager ----

  /// `rdma_resolve_route` may wait for the ibacm daemon.
  bool route_may_block = true;
  /// `rdma_connect` and `rdma_accept` may wait for the peer, and so may destroying their id.
  bool handshake_may_block = false;
  /// A connect fails with `EINVAL` if the server sends just after its reply.
  bool early_data_fails_connect = false;
  /// A connect that ends as REJECTED with `-ECONNRESET` found no listener; a real reject is
  /// reported differently.
  bool reset_means_no_listener = false;
  /// The device works only in a network namespace where the kernel has opened RoCE's UDP port.
  bool needs_roce_socket = false;
  reply_depths depths_in_reply = reply_depths::unreliable;
  /// The number of meaningless bytes that the driver appends to the peer's private data.
  std::uint8_t private_data_excess = 0;
};

/// For an object that has no device yet.
inline constexpr device_traits cautious_traits;

/// What is known of a device when it has been opened.
struct device_description {
  ibv_device_attr_ex attributes{};
  bool is_iwarp = false;
  bool allocates_windows = false;
  bool has_safe_fork = false;
  bool scatter_to_cqe_is_off = false;  ///< By `MLX5_SCATTER_TO_CQE=0`.
  unsigned rdma_core_version = 0;      ///< Such as 44; 0 if unknown, which counts as the oldest.
};

/// Combines what the device says of itself with what its provider's source says. Does no I/O.
device_traits traits_for(const device_description& device);

/// Queries and probes an open device. Throws if it cannot be queried.
device_description describe_device(ibv_context& context);

/// The release that the loaded libibverbs belongs to, if its file name tells.
std::optional<unsigned> rdma_core_version();

/// What the library assumes of a device, for `rdmasio selftest` to check.
const device_traits& traits_of(const rdmasio::device& opened);

}  // namespace rdmasio::detail
