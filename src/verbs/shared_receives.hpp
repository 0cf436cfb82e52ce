#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <rdmasio/shared_receive_queue.hpp>
#include <unordered_map>

#include "core/deadline.hpp"
#include "verbs/completion_queue.hpp"
#include "verbs/domain_state.hpp"
#include "verbs/free_list.hpp"
#include "verbs/hoard_watch.hpp"
#include "verbs/shared_slots.hpp"

namespace rdmasio::detail {

/// Throws for sizes that no device could take.
void check_shared_queue(const shared_receive_queue& sizes);

/// One SRQ and its buffers, on one engine. Its members are the QPs attached to it. A buffer is
/// posted again when the last slice of it has been destroyed, and one that is stuck gets a
/// substitute.
class shared_receives final : private completion_sink, private deferred_task {
 public:
  struct plan {
    shared_receive_queue sizes;

    /// Buffers in addition to those posted, so that a protocol can hold on to some.
    std::uint32_t spares = 0;

    /// Extra buffers to post for each member, on devices where an empty SRQ would end a connection.
    std::uint32_t reserved_each = 0;

    friend auto operator<=>(const plan&, const plan&) = default;
  };

  class member {
   public:
    virtual ~member() = default;

    /// Called during a poll. `buffer` holds no message if the completion failed.
    virtual void on_shared_completion(const ibv_wc& completion, memory_slice buffer) = 0;

    /// Called during a poll: a message has ended in a buffer that was given up as lost.
    virtual void on_shared_loss() = 0;

    /// Posting to the SRQ has failed. The member must leave teardown to a deferred task.
    virtual void on_shared_fault(const diagnostics& fault) = 0;
  };

  /// The SRQ that every connection with this plan shares in the domain.
  static std::shared_ptr<shared_receives> of(io_engine& engine,
                                             const std::shared_ptr<domain_state>& domain,
                                             const plan& wanted);

  shared_receives(io_engine& engine, std::shared_ptr<domain_state> domain, const plan& wanted);
  shared_receives(const shared_receives&) = delete;
  shared_receives& operator=(const shared_receives&) = delete;
  ~shared_receives() override;

  /// Throws if the SRQ is not deep enough for the member's reserved buffers.
  void join(std::uint32_t qp_number, member& joining);
  void leave(std::uint32_t qp_number) noexcept;

  /// Keeps a member's halted QP until the device has flushed the receive that it may be filling.
  /// Destroying the QP earlier would lose that SRQ slot for good.
  void leave_when_flushed(std::shared_ptr<ibv_qp> halted, object_serial serial) noexcept;

  /// Whether the SRQ takes no new members.
  [[nodiscard]] bool is_retired() const noexcept {
    return has_refused_ || completions().is_retired();
  }

  /// Posts free buffers until `target()` are posted. Returns whether that number was reached.
  bool refill() { return slots_.usable() >= target() || post_free_buffers(); }

  [[nodiscard]] hoard_watch& hoards() noexcept { return hoards_; }

  /// Reserves up to `wanted` of the common buffers, and returns how many.
  std::uint32_t borrow(std::uint32_t wanted) noexcept;
  void give_back(std::uint32_t count) noexcept { borrowed_ -= count; }

  /// The `min_rnr_timer` for the newest member: how long a sender that finds no buffer waits before
  /// it retries, in InfiniBand's encoding.
  [[nodiscard]] std::uint8_t not_ready_timer(std::uint8_t wanted) const noexcept;

  [[nodiscard]] const std::shared_ptr<ibv_srq>& native() const noexcept { return native_; }
  [[nodiscard]] completion_queue& completions() const noexcept { return reservation_.queue(); }
  [[nodiscard]] std::uint32_t buffer_size() const noexcept { return plan_.sizes.buffer_size; }

 private:
  struct membership {
    member* receiver;             // Null while the member's QP is being flushed.
    std::uint64_t last_sequence;  // The QP can only be filling a buffer with a higher sequence.
  };

  struct leaving_pair final : device_listener {
    leaving_pair(shared_receives& from, std::shared_ptr<ibv_qp> halted)
        : owner(from), native(std::move(halted)) {}

    void on_notice(const device_notice& notice) override;
    void finish();

    shared_receives& owner;
    std::shared_ptr<ibv_qp> native;
    deadline limit;
    bool is_finished = false;
  };

  [[nodiscard]] std::uint32_t target() const noexcept {
    return plan_.sizes.buffers +
           (plan_.reserved_each * static_cast<std::uint32_t>(members_.size()));
  }

  /// Whether members that each stop in the middle of a message could take half of the buffers.
  [[nodiscard]] bool is_crowded() const noexcept { return 2 * members_.size() >= target(); }

  std::size_t on_completions(std::span<const ibv_wc> completions) override;
  void run_deferred() override;
  bool post_free_buffers();
  void add_buffers(std::size_t count);
  std::shared_ptr<free_list> make_list();
  void inspect_later() noexcept;
  void inspect();
  void replace_buffers();
  void recover_lost_buffers() noexcept;
  void dispose_of_flushed_pairs();
  void on_refusal();

  io_engine& engine_;
  std::shared_ptr<domain_state> domain_;
  plan plan_;
  std::uint32_t depth_;
  completion_queue::reservation reservation_;
  std::shared_ptr<free_list> free_list_;
  shared_slots slots_;
  std::shared_ptr<ibv_srq> native_;
  std::unordered_map<std::uint32_t, membership> members_;
  std::list<leaving_pair> leaving_;
  hoard_watch hoards_;
  deadline inspection_;
  std::uint64_t highest_completed_ = 0;
  std::uint64_t next_recovery_ = 0;
  std::uint32_t departures_ = 0;  // Since the buffers were last replaced.
  std::uint32_t borrowed_ = 0;
  int refusal_ = 0;  // The status of the last post.
  bool has_refused_ = false;
  bool has_member_left_ = false;  // Since the last inspection.
  bool has_flushed_pairs_ = false;
};

}  // namespace rdmasio::detail
