#include "channel/channel_protocol.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <limits>
#include <utility>

namespace rdmasio::detail {
namespace {

constexpr std::uint32_t left_unread_bit = 1U << 16U;
constexpr unsigned power_shift = 16;

constexpr bool has_body(frame_kind kind) {
  return kind >= frame_kind::messages && kind <= frame_kind::revoke;
}

void take_answer(channel_protocol::request_count& requests, std::uint32_t count) {
  if (requests.is_answered(count)) {
    fail_protocol("the peer answered a flush or a revocation that was not open");
  }
  requests.answered = count;
}

}  // namespace

channel_protocol::channel_protocol(const channel_hello& own, const channel_hello& peer)
    : credits_(own.frames, peer.frames),
      send_budget_(peer.budget),
      receive_budget_(own.budget),
      eager_limit_(std::min(own.eager_limit, peer.eager_limit)),
      frame_size_(frame_size_for(eager_limit_)),
      own_max_size_(own.max_message_size),
      peer_max_size_(peer.max_message_size) {}

channel_protocol::arrival channel_protocol::on_frame(std::span<const std::byte> header,
                                                     std::span<std::byte> body) {
  credits_.count_arrival();
  frame_header head{};
  if (header.size() != sizeof head ||
      sizeof head + body.size() > own_large_.size_of(frames_received_++, frame_size_)) {
    fail_protocol("the peer sent a frame that is too short or too long");
  }
  std::memcpy(&head, header.data(), sizeof head);
  if (head.kind > frame_kind::close || body.empty() == has_body(head.kind)) {
    fail_protocol("the peer sent a frame of an unknown kind, or of the wrong length for its kind");
  }
  if (control_.peer_has_closed() && head.kind != frame_kind::credit &&
      head.kind != frame_kind::close) {
    fail_protocol("the peer went on after it had closed");
  }
  const unsigned budget_power = head.flags & frame_header::budget_power_mask;
  if (budget_power > largest_budget_power) {
    fail_protocol("the peer's budget is out of range");
  }
  credits_.raise_limit(head.frame_limit);
  send_budget_.on_advertisement(head.released, 1U << budget_power);
  peer_flags_ = head.flags;
  peer_ran_out_ |= (head.flags & frame_header::ran_out_flag) != 0;

  arrival next{head.kind, head.argument, body};
  head.kind == frame_kind::messages ? on_messages(next) : on_other(next);
  return next;
}

void channel_protocol::admit(std::size_t cost) {
  if (cost > receive_budget_.left()) {
    fail_protocol("the peer sent beyond its budget");
  }
  receive_budget_.charge(cost);
}

void channel_protocol::on_messages(arrival& frame) {
  const std::span<std::byte> body = frame.body;
  const std::size_t continued = std::min<std::size_t>(incoming_left_, body.size());
  const std::size_t first = record::start_after(continued);
  std::size_t start = first;
  std::size_t last_start = first;
  std::size_t end = continued;
  std::size_t cost = continued;
  for (std::uint32_t left = frame.argument; left != 0; --left) {
    if (start + record::prefix_size > body.size()) {
      fail_protocol("a frame holds fewer messages than it says");
    }
    const std::size_t length = record::length_at(body.data() + start);
    if (length > own_max_size_) {
      fail_protocol("the peer sent a message above max_message_size");
    }
    end = start + record::prefix_size + length;
    last_start = std::exchange(start, start + record::stride(length));
    cost += length + message_overhead;
  }
  if (end < body.size()) {
    fail_protocol("a frame's messages do not add up to its length");
  }
  const std::size_t missing = end - body.size();
  admit(cost - missing);
  frame.payload = cost - missing - (std::size_t{frame.argument} * message_overhead);
  control_.count_arrived();
  if (continued + missing == 0) [[likely]] {
    return;
  }
  incoming_left_ = static_cast<std::uint32_t>(incoming_left_ - continued + missing);
  frame.continued = body.first(continued);
  frame.unfinished = body.subspan(missing != 0 ? last_start : body.size());
  frame.argument -= missing != 0 ? 1U : 0U;
  frame.body = frame.argument == 0
                   ? std::span<std::byte>()
                   : body.first(body.size() - frame.unfinished.size()).subspan(first);
}

[[gnu::noinline]] void channel_protocol::on_other(arrival& frame) {
  switch (frame.kind) {
    case frame_kind::fragment:
      offers_.on_fragment(frame.argument, frame.body.size());
      frame.payload = frame.body.size();
      control_.count_arrived();
      break;
    case frame_kind::offer:
      on_offer(frame);
      break;
    case frame_kind::revoke:
      if (ranges_in(frame.body).size() != 1) {
        fail_protocol("the peer revoked several ranges in one frame");
      }
      ++peer_revocations_.made;
      break;
    case frame_kind::abandon:
      if (std::exchange(incoming_left_, 0) == 0) {
        fail_protocol("the peer abandoned a message that it had not begun");
      }
      break;
    case frame_kind::withdraw:
      offers_.on_withdrawal(frame.argument);
      break;
    case frame_kind::taken:
    case frame_kind::declined:
    case frame_kind::pull:
      offers_.on_answer(frame.kind, frame.argument);
      break;
    case frame_kind::grow:
    case frame_kind::shrink:
      on_resize(frame);
      break;
    case frame_kind::revoked:
      take_answer(own_revocations_, frame.argument);
      break;
    case frame_kind::flush:
      ++peer_flushes_.made;
      break;
    case frame_kind::flushed:
      take_answer(own_flushes_, frame.argument);
      break;
    case frame_kind::ping:
      control_.on_ping();
      break;
    case frame_kind::pong:
      read_by_peer_ = frame.argument;
      break;
    default:
      break;
  }
}

void channel_protocol::on_close(const arrival& frame, bool has_unsent) {
  control_.on_close(close_report{static_cast<std::uint16_t>(frame.argument),
                                 (frame.argument & left_unread_bit) != 0},
                    has_unsent);
}

offer_ranges channel_protocol::ranges_in(std::span<const std::byte> body) {
  constexpr std::size_t each = remote_buffer::encoded_size;
  offer_ranges ranges;
  for (; !body.empty(); body = body.subspan(each)) {
    error_code malformed;
    const remote_buffer range = remote_buffer::decode({body.data(), body.size()}, malformed);
    if (malformed || range.size == 0 || ranges.size() == ranges.capacity()) {
      fail_protocol("the peer sent a malformed or empty range, or too many");
    }
    ranges.push_back(range);
  }
  return ranges;
}

void channel_protocol::on_offer(arrival& frame) {
  std::uint64_t size = 0;
  for (const remote_buffer& range : ranges_in(frame.body)) {
    if (range.size > own_max_size_ - size) {
      fail_protocol("the peer offered a message above max_message_size");
    }
    size += range.size;
  }
  if (incoming_left_ != 0) {
    fail_protocol("the peer began a message before it had finished the last");
  }
  admit(message_overhead);
  frame.argument = offers_.on_offer(static_cast<std::uint32_t>(size));
}

void channel_protocol::on_resize(const arrival& frame) {
  const auto ahead = static_cast<std::uint16_t>(frame.argument - frames_sent_);
  const auto power = static_cast<std::uint8_t>(frame.argument >> power_shift);
  if (ahead > INT16_MAX || peers_large_.is_ending(frames_sent_)) {
    fail_protocol("the peer changed the size of buffers that were used, or being given back");
  }
  if (frame.kind == frame_kind::shrink) {
    peers_large_.end_at(frames_sent_ + ahead);
  } else if (power < least_large_power || power > most_large_power ||
             large_frame_size(power) < frame_size_ || peers_large_.end == large_run::endless) {
    fail_protocol("the peer's large frames are out of range, or have begun already");
  } else {
    peers_large_ = {frames_sent_ + ahead, large_run::endless, large_frame_size(power)};
  }
}

control_frame channel_protocol::offer(const offer_ranges& ranges) noexcept {
  send_budget_.charge(message_overhead);
  control_frame frame = make_control_frame(frame_kind::offer);
  for (const remote_buffer& range : ranges) {
    frame.append(range);
  }
  return frame;
}

control_frame channel_protocol::grow(std::uint16_t posted, std::uint8_t power) noexcept {
  BOOST_ASSERT(!is_shrinking() && posted >= credits_.outstanding());
  own_large_ = {frames_received_ + posted, large_run::endless, large_frame_size(power)};
  return make_control_frame(frame_kind::grow, (std::uint32_t{power} << power_shift) |
                                                  static_cast<std::uint16_t>(own_large_.start));
}

control_frame channel_protocol::shrink(std::uint16_t posted) noexcept {
  BOOST_ASSERT(!is_shrinking() && posted >= credits_.outstanding());
  own_large_.end_at(frames_received_ + posted);
  return make_control_frame(frame_kind::shrink, static_cast<std::uint16_t>(own_large_.end));
}

control_frame channel_protocol::revoke(const remote_buffer& range) noexcept {
  ++own_revocations_.made;
  control_frame frame = make_control_frame(frame_kind::revoke);
  frame.append(range);
  return frame;
}

control_frame channel_protocol::flush() noexcept {
  ++own_flushes_.made;
  return make_control_frame(frame_kind::flush);
}

control_frame channel_protocol::revoked(std::uint32_t count) noexcept {
  BOOST_ASSERT(!peer_revocations_.is_answered(count));
  peer_revocations_.answered = count;
  return make_control_frame(frame_kind::revoked, count);
}

std::optional<control_frame> channel_protocol::next_control_message(bool is_drained) noexcept {
  if (may_send()) {
    if (const std::optional<offer_ledger::step> due = offers_.take_due_step()) {
      return make_control_frame(due->kind, due->id);
    }
    if (std::exchange(peer_flushes_.answered, peer_flushes_.made) != peer_flushes_.made) {
      return make_control_frame(frame_kind::flushed, peer_flushes_.made);
    }
  }
  switch (credits_.has_spare() ? control_.next(is_drained)
                               : control_protocol::control_message::none) {
    case control_protocol::control_message::ping:
      return ping();
    case control_protocol::control_message::pong:
      return make_control_frame(frame_kind::pong, read_);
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

}  // namespace rdmasio::detail
