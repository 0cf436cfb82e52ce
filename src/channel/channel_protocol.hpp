#pragma once

#include <bit>
#include <boost/assert.hpp>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "channel/byte_budget.hpp"
#include "channel/channel_wire.hpp"
#include "channel/offer_ledger.hpp"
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

    /// For `messages`, the number of whole records; for `offer`, its id.
    std::uint32_t argument = 0;

    /// For `messages`, the whole records.
    std::span<std::byte> body{};

    /// The bytes before those records, which go on with an earlier message.
    std::span<std::byte> continued{};

    /// The record after them, which a later frame goes on with.
    std::span<std::byte> unfinished{};

    /// How many bytes of the frame are the application's.
    std::size_t payload = 0;
  };

  /// Requests that the peer answers in order, by their count.
  struct request_count {
    [[nodiscard]] bool is_answered(std::uint32_t number) const noexcept {
      return number - answered - 1 >= made - answered;
    }

    std::uint32_t made = 0;
    std::uint32_t answered = 0;
  };

  channel_protocol(const channel_hello& own, const channel_hello& peer);

  [[nodiscard]] std::size_t eager_limit() const noexcept { return eager_limit_; }
  [[nodiscard]] std::size_t frame_size() const noexcept { return frame_size_; }
  [[nodiscard]] std::size_t peer_max_message_size() const noexcept { return peer_max_size_; }

  /// Throws `protocol_error`. `header` is as long as a header, unless the frame is shorter.
  arrival on_frame(std::span<const std::byte> header, std::span<std::byte> body);

  /// Must follow a `close` frame. `has_unsent` says whether we had messages left.
  void on_close(const arrival& frame, bool has_unsent);

  /// The ranges in the body of an `offer` or a `revoke`.
  static offer_ranges ranges_in(std::span<const std::byte> body);

  // ---- Sending. Each frame needs `may_send`, and must go out before the next is made. ----

  [[nodiscard]] bool may_send() const noexcept {
    return credits_.has_spare() && !control_.peer_has_closed() && !control_.has_sent_close();
  }

  /// Whether the credits or the budget are too low to be sure of sending a frame.
  [[nodiscard]] bool has_run_out() const noexcept {
    return !credits_.has_spare() || is_short(send_budget_);
  }

  /// The size of the buffer that the next frame will find.
  [[nodiscard]] std::size_t next_frame_size() const noexcept {
    return peers_large_.size_of(frames_sent_, frame_size_);
  }

  /// A message takes `message_overhead` of the budget when it begins, and its bytes as they are
  /// put into `messages` frames.
  [[nodiscard]] byte_budget& send_budget() noexcept { return send_budget_; }

  /// `kind` is `messages`, with the number of records that begin in it, or `fragment`, with its id.
  frame_header data(frame_kind kind, std::uint32_t argument) noexcept {
    control_.count_sent();
    frame_header made = header(kind, argument);
    if (has_run_out()) [[unlikely]] {
      made.flags |= frame_header::ran_out_flag;
    }
    return made;
  }

  /// The message that the last `messages` frame left unfinished will not be finished.
  control_frame abandon() noexcept { return make_control_frame(frame_kind::abandon); }

  [[nodiscard]] bool peer_takes_offers() const noexcept {
    return (peer_flags_ & frame_header::no_offers_flag) == 0;
  }

  /// Needs `offer_ledger::open` first.
  control_frame offer(const offer_ranges& ranges) noexcept;

  /// Changes when a message or a piece of one is sent, and when the peer takes one.
  [[nodiscard]] std::uint32_t delivery_progress() const noexcept {
    return send_budget_.charged() + send_budget_.released() + read_by_peer_;
  }

  // ---- Receiving ----

  [[nodiscard]] byte_budget& receive_budget() noexcept { return receive_budget_; }

  /// Whether the peer has too little budget left to be sure of sending a frame.
  [[nodiscard]] bool is_peer_short() const noexcept { return is_short(receive_budget_); }

  /// Whether the peer has said that it ran out of credits or budget, since `forget_peer_ran_out`.
  [[nodiscard]] bool has_peer_run_out() const noexcept { return peer_ran_out_; }
  void forget_peer_ran_out() noexcept { peer_ran_out_ = false; }

  /// Each pong tells the peer how many bytes of its offers we have begun to read.
  void count_read(std::size_t size) noexcept { read_ += static_cast<std::uint32_t>(size); }

  control_frame ping() noexcept { return make_control_frame(frame_kind::ping); }

  void want_offers(bool wanted) noexcept { own_flags_ = wanted ? 0 : frame_header::no_offers_flag; }

  /// The buffers after the `posted` that we have now are large, or no longer so. After `shrink` the
  /// peer uses those up, with or without messages to send. Both need `!is_shrinking()`.
  control_frame grow(std::uint16_t posted, std::uint8_t power) noexcept;
  control_frame shrink(std::uint16_t posted) noexcept;
  [[nodiscard]] bool is_shrinking() const noexcept {
    return own_large_.is_ending(frames_received_);
  }

  // ---- One-sided work ----

  /// These count as the next of `own_revocations` and of `own_flushes`.
  control_frame revoke(const remote_buffer& range) noexcept;
  control_frame flush() noexcept;
  [[nodiscard]] const request_count& own_revocations() const noexcept { return own_revocations_; }
  [[nodiscard]] const request_count& own_flushes() const noexcept { return own_flushes_; }

  /// Answers the peer's first `count` revocations.
  control_frame revoked(std::uint32_t count) noexcept;
  [[nodiscard]] const request_count& peer_revocations() const noexcept { return peer_revocations_; }

  // ---- Control messages and credit updates ----

  /// If true, `next_control_message` has nothing to return.
  [[nodiscard]] bool has_no_control_message() const noexcept {
    return control_.is_idle() && !offers_.has_due_step() &&
           peer_flushes_.made == peer_flushes_.answered;
  }

  /// The next answer, ping, pong or close, if one is due and has a credit. A close waits for
  /// `is_drained`, unless it answers the peer's.
  std::optional<control_frame> next_control_message(bool is_drained) noexcept;

  /// Whether a frame that only updates the credits is due, and can be sent.
  [[nodiscard]] bool is_credit_update_due() const noexcept {
    // Fewer buffers would leave the peer no credit that it could use for anything but an update.
    const bool needs_credits =
        credits_.is_update_due() && credits_.window() >= credit_window::least_window;
    const bool is_due =
        needs_credits ? credits_.available() != 0
                      : (receive_budget_.is_update_due() || peers_large_.is_ending(frames_sent_)) &&
                            credits_.has_spare();
    return is_due && !control_.is_over();
  }
  control_frame credit_update() noexcept { return make_control_frame(frame_kind::credit); }

  [[nodiscard]] control_protocol& control() noexcept { return control_; }
  [[nodiscard]] credit_window& credits() noexcept { return credits_; }
  [[nodiscard]] offer_ledger& offers() noexcept { return offers_; }

 private:
  /// The frames of one direction, counted from 0, that find large buffers.
  struct large_run {
    static constexpr std::uint64_t endless = std::numeric_limits<std::uint64_t>::max();

    [[nodiscard]] std::size_t size_of(std::uint64_t frame, std::size_t small) const noexcept {
      return frame < end && frame >= start ? size : small;
    }
    [[nodiscard]] bool is_ending(std::uint64_t frame) const noexcept {
      return frame < end && end != endless;
    }
    void end_at(std::uint64_t frame) noexcept {
      start = end == endless ? start : frame;
      end = frame;
    }

    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::size_t size = 0;
  };

  [[nodiscard]] bool is_short(const byte_budget& budget) const noexcept {
    return budget.left() < frame_size_ + message_overhead;
  }

  frame_header header(frame_kind kind, std::uint32_t argument) noexcept {
    credits_.spend();
    ++frames_sent_;
    receive_budget_.advertise();
    return {kind, static_cast<std::uint8_t>(own_flags_ | std::countr_zero(receive_budget_.size())),
            credits_.advertise(), receive_budget_.released(), argument};
  }
  control_frame make_control_frame(frame_kind kind, std::uint32_t argument = 0) noexcept {
    return {header(kind, argument), {}, 0};
  }

  void on_messages(arrival& frame);
  void on_other(arrival& frame);
  void on_offer(arrival& frame);
  void on_resize(const arrival& frame);
  void admit(std::size_t cost);

  credit_window credits_;
  control_protocol control_;
  byte_budget send_budget_;
  byte_budget receive_budget_;
  offer_ledger offers_;
  std::size_t eager_limit_;
  std::size_t frame_size_;
  std::uint32_t own_max_size_;
  std::uint32_t peer_max_size_;

  std::uint64_t frames_sent_ = 0;
  std::uint64_t frames_received_ = 0;
  large_run own_large_;
  large_run peers_large_;

  request_count own_revocations_;
  request_count own_flushes_;
  request_count peer_revocations_;
  request_count peer_flushes_;

  std::uint32_t read_ = 0;
  std::uint32_t read_by_peer_ = 0;
  std::uint32_t incoming_left_ = 0;  // Of the peer's unfinished message.
  std::uint8_t own_flags_ = 0;
  std::uint8_t peer_flags_ = 0;
  bool peer_ran_out_ = false;
};

}  // namespace rdmasio::detail
