#pragma once

#include <boost/assert.hpp>
#include <cstdint>
#include <optional>
#include <span>

#include "channel/channel_wire.hpp"
#include "transport/control_protocol.hpp"
#include "transport/credit_window.hpp"

namespace rdmasio::detail {

/// One end of the channel protocol; see docs/wire-channel.md. It checks every frame that comes in,
/// and makes every header that goes out. It does no I/O, and holds no message.
class channel_protocol {
 public:
  /// A frame that has passed every check.
  struct arrival {
    frame_kind kind = frame_kind::credit;
    std::uint32_t argument = 0;
    std::span<std::byte> body{};
  };

  /// The part of our offered message that the peer has pulled and we have not sent yet.
  struct request {
    std::uint32_t length = 0;
    std::optional<remote_buffer> window{};
  };

  channel_protocol(const channel_hello& own, const channel_hello& peer);

  [[nodiscard]] std::size_t eager_limit() const noexcept { return eager_limit_; }
  [[nodiscard]] std::size_t frame_size() const noexcept { return frame_size_; }
  [[nodiscard]] std::size_t peer_max_message_size() const noexcept { return peer_max_size_; }

  /// Throws `protocol_error`. `has_unsent` says whether we still have data to send, which matters
  /// if the frame is a close.
  arrival on_frame(std::span<std::byte> frame, bool has_unsent);

  // ---- Sending. Each frame needs `may_send`, and must go out before the next is made. ----

  [[nodiscard]] bool may_send() const noexcept {
    return credits_.has_spare() && !control_.peer_has_closed() && !control_.has_sent_close();
  }

  /// `size` is that of an eager message, or 0 for an offer.
  [[nodiscard]] bool has_budget_for(std::size_t size) const noexcept {
    return size + message_overhead <= budget_limit_ - charged_;
  }
  void charge(std::size_t size) noexcept {
    BOOST_ASSERT(has_budget_for(size));
    charged_ += static_cast<std::uint32_t>(size) + message_overhead;
  }

  frame_header messages(std::uint32_t count) noexcept {
    control_.count_sent();
    return header(frame_kind::messages, count);
  }

  control_frame offer(std::uint32_t size) noexcept;
  [[nodiscard]] bool is_offering() const noexcept { return offer_left_ != 0; }
  [[nodiscard]] bool offer_was_declined() const noexcept { return declined_; }
  [[nodiscard]] const std::optional<request>& asked() const noexcept { return asked_; }

  /// Both consume the next `size` bytes of the peer's pull. `fragment` returns the header of the
  /// frame that carries them; `write` returns their target in the peer's memory window, and needs
  /// no frame.
  frame_header fragment(std::uint32_t size) noexcept;
  remote_buffer write(std::uint32_t size) noexcept;

  /// Call once the whole pull has been written through the memory window.
  control_frame written() noexcept;
  control_frame withdraw() noexcept;

  /// Changes when a message or a piece of one is sent, and when the peer's application takes one.
  [[nodiscard]] std::uint32_t delivery_progress() const noexcept {
    return charged_ + budget_limit_ - offer_left_ - (asked_ ? asked_->length : 0);
  }

  /// Whether the peer has said that its application took every message, but for one on offer.
  [[nodiscard]] bool has_peer_taken_all() const noexcept {
    return peer_budget_ - (budget_limit_ - charged_) == (is_offering() ? message_overhead : 0);
  }

  // ---- Receiving ----

  /// Returns budget for a message that the application has taken. `size` is that of an eager
  /// message, or 0 for an offer.
  void release(std::size_t size) noexcept {
    BOOST_ASSERT(size + message_overhead <= admitted_ - released_);
    released_ += static_cast<std::uint32_t>(size) + message_overhead;
  }

  /// Whether the peer's last offer has bytes left, and no pull is outstanding.
  [[nodiscard]] bool can_pull() const noexcept { return incoming_left_ != 0 && !pulled_; }

  /// Requests the next `length` bytes. A length of 0 declines the rest of the message.
  control_frame pull(std::uint32_t length, const std::optional<remote_buffer>& window) noexcept;

  // ---- Control messages and credit updates ----

  /// The next ping, pong or close, if one is due and has a credit. A close waits for `is_drained`,
  /// unless it answers the peer's.
  std::optional<control_frame> next_control_message(bool is_drained) noexcept;

  /// A frame that only updates the credits, if one is due and can be sent.
  std::optional<control_frame> next_credit_update() noexcept;

  [[nodiscard]] bool is_budget_due() const noexcept {
    return 2 * (released_ + own_budget_ - advertised_budget_) >= own_budget_;
  }

  [[nodiscard]] control_protocol& control() noexcept { return control_; }
  [[nodiscard]] credit_window& credits() noexcept { return credits_; }

 private:
  struct pulled_piece {
    std::uint32_t left;
    bool through_window;
  };

  frame_header header(frame_kind kind, std::uint32_t argument) noexcept {
    credits_.spend();
    advertised_budget_ = released_ + own_budget_;
    return {kind, 0, credits_.advertise(), advertised_budget_, argument};
  }
  control_frame make_control_frame(frame_kind kind, std::uint32_t argument = 0) noexcept {
    return {header(kind, argument), {}};
  }

  void take_limits(const frame_header& head);
  void on_data(const arrival& frame);
  void on_messages(const arrival& frame);
  void on_offer(std::uint32_t size);
  void on_pull(const arrival& frame);
  void on_piece(std::size_t size, bool through_window);
  void admit(std::size_t cost);
  void finish_request() noexcept;

  credit_window credits_;
  control_protocol control_;
  std::size_t eager_limit_;
  std::size_t frame_size_;
  std::uint32_t own_max_size_;
  std::uint32_t peer_max_size_;

  // Budgets are running totals, modulo 2^32.
  std::uint32_t peer_budget_;
  std::uint32_t budget_limit_;
  std::uint32_t charged_ = 0;
  std::uint32_t own_budget_;
  std::uint32_t advertised_budget_;
  std::uint32_t admitted_ = 0;
  std::uint32_t released_ = 0;

  std::uint32_t offers_sent_ = 0;
  // Bytes of our offer not yet sent. It drops only when a whole pull is finished.
  std::uint32_t offer_left_ = 0;
  std::uint32_t asked_length_ = 0;
  std::optional<request> asked_;
  bool declined_ = false;

  std::uint32_t offers_received_ = 0;
  std::uint32_t incoming_left_ = 0;
  std::optional<pulled_piece> pulled_;
};

}  // namespace rdmasio::detail
