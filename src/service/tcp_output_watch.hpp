#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <rdmasio/connected_socket.hpp>

#include "core/core.hpp"
#include "core/deadline.hpp"

namespace rdmasio::detail {

/// Looks after what a TCP socket has written, until the peer has acknowledged it. Meanwhile it
/// counts as a connection of the engine, so that it goes on while the context stands still.
///
/// The kernel's keepalive rests while bytes are unacknowledged, and resending gives up only after
/// a quarter of an hour. `TCP_USER_TIMEOUT` shortens that, but also ends the connection to a live
/// peer that does not read. So that option is set only while the peer does not answer.
class tcp_output_watch final : public core {
 public:
  tcp_output_watch(io_engine& engine, int descriptor, const socket_timeouts& timeouts);

  /// Call it before each write, without the engine's lock. Any thread may.
  void note_write() noexcept {
    if (ends_rest() && !engine().is_abandoned()) {
      const auto held = engine().lock();
      wake();
    }
  }

  /// The same with the lock.
  void note_write_under_lock() noexcept {
    if (ends_rest()) {
      wake();
    }
  }

  void cancel(operation& /*op*/, asio::cancellation_type /*type*/) override {}
  void close() override;

  /// The end of the process waits for the peer, as the kernel would reset a socket that has input.
  void shut_down() override;

 private:
  enum class phase : std::uint8_t { resting, watching, written };

  bool ends_rest() noexcept {
    return phase_.load() != phase::written && phase_.exchange(phase::written) == phase::resting;
  }
  [[nodiscard]] std::chrono::milliseconds tick() const noexcept;
  void wake() noexcept;
  void rest() noexcept;
  void schedule_tick() noexcept;
  void on_tick() noexcept;
  void limit_silence(bool is_silent) noexcept;
  void await_delivery(int owed, int left_before,
                      deadline::clock::time_point progress_time) noexcept;

  /// The application may close the socket through `tcp()`, and its number may then be another's.
  [[nodiscard]] bool is_same_socket() const noexcept;

  int descriptor_;
  std::uint64_t inode_;
  socket_timeouts timeouts_;
  std::atomic<phase> phase_ = phase::resting;
  deadline timer_;
  bool is_counted_ = false;
  bool has_set_limit_ = false;
  bool is_closed_ = false;
};

}  // namespace rdmasio::detail
