#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <rdmasio/connection_request.hpp>

#include "cm/managed_id.hpp"

namespace rdmasio::detail {

/// A listener's clients, from their arrival until the end of their handshake.
class request_queue {
 public:
  using request_operation = operation_for<connection_request>;

  request_queue(io_engine& engine, bound_executor io, std::size_t max_pending,
                const handshake_codec* codec)
      : engine_(engine), io_(std::move(io)), max_pending_(max_pending), codec_(codec) {}

  /// Rejects `child` if too many are pending, or if the listener's handshake codec finds it
  /// incompatible.
  void offer(std::unique_ptr<managed_id> child);

  void take(request_operation& op);
  bool cancel(operation& op) { return engine_.abort_if_in(waiting_, op); }
  void fail_waiting(const error_code& cause) { engine_.complete_all(waiting_, cause); }

 private:
  void hand_out();

  io_engine& engine_;
  bound_executor io_;
  std::size_t max_pending_;
  const handshake_codec* codec_;
  // Each pending client holds a copy, so the use count is their number plus one.
  std::shared_ptr<void> pending_token_ = std::make_shared<char>();
  std::deque<std::unique_ptr<managed_id>> arrived_;
  operation_queue<> waiting_;
};

}  // namespace rdmasio::detail
