#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "transport/credit_window.hpp"

namespace rdmasio::detail {

/// What a side says of the other's data when it closes, or answers a close.
struct close_report {
  std::uint16_t arrived = 0;  ///< Pieces of data, modulo 65536.
  bool left_unread = false;   ///< Its application dropped some.
};

/// The exchanges that are not about data: a ping and its answer, which serve as greeting and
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

  /// `had_unsent` is for data that can now never go.
  void on_close(std::optional<close_report> theirs, bool had_unsent) {
    if (std::exchange(peer_has_closed_, true)) {
      fail_protocol("the peer closed twice");
    }
    peer_has_all_ = theirs && !had_unsent && !theirs->left_unread && theirs->arrived == sent_;
  }

  /// What to say now, which then counts as said. A close waits until the data `is_drained`.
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

  /// Whether `next` certainly has nothing to say.
  [[nodiscard]] bool is_idle() const noexcept { return !owes_ping_ && !owes_pong_ && !is_ending(); }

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
