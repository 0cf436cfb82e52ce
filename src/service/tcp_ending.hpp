#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "core/core.hpp"
#include "core/deadline.hpp"
#include "core/descriptor_watch.hpp"
#include "core/unique_descriptor.hpp"

namespace rdmasio::detail {

/// `async_wait_disconnect` and `async_close` for a connected TCP socket, which has neither. Its
/// members need the engine's lock.
class tcp_ending final : public core, private deferred_task {
 public:
  /// `descriptor` must stay open until this is closed, or `close_in_order` has been called.
  /// `has_shut_down` is set before the socket's sending side is shut down. Once its error has been
  /// read, nothing else tells a reset from an orderly end.
  tcp_ending(io_engine& engine, int descriptor, std::string peer,
             const std::atomic<bool>* has_shut_down)
      : core(engine),
        descriptor_(descriptor),
        peer_(std::move(peer)),
        has_shut_down_(*has_shut_down) {}

  void wait_disconnect(operation& op);

  /// Keeps the connection until the peer has acknowledged every byte, or has taken none for
  /// `stall_limit`. It then closes the descriptor, which the caller has given up.
  void close_in_order(operation& op, std::chrono::milliseconds stall_limit);

  [[nodiscard]] bool is_closing() const noexcept { return close_ != nullptr; }

  void cancel(operation& op, asio::cancellation_type type) override;
  void cancel_all();

  /// Resets a connection that is being closed.
  void abort();
  void close() override;

 private:
  void run_deferred() override;
  void check_delivery(std::chrono::milliseconds pause);
  void finish_close(error_code outcome, std::string detail);

  /// Empty while the connection lasts, and clear after an orderly end.
  [[nodiscard]] std::optional<error_code> ending() const;

  int descriptor_;
  std::string peer_;
  const std::atomic<bool>& has_shut_down_;

  operation_queue<> waits_;
  std::optional<unique_descriptor> hang_up_;  // An epoll set, since Asio cannot wait for that.
  std::optional<descriptor_watch> watch_;

  operation* close_ = nullptr;
  std::optional<unique_descriptor> kept_;
  deadline timer_;
  std::chrono::milliseconds stall_limit_{};
  deadline::clock::time_point progress_time_;
  int unacknowledged_ = 0;
};

}  // namespace rdmasio::detail
