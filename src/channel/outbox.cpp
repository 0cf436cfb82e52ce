#include "channel/outbox.hpp"

#include <algorithm>
#include <boost/assert.hpp>
#include <utility>

namespace rdmasio::detail {
namespace {

/// The most zero-copy work requests in flight. It bounds the buffers that one channel takes from
/// the frame pool, and the work that a ping has to wait behind.
constexpr std::uint64_t max_zero_copy_requests = 16;
constexpr std::uint32_t largest_write = 256 * 1024;

}  // namespace

outbox::outbox(channel_link& link, std::shared_ptr<frame_pool> frames, deferred_task& owner)
    : link_(link),
      frame_pool_(std::move(frames)),
      pool_(link.engine().service<node_pool<entry>>()) {
  waiter_.task = &owner;
}

std::byte* outbox::find_place(std::size_t size, bool is_alone) {
  channel_protocol& protocol = link_.protocol;
  if (size > protocol.eager_limit() || !protocol.has_budget_for(size) || owes_withdrawal_) {
    return nullptr;
  }
  if (has_open_frame()) {
    const std::size_t start =
        sizeof(frame_header) + ((frame_end_ - sizeof(frame_header) + 7) / 8 * 8);
    if (const std::size_t end = start + record::prefix_size + size; end <= protocol.frame_size()) {
      // The padding would otherwise show the peer what another channel last had in this buffer.
      std::fill(frame_.data() + frame_end_, frame_.data() + start, std::byte{0});
      protocol.charge(size);
      ++frame_count_;
      frame_end_ = end;
      return record::begin_at(frame_.data() + start, size);
    }
    if (!flush()) {
      return nullptr;
    }
    link_.work.post();
    frame_pool_->prepare_for_streaming();
  }
  const std::size_t end = frame_overhead + size;
  if (is_alone && link_.work.goes_inline(end) && link_.may_send()) {
    protocol.charge(size);
    std::byte* const whole = link_.work.copied({}, end);
    const frame_header header = protocol.messages(1);
    std::memcpy(whole, &header, sizeof header);
    return record::begin_at(whole + sizeof header, size);
  }
  frame_ = frame_pool_->take(waiter_);
  if (frame_.size() == 0) {
    return nullptr;
  }
  protocol.charge(size);
  frame_count_ = 1;
  frame_end_ = end;
  return record::begin_at(frame_.data() + sizeof(frame_header), size);
}

bool outbox::can_post_zero_copy() const noexcept {
  return link_.is_up() && link_.last_mark - link_.queues.reached_mark() < max_zero_copy_requests;
}

/// Posts the chain after every half of `max_zero_copy_requests`, so that the device is busy while
/// the next half is copied.
std::uint64_t outbox::next_mark() {
  BOOST_ASSERT(can_post_zero_copy());
  if (link_.last_mark % (max_zero_copy_requests / 2) == 0) {
    link_.work.post();
  }
  return ++link_.last_mark;
}

void outbox::send_frame(const memory_slice& buffer, std::size_t size) {
  if (link_.work.goes_inline(size)) {
    std::memcpy(link_.work.copied({}, size), buffer.data(), size);
  } else {
    link_.work.zero_copy({}, buffer, {buffer.data(), size}, next_mark());
  }
}

/// Sends the open frame if it can. Returns true if no frame is open afterwards.
[[gnu::noinline]] bool outbox::flush() {
  if (has_open_frame() && link_.may_send() && can_post_zero_copy()) {
    const frame_header header = link_.protocol.messages(std::exchange(frame_count_, 0));
    std::memcpy(frame_.data(), &header, sizeof header);
    send_frame(std::exchange(frame_, {}), frame_end_);
  }
  return !has_open_frame();
}

bool outbox::settle_withdrawal() {
  if (owes_withdrawal_ && link_.may_send()) {
    link_.send(link_.protocol.withdraw());
    owes_withdrawal_ = false;
  }
  return !owes_withdrawal_;
}

[[gnu::noinline]] void outbox::serve_all() {
  while (!finishing_.empty() && link_.has_reached(finishing_.front().zero_copy_end)) {
    entry& done = finishing_.pop();
    finish(done, done.op->outcome);
  }
  if (link_.protocol.control().peer_has_closed()) [[unlikely]] {
    while (!waiting_.empty()) {
      retire_first(asio::error::broken_pipe);
    }
  }
  const bool may_read_buffers = !link_.engine().is_in_background();
  while (settle_withdrawal() && !waiting_.empty() && may_read_buffers &&
         advance(waiting_.front())) {
  }
  flush();
}

/// Returns whether it made progress.
bool outbox::advance(entry& first) {
  if (first.size > link_.protocol.eager_limit()) {
    return advance_large(first);
  }
  std::byte* const place = find_place(first.size, false);
  if (place != nullptr) {
    copy_out(first, place, first.size);
    retire_first({});
  }
  return place != nullptr;
}

bool outbox::advance_large(entry& first) {
  channel_protocol& protocol = link_.protocol;
  if (!first_is_offered_) {
    first_is_offered_ = flush() && link_.may_send() && protocol.has_budget_for(0);
    if (first_is_offered_) {
      link_.send(protocol.offer(static_cast<std::uint32_t>(first.size)));
    }
    return first_is_offered_;
  }
  if (protocol.offer_was_declined() || !protocol.is_offering()) {
    retire_first(protocol.is_offering() ? asio::error::broken_pipe : error_code());
    return true;
  }
  const std::optional<channel_protocol::request>& asked = protocol.asked();
  if (!asked) {
    return false;
  }
  if (!asked->window) {
    return push_fragment(first, asked->length);
  }
  if (asked->length != 0) {
    return push_write(first, asked->length);
  }
  if (!link_.may_send()) {
    return false;
  }
  link_.send(protocol.written());
  return true;
}

bool outbox::push_fragment(entry& from, std::uint32_t most) {
  if (!link_.may_send() || !can_post_zero_copy()) {
    return false;
  }
  const memory_slice buffer = frame_pool_->take(waiter_);
  if (buffer.size() == 0) {
    return false;
  }
  const auto size = static_cast<std::uint32_t>(
      std::min<std::size_t>(most, link_.protocol.frame_size() - sizeof(frame_header)));
  const frame_header header = link_.protocol.fragment(size);
  std::memcpy(buffer.data(), &header, sizeof header);
  copy_out(from, buffer.data() + sizeof header, size);
  send_frame(buffer, sizeof header + size);
  return true;
}

bool outbox::push_write(entry& from, std::uint32_t most) {
  if (!can_post_zero_copy()) {
    return false;
  }
  while (from.pieces[from.next_piece].bytes.size() == 0) {
    ++from.next_piece;
  }
  if (piece& next = from.pieces[from.next_piece]; next.region.size() != 0) {
    const auto size =
        static_cast<std::uint32_t>(std::min<std::size_t>({next.bytes.size(), most, largest_write}));
    from.zero_copy_end = next_mark();
    link_.work.zero_copy({link_.protocol.write(size)}, next.region, {next.bytes.data(), size},
                         from.zero_copy_end);
    next.bytes += size;
    return true;
  }
  const memory_slice buffer = frame_pool_->take(waiter_);
  if (buffer.size() == 0) {
    return false;
  }
  const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(most, buffer.size()));
  copy_out(from, buffer.data(), size);
  link_.work.zero_copy({link_.protocol.write(size)}, buffer, {buffer.data(), size}, next_mark());
  return true;
}

void outbox::copy_out(entry& from, std::byte* place, std::size_t size) noexcept {
  for (asio::mutable_buffer left(place, size); left.size() != 0;) {
    asio::const_buffer& next = from.pieces[from.next_piece].bytes;
    const std::size_t count = asio::buffer_copy(left, next);
    left += count;
    next += count;
    from.next_piece += next.size() == 0 ? 1U : 0U;
  }
}

/// Completes the first send, as soon as the device has finished with its memory.
void outbox::retire_first(const error_code& outcome) {
  BOOST_ASSERT(!waiting_.empty());
  entry& done = waiting_.pop();
  owes_withdrawal_ |= std::exchange(first_is_offered_, false) && link_.protocol.is_offering();
  has_lost_message_ |= outcome == asio::error::broken_pipe;
  if (link_.has_reached(done.zero_copy_end)) {
    finish(done, outcome);
  } else {
    done.op->outcome = outcome;
    finishing_.push(done);
  }
}

/// Stops a send that is in `waiting_`. If the device still reads its memory, it moves to
/// `finishing_`.
void outbox::withdraw(entry& unsent) {
  if (&unsent == &waiting_.front()) {
    // Its last piece may have been posted since the last `serve`.
    const bool has_left = first_is_offered_ && !link_.protocol.is_offering();
    retire_first(has_left ? error_code() : asio::error::operation_aborted);
  } else {
    waiting_.erase(unsent);
    finish(unsent, asio::error::operation_aborted);
  }
}

bool outbox::cancel(operation& op) {
  entry* const unsent = waiting_.find(op);
  entry* const found = unsent != nullptr ? unsent : finishing_.find(op);
  if (found == nullptr || !link_.has_reached(found->zero_copy_end)) {
    return found != nullptr;
  }
  if (unsent != nullptr) {
    withdraw(*unsent);
  } else {
    finishing_.erase(*found);
    finish(*found, op.outcome);
  }
  return true;
}

bool outbox::cancel_all() {
  while (!waiting_.empty()) {
    withdraw(waiting_.front());
  }
  finishing_.for_each([this](entry& each) {
    if (link_.has_reached(each.zero_copy_end)) {
      finishing_.erase(each);
      finish(each, each.op->outcome);
    } else {
      each.op->outcome = asio::error::operation_aborted;
    }
  });
  return !finishing_.empty();
}

void outbox::fail_all(const error_code& cause) {
  // A fully posted send has succeeded if the device completed it, or if the peer's close report
  // counts everything that we sent.
  const bool peer_has_all = link_.protocol.control().peer_has_all();
  while (!finishing_.empty()) {
    entry& done = finishing_.pop();
    const bool is_settled =
        done.op->outcome || peer_has_all || link_.has_reached(done.zero_copy_end);
    finish(done, is_settled ? done.op->outcome : cause);
  }
  while (!waiting_.empty()) {
    entry& unsent = waiting_.pop();
    finish(unsent, unsent.op->outcome ? unsent.op->outcome : cause);
  }
  frame_ = {};
  frame_count_ = 0;
  waiter_.unlink();
  frame_pool_.reset();
}

void outbox::finish(entry& done, const error_code& outcome) {
  done.op->results = {outcome ? 0 : done.size};
  link_.engine().complete(*done.op, outcome);
  recycle(done);
}

void outbox::recycle(entry& unused) noexcept {
  unused.pieces.clear();
  unused.next_piece = 0;
  unused.zero_copy_end = 0;
  pool_.give_back(unused);
}

}  // namespace rdmasio::detail
