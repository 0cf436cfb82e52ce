#pragma once

#include <array>
#include <optional>
#include <rdmasio/piece.hpp>
#include <span>
#include <vector>

#include "channel/channel_link.hpp"
#include "channel/outbox.hpp"
#include "channel/posted_bytes.hpp"
#include "transport/window_tuner.hpp"

namespace rdmasio::detail {

/// A read, a write or a batch of either.
struct transfer_job : queue_hook, wait_hook {
  /// Each kind is posted in order, and the kinds take turns.
  enum class kind : std::uint8_t {
    ordered,  ///< `async_read` or `async_write`, which later messages follow.
    batch,
    offer,  ///< It fetches a message, and has no operation.
  };

  struct part {
    memory_slice local;
    remote_buffer remote;    ///< As long as `local`.
    std::uint64_t mark = 0;  ///< Of its last segment.
  };

  operation_for<std::size_t>* op = nullptr;
  std::vector<part> parts;
  std::vector<std::byte> copied;  ///< For an unregistered source, in place of `local`.
  std::optional<asio::const_buffer> notice;
  std::size_t size = 0;
  std::size_t next_part = 0;
  std::size_t offset = 0;  ///< In that part.
  std::uint64_t number = 0;
  std::uint64_t ordered_before = 0;  ///< `channel_link::ordered_started` at its start.
  std::uint64_t last_mark = 0;
  error_code outcome;  ///< Set if it was stopped before its end.
  kind what = kind::ordered;
  bool is_read = false;
  bool is_queued = false;
  bool is_cancelled = false;
};

/// A channel's one-sided work. A QP is ordered, so the work is cut into segments, and only a window
/// of it is posted. Frames pass between the segments, and a job can be stopped at the next one.
class transfer_queue {
 public:
  using sized_operation = operation_for<std::size_t>;

  /// `notices` sends the notice of a batch, and then completes its operation.
  transfer_queue(channel_link& link, outbox& notices);
  transfer_queue(const transfer_queue&) = delete;
  transfer_queue& operator=(const transfer_queue&) = delete;
  ~transfer_queue() = default;

  // ---- These take transfers that have been checked ----

  void add(sized_operation& op, const transfer& what, std::span<const memory_slice> slices,
           std::size_t size);
  void add(sized_operation& op, const transfer& what, asio::const_buffer unregistered,
           std::size_t size);
  void add_batch(sized_operation& op, transfer::verb what, std::span<const piece> pieces,
                 std::optional<asio::const_buffer> notice);

  // ---- Reads for the inbox, which watches them and must `release` each once it `is_over` ----

  transfer_job& start_read(const memory_slice& destination, const offer_ranges& ranges);
  [[nodiscard]] bool is_over(const transfer_job& job) const noexcept {
    return !job.is_queued && (link_.has_reached(job.last_mark) || !link_.queues.is_open());
  }
  [[nodiscard]] bool has_succeeded(const transfer_job& job) const noexcept {
    return !job.is_queued && !job.outcome && link_.has_reached(job.last_mark);
  }
  void release(transfer_job& job) noexcept;

  /// Posts no more of `job`. It ends with `cause`, unless all of it was posted.
  void stop(transfer_job& job, const error_code& cause) noexcept;

  /// Stops the jobs that have yet to use a range that the peer has revoked.
  void stop_users_of(const remote_buffer& revoked);

  /// Appends what the window allows to the link's work chain, and completes the finished jobs.
  void serve();

  /// The first returns whether `op` is here. A job stays pending until its posted segments have
  /// finished. Total cancellation stops only one that has not begun.
  bool cancel(operation& op, asio::cancellation_type type);
  void cancel_all();
  [[nodiscard]] bool has_cancelled() const noexcept { return cancelled_ != 0; }

  /// Completes every operation. Call when the QP is gone.
  void fail_all(const error_code& cause);

  /// Jobs are numbered as they start. `has_posted` tells whether the application's first `count`
  /// are fully posted or stopped.
  [[nodiscard]] std::uint64_t started() const noexcept { return started_; }
  [[nodiscard]] bool has_posted(std::uint64_t count) const noexcept;
  [[nodiscard]] bool is_idle() const noexcept;

  /// Whether a batch of reads will send its notice once it has finished.
  [[nodiscard]] bool owes_notice() const noexcept {
    return std::ranges::any_of(finishing_,
                               [](const transfer_job& job) { return job.notice && !job.outcome; });
  }

 private:
  using queue = operation_queue<transfer_job>;

  template <class Fill>
  transfer_job& start(transfer_job::kind what, bool is_read, sized_operation* op, Fill fill);
  queue& queue_for(transfer_job::kind what) noexcept;
  [[nodiscard]] bool has_room() const noexcept;
  [[nodiscard]] bool can_go(const queue& jobs) const noexcept;
  void post_segments();
  void post_segment(transfer_job& job);
  void ping_if_due();
  void leave_queue(transfer_job& job) noexcept;
  void finish_posting(transfer_job& job);
  void send_notice(transfer_job& job);
  void withdraw(transfer_job& job);
  [[nodiscard]] std::size_t pieces_done(const transfer_job& job) const noexcept;
  void finish(transfer_job& job, const error_code& outcome);

  channel_link& link_;
  outbox& notices_;
  node_pool<transfer_job>& pool_;
  std::array<queue, 3> waiting_;
  queue finishing_;
  posted_bytes posted_;
  window_tuner window_;
  std::uint64_t started_ = 0;
  std::uint64_t last_batch_read_ = 0;  // Its mark.
  std::uint64_t written_since_ping_ = 0;
  std::size_t cancelled_ = 0;
  std::size_t turn_ = 0;
};

}  // namespace rdmasio::detail
