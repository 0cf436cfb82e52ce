#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "transport/credit_window.hpp"

namespace rdmasio::detail {

/// What a side reports about the data that it received, when it closes or answers a close.
struct close_report {
  std::uint16_t arrived = 0;  ///< Data words, frames or large messages, modulo 65536.
  bool left_unread = false;   ///< The application dropped some data unread.
};

/// The control messages of a connection: ping and pong, which serve as the iWARP greeting and as
/// keepalive, and one close from each side. It does no I/O.
class control_protocol {
 public:
  enum class control_message : std::uint8_t { none, ping, pong, close };

  void request_ping() noexcept { owes_ping_ = true; }
  void on_ping() noexcept { owes_pong_ = true; }

  void count_sent() noexcept { ++sent_; }
  void count_arrived() noexcept { ++own_.arrived; }
  void note_dropped() noexcept { own_.left_unread = true; }

  void begin_close() noexcept { wants_close_ = true; }

  /// `had_unsent` says that we had data left, which can now never be sent.
  void on_close(std::optional<close_report> theirs, bool had_unsent) {
    if (std::exchange(peer_has_closed_, true)) {
      fail_protocol("the peer closed twice");
    }
    peer_has_all_ = theirs && !had_unsent && !theirs->left_unread && theirs->arrived == sent_;
  }

  /// The control message to send now, which then counts as sent. A close waits for `is_drained`,
  /// unless it answers the peer's.
  control_message next(bool is_drained) noexcept {
    if (has_sent_close_) {
      return control_message::none;
    }
    if (peer_has_closed_ || (wants_close_ && is_drained)) {
      has_sent_close_ = true;
      return control_message::close;
    }
    if (std::exchange(owes_pong_, false)) {
      return control_message::pong;
    }
    return std::exchange(owes_ping_, false) ? control_message::ping : control_message::none;
  }

  /// If true, `next` has nothing to return.
  [[nodiscard]] bool is_idle() const noexcept { return !owes_ping_ && !owes_pong_ && !is_ending(); }

  /// The data words or frames so far, modulo 65536.
  [[nodiscard]] std::uint16_t sent() const noexcept { return sent_; }

  [[nodiscard]] const close_report& own_report() const noexcept { return own_; }
  [[nodiscard]] bool has_sent_close() const noexcept { return has_sent_close_; }
  [[nodiscard]] bool peer_has_closed() const noexcept { return peer_has_closed_; }
  [[nodiscard]] bool is_ending() const noexcept { return wants_close_ || peer_has_closed_; }
  [[nodiscard]] bool is_over() const noexcept { return has_sent_close_ && peer_has_closed_; }
  [[nodiscard]] bool peer_has_all() const noexcept { return peer_has_all_; }

 private:
  close_report own_;
  std::uint16_t sent_ = 0;
  bool owes_ping_ = false;
  bool owes_pong_ = false;
  bool wants_close_ = false;
  bool has_sent_close_ = false;
  bool peer_has_closed_ = false;
  bool peer_has_all_ = false;
};

}  // namespace rdmasio::detail
