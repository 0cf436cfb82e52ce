#include "channel/channel_protocol.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <limits>
#include <utility>

namespace rdmasio::detail {
namespace {

constexpr std::uint32_t left_unread_bit = 1U << 16U;

constexpr bool has_body(frame_kind kind) {
  return kind == frame_kind::messages || kind == frame_kind::pull || kind == frame_kind::fragment;
}

}  // namespace

channel_protocol::channel_protocol(const channel_hello& own, const channel_hello& peer)
    : credits_(own.frames, peer.frames),
      eager_limit_(std::min(own.eager_limit, peer.eager_limit)),
      frame_size_(frame_size_for(eager_limit_)),
      own_max_size_(own.max_message_size),
      peer_max_size_(peer.max_message_size),
      peer_budget_(peer.budget),
      budget_limit_(peer.budget),
      own_budget_(own.budget),
      advertised_budget_(own.budget) {}

channel_protocol::arrival channel_protocol::on_frame(std::span<std::byte> frame, bool has_unsent) {
  credits_.count_arrival();
  frame_header head{};
  if (frame.size() < sizeof head || frame.size() > frame_size_) {
    fail_protocol("the peer sent a frame that is too short or too long");
  }
  std::memcpy(&head, frame.data(), sizeof head);
  const arrival next{head.kind, head.argument, frame.subspan(sizeof head)};
  if (head.kind > frame_kind::close || next.body.empty() == has_body(head.kind)) {
    fail_protocol("the peer sent a frame of an unknown kind, or of the wrong length for its kind");
  }
  take_limits(head);
  switch (head.kind) {
    case frame_kind::credit:
    case frame_kind::pong:
      break;
    case frame_kind::ping:
      control_.on_ping();
      break;
    case frame_kind::close:
      control_.on_close(close_report{static_cast<std::uint16_t>(next.argument),
                                     (next.argument & left_unread_bit) != 0},
                        has_unsent);
      break;
    default:
      on_data(next);
  }
  return next;
}

void channel_protocol::take_limits(const frame_header& head) {
  credits_.raise_limit(head.frame_limit);
  const std::uint32_t available = head.budget_limit - charged_;
  if (available < budget_limit_ - charged_ || available > peer_budget_) {
    fail_protocol("the peer's budget went backwards, or beyond what it had announced");
  }
  budget_limit_ = head.budget_limit;
}

void channel_protocol::on_data(const arrival& frame) {
  if (control_.peer_has_closed()) {
    fail_protocol("the peer went on after it had closed");
  }
  if (frame.kind == frame_kind::messages) {
    on_messages(frame);
  } else if (frame.kind == frame_kind::offer) {
    on_offer(frame.argument);
  } else if (frame.kind == frame_kind::pull) {
    on_pull(frame);
  } else if (frame.kind == frame_kind::fragment) {
    on_piece(frame.body.size(), false);
  } else if (frame.kind == frame_kind::written) {
    on_piece(frame.argument, true);
  } else if (std::exchange(incoming_left_, 0) != 0) {
    pulled_.reset();
  } else {
    fail_protocol("the peer withdrew a message that it had not offered");
  }
}

void channel_protocol::admit(std::size_t cost) {
  if (incoming_left_ != 0) {
    fail_protocol("the peer began a message before it had finished the last");
  }
  if (cost > advertised_budget_ - admitted_) {
    fail_protocol("the peer sent beyond its budget");
  }
  admitted_ += static_cast<std::uint32_t>(cost);
}

void channel_protocol::on_messages(const arrival& frame) {
  const std::size_t largest = std::min<std::size_t>(eager_limit_, own_max_size_);
  const std::size_t size = frame.body.size();
  std::size_t start = 0;
  std::size_t end = 0;
  std::size_t bytes = 0;
  for (std::uint32_t left = frame.argument; left != 0; --left) {
    if (start + record::prefix_size > size) {
      fail_protocol("a frame holds fewer messages than it says");
    }
    const std::size_t length = record::length_at(frame.body.data() + start);
    if (length > largest) {
      fail_protocol("the peer sent a message above the agreed limit");
    }
    end = start + record::prefix_size + length;
    start += record::stride(length);
    bytes += length;
  }
  if (end != size) {
    fail_protocol("a frame's messages do not add up to its length");
  }
  admit(bytes + (std::size_t{frame.argument} * message_overhead));
  control_.count_arrived();
}

void channel_protocol::on_offer(std::uint32_t size) {
  if (size == 0 || size > own_max_size_) {
    fail_protocol("the peer offered an empty message, or one above max_message_size");
  }
  admit(message_overhead);
  ++offers_received_;
  incoming_left_ = size;
}

void channel_protocol::on_piece(std::size_t size, bool through_window) {
  if (!pulled_ || pulled_->through_window != through_window ||
      (through_window ? size != pulled_->left : size > pulled_->left)) {
    fail_protocol("the peer sent a piece of a message that was not asked for");
  }
  incoming_left_ -= static_cast<std::uint32_t>(size);
  pulled_->left -= static_cast<std::uint32_t>(size);
  if (pulled_->left == 0) {
    pulled_.reset();
  }
  if (incoming_left_ == 0) {
    control_.count_arrived();
  }
}

void channel_protocol::on_pull(const arrival& frame) {
  pull_body body{};
  if (frame.body.size() != sizeof body ||
      offers_sent_ - frame.argument > std::numeric_limits<std::int32_t>::max()) {
    fail_protocol("the peer sent a malformed pull, or pulled a message that was never offered");
  }
  if (frame.argument != offers_sent_ || offer_left_ == 0) {
    return;  // The pull was sent before the peer saw our withdrawal.
  }
  std::memcpy(&body, frame.body.data(), sizeof body);
  if (asked_ || declined_ || body.length > offer_left_ ||
      body.address > std::numeric_limits<std::uint64_t>::max() - body.length) {
    fail_protocol("the peer pulled out of turn, or more than there is");
  }
  if (body.length == 0) {
    declined_ = true;
    return;
  }
  asked_length_ = body.length;
  asked_ = {.length = body.length};
  if (body.has_window != 0) {
    asked_->window = {body.address, body.length, body.key};
  }
}

control_frame channel_protocol::offer(std::uint32_t size) noexcept {
  BOOST_ASSERT(size != 0 && !is_offering());
  charge(0);
  ++offers_sent_;
  offer_left_ = size;
  return make_control_frame(frame_kind::offer, size);
}

void channel_protocol::finish_request() noexcept {
  asked_.reset();
  offer_left_ -= asked_length_;
  if (offer_left_ == 0) {
    control_.count_sent();
  }
}

frame_header channel_protocol::fragment(std::uint32_t size) noexcept {
  BOOST_ASSERT(asked_ && !asked_->window && size <= asked_->length);
  if (asked_) {
    asked_->length -= size;
    if (asked_->length == 0) {
      finish_request();
    }
  }
  return header(frame_kind::fragment, 0);
}

remote_buffer channel_protocol::write(std::uint32_t size) noexcept {
  BOOST_ASSERT(asked_ && asked_->window && size <= asked_->length);
  if (!asked_ || !asked_->window) {
    return {};
  }
  asked_->length -= size;
  remote_buffer& window = *asked_->window;
  return {std::exchange(window.address, window.address + size), size, window.key};
}

control_frame channel_protocol::written() noexcept {
  BOOST_ASSERT(asked_ && asked_->window && asked_->length == 0);
  finish_request();
  return make_control_frame(frame_kind::written, asked_length_);
}

control_frame channel_protocol::withdraw() noexcept {
  offer_left_ = 0;
  asked_.reset();
  declined_ = false;
  return make_control_frame(frame_kind::withdraw);
}

control_frame channel_protocol::pull(std::uint32_t length,
                                     const std::optional<remote_buffer>& window) noexcept {
  pulled_ = {length, window.has_value()};
  control_frame frame = make_control_frame(frame_kind::pull, offers_received_);
  frame.pull.length = length;
  if (window) {
    frame.pull.has_window = 1;
    frame.pull.address = window->address;
    frame.pull.key = window->key;
  }
  return frame;
}

std::optional<control_frame> channel_protocol::next_control_message(bool is_drained) noexcept {
  switch (credits_.has_spare() ? control_.next(is_drained)
                               : control_protocol::control_message::none) {
    case control_protocol::control_message::ping:
      return make_control_frame(frame_kind::ping);
    case control_protocol::control_message::pong:
      return make_control_frame(frame_kind::pong);
    case control_protocol::control_message::close: {
      const close_report& own = control_.own_report();
      return make_control_frame(frame_kind::close,
                                (own.left_unread ? left_unread_bit : 0) | own.arrived);
    }
    case control_protocol::control_message::none:
      break;
  }
  return std::nullopt;
}

std::optional<control_frame> channel_protocol::next_credit_update() noexcept {
  const bool is_due = credits_.is_update_due() ? credits_.available() != 0
                                               : is_budget_due() && credits_.has_spare();
  return is_due && !control_.is_over() ? std::optional(make_control_frame(frame_kind::credit))
                                       : std::nullopt;
}

}  // namespace rdmasio::detail
