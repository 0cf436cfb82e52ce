#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include <memory>
#include "core/core.hpp"
#include "core/deadline.hpp"
#include "core/descriptor_watch.hpp"
#include "core/unique_descriptor.hpp"
#include "service/tcp_meter.hpp"

namespace rdmasio::detail {

/// `async_wait_disconnect` and a close without loss for a connected TCP socket, which has neither.
/// The kernel answers input for a closed socket with a reset, and drops what it has not sent. So a
/// close keeps the descriptor until the peer has everything. Meanwhile it counts as a connection
/// of the engine, and can outlive its handle. Its members need the engine's lock.
class tcp_ending final : public core, private deferred_task {
 public:
  /// `descriptor` must stay open until this is closed, or `close_in_order` has been called.
  /// `has_shut_down` is set before the socket's sending side is shut down, and must last as long.
  tcp_ending(io_engine& engine, int descriptor, std::string peer,
             const std::atomic<bool>* has_shut_down)
      : core(engine),
        descriptor_(descriptor),
        peer_(std::move(peer)),
        has_shut_down_(has_shut_down) {}

  void wait_disconnect(operation& op);

  /// Keeps the connection until the peer has acknowledged every byte, or has taken none for
  /// `stall_limit`. It then closes the descriptor, which the caller has given up. `op` may be null.
  /// If the socket `is_shared`, that is all: it is not shut down or reset, and its input stays.
  void close_in_order(operation* op, tcp_meter& meter, std::chrono::milliseconds stall_limit,
                      bool is_shared) noexcept;

  /// Blocks until that is over, for `limit` at most. It releases the lock meanwhile.
  void linger(std::chrono::seconds limit) noexcept;

  [[nodiscard]] bool is_closing() const noexcept { return kept_.has_value(); }

  void cancel(operation& op, asio::cancellation_type type) override;
  void cancel_all();

  /// Resets a connection that is being closed.
  void abort();

  /// Aborts the operations. A close goes on.
  void close() override;
  bool outlive_handle() override;

 private:
  void run_deferred() override;
  void watch_for_hang_up();
  void stop_watching() noexcept;
  void check_delivery(std::chrono::milliseconds pause) noexcept;
  void finish_close(error_code outcome, std::string detail, bool resets) noexcept;

  int descriptor_;
  std::string peer_;
  const std::atomic<bool>* has_shut_down_;

  operation_queue<> waits_;
  std::optional<unique_descriptor> hang_up_;  // An epoll set, since Asio cannot wait for that.
  std::optional<descriptor_watch> watch_;

  connection_label label_;
  counters traffic_;
  std::shared_ptr<socket_totals> account_;
  bool reports_end_ = false;
  operation* close_ = nullptr;
  std::optional<unique_descriptor> kept_;
  fork_detector forks_;  // Since the close began.
  deadline timer_;
  std::chrono::milliseconds stall_limit_{};
  deadline::clock::time_point progress_time_;
  int unacknowledged_ = 0;
  bool is_shared_ = false;
  bool has_sent_end_ = false;
  bool is_counted_ = false;
  bool is_orphan_ = false;
};

}  // namespace rdmasio::detail
