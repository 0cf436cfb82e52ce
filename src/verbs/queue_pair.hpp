#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <rdmasio/queue_options.hpp>

#include "verbs/queue_link.hpp"
#include "verbs/queue_pair_factory.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/send_queue.hpp"
#include "verbs/transfers.hpp"
#include "verbs/window_state.hpp"
#include "verbs/work_chain.hpp"

namespace rdmasio::detail {

/// A send queue and a receive queue, and the native QP behind them while there is one. The layers
/// above reach those queues only through this class; `send_queue` and `receive_queue` describe the
/// members that merely forward to them.
class queue_pair final : private completion_sink,
                         private device_listener,
                         private shared_receives::member {
 public:
  /// A `protocol_task` is deferred after every completion. It also says that the receive buffers
  /// are the library's own, and not the application's.
  queue_pair(io_engine& engine, queue_observer& observer, deferred_task* protocol_task);

  // ---- Setting up ----

  /// Reserves CQ entries, and returns the plan for creating the native QP. `domain` may be null
  /// unless the receive queue is `shared`.
  queue_pair_plan reserve(const std::shared_ptr<device_state>& device, std::uint8_t port,
                          const std::shared_ptr<domain_state>& domain, const queue_options& options,
                          const std::optional<shared_receive_queue>& shared);

  /// Takes the native QP that was created from that plan, and posts the receives queued so far.
  void open(const std::shared_ptr<domain_state>& domain, const queue_options& options,
            created_queue_pair created);

  /// Lets a protocol ask for more SRQ buffers than the user's sizes give, or return nothing to do
  /// without an SRQ.
  using shared_planner = std::optional<shared_receives::plan> (*)(const shared_receive_queue&,
                                                                  const device_traits&);
  void plan_shared_receives(shared_planner planner) noexcept { planner_ = planner; }

  /// The handshake is over, and has left a read depth or not. Messages are delivered from now on.
  void on_established(bool has_read_depth);

  // ---- Receiving ----

  template <class Memory>
  void post_receive(Memory&& memory) {
    receives_.post_receive(std::forward<Memory>(memory));
  }
  void queue_receive(memory_slice&& slice) { receives_.queue_receive(std::move(slice)); }
  void post_queued_receives() { receives_.post_queued(); }
  std::optional<received> take_message() noexcept { return receives_.take(); }
  [[nodiscard]] const received* peek_message() const noexcept { return receives_.peek(); }
  void repost_first_receive() { receives_.repost_first(); }
  void set_first_receive_aside() noexcept { receives_.set_first_aside(); }
  void repost_receives_aside() { receives_.repost_aside(); }
  bool try_receive(operation_for<received>& op) { return receives_.try_receive(op); }
  void wait_for_message(operation_for<received>& op) { receives_.wait(op); }
  void fail_receives(const error_code& cause) { receives_.fail_waiting(cause); }
  void discard_messages() { receives_.discard_messages(); }
  void release_receive_buffers() { receives_.release_buffers(); }
  void requeue_receives() { receives_.take_all_back(); }
  [[nodiscard]] bool has_messages() const noexcept { return receives_.has_messages(); }

  /// Says that a message is due, which may be worth spinning for.
  void expect_message() const {
    if (link_.arrivals != nullptr) {
      link_.engine.expect(*link_.arrivals);
    }
  }

  // ---- Sending ----

  template <class Buffers>
  void transfer(transfer_operation* op, const detail::transfer& what, Buffers buffers) {
    submit_transfer(link_, sends_, op, what, buffers);
  }
  void atomic(atomic_operation& op, const atomic_transfer& what) {
    submit_atomic(link_, sends_, op, what);
  }
  memory_window grant(const memory_slice& range, remote_access access,
                      const window_state::key_filter& is_spent = nullptr) {
    return window_state::grant(*this, range, access, is_spent);
  }

  /// While this is set, a grant's requests wait for the protocol to post its next chain.
  void hold_posts(bool holds) noexcept { holds_posts_ = holds; }

  /// Throws unless the transfer can be made, whatever its size and the number of its slices.
  /// Returns its size.
  [[nodiscard]] std::size_t check(const detail::transfer& what,
                                  std::span<const memory_slice> slices) const {
    return check_in_segments(link_, what, slices);
  }
  void check(const detail::transfer& what, asio::const_buffer unregistered) const {
    check_unregistered(link_, what, unregistered.size());
  }

  void flush(operation& op) { sends_.flush(&op); }
  [[nodiscard]] work_chain chain() noexcept { return {link_, sends_}; }
  void post_zero_length_write() { sends_.post_zero_length_write(); }
  void post_waiting_sends() { sends_.post_waiting(); }
  void note_dropped_send() noexcept { sends_.note_dropped(); }
  void stop_sending() noexcept { sends_.stop(); }
  bool cancel_sends() { return sends_.cancel_all(); }
  void fail_sends(const error_code& cause, const error_code& lost) { sends_.fail_all(cause, lost); }

  /// Returns whether `op` is a receive, a transfer or a flush of this QP. It is aborted, unless the
  /// device holds its memory.
  bool cancel(operation& op) { return receives_.cancel(op) || sends_.cancel(op); }

  [[nodiscard]] std::uint64_t submitted_sends() const noexcept { return sends_.submitted(); }
  [[nodiscard]] std::uint64_t finished_sends() const noexcept { return sends_.finished(); }
  [[nodiscard]] std::uint64_t unfinished_sends() const noexcept { return sends_.unfinished(); }
  [[nodiscard]] std::uint64_t reached_mark() const noexcept { return sends_.reached_mark(); }
  [[nodiscard]] bool has_posted_sends() const noexcept { return sends_.has_posted(); }
  [[nodiscard]] bool has_unfinished_sends() const noexcept { return sends_.has_unfinished(); }
  [[nodiscard]] bool has_unproven_sends() const noexcept { return sends_.has_unproven(); }
  [[nodiscard]] bool holds_borrowed_memory() const noexcept {
    return sends_.holds_borrowed_memory();
  }
  [[nodiscard]] bool is_delivery_confirmed() const noexcept {
    return sends_.is_delivery_confirmed();
  }

  /// These throw unless the slice belongs to this QP's domain, or can be written.
  void require_own(const memory_slice& slice, std::string_view step) const {
    if (slice.size() != 0 && internals::region_of(slice)->domain != link_.domain.get()) {
      link_.refuse_foreign(slice, step);
    }
  }
  void require_writable(const memory_slice& slice, std::string_view step) const {
    link_.require_writable({&slice, 1}, step);
  }

  // ---- Ending ----

  /// Delivers what has completed so far.
  void poll_now() const;

  /// Calls `on_sends_settled` once everything that was submitted is known to have arrived, or
  /// something has failed.
  void drain();

  /// Whether `probe_flush` could show that sends have arrived which asked for no completion.
  [[nodiscard]] bool flush_can_show_more() const noexcept;

  /// Halts the QP, and calls `on_sends_settled` once the flush has shown which sends had arrived.
  void probe_flush();

  /// Moves the QP to the error state, in which the device starts no more work requests.
  void halt();

  /// Records that an orderly close has begun. Where `destroy_may_block`, that close stops the QP,
  /// and `halt` must not modify it.
  void note_orderly_close() noexcept;

  /// A number that stands for the peer's host; see `dispose_of`.
  void set_peer_host(std::uint32_t host) noexcept { peer_host_ = host; }

  /// Halts the native QP, delivers its completions, and releases it. It may be destroyed later, and
  /// on a helper thread.
  void release();

  /// Releases every buffer, and the domain. Only after `release`.
  void forget();

  // ---- State ----

  [[nodiscard]] io_engine& engine() const noexcept { return link_.engine; }
  [[nodiscard]] const std::shared_ptr<ibv_qp>& native() const noexcept { return native_; }
  [[nodiscard]] bool is_open() const noexcept { return link_.qp != nullptr; }
  [[nodiscard]] const std::shared_ptr<domain_state>& domain() const noexcept {
    return link_.domain;
  }
  [[nodiscard]] std::string_view device_name() const { return link_.device_name(); }
  [[nodiscard]] const device_traits& traits() const noexcept { return *link_.traits; }
  [[nodiscard]] const capabilities& limits() const noexcept { return link_.limits; }
  [[nodiscard]] counters traffic() const noexcept;
  [[nodiscard]] error_code code_for_flush() const noexcept { return link_.code_for_flush(); }
  [[nodiscard]] bool has_heard_from_peer() const noexcept { return heard_from_peer_; }

  /// A protocol counts the application's bytes itself, as only it can tell them from its own.
  void count_sent(std::size_t payload) noexcept { tally(link_.traffic.bytes_sent, payload); }
  void count_received(std::size_t payload) noexcept {
    tally(link_.traffic.bytes_received, payload);
  }

  /// `progress` changes whenever data is sent, so that one wait counts once.
  void count_credit_wait(std::uint64_t progress) noexcept {
    if (is_counting && std::exchange(link_.last_credit_wait, progress) != progress) {
      ++link_.traffic.credit_waits;
    }
  }
  [[nodiscard]] const std::uint64_t& bytes_arrived() const noexcept { return link_.bytes_arrived; }

  /// Null unless the QP uses an SRQ.
  [[nodiscard]] const std::shared_ptr<shared_receives>& shared_queue() const noexcept {
    return receives_.shared();
  }

  /// The first work request that failed with a status other than a flush. Its completion can come
  /// after the event or disconnect that it caused.
  [[nodiscard]] const diagnostics& failed_request() const noexcept { return failed_request_; }

 private:
  friend window_state;

  std::size_t on_completions(std::span<const ibv_wc> completions) override;
  void on_shared_completion(const ibv_wc& completion, memory_slice buffer) override;
  void on_shared_loss() override;
  void on_shared_fault(const diagnostics& fault) override { report(fault); }
  void release_native();
  void note_contact();
  void on_failure(const ibv_wc& completion);
  void on_notice(const device_notice& notice) override;
  void report(const diagnostics& fault);
  [[nodiscard]] diagnostics explain(const ibv_wc& completion, bool is_receive) const;

  queue_link link_;
  receive_queue receives_{link_};
  send_queue sends_{link_, receives_};
  tagged_list<window_state> windows_;
  std::optional<completion_queue::reservation> reservation_;
  std::shared_ptr<ibv_qp> native_;
  shared_planner planner_ = nullptr;
  object_serial serial_ = object_serial::none;
  diagnostics failed_request_;
  bool holds_posts_ = false;
  std::uint32_t peer_host_ = 0;
  bool halted_ = false;
  bool halt_failed_ = false;
  bool has_taken_last_receive_ = false;
  bool heard_from_peer_ = false;
  bool receive_failed_ = false;
  bool faulted_ = false;
};

}  // namespace rdmasio::detail
