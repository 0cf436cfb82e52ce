#pragma once

#include "channel/flush_queue.hpp"
#include "channel/revocations.hpp"
#include "channel/transfer_queue.hpp"

namespace rdmasio::detail {

/// The parts that a channel makes only when it first needs one of them.
struct one_sided_work {
  one_sided_work(channel_link& link, outbox& notices)
      : transfers(link, notices), flushes(link, transfers), grants(link, transfers) {}

  [[nodiscard]] bool is_idle() const noexcept {
    return transfers.is_idle() && !transfers.owes_notice() && flushes.is_idle() && grants.is_idle();
  }

  bool cancel(operation& op, asio::cancellation_type type) {
    return transfers.cancel(op, type) || flushes.cancel(op) || grants.cancel(op, type);
  }

  void cancel_all() {
    transfers.cancel_all();
    flushes.fail_all(asio::error::operation_aborted);
    grants.finish_all(asio::error::operation_aborted);
  }

  /// The QP is gone, and no peer can reach a grant through it.
  void on_ended(const error_code& cause) {
    transfers.fail_all(cause);
    flushes.fail_all(cause);
    grants.finish_all({});
  }

  transfer_queue transfers;
  flush_queue flushes;
  revocations grants;
};

}  // namespace rdmasio::detail
