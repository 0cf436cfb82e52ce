#pragma once

#include <boost/assert.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <rdmasio/received.hpp>
#include <span>
#include <vector>

#include "core/fifo.hpp"
#include "verbs/node_pool.hpp"
#include "verbs/parked_messages.hpp"
#include "verbs/queue_link.hpp"
#include "verbs/shared_receives.hpp"

namespace rdmasio::detail {

/// Tracks receive buffers as they are queued, posted and filled, and the operations that wait for
/// messages.
class receive_queue final : private deferred_task, private hoard_watch::holder {
 public:
  using receive_operation = operation_for<received>;

  explicit receive_queue(queue_link& link);
  receive_queue(const receive_queue&) = delete;
  receive_queue& operator=(const receive_queue&) = delete;
  ~receive_queue() override;

  /// Throws if the memory cannot be used; before `open`, that check waits until then.
  void post_receive(memory_slice&& slice) {
    if (!link_.is_plain(slice)) [[unlikely]] {
      post_receive({&slice, 1});
      return;
    }
    queue(plain_entry(std::move(slice)));
  }
  void post_receive(std::span<const memory_slice> scattered);

  /// Queues a receive without checking or posting it. The slice must be usable and not empty, and
  /// the caller must call `post_queued` afterwards.
  void queue_receive(memory_slice&& slice) {
    BOOST_ASSERT(slice.size() != 0);
    queued_.push(plain_entry(std::move(slice)));
    ++queued_count_;
  }

  std::optional<received> take() noexcept {
    if (!can_deliver()) {
      was_asked_in_vain_ = true;
      return parked_ ? try_to_unpark() : std::nullopt;
    }
    entry& arrived = filled_.pop();
    const spent_entry spent{*this, arrived};
    return std::move(arrived.message);
  }

  /// For a protocol: the message that `take` would give, or null. It must then be taken, or its
  /// buffer be posted again, either by `repost_first` or after `set_first_aside` by `repost_aside`.
  [[nodiscard]] const received* peek() const noexcept {
    return can_deliver() ? &filled_.front().message : nullptr;
  }
  void repost_first() { queue(filled_.pop()); }
  void set_first_aside() noexcept { aside_.push(filled_.pop()); }
  void repost_aside();

  /// Completes `op` if a message is there already. Throws if a parked one gets no memory.
  bool try_receive(receive_operation& op) {
    if (can_deliver()) {
      deliver(op, filled_.pop());
    } else if (parked_) [[unlikely]] {
      deliver_parked(op);
    } else {
      return false;
    }
    return true;
  }

  void wait(receive_operation& op) {
    waiting_.push(op);
    if (link_.arrivals != nullptr) {
      link_.engine.expect(*link_.arrivals);
    }
  }

  bool cancel(operation& op) { return link_.engine.abort_if_in(waiting_, op); }
  void fail_waiting(const error_code& cause) { link_.engine.complete_all(waiting_, cause); }

  /// Called once the QP exists. Checks and posts the receives queued so far.
  void open(std::uint32_t depth);

  /// Called when the handshake is over. Until then messages are held back, so that no handler sees
  /// a message that it cannot answer yet.
  void start_delivering();

  /// Called once the QP has been released, so that the device no longer uses the buffers.
  void release_buffers();
  void take_all_back();
  void discard_messages();

  void post_queued() {
    if (!queued_.empty()) {
      post_chain();
    } else if (shared_) [[unlikely]] {
      shared_->refill();
    }
  }

  /// With an SRQ, no receives are posted here, and messages arrive through `on_shared_message`.
  void share(std::shared_ptr<shared_receives> queue) noexcept;
  [[nodiscard]] const std::shared_ptr<shared_receives>& shared() const noexcept { return shared_; }
  void on_shared_message(const ibv_wc& completion, memory_slice buffer);

  /// Takes the successful receives at the front of `completions`, and returns how many.
  std::size_t on_completions(std::span<const ibv_wc> completions);

  [[nodiscard]] bool has_posted() const noexcept { return posted_count_ != 0; }
  [[nodiscard]] bool has_messages() const noexcept { return !filled_.empty() || parked_; }
  [[nodiscard]] std::size_t next_capacity() const noexcept;

 private:
  /// An entry in the pool holds no slice and is plain: its work request has `first_element` as its
  /// only SGE.
  struct entry : queue_hook {
    entry() noexcept { make_plain(); }
    entry(const entry&) = delete;
    entry& operator=(const entry&) = delete;
    ~entry() = default;

    [[nodiscard]] bool is_plain() const noexcept { return request.sg_list == &first_element; }
    void make_plain() noexcept;

    received message;
    ibv_recv_wr request{};
    ibv_sge first_element{};
    // The further slices of a scattered receive, whose SGEs are all in `elements`.
    std::vector<memory_slice> rest;
    std::vector<ibv_sge> elements;
  };

  /// Receives are batched up to this many, but only while at least as many are still posted.
  static constexpr std::uint32_t repost_batch = 32;

  entry& plain_entry(memory_slice&& slice) {
    entry& queued = pool_.take();
    BOOST_ASSERT(queued.is_plain() && !internals::region_of(queued.message.slice_));
    queued.first_element = element_for(slice, slice.size());
    // Skips the destructor, as the old slice is empty.
    std::construct_at(&queued.message.slice_, std::move(slice));
    return queued;
  }

  [[nodiscard]] bool can_post() const noexcept {
    return posted_count_ < depth_ && link_.qp != nullptr && !was_refused_;
  }

  void queue(entry& queued) {
    // After a message that came alone, no other buffer is likely to come back and share the post.
    if (came_alone_) {
      came_alone_ = false;
      if (queued_.empty() && can_post()) {
        post_alone(queued);
        return;
      }
    }
    queued_.push(queued);
    if (++queued_count_ < repost_batch && posted_count_ >= repost_batch &&
        link_.engine.in_iteration()) {
      link_.engine.defer(*this);
    } else {
      post_chain();
    }
  }

  /// Recycles an entry once its message has been moved out.
  struct spent_entry {
    ~spent_entry() {
      if (!spent.is_plain()) [[unlikely]] {
        spent.make_plain();
      }
      owner.pool_.give_back(spent);
    }

    receive_queue& owner;
    entry& spent;
  };

  [[nodiscard]] bool can_deliver() const noexcept { return !filled_.empty() && delivering_; }

  void deliver(receive_operation& op, entry& filled) {
    BOOST_ASSERT(delivering_ && !internals::region_of(std::get<0>(op.results).slice_));
    const spent_entry arrived{*this, filled};
    // Skips the destructor, as the old result is empty.
    std::construct_at(&std::get<0>(op.results), std::move(arrived.spent.message));
    link_.engine.complete(op);
  }

  static void describe_message(received& message, const ibv_wc& completion) noexcept;

  void run_deferred() override { post_queued(); }
  [[nodiscard]] bool holds_buffers() const noexcept override { return !filled_.empty(); }
  bool take_demand() noexcept override;
  bool take_stall() noexcept override;
  void park(std::size_t count, bool may_end) noexcept override;
  received unpark();
  std::optional<received> try_to_unpark() noexcept;
  void deliver_parked(receive_operation& op);
  void check_usable(const memory_slice& first, std::span<const memory_slice> rest) const;
  void describe(entry& queued) const;
  void post_alone(entry& queued);
  void post_chain();
  void post(ibv_recv_wr* chain);
  void deliver_to_waiting();
  void recycle(entry& unused) noexcept;
  void recycle(fifo<entry>& entries) noexcept;

  queue_link& link_;
  node_pool<entry>& pool_;
  std::shared_ptr<shared_receives> shared_;
  std::unique_ptr<parked_messages> parked_;  // They come before `filled_`. Null if there are none.
  fifo<entry> queued_;
  fifo<entry> posted_;
  fifo<entry> filled_;
  fifo<entry> aside_;
  operation_queue<> waiting_;
  std::size_t queued_count_ = 0;
  std::uint32_t posted_count_ = 0;
  std::uint32_t depth_ = 0;
  std::uint32_t taken_at_last_check_ = 0;
  bool delivering_ = false;  // From `filled_`, so not while messages are parked.
  bool was_asked_in_vain_ = false;
  bool came_alone_ = false;  // The last poll brought one message, and no buffer is back yet.
  // A post failed. Completions are matched by order, so no receive may be posted after that.
  bool was_refused_ = false;
};

}  // namespace rdmasio::detail
