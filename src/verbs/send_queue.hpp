#pragma once

#include <algorithm>
#include <boost/assert.hpp>
#include <cstdint>
#include <rdmasio/memory_region.hpp>

#include "verbs/node_pool.hpp"
#include "verbs/queue_link.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/send_request.hpp"

namespace rdmasio::detail {

/// Decides when work requests are posted and which are signalled, and tracks their completion. They
/// finish in order, so three counters describe the queue: submitted, posted and finished.
class send_queue final : private deferred_task {
 public:
  send_queue(queue_link& link, receive_queue& receives);
  send_queue(const send_queue&) = delete;
  send_queue& operator=(const send_queue&) = delete;
  ~send_queue() override = default;

  /// `unbound_window` may be null, and otherwise lasts as long as the QP.
  void open(std::uint32_t depth, std::uint32_t inline_size, ibv_mw* unbound_window);
  [[nodiscard]] std::uint32_t inline_size() const noexcept { return inline_size_; }

  /// An entry to fill in and `submit`.
  send_request& new_request(send_request::kind what, operation* op) {
    send_request& request = pool_.take();
    request.what = what;
    request.may_pass_reads = false;
    request.op = op;
    return request;
  }

  void submit(send_request& request) {
    BOOST_ASSERT(request.is_transfer());
    const bool has_room = posted_ - finished_ + waiting_transfers_ < depth_;
    if (!has_room) {
      tally(link_.traffic.full_queue_waits);
    } else if (request.op != nullptr && request.is_copied()) {
      link_.engine.complete(*std::exchange(request.op, nullptr));
    }
    waiting_.push(request);
    ++waiting_transfers_;

    // Post now if this is the only request of an idle queue, or if half the depth is waiting: a
    // chain of that size keeps the device busy while the other half is filled.
    if (waiting_transfers_ == 1 ? is_idle() : has_room && 2 * waiting_transfers_ >= depth_) {
      post_waiting();
      if (waiting_.empty()) {
        return;
      }
    }
    link_.engine.defer(*this);
  }

  /// For a caller that makes its own chains: `append` each request, then `post_appended`.
  void append(send_request& request) {
    BOOST_ASSERT(request.is_transfer());
    waiting_.push(request);
    ++waiting_transfers_;
  }
  void post_appended() {
    if (!waiting_.empty()) {
      post_waiting();
      update_work();
    }
  }

  /// A lone small message is spared an entry, a copy and the work of making a chain. `request` is
  /// inline and has all but its id, and must be allowed by `can_post_alone`.
  [[nodiscard]] bool can_post_alone() const noexcept {
    return waiting_.empty() && !stopped_ && !read_needs_fence_ && posted_ - finished_ < depth_;
  }
  void post_alone(ibv_send_wr& request);

  /// Whether the handlers that are ready are unlikely to submit more, so that batching would gain
  /// nothing.
  [[nodiscard]] bool is_idle() const noexcept {
    return last_post_burst_ != link_.engine.burst() && last_signal_end_ <= finished_ &&
           !(comes_in_bursts_ && link_.engine.in_iteration());
  }

  /// Counts of requests. One that waits for a slot counts as submitted.
  [[nodiscard]] std::uint64_t submitted() const noexcept { return posted_ + waiting_transfers_; }
  [[nodiscard]] std::uint64_t finished() const noexcept { return finished_; }
  [[nodiscard]] std::uint64_t unfinished() const noexcept { return submitted() - finished_; }

  /// The mark of the last `marked` request that has finished.
  [[nodiscard]] std::uint64_t reached_mark() const noexcept { return reached_mark_; }

  /// Registers the bounce buffers, unless they are registered already.
  void register_bounce_buffers();

  /// Completes `op`, if any, once all earlier requests have finished.
  void flush(operation* op);

  /// Posts a zero-length RDMA write, which the peer's application does not see. Not for RoCE.
  void post_zero_length_write();

  /// Posts a zero-length RDMA read, whose completion shows that all earlier requests have arrived.
  void post_delivery_read();
  [[nodiscard]] bool is_delivery_confirmed() const noexcept {
    return delivery_read_end_ != 0 && delivery_read_end_ <= finished_;
  }

  /// A Soft-iWARP peer that is sending may answer the delivery read with the wrong length. The read
  /// then fails, but still proves delivery.
  [[nodiscard]] bool is_garbled_delivery_read(const ibv_wc& failure) const noexcept;

  /// Calls `on_sends_settled` once every request has finished, or one has failed.
  void report_when_settled();

  /// For a QP in the error state. Posts a signalled zero-length write, so that the flush shows
  /// which earlier requests had arrived.
  void probe_after_error();

  /// Posts as many waiting requests as the send queue has free slots for.
  void post_waiting();

  /// Posts no more.
  void stop() noexcept { stopped_ = true; }

  void on_completion(std::uint64_t wr_id);
  void on_failure(std::uint64_t wr_id);

  /// Aborts `op` if it is a flush, or a transfer that is not posted yet. Returns whether `op` was
  /// in this queue; a posted transfer stays pending.
  bool cancel(operation& op);

  /// Cancels every operation. Returns whether posted transfers stay pending. If `fail_all` finds
  /// them unfinished, they end as aborted.
  bool cancel_all();

  /// Completes the remaining operations once the QP has been released. Transfers fail with `cause`.
  /// Flushes fail with `lost` if a transfer was dropped or is unfinished, and otherwise succeed.
  void fail_all(const error_code& cause, const error_code& lost);

  /// Whether some transfer is not known to have finished.
  [[nodiscard]] bool has_unfinished() const noexcept {
    return dropped_ || finished_ < last_transfer_end_ || waiting_transfers_ != 0;
  }
  /// Whether some transfer is not known to have reached the peer. Where a completion means only
  /// that TCP has the data, that takes the answer to a later read.
  [[nodiscard]] bool has_unproven() const noexcept {
    return has_unfinished() ||
           (!link_.traits->completion_proves_delivery && answered_end_ < last_transfer_end_);
  }

  /// Whether a request, posted or not, uses memory that the library did not allocate.
  [[nodiscard]] bool holds_borrowed_memory() const noexcept;

  [[nodiscard]] bool has_posted_unfinished() const noexcept {
    return !failed_ && finished_ < last_transfer_end_;
  }
  [[nodiscard]] bool has_posted() const noexcept { return posted_ != 0; }
  [[nodiscard]] bool has_memory_in_flight() const noexcept {
    return std::ranges::any_of(in_flight_, &send_request::is_zero_copy);
  }
  void note_dropped() noexcept { dropped_ = true; }

  /// Resets the counters and flags for a new connection.
  void reset() noexcept;

 private:
  using position = operation_queue<send_request>::iterator;

  struct chain {
    ibv_send_wr* first = nullptr;
    ibv_send_wr* last = nullptr;
    bool needs_signal = false;
  };

  /// Keeps the execution context running while requests wait to be posted, as they may have no
  /// pending operation to do that.
  void update_work() {
    if (const bool needed = !waiting_.empty(); needed != holds_work_) {
      holds_work_ = needed;
      needed ? link_.engine.hold_work() : link_.engine.release_work();
    }
  }

  void run_deferred() override;
  position link_inlined(chain& next, position from) noexcept;
  bool link_other(chain& next, send_request& request);
  void keep_until_finished(send_request& request);
  bool barrier_needs_marker(chain& next);
  void make_marker(ibv_send_wr& native) const;
  [[nodiscard]] bool must_follow_reads(const send_request& request) const noexcept;
  void stage(send_request& request);
  void post_empty(ibv_wr_opcode opcode);
  void post(chain& next);
  void advance(std::uint64_t finished);
  void check_settled();
  void withdraw(send_request& unposted);
  void abort_operation(send_request& request, const error_code& cause);
  void recycle(send_request& request) noexcept;
  [[nodiscard]] std::uint64_t end_of(std::uint64_t wr_id) const noexcept;

  queue_link& link_;
  receive_queue& receives_;
  node_pool<send_request>& pool_;
  operation_queue<send_request> waiting_;
  operation_queue<send_request> in_flight_;

  std::uint32_t depth_ = 0;
  std::uint32_t inline_size_ = 0;
  std::uint64_t waiting_transfers_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t last_signal_end_ = 0;
  std::uint64_t last_transfer_end_ = 0;
  std::uint64_t receives_at_last_transfer_ = 0;
  std::uint64_t last_read_end_ = 0;
  std::uint64_t delivery_read_end_ = 0;
  std::uint64_t last_post_burst_ = 0;
  std::uint64_t answered_end_ = 0;  // Of the last read that has finished.
  std::uint64_t reached_mark_ = 0;

  ibv_mw* unbound_window_ = nullptr;
  memory_region bounce_buffers_;
  std::uint32_t bounce_buffers_taken_ = 0;
  std::uint32_t bounce_buffers_returned_ = 0;

  bool signals_every_post_ = false;
  bool posts_with_care_ = false;
  bool stopped_ = true;
  bool failed_ = false;
  bool dropped_ = false;
  bool read_needs_fence_ = false;
  bool wants_settled_ = false;
  bool comes_in_bursts_ = false;
  bool holds_work_ = false;
};

}  // namespace rdmasio::detail
