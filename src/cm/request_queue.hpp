#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <rdmasio/connection_request.hpp>

#include "cm/request_core.hpp"

namespace rdmasio::detail {

/// Throws `operation_not_supported` for a wait on an acceptor that nothing would end.
void require_read_wait(asio::socket_base::wait_type what);

/// TCP makes a client wait while the backlog is full, and RDMA can only reject it. So a small
/// backlog does not lower the default limit.
std::size_t max_pending_for(int backlog) noexcept;

/// A listener's clients, from their arrival until the end of their handshake.
class request_queue final : private deferred_task {
 public:
  using request_operation = operation_for<connection_request>;

  request_queue(io_engine& engine, bound_executor io, std::size_t max_pending,
                const handshake_codec* codec)
      : engine_(engine), io_(std::move(io)), max_pending_(max_pending), codec_(codec) {}

  /// Rejects `child` if too many are pending, or if the listener's handshake codec finds it
  /// incompatible.
  void offer(std::unique_ptr<managed_id> child);

  /// A blocking operation goes before the others, whose context may not be running.
  void take(request_operation& op);

  /// Completes `op` when there is a request to take.
  void wait_for_request(operation& op);

  bool cancel(operation& op);

  /// Blocking operations are left to wait, unless `is_closed`.
  void fail_waiting(const error_code& cause, bool is_closed);

  /// Later requests can be accepted ahead; see `request_core`.
  void accept_ahead_with(std::weak_ptr<const early_acceptor> early) { early_ = std::move(early); }

 private:
  void run_deferred() override {
    attempt([this] { hand_out(); });
  }
  void hand_out();

  io_engine& engine_;
  bound_executor io_;
  std::size_t max_pending_;
  const handshake_codec* codec_;
  // Each pending client holds a copy, so the use count is their number plus one.
  std::shared_ptr<void> pending_token_ = std::make_shared<char>();
  std::weak_ptr<const early_acceptor> early_;
  std::deque<request_core::pointer> arrived_;
  operation_queue<> blocked_;
  operation_queue<> waiting_;
  operation_queue<> watching_;
};

}  // namespace rdmasio::detail
