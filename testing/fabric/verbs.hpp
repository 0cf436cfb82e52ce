// The objects behind the verbs handles. Every function here needs the world's lock held.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fabric/devices.hpp"

namespace rdmasio::fabric {

class call;
struct cm_id;
struct completion_queue;
struct queue_pair;
struct shared_queue;

inline constexpr std::uint32_t multicast_qp_num = 0xffffff;

struct protection_domain : ibv_pd {
  device* dev = nullptr;
  std::size_t users = 0;
  bool is_default = false;
};

struct memory_region : ibv_mr {
  std::byte* bytes = nullptr;
  std::uint64_t iova = 0;
  unsigned access = 0;
  std::size_t locked = 0;
  std::size_t windows = 0;
  std::span<std::byte> mapping;  ///< the fabric's own view of a dma-buf
};

struct memory_window : ibv_mw {
  std::uint32_t key = 0;     ///< the device's; `rkey` is the program's to keep up to date
  ibv_mw_bind_info range{};  ///< without a region unless bound
  std::uint32_t qp_num = 0;
};

struct address_handle : ibv_ah {
  ibv_ah_attr attr{};
  std::uint32_t link_address = 0;  ///< of its destination, when it was made
};

struct completion_channel : ibv_comp_channel {
  doorbell bell;
  std::vector<completion_queue*> events;
};

struct completion {
  ibv_wc wc{};
  /// The count of freed slots that polling this entry advances; null once the QP is gone.
  std::uint64_t* freed = nullptr;
  std::uint64_t frees_up_to = 0;
  shared_queue* shared = nullptr;  ///< instead, the queue that gets one slot back
  bool stops_poll = false;         ///< it is no completion, and the poll that meets it returns
};

enum class arming { none, solicited, any };

struct completion_queue : ibv_cq {
  completion& at(std::size_t position) { return ring[(first + position) % ring.size()]; }

  device* dev = nullptr;
  std::vector<completion> ring;
  std::size_t first = 0;
  std::size_t count = 0;
  int vector = 0;
  arming armed = arming::none;
  bool overrun = false;
  std::size_t users = 0;
  std::size_t unacked_completion_events = 0;
  std::size_t unacked_async_events = 0;
};

/// A ring of requests, each with room for its scatter list. freed <= finished <= posted.
template <class Request>
struct work_queue {
  void allocate(std::size_t depth, std::size_t sges_each) {
    requests.resize(depth);
    sges.resize(depth * sges_each);
    width = sges_each;
  }
  bool full() const { return posted - freed == requests.size(); }
  bool pending() const { return finished != posted; }
  std::size_t next_slot() const { return posted % requests.size(); }
  std::size_t oldest_slot() const { return finished % requests.size(); }
  const Request& oldest() const { return requests[oldest_slot()]; }

  std::vector<Request> requests;
  std::vector<ibv_sge> sges;
  std::size_t width = 0;
  std::uint64_t posted = 0;
  std::uint64_t finished = 0;
  std::uint64_t freed = 0;
};

struct shared_queue : ibv_srq {
  device* dev = nullptr;
  work_queue<ibv_recv_wr> receives;
  std::vector<queue_pair*> starved;  ///< those whose peers wait for a receive, longest first
  std::size_t users = 0;
};

struct queue_pair : ibv_qp {
  shared_queue* shared() const { return static_cast<shared_queue*>(srq); }
  /// Where its next message goes.
  work_queue<ibv_recv_wr>& inbox() { return srq ? shared()->receives : receives; }

  device* dev = nullptr;
  /// The true state and attributes. `ibv_qp::state` is only what the program last set or asked.
  ibv_qp_attr attr{};
  bool signal_all = false;
  std::uint32_t create_flags = 0;
  ibv_ece ece{};

  work_queue<ibv_send_wr> sends;
  work_queue<ibv_recv_wr> receives;
  std::vector<std::byte> inline_data;
  std::vector<time_point> arrival_times;  ///< of its sends, by slot, on a slow link
  std::optional<time_point> retries_end;  ///< while its oldest request meets a cut link
  bool peer_was_killed = false;
  bool misses_close = false;         ///< the peer has closed its iWARP stream behind a cut link
  std::uint64_t reported_sends = 0;  ///< `sends.finished` at the last completion
  std::uint64_t last_read = 0;       ///< `sends.posted` just after the last read
  std::optional<std::uint64_t> unfinished_receive;  ///< the `wr_id` that it took from its SRQ
  ibv_sge unfinished_buffer{};

  /// On iWARP: from the start of an orderly close until its DISCONNECTED is fetched.
  bool is_closing = false;
  bool began_close = false;
  bool was_connected = false;

  host here;
  host there;
  std::uint32_t waiter = 0;  ///< the QP whose oldest request waits for this one
  cm_id* stream = nullptr;   ///< on iWARP, the id whose TCP connection carries it
  std::vector<host> groups;
  std::size_t windows = 0;
  std::size_t unacked_async_events = 0;
};

// ---- memory.cpp ----

/// Checked pieces of the program's memory.
struct segments {
  void add(std::byte* data, std::size_t size);

  std::array<std::span<std::byte>, most_sges + 1> pieces;  // one more for a datagram's header
  std::size_t count = 0;
  std::size_t total = 0;
};

protection_domain& make_domain(device& dev);
/// Appends the list's memory; false if a key, bound, domain or access flag is wrong.
bool add_local(segments& to, const ibv_pd* pd, const ibv_sge* list, int count, unsigned access);
/// The memory of the QP's next receive.
bool add_receive(segments& to, queue_pair& qp);
bool next_receive_is_in_dma_buf(queue_pair& qp);
bool add_remote(segments& to, const queue_pair& qp, std::uint32_t rkey, std::uint64_t start,
                std::size_t size, unsigned access);
bool lies_within(std::uint64_t start, std::uint64_t size, std::uint64_t base, std::uint64_t length);
void copy(const segments& from, const segments& to);

// ---- completions.cpp ----

int poll_cq(ibv_cq* handle, int most, ibv_wc* out);
int req_notify_cq(ibv_cq* handle, int solicited_only);
void add_completion(ibv_cq* handle, const completion& entry, bool solicited);
/// Cuts the CQ's entries loose from a QP that is being reset or destroyed.
void forget_queue_pair(ibv_cq* handle, const queue_pair& qp);

// ---- queue_pairs.cpp; those returning int give 0 or an errno ----

queue_pair* find_queue_pair(std::uint32_t number);
int create_queue_pair(call& c, ibv_qp_init_attr_ex& init, queue_pair*& out);
int modify_queue_pair(call& c, queue_pair& qp, const ibv_qp_attr& attr, int mask);
int destroy_queue_pair(call& c, ibv_qp* handle);
void negotiate_ece(queue_pair& qp, const ibv_ece& offer);

// ---- shared_queues.cpp ----

void attach(shared_queue& srq, queue_pair& qp);
void detach(shared_queue& srq, queue_pair& qp);
/// Has `sender` try again once `receiver` has a receive, its own or a shared one.
void await_receive(queue_pair& receiver, const queue_pair& sender);
void feed_starved(shared_queue& srq);
/// The device lets go of the buffer that a failed QP had taken. Its last-request event follows.
void flush_unfinished_receive(queue_pair& qp);

// ---- work_queues.cpp ----

int post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad);
int post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad);
int post_srq_recv(ibv_srq* handle, ibv_recv_wr* wr, ibv_recv_wr** bad);
/// Executes the QP's requests until one has to wait.
void progress(queue_pair& qp);
void progress_all();
/// Lets the sender that waits for `qp` try again.
void wake_waiter(queue_pair& qp);
void enter_error(queue_pair& qp);
/// As `enter_error`, without an event.
void halt(queue_pair& qp);
void flush_receives(queue_pair& qp);
/// Completes the oldest receive.
void finish_receive(queue_pair& qp, ibv_wc wc, bool solicited);
/// The local memory of the oldest request; false if it fails the checks.
bool add_payload(segments& to, queue_pair& qp);

// ---- transfer.cpp and datagrams.cpp ----

/// What became of the oldest request on a send queue.
struct outcome {
  ibv_wc_status status = IBV_WC_SUCCESS;
  bool waits = false;
  queue_pair* breaks = nullptr;  ///< the peer, if the request puts it in error
};

outcome transfer(queue_pair& qp);
outcome send_datagram(queue_pair& qp);
/// The completion for a message that `wr` delivers.
ibv_wc arrival(const queue_pair& sender, const ibv_send_wr& wr, std::size_t size);
/// The attributes that lead from `here` on `dev` to `there`.
ibv_ah_attr path_to(const device& dev, const host& here, const host& there);
bool is_valid_path(const device& dev, const ibv_ah_attr& attr);

// ---- links.cpp ----

/// Notes when the request that is about to be queued will arrive.
void schedule_arrival(queue_pair& qp, const ibv_send_wr& wr);
/// Whether the oldest request is still under way. `progress` is called when it has arrived.
bool is_under_way(const queue_pair& qp);
/// Whether the link of either end is cut.
bool is_cut(const queue_pair& qp);
/// What becomes of the oldest request while its peer is silent.
outcome meet_silence(queue_pair& qp);

// ---- windows.cpp ----

ibv_mw* alloc_mw(ibv_pd* handle, ibv_mw_type type);
int dealloc_mw(ibv_mw* handle);
/// What the provider checks when a bind is posted. Gives 0 or an errno.
int check_bind(const call& c, const queue_pair& qp, const ibv_send_wr& wr);
/// Executes a bind or an invalidation.
outcome change_window(queue_pair& qp);
/// The range that `key` opens through `qp`, if it is a window's.
const ibv_mw_bind_info* window_open_to(const queue_pair& qp, std::uint32_t key);

}  // namespace rdmasio::fabric
