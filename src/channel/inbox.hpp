#pragma once

#include <boost/assert.hpp>
#include <optional>

#include "channel/message_batch.hpp"
#include "channel/rendezvous_receive.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail {

/// The receiving half of a channel: the messages that have arrived or been offered, in order, and
/// the operations that wait for them.
class inbox {
 public:
  using message_operation = operation_for<message>;
  using sized_operation = operation_for<std::size_t>;

  explicit inbox(channel_link& link);
  inbox(const inbox&) = delete;
  inbox& operator=(const inbox&) = delete;
  ~inbox();

  void add(message_batch& arrived) noexcept;
  void on_fragment(std::span<const std::byte> bytes) {
    must_leave_destination() ? rendezvous_.stage(bytes) : rendezvous_.on_fragment(bytes);
  }
  void on_written() noexcept { rendezvous_.on_written(); }
  void on_withdrawal() noexcept;

  /// Whether `take` has a message, and no earlier receive is waiting for it.
  [[nodiscard]] bool has_next() const noexcept { return waiting_.empty() && is_ready(); }
  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
  [[nodiscard]] bool has_batches() const noexcept { return !batches_.empty(); }
  message take() noexcept {
    BOOST_ASSERT(is_ready());
    message_batch& first = batches_.front();
    link_.protocol.release(first.what == message_batch::state::eager ? first.next_size() : 0);
    if (first.is_last()) {
      batches_.pop();
    }
    return first.take();
  }

  void wait(message_operation& op);
  void wait(sized_operation& op, asio::mutable_buffer bytes, const memory_slice& slice);

  /// Completes the receives that can complete, and appends any pull to the link's work chain.
  void serve();

  /// These are for `socket_protocol`'s cancelling. The first returns whether `op` is here. A
  /// receive stays pending while a memory window is open on its destination.
  bool cancel(operation& op);
  bool cancel_all();

  /// Whether a memory window is open on a destination that the library did not allocate.
  [[nodiscard]] bool exposes_borrowed_memory() const noexcept;

  /// From now on, messages are dropped and offers declined.
  void drop_all() noexcept { drops_ = true; }

  /// Call when the QP is gone. Receives get the messages that arrived in full, and then `cause`.
  void on_ended(const error_code& cause);

 private:
  struct waiter : queue_hook, wait_hook {
    operation* op = nullptr;
    std::optional<asio::mutable_buffer> destination;  // Set only for a `sized_operation`.
    memory_slice slice;
  };

  [[nodiscard]] bool is_ready() const noexcept {
    return !batches_.empty() && (batches_.front().what == message_batch::state::eager ||
                                 batches_.front().what == message_batch::state::transferred);
  }

  [[nodiscard]] bool must_leave_destination() const noexcept {
    return receives_in_place_ && link_.engine().is_in_background();
  }

  bool advance_rendezvous();
  bool advance_first();
  void hand_over_message();
  void serve_first_waiter();
  bool detach_rendezvous();
  bool withdraw(waiter& cancelled);
  void finish_first_waiter(const error_code& outcome, std::size_t size = 0);
  void finish(waiter& done, const error_code& outcome);

  channel_link& link_;
  node_pool<waiter>& pool_;
  fifo<message_batch> batches_;
  operation_queue<waiter> waiting_;
  message_batch* last_offer_ = nullptr;
  rendezvous_receive rendezvous_;
  error_code ending_;
  bool receives_in_place_ = false;
  bool drops_ = false;
};

}  // namespace rdmasio::detail
