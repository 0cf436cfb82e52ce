#pragma once

#include <optional>

#include "channel/revoked_keys.hpp"
#include "channel/transfer_queue.hpp"

namespace rdmasio::detail {

/// Takes grants back by agreement, in both directions. A device ends the connection when a revoked
/// key is used, so the side that granted closes a range only once its peer has promised not to.
class revocations {
 public:
  revocations(channel_link& link, transfer_queue& transfers);

  /// `op` completes when `window` is closed.
  void add(operation& op, memory_window& window);

  void on_revocation(const remote_buffer& range);

  /// Whether the peer has revoked `range`, or would take a grant of it for revoked.
  [[nodiscard]] bool is_revoked_by_peer(const remote_buffer& range) const noexcept {
    return peers_.contains(range);
  }
  [[nodiscard]] bool is_spent(const remote_buffer& range) const noexcept {
    return own_.contains(range);
  }

  void serve();

  /// Any but total cancellation closes the range at once.
  bool cancel(operation& op, asio::cancellation_type type);
  void finish_all(const error_code& outcome);

  [[nodiscard]] bool is_idle() const noexcept { return waiting_.empty() && asked_.empty(); }

 private:
  struct entry : queue_hook, wait_hook {
    operation* op = nullptr;
    window_state::pointer window;
    std::uint32_t number = 0;
  };
  using queue = operation_queue<entry>;

  /// The peer's first `count` revocations hold once the device has reached `mark`.
  struct pending_answer {
    std::uint32_t count;
    std::uint64_t mark;
  };

  void answer();
  void finish(queue& from, entry& done, const error_code& outcome);

  channel_link& link_;
  transfer_queue& transfers_;
  node_pool<entry>& pool_;
  queue waiting_;
  queue asked_;
  revoked_keys own_;
  revoked_keys peers_;
  std::optional<pending_answer> answer_;
};

}  // namespace rdmasio::detail
