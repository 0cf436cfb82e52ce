#pragma once

#include <memory>
#include <span>
#include <vector>

#include "channel/channel_link.hpp"
#include "channel/frame_pool.hpp"
#include "channel/posted_bytes.hpp"
#include "verbs/node_pool.hpp"

namespace rdmasio::detail {

/// Builds and sends the frames that carry message bytes, one at a time, in the best memory that it
/// can get: a large buffer, a small one, or none at all for frames that go inline.
///
/// A frame takes a shared buffer only once it has a credit, so a peer that stops holds none. An
/// open frame must be flushed before any other frame is sent, since its size depends on its turn.
/// Only if that fails can frames pass that need not follow its messages.
class frame_writer {
 public:
  /// For `open`: more may follow than any frame holds.
  static constexpr std::size_t unknown_size = std::size_t{1} << 30U;

  frame_writer(channel_link& link, std::shared_ptr<frame_pool> small_frames);
  frame_writer(const frame_writer&) = delete;
  frame_writer& operator=(const frame_writer&) = delete;
  ~frame_writer() { close(); }

  [[nodiscard]] bool is_open() const noexcept { return end_ != 0; }
  [[nodiscard]] bool is_open_for(frame_kind kind) const noexcept {
    return is_open() && kind_ == kind;
  }

  /// Returns false if it has to wait. `argument` is an offer's id, or 0. The frame should have room
  /// to copy `expected` bytes.
  bool open(frame_kind kind, std::uint32_t argument, std::size_t expected);

  /// For lack of a credit: opens a small frame on the heap, so that small sends can still complete.
  bool open_without_credit();

  [[nodiscard]] bool is_empty() const noexcept { return end_ == sizeof(frame_header); }
  [[nodiscard]] bool is_large() const noexcept { return size_ > link_.protocol.frame_size(); }

  /// The bytes that can still be copied into the open frame.
  [[nodiscard]] std::size_t room() const noexcept { return memory_.size() - end_; }

  /// The same, or more, for bytes that go by `flush_with`.
  [[nodiscard]] std::size_t room_for_slice() const noexcept {
    return buffer_.size() != 0 && link_.queues.limits().max_slices > 1 ? size_ - end_ : 0;
  }

  /// Whether a record fits the open frame as far as its first `size` bytes.
  [[nodiscard]] bool fits_record(std::size_t size) const noexcept {
    return next_record() + record::prefix_size + size <= memory_.size();
  }

  void begin_record(std::size_t length) noexcept {
    const std::size_t start = next_record();
    // The padding would otherwise show the peer what another channel last had in this buffer.
    std::fill(memory_.data() + end_, memory_.data() + start, std::byte{0});
    record::begin_at(memory_.data() + start, length);
    end_ = start + record::prefix_size;
    ++argument_;
  }

  /// Returns where the next `size` bytes go.
  std::byte* append(std::size_t size) noexcept {
    BOOST_ASSERT(size <= room());
    return memory_.data() + std::exchange(end_, end_ + size);
  }

  /// Sends the open frame if it can. Returns true if no frame is open afterwards.
  bool flush() { return !is_open() || send(); }

  /// Sends it with `tail` at its end. Returns the mark until which the device uses that. It needs
  /// `channel_link::may_send`.
  std::uint64_t flush_with(const memory_slice& tail);

  /// Whether the device has yet to finish a frame.
  [[nodiscard]] bool is_busy() const noexcept { return !link_.has_reached(last_mark_); }

  /// Call when the QP is gone.
  void release_memory() noexcept;

 private:
  /// What a channel needs only while its peer has large buffers.
  struct large_frames {
    std::shared_ptr<frame_pool> pool;
    posted_bytes posted;
    std::uint64_t last_mark = 0;  // Of a frame from that pool.
  };

  struct heap_frame : queue_hook {
    std::vector<std::byte> bytes;
  };

  [[nodiscard]] std::size_t next_record() const noexcept {
    return sizeof(frame_header) + record::start_after(end_ - sizeof(frame_header));
  }

  [[nodiscard]] bool has_slot() const noexcept;
  [[nodiscard]] std::size_t bufferless_size() const noexcept;
  void use_heap(std::size_t size);
  bool send();
  bool leave_heap();
  void send_front();
  bool find_memory(std::size_t expected);
  bool may_post_large();
  void write_header();
  void count_sent(std::size_t size);
  void close() noexcept;

  channel_link& link_;
  std::shared_ptr<frame_pool> small_frames_;
  std::unique_ptr<large_frames> large_;
  node_pool<heap_frame>& heap_frames_;
  frame_pool::waiter waiter_;
  std::uint64_t last_mark_ = 0;

  std::span<std::byte> memory_;  // In `buffer_`, or else in `heap_`.
  memory_slice buffer_;
  heap_frame* heap_ = nullptr;  // From the engine's pool.
  std::size_t size_ = 0;        // Of the peer's buffer.
  std::size_t end_ = 0;
  std::uint32_t argument_ = 0;
  std::uint32_t continued_ = 0;  // What is left of a record that `send_front` has cut.
  frame_kind kind_ = frame_kind::messages;
};

}  // namespace rdmasio::detail
