#pragma once

#include <boost/assert.hpp>
#include <memory>
#include <optional>

#include "channel/incoming_offers.hpp"
#include "channel/large_message.hpp"
#include "channel/small_message.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail {

/// The receiving half of a channel: the messages that have arrived, begun or been offered, in
/// order, and the operations that wait for them.
class inbox {
 public:
  using message_operation = operation_for<message>;
  using sized_operation = operation_for<std::size_t>;

  explicit inbox(channel_link& link);
  inbox(const inbox&) = delete;
  inbox& operator=(const inbox&) = delete;
  ~inbox();

  // ---- The peer's frames ----

  /// Gives the one record of a frame straight to the receive that waits for it, if it is small.
  bool try_to_hand_over(std::span<const std::byte> only) {
    const std::span<const std::byte> bytes = only.subspan(record::prefix_size);
    if (!entries_.empty() || waiting_.empty() || waiting_.front().destination || drops_ ||
        bytes.size() > most_copied_size) {
      return false;
    }
    hand_over(small_message::copy_of(bytes));
    link_.protocol.receive_budget().release(bytes.size() + message_overhead);
    return true;
  }

  void add_records(frame_part::pointer records) noexcept { entries_.push(*records.release()); }
  void begin_message(std::size_t size);
  void continue_message(frame_part::pointer part);
  void on_abandonment() noexcept;
  void on_offer(std::uint32_t id, const offer_ranges& ranges, transfer_queue& transfers);
  void on_fragment(std::uint32_t id, frame_part::pointer part);
  void on_withdrawal(std::uint32_t id) noexcept;

  // ---- The application ----

  /// Whether `take` has a message, and no earlier receive is waiting for it.
  [[nodiscard]] bool has_next() const noexcept { return waiting_.empty() && is_ready(); }
  [[nodiscard]] bool has_waiting() const noexcept { return !waiting_.empty(); }
  [[nodiscard]] bool has_entries() const noexcept { return !entries_.empty(); }
  message take() noexcept {
    auto& first = static_cast<frame_part&>(entries_.front());
    link_.protocol.receive_budget().release(first.next_size() + message_overhead);
    if (first.is_last()) {
      entries_.pop();
    }
    return first.take();
  }

  /// The next message, if all of it is here and there is memory for it.
  std::optional<message> try_take();

  /// Whether the application wants a message that is not here: a receive waits, or `note_dry` has
  /// been called since this was last true.
  bool take_demand() noexcept { return std::exchange(has_run_dry_, false) || has_waiting(); }
  void note_dry() noexcept { has_run_dry_ = true; }

  void wait(message_operation& op);
  void wait(sized_operation& op, asio::mutable_buffer bytes, const memory_slice& slice);

  /// Completes the receives that can complete. It sends nothing, but may queue reads and answers.
  void serve() {
    if (!entries_.empty() || is_over()) {
      serve_all();
    }
  }

  /// These are for `socket_protocol`'s cancelling. The first returns whether `op` is here. A
  /// receive stays pending until the reads into its destination have finished.
  bool cancel(operation& op);
  void cancel_all();
  [[nodiscard]] bool has_cancelled() const noexcept { return cancelled_ != 0; }

  /// Null until the peer has offered a message.
  [[nodiscard]] incoming_offers* offers() const noexcept { return offers_.get(); }

  /// From now on, messages are dropped and offers declined.
  void drop_all() noexcept { drops_ = true; }

  /// Call when the QP is gone. Receives get the messages that arrived in full, and then `cause`.
  void on_ended(const error_code& cause);

 private:
  [[nodiscard]] bool is_ready() const noexcept {
    return !entries_.empty() && !entries_.front().is_large &&
           !static_cast<const frame_part&>(entries_.front()).is_linked();
  }
  [[nodiscard]] bool is_over() const noexcept {
    return ending_ || link_.protocol.control().peer_has_closed();
  }

  void hand_over(message&& next) noexcept {
    receive_waiter& first = waiting_.pop();
    auto& op = static_cast<message_operation&>(*first.op);
    // The old `message` is empty, so it needs no destructor call.
    std::construct_at(&std::get<0>(op.results), std::move(next));
    link_.engine().complete(op);
    pool_.give_back(first);
  }

  void serve_all();
  void settle_cancellations();
  bool advance();
  bool advance_records(frame_part& first);
  bool advance_large(large_message& first);
  bool fill_destination(large_message& first);
  bool fill_message(large_message& first);
  bool refuse_if_too_long(std::size_t size);
  void release_placed(const large_message& first) noexcept;
  void pop_large() noexcept;
  bool try_to_withdraw(receive_waiter& cancelled);
  void withdraw(receive_waiter& cancelled);
  void finish(receive_waiter& done, const error_code& outcome, std::size_t size = 0);

  channel_link& link_;
  node_pool<receive_waiter>& pool_;
  fifo<inbox_entry> entries_;
  operation_queue<receive_waiter> waiting_;
  large_message* unfinished_ = nullptr;
  std::unique_ptr<incoming_offers> offers_;
  error_code ending_;
  std::uint32_t released_of_first_ = 0;  // The budget given back for the first entry's bytes.
  std::uint32_t cancelled_ = 0;
  bool drops_ = false;
  bool has_run_dry_ = false;
};

}  // namespace rdmasio::detail
