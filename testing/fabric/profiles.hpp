// What each kind of device does, from its provider's source. The simulated fabric follows a profile
// in full. The shim in test/shim lays the parts that are declared here over a real device.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace rdmasio::fabric {

enum class transport { roce, iwarp, infiniband };

enum class window_support {
  none,
  working,
  flag_only,        ///< The device claims type 2 windows, and the provider cannot allocate one.
  allocation_only,  ///< The provider allocates one, and the device claims none.
};

enum class ece_support { none, query_only, full };

/// What creating a QP does with an inline size above `max_inline`.
enum class excess_inline { refused, refused_without_errno, echoed };

/// What becomes of work that is posted to a QP in the error state.
enum class late_post { flushed, sends_flushed, swallowed, refused };

/// The read depths in the event that ends an iWARP client's handshake.
enum class reply_depths { as_specified, swapped, zero };

/// What a provider makes of one request.
struct verdict {
  int error = 0;               ///< It is refused with this errno.
  const char* harm = nullptr;  ///< It is taken, and crashes the process or moves the wrong bytes.
};

/// `chain` is the first request of the post that `wr` belongs to.
using send_rule = verdict (*)(const ibv_qp_cap& granted, const ibv_send_wr& chain,
                              const ibv_send_wr& wr);
using receive_rule = verdict (*)(const ibv_recv_wr& chain, const ibv_recv_wr& wr);

struct profile {
  std::string_view name;
  transport kind = transport::roce;
  bool soft = false;  ///< Has the habits of rxe or siw.
  std::uint32_t vendor = 0;

  std::uint32_t max_inline = 0;
  excess_inline beyond_max_inline = excess_inline::refused;
  std::uint32_t max_sge = 1;
  std::uint32_t max_read_sge = max_sge;
  std::uint8_t max_reads = 16;
  std::uint32_t max_posted_reads = 0;  ///< 0 is no limit but the queue's depth.
  std::uint32_t create_flags = 0;

  bool atomics = false;
  bool shared_queues = false;
  bool datagrams = false;
  bool multicast = false;
  bool immediate_sends = false;
  bool immediate_writes = false;
  bool unpinned_memory = false;  ///< On-demand paging and dma-buf.
  window_support windows = window_support::none;
  ece_support ece = ece_support::none;

  late_post after_error = late_post::flushed;
  bool negates_errors = false;       ///< A refused post returns a negative errno.
  bool flushes_delivered = false;    ///< A flush starts at the oldest request without a completion.
  bool purges_completions = false;   ///< Destroying a QP takes its entries out of the CQ.
  bool destroy_races_poll = false;   ///< A poll can meet the entry of a QP that is half destroyed.
  bool scatters_in_poll = false;     ///< The provider copies small messages to their buffers.
  bool poll_stops_at_flush = false;  ///< An empty queue's flush makes one poll stop short.
  bool flush_garbles_cq = false;     ///< A flush misreads the other QPs' entries in the CQ.
  bool fences_only_sends = false;
  const char* shared_queue_harm = nullptr;  ///< What happens when a member of an SRQ fails.

  // Only for iWARP.
  bool destroy_waits_for_tcp = false;
  bool refuses_error_while_closing = false;
  bool error_resets_closing = false;    ///< A move to error turns an orderly close into a reset.
  bool reports_reset = false;           ///< DISCONNECTED has a status after an abortive close.
  bool names_rejects = false;           ///< A reject is -ECONNREFUSED, not -ECONNRESET.
  bool ignores_incoming_depth = false;  ///< An accept cannot change what the request asked for.
  bool hides_incoming_depth = false;    ///< A request's event gives it as 0.
  reply_depths depths = reply_depths::as_specified;
  std::uint8_t private_data_excess = 0;

  send_rule on_send = nullptr;
  receive_rule on_receive = nullptr;
};

std::span<const profile> profiles();

/// Throws std::invalid_argument.
const profile& profile_named(std::string_view name);

/// Overwrites the fields of `attributes` that the profile decides.
void describe(const profile& device, ibv_device_attr& attributes);

/// The errno of a refusal to create a QP that leaves `errno` as it was.
inline constexpr int errno_untouched = -1;

/// Gives 0, an errno or `errno_untouched`.
int check_creation(const profile& device, ibv_qp_type type, const ibv_qp_cap& wanted);

verdict check_send(const profile& device, const ibv_qp_cap& granted, const ibv_send_wr& chain,
                   const ibv_send_wr& wr);
verdict check_receive(const profile& device, const ibv_recv_wr& chain, const ibv_recv_wr& wr);

/// The bytes that a request moves.
std::size_t size_of(const ibv_send_wr& wr);

}  // namespace rdmasio::fabric
