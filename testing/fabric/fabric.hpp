// Controls for the simulated fabric, which replaces librdmacm and libibverbs at link time.
// Every function may be called from any thread. One that is given an unknown call, device,
// address or object throws std::invalid_argument. docs/simulated-fabric.md describes the devices.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fabric/profiles.hpp"

namespace rdmasio::fabric {

// ---- Verdicts ----

/// Takes the list of what would have hung, crashed or lost data on a real stack.
[[nodiscard]] std::vector<std::string> violations();

/// What the program holds now.
struct object_counts {
  std::size_t ids = 0;
  std::size_t channels = 0;  ///< CM event channels and completion channels
  std::size_t pds = 0;       ///< without librdmacm's default domains
  std::size_t mrs = 0;
  std::size_t mws = 0;
  std::size_t cqs = 0;
  std::size_t srqs = 0;
  std::size_t qps = 0;
  std::size_t ahs = 0;
  std::size_t memberships = 0;     ///< multicast joins plus queue-pair attachments
  std::size_t unacked_events = 0;  ///< CM, completion and async events fetched but not acknowledged

  friend bool operator==(const object_counts&, const object_counts&) = default;
};
std::ostream& operator<<(std::ostream& out, const object_counts& counts);
[[nodiscard]] object_counts live_objects();

/// The `IBV_ACCESS_` flags that a live region was registered with.
[[nodiscard]] unsigned access_flags(const ibv_mr* mr);
[[nodiscard]] std::vector<unsigned> access_flags_of_all_regions();

/// How many windows are bound to a live region.
[[nodiscard]] std::size_t bound_windows(const ibv_mr* mr);
/// Whether `address` lies in a live region.
[[nodiscard]] bool is_registered(const void* address);

/// The completion vector that a live CQ was created with.
[[nodiscard]] int completion_vector(const ibv_cq* cq);

/// Restores the default devices, ends every fault, hook, hold, silence and limit, unmarks all
/// threads and zeroes the counts of calls and traffic. Live objects and violations stay.
void reset();

// ---- Failing and counting calls ----
// A call is named as in the source ("ibv_reg_mr", "ibv_post_send"). Only the program's own calls
// count, not those that librdmacm would make inside. A failed call has no effect and reports in its
// own convention. Destroys, frees, leaves, detaches and acks are counted but cannot be failed.

/// Fails the `nth` call of `name` from now (1 is the next), once.
void fail_call(std::string_view name, std::size_t nth, int error);
/// Fails the `nth` fallible call of any name from now, once. 0 cancels it.
void fail_nth_call(std::size_t nth, int error = ENOMEM);
/// The call that was failed since `fail_call` or `fail_nth_call` was last used, if any.
[[nodiscard]] std::optional<std::string> failed_call();
[[nodiscard]] std::size_t call_count(std::string_view name);
/// Those of them that a thread made after `mark_loop_thread`.
[[nodiscard]] std::size_t loop_call_count(std::string_view name);

struct traffic_counts {
  std::uint64_t posted_sends = 0;  ///< every request on a send queue, whatever its opcode
  std::uint64_t signalled_sends = 0;
  std::uint64_t fenced_sends = 0;
  std::uint64_t posted_receives = 0;
  std::uint64_t completions = 0;  ///< added to a CQ, whether polled yet or not
};
[[nodiscard]] traffic_counts traffic();

// ---- Event order ----

/// Until released, posted requests stay with the device. Moving a QP to error still flushes them.
void hold_data_path();
void release_data_path();

/// Until released, CM events of this type stay out of their channel; others overtake them.
void hold_cm_events(rdma_cm_event_type type);
void release_cm_events(rdma_cm_event_type type);

/// From now on, a server on InfiniBand or RoCE never gets the last message of a handshake.
void lose_confirmations();

/// The next `count` path queries on InfiniBand time out, as when the subnet manager is busy.
void ignore_path_queries(std::size_t count);

/// The first packet of a long message arrives at `qp`, which takes a buffer of its shared receive
/// queue. The rest never comes, unless `end_endless_message` makes it the 8 bytes "endless.".
void begin_endless_message(ibv_qp* qp);
void end_endless_message(ibv_qp* qp);

/// From now on, RoCE loses every request that carries no bytes, as some virtual networks do. Such a
/// request fails at once as if its retries were used up.
void drop_empty_requests();

/// The next request that any connection sends fails with `status`.
void fail_next_request(ibv_wc_status status);

/// Queues an event, whose type may be one that the headers lack. The id's state does not change.
/// CONNECT_REQUEST is refused, because it needs a peer.
void inject_cm_event(rdma_cm_id* id, int type, int status = 0);

/// Queues an async event. The three fatal QP events also move the QP to error, and PORT_ERR and
/// PORT_ACTIVE change what ibv_query_port reports.
void inject_async_event(ibv_qp* qp, ibv_event_type type);
void inject_async_event(ibv_cq* cq, ibv_event_type type);
/// A port or device event. Every device has one port, number 1.
void inject_async_event(std::string_view device, ibv_event_type type);

/// Runs `hook` once, on the calling thread, just before the next call of `name`. The hook may call
/// rdma-core and these controls.
void before_next_call(std::string_view name, std::function<void()> hook);

// ---- Peers that do not answer ----

/// Nothing reaches or leaves `address`: connects get no answer (on iwarp0, rdma_connect blocks
/// until `unsilence` or a signal) and requests on connections never complete.
void silence(std::string_view address);
/// Lets everything that waited for `address` carry on.
void unsilence(std::string_view address);
/// How many calls are blocked on a silent address now.
[[nodiscard]] std::size_t blocked_calls();

/// From now on, a call from this thread that can block on a real stack is a violation.
void mark_loop_thread();
void unmark_loop_thread();

// ---- Faults of one device, which last until `restore` ----

/// Silences all addresses of a device. On InfiniBand and RoCE, a request fails once its retries
/// would have been used up.
void cut_link(std::string_view name);

/// A request waits for those before it on the device, takes its size at `bytes_per_second` unless
/// that is zero, and then `delay`; a read or an atomic takes the delay twice.
void slow_link(std::string_view name, std::chrono::microseconds delay,
               std::uint64_t bytes_per_second);

/// Breaks the connections that have an end at that port of the device, or at any if it is zero, and
/// refuses further ones.
void kill_peer(std::string_view name, std::uint16_t port);

/// Also plugs the device in again.
void restore(std::string_view name);

// ---- The machine ----

/// The IPv4 address that a device starts with.
[[nodiscard]] std::string address_of(std::string_view name);
/// The device that starts with this IP address, whether it is present or not.
[[nodiscard]] std::optional<std::string> device_with(std::string_view address);

/// Whether `getrlimit` tells of a limit. It does not of one that the adapter's own queues use up.
enum class limit_kind : std::uint8_t { stated, hidden };

/// Registrations beyond `bytes` in all, counted in whole pages, fail with ENOMEM. On-demand and
/// dma-buf regions do not count.
void limit_locked_memory(std::size_t bytes, limit_kind kind = limit_kind::stated);
[[nodiscard]] std::size_t locked_memory();

/// Unplugs a device: its ids get DEVICE_REMOVAL.
void remove_device(std::string_view name);
/// Whether a removed device's context has been closed, which `rdma link delete` waits for.
[[nodiscard]] bool removal_finished(std::string_view name);

struct device_defects {
  bool lacks_guid = false;  ///< Its node GUID is zero, so librdmacm cannot match ids to it.
  bool fails_port_query = false;

  friend bool operator==(const device_defects&, const device_defects&) = default;
};

/// Plugs a removed device in again, with a new context.
void add_device(std::string_view name, device_defects defects = {});
/// A machine without RDMA: removes every device, and closes at once the contexts nobody holds.
void remove_all_devices();

[[nodiscard]] const profile& profile_of(std::string_view name);

void set_mtu(std::string_view name, ibv_mtu mtu);

/// Gives a device another MAC address or LID. Address handles made before no longer reach it.
void change_link_address(std::string_view name);

/// Moves a device's IP addresses to another, as a bond does. Its ids get ADDR_CHANGE.
void fail_over(std::string_view from, std::string_view to);

/// From now on, `ibv_is_fork_initialized` answers as on a kernel older than 5.12.
void share_pinned_pages_at_fork();

}  // namespace rdmasio::fabric
