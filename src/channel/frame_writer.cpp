#include "channel/frame_writer.hpp"

#include <algorithm>
#include <utility>

namespace rdmasio::detail {
namespace {

/// Slots of the send queue that messages leave to control frames.
constexpr std::uint64_t slots_for_control = 8;

/// Below this inline size, a frame without a buffer goes through the QP's bounce buffers instead.
constexpr std::size_t least_inline_frame = 32;

}  // namespace

frame_writer::frame_writer(channel_link& link, std::shared_ptr<frame_pool> small_frames)
    : link_(link),
      small_frames_(std::move(small_frames)),
      heap_frames_(link.engine().service<node_pool<heap_frame>>()) {
  waiter_.task = &link.owner;
}

[[gnu::noinline]] bool frame_writer::open(frame_kind kind, std::uint32_t argument,
                                          std::size_t expected) {
  BOOST_ASSERT(!is_open());
  if (!link_.protocol.may_send() || !has_slot()) {
    return false;
  }
  size_ = link_.protocol.next_frame_size();
  if (!is_large()) {
    large_.reset();
  } else if (!may_post_large()) {
    return false;
  }
  if (!find_memory(expected)) {
    return false;
  }
  kind_ = kind;
  argument_ = argument;
  end_ = sizeof(frame_header);
  return true;
}

[[gnu::noinline]] bool frame_writer::open_without_credit() {
  BOOST_ASSERT(!is_open());
  if (link_.protocol.may_send() || !has_slot() || !small_frames_->has_lasting_buffers()) {
    return false;
  }
  size_ = link_.protocol.frame_size();
  use_heap(size_);
  kind_ = frame_kind::messages;
  argument_ = continued_ = 0;
  end_ = sizeof(frame_header);
  return true;
}

bool frame_writer::has_slot() const noexcept {
  return link_.queues.unfinished_sends() + slots_for_control <
         link_.queues.limits().max_queue_depth;
}

std::size_t frame_writer::bufferless_size() const noexcept {
  const std::size_t inline_size =
      std::min<std::size_t>(link_.queues.limits().max_inline, max_unregistered_size);
  return inline_size >= least_inline_frame ? inline_size : max_unregistered_size;
}

void frame_writer::use_heap(std::size_t size) {
  if (heap_ == nullptr) {
    heap_ = &heap_frames_.take();
  }
  heap_->bytes.resize(std::max(size, heap_->bytes.size()));
  memory_ = std::span(heap_->bytes).first(size);
}

/// The peer's credits bound what is in flight, and so does our own `max_buffer_size`.
bool frame_writer::may_post_large() {
  if (!large_ || large_->pool->frame_size() != size_) {
    large_ = std::make_unique<large_frames>(
        large_frames{frame_pool::of(link_.engine(), link_.queues.domain(), size_,
                                    frame_pool::kind::large_frames),
                     posted_bytes(link_.queues.limits().max_queue_depth)});
  }
  large_->posted.reach(link_.queues.reached_mark());
  const std::size_t starting_window = 16 * link_.protocol.frame_size();
  return large_->posted.unfinished() <
         std::max<std::size_t>(link_.max_buffer_size, starting_window);
}

/// A channel with a frame in flight waits for that one's buffer. Any other takes what there is, so
/// that no channel depends on the buffers of one whose peer has died.
bool frame_writer::find_memory(std::size_t expected) {
  if (large_ && frame_overhead + expected > link_.protocol.frame_size() &&
      link_.max_buffer_size >= size_) {
    buffer_ = large_->pool->take(waiter_);
    if (buffer_.size() == 0 &&
        (large_->pool->is_growing() || !link_.has_reached(large_->last_mark))) {
      return false;
    }
  }
  if (buffer_.size() == 0) {
    waiter_.unlink();
    buffer_ = small_frames_->take(waiter_);
  }
  if (buffer_.size() != 0) {
    memory_ = {buffer_.data(), std::min(buffer_.size(), size_)};
    return true;
  }
  if (is_busy() || small_frames_->is_growing()) {
    return false;
  }
  use_heap(bufferless_size());
  return true;
}

void frame_writer::write_header() {
  const frame_header header = link_.protocol.data(kind_, argument_);
  std::memcpy(memory_.data(), &header, sizeof header);
}

[[gnu::noinline]] bool frame_writer::send() {
  if (is_empty()) {
    close();
    return true;
  }
  if (!link_.may_send()) {
    link_.note_waiting();
    return false;
  }
  if (buffer_.size() == 0 && end_ > bufferless_size() && !leave_heap()) {
    return false;
  }
  write_header();
  if (buffer_.size() == 0 || link_.work.goes_inline(end_)) {
    std::memcpy(link_.work.copied({}, end_), memory_.data(), end_);
  } else {
    link_.work.zero_copy({}, buffer_, {memory_.data(), end_}, ++link_.last_mark);
    count_sent(end_);
  }
  close();
  return true;
}

/// Moves a frame that waited for a credit into a buffer. If only other channels could give one
/// back, it sends parts until the rest needs none. Returns whether the frame can be sent now.
[[gnu::noinline]] bool frame_writer::leave_heap() {
  buffer_ = small_frames_->take(waiter_);
  if (buffer_.size() != 0) {
    std::memcpy(buffer_.data(), memory_.data(), end_);
    memory_ = {buffer_.data(), memory_.size()};
    return true;
  }
  if (is_busy() || small_frames_->is_growing()) {
    return false;
  }
  while (end_ > bufferless_size() && link_.may_send()) {
    send_front();
  }
  return link_.may_send();
}

/// Sends the start of the body as a frame of its own. The cut is where a record could start, so
/// that the records after it stay aligned.
void frame_writer::send_front() {
  std::byte* const body = memory_.data() + sizeof(frame_header);
  const std::size_t cut = (bufferless_size() - sizeof(frame_header)) / 8 * 8;
  std::uint32_t records = 0;
  std::size_t end = continued_;
  for (std::size_t start = record::start_after(end); start < cut; ++records) {
    end = start + record::prefix_size + record::length_at(body + start);
    start = record::start_after(end);
  }
  const std::size_t size = std::min(end, cut);
  std::byte* const frame = link_.work.copied({}, sizeof(frame_header) + size);
  const frame_header header = link_.protocol.data(kind_, records);
  std::memcpy(frame, &header, sizeof header);
  std::memcpy(frame + sizeof header, body, size);
  argument_ -= records;
  continued_ = static_cast<std::uint32_t>(end - size);
  end_ -= cut;
  std::memmove(body, body + cut, end_ - sizeof(frame_header));
}

std::uint64_t frame_writer::flush_with(const memory_slice& tail) {
  BOOST_ASSERT(link_.may_send() && tail.size() <= room_for_slice());
  write_header();
  link_.work.zero_copy(buffer_.slice(0, end_), tail, ++link_.last_mark);
  count_sent(end_ + tail.size());
  close();
  return last_mark_;
}

void frame_writer::count_sent(std::size_t size) {
  last_mark_ = link_.last_mark;
  if (large_) {
    large_->posted.reach(link_.queues.reached_mark());
    large_->posted.add(last_mark_, std::max(size, buffer_.size()));
    large_->last_mark =
        buffer_.size() == large_->pool->frame_size() ? last_mark_ : large_->last_mark;
  }
}

void frame_writer::close() noexcept {
  buffer_ = {};
  end_ = 0;
  if (heap_ != nullptr) {
    heap_frames_.give_back(*std::exchange(heap_, nullptr));
  }
}

void frame_writer::release_memory() noexcept {
  close();
  waiter_.unlink();
  large_.reset();
  small_frames_.reset();
}

}  // namespace rdmasio::detail
