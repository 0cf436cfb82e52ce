#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <rdmasio/any_stream.hpp>

#include "service/dialler.hpp"
#include "service/tcp_ending.hpp"
#include "service/tcp_meter.hpp"
#include "service/tcp_output_watch.hpp"
#include "service/tcp_socket.hpp"
#include "service/wait_queue.hpp"

namespace rdmasio::detail {

/// What an `any_stream` was told before it had a socket.
struct early_settings {
  std::optional<asio::ip::tcp> opened_as;
  std::optional<endpoint> local;
  option_list options;
  bool is_non_blocking = false;
};

/// The state that an `any_stream` shares with its background connect, until it is closed.
class any_stream_state : public std::enable_shared_from_this<any_stream_state> {
 public:
  using time_point = std::chrono::steady_clock::time_point;

  any_stream_state(asio::any_io_executor executor, const any_stream_options& options)
      : executor_(std::move(executor)), options_(options) {}

  /// These apply the expiry and the settings, which may have changed during a connect.
  void take(stream socket);
  void take(tcp_socket socket);

  /// If the connect cannot start, returns the failure and does not complete `op`.
  diagnostics start_connect(operation& op, const destination& to);

  /// Blocks, and throws a failure.
  void connect(const destination& to);

  void cancel_connect();
  [[nodiscard]] bool is_connecting();

  /// Why the last connect failed, or what it was waiting for when it was cancelled.
  [[nodiscard]] diagnostics connect_failure();

  /// Whether `open` or a pending connect makes it open, while it has no socket.
  [[nodiscard]] bool is_open_without_socket();

  /// Runs `change` on the settings, unless a connect has given it a socket. Returns whether it did.
  bool change_settings(const std::function<void(early_settings&)>& change);
  [[nodiscard]] early_settings settings();

  void set_expiry(std::optional<time_point> when);
  [[nodiscard]] std::optional<time_point> expiry() const noexcept { return expiry_; }

  /// For diagnostics. It is kept, because the kernel forgets the peer at a reset.
  [[nodiscard]] std::string tcp_peer() const;

  /// Call one of these before each write to the TCP socket.
  void note_tcp_write() noexcept { watch_for_write().note_write(); }
  void note_tcp_write_under_lock() noexcept { watch_for_write().note_write_under_lock(); }

  /// Call it before the TCP socket sends its FIN, which must be acknowledged as bytes are.
  void note_tcp_shutdown() noexcept {
    has_shut_down = true;
    static_cast<tcp_output_watch&>(*output_watch_).note_write();
  }

  /// Only with a TCP socket.
  [[nodiscard]] tcp_meter& meter() const noexcept { return static_cast<tcp_meter&>(*meter_); }

  /// The same. It is made on first use.
  [[nodiscard]] tcp_ending& ending();

  /// For a close that the application has not asked for: `start_tcp_close` is not to end the
  /// connection if another process may be serving it.
  void spare_other_holders() noexcept { spares_others_ = true; }

  /// These take the descriptor from the TCP socket.
  void start_tcp_close(operation& op);
  void abort_tcp();

  /// Calls `use` under the engine's lock, if `ending` has been used.
  void with_ending(const std::function<void(tcp_ending&)>& use);

  /// Closes the sockets now, because a background connect may keep this state alive after the
  /// `any_stream` has released it. As in Asio, a destructor does not linger.
  void close(bool may_linger) noexcept;

  std::atomic<stream*> rdma = nullptr;
  std::atomic<tcp_socket*> tcp = nullptr;
  std::array<tcp_direction, 2> directions;  ///< By `wait_read` and `wait_write`.
  std::atomic<bool> has_shut_down = false;

  std::mutex mutex;
  std::vector<diagnostics> passed_over;
  rejection refusal;

 private:
  struct candidate;

  tcp_output_watch& watch_for_write() noexcept {
    has_written_.store(true, std::memory_order_relaxed);
    if (forks_.is_in_child()) {
      has_child_written_.store(true, std::memory_order_relaxed);
    }
    return static_cast<tcp_output_watch&>(*output_watch_);
  }

  [[nodiscard]] bool has_socket() const noexcept { return rdma_ || tcp_; }
  [[nodiscard]] bool has_waiter() const { return waiters_ && waiters_->size() != 0; }
  void require_unconnected() const;
  dial_plan begin_dialling(const destination& to);
  void note(unsigned number, const dial_step& step);
  void note(unsigned number, const dial_failure& each);
  void finish(unsigned number, candidate* connected);
  void take(candidate& connected);
  void stop_watching_output() noexcept;
  void report_tcp_end(const error_code& unless_lost) noexcept;
  [[nodiscard]] bool may_be_handed_on() const;
  void close_tcp_in_background(bool may_linger);

  asio::any_io_executor executor_;
  any_stream_options options_;
  early_settings settings_;
  std::optional<time_point> expiry_;

  std::optional<stream> rdma_;
  std::optional<tcp_socket> tcp_;
  endpoint tcp_peer_;
  fork_detector forks_;  // Since it got its TCP socket.
  std::atomic<bool> has_written_ = false;
  std::atomic<bool> has_child_written_ = false;
  bool spares_others_ = false;
  core_pointer meter_;
  core_pointer output_watch_;
  core_pointer ending_;

  diagnostics failure_;
  diagnostics if_cancelled_;
  std::atomic<bool> was_cancelled_ = false;
  no_result nothing_;
  std::optional<wait_queue<no_result>> waiters_;
  std::function<void()> stop_dialling_;
  // Numbers the connects, so that callbacks of a cancelled one are ignored.
  unsigned connects_ = 0;
};

}  // namespace rdmasio::detail
