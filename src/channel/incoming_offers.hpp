#pragma once

#include <vector>

#include "channel/channel_link.hpp"
#include "channel/large_message.hpp"
#include "channel/transfer_queue.hpp"

namespace rdmasio::detail {

/// A receive that waits for a message.
struct receive_waiter : queue_hook, wait_hook {
  operation* op = nullptr;
  std::optional<asio::mutable_buffer> destination;  ///< Set only for a sized operation.
  memory_slice slice;
  bool is_read_into = false;  ///< The device may be writing to `slice`.
  bool is_cancelled = false;
};

/// A message that the peer has offered.
struct offered_message final : large_message {
  enum class stage : std::uint8_t { unanswered, pulled, settled };

  offered_message(std::uint32_t number, const offer_ranges& where) noexcept;

  std::uint32_t id;
  offer_ranges ranges;
  stage now = stage::unanswered;
  bool is_prefetched = false;  ///< It was pulled with no receive waiting for it.

  // Both are set while it is being read, or has been.
  transfer_job* read = nullptr;
  receive_waiter* reader = nullptr;
};

/// Fetches the offered messages of an inbox. One whose receive has a registered destination is read
/// straight into that. The peer is asked to send any other as fragments.
///
/// Offers that follow each other are fetched together if receives wait for them. The peer keeps
/// each until it has been delivered, so a read that is stopped can be made again.
class incoming_offers {
 public:
  incoming_offers(channel_link& link, transfer_queue& transfers) noexcept
      : link_(link), transfers_(transfers) {}

  /// The inbox owns it, and calls `remove` before it destroys it.
  void add(offered_message& offer) { offers_.push_back(&offer); }
  void remove(offered_message& offer) noexcept;

  /// Null once the offer has been removed.
  [[nodiscard]] offered_message* find(std::uint32_t id) const noexcept;

  /// Starts and stops reads, and answers offers, so that each goes to the receive whose turn it is.
  /// With `declines`, none is wanted any more.
  void match(const fifo<inbox_entry>& entries, operation_queue<receive_waiter>& waiters,
             bool declines);

  /// If all of `offer` has been read, tells the peer, and returns true. Its reader then has it.
  bool finish_read(offered_message& offer) noexcept;

  /// The first offer that nothing is fetching, if any.
  [[nodiscard]] offered_message* first_idle() const noexcept;
  void prefetch(offered_message& offer) noexcept;
  [[nodiscard]] std::size_t prefetched() const noexcept { return prefetched_; }

 private:
  bool match_once(const fifo<inbox_entry>& entries, operation_queue<receive_waiter>& waiters,
                  bool declines);
  void fetch(offered_message& offer, receive_waiter& waiter);
  void stop_read(offered_message& offer) noexcept;
  void answer(offered_message& offer, frame_kind kind) noexcept;

  channel_link& link_;
  transfer_queue& transfers_;
  std::vector<offered_message*> offers_;  // In the order of their arrival.
  std::size_t prefetched_ = 0;
};

}  // namespace rdmasio::detail
