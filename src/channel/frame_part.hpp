#pragma once

#include <bit>
#include <boost/assert.hpp>
#include <cstring>
#include <memory>
#include <rdmasio/detail/operation.hpp>
#include <rdmasio/detail/recycler.hpp>
#include <rdmasio/memory_slice.hpp>
#include <rdmasio/message.hpp>
#include <span>
#include <utility>

#include "channel/channel_wire.hpp"
#include "channel/frame_area.hpp"
#include "core/tagged_list.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

/// What an inbox queues: a `frame_part` of whole records, or a `large_message`.
struct inbox_entry : queue_hook {
  bool is_large = false;
};

/// Bytes of a frame that wait for the application: whole records, or a part of one message. They
/// are in the receive buffer or on the heap.
///
/// Each record, handed out or not, holds one reference, and the last may be dropped on any thread.
/// While the part is in a list, it has leased large buffers, and must be lent or copied before a
/// message is taken from it.
class frame_part final : public message_storage,
                         public inbox_entry,
                         public tagged_hook<frame_part> {
 public:
  struct discarder {
    void operator()(frame_part* part) const noexcept { part->discard(); }
  };
  using pointer = std::unique_ptr<frame_part, discarder>;

  /// `count` is the number of records, or 1. The part holds `token` for as long as `frame`.
  static pointer in_buffer(std::span<std::byte> bytes, std::uint32_t count, memory_slice frame,
                           std::shared_ptr<void> token) {
    pointer made(new frame_part(bytes, count));
    made->token_ = std::move(token);
    made->frame_ = std::move(frame);
    return made;
  }

  static pointer in_area(std::span<std::byte> bytes, std::uint32_t count, frame_area& area,
                         std::size_t buffer) {
    pointer made(new frame_part(bytes, count));
    std::construct_at(&made->lease_, area, buffer);  // It was empty.
    return made;
  }

  static pointer copy_of(std::span<std::byte> bytes, std::uint32_t count) {
    pointer made(new frame_part(bytes, count));
    made->move_to_heap();
    return made;
  }

  /// Memory in which to put a message together.
  static pointer with_room(std::size_t size) {
    pointer made(new frame_part({}, 1));
    made->bytes_ = {made->allocate(size), size};
    return made;
  }

  frame_part(const frame_part&) = delete;
  frame_part& operator=(const frame_part&) = delete;
  virtual ~frame_part() {
    if (own_ != nullptr) {
      thread_blocks.give_back(own_, own_size_);
    }
  }

  static void* operator new(std::size_t size) { return thread_blocks.take(size); }
  static void operator delete(void* block) noexcept {
    thread_blocks.give_back(block, sizeof(frame_part));
  }

  /// Those that have not been taken.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

  /// Whether the bytes could be a message where they are, now or after a `join`.
  [[nodiscard]] bool can_stay() const noexcept {
    return is_linked() && std::bit_cast<std::uintptr_t>(bytes_.data()) % alignment == 0;
  }

  /// Takes over the bytes of `later`, if they follow these in the same area.
  bool join(frame_part& later) noexcept {
    if (bytes_.data() + bytes_.size() != later.bytes_.data() || !lease_.join(later.lease_)) {
      return false;
    }
    bytes_ = {bytes_.data(), bytes_.size() + later.bytes_.size()};
    return true;
  }

  /// Lets go of the receive buffer. No message may have been taken and kept.
  void move_to_heap() {
    const std::size_t lead = std::bit_cast<std::uintptr_t>(bytes_.data()) % alignment;
    std::byte* const copy = allocate(lead + bytes_.size()) + lead;
    std::memcpy(copy, bytes_.data(), bytes_.size());
    bytes_ = {copy, bytes_.size()};
    if (!lease_.is_empty()) {
      lease_.reset();
      unlink();
    }
  }

  /// Allows `take`. It throws only for lack of memory, and then changes nothing.
  void prepare_to_hand_over() {
    if (is_linked()) {
      lease_.try_to_lend() ? unlink() : move_to_heap();
    }
  }

  // ---- Records ----

  [[nodiscard]] bool is_last() const noexcept { return left_ == 1; }
  [[nodiscard]] std::size_t next_size() const noexcept { return record::length_at(bytes_.data()); }

  /// After taking the last record, the caller must not touch the part.
  message take() noexcept {
    BOOST_ASSERT(left_ != 0);
    const boost::asio::mutable_buffer taken(bytes_.data() + record::prefix_size, next_size());
    if (--left_ != 0) {
      bytes_ = bytes_.subspan(record::stride(taken.size()));
    }
    return internals::make<message>(static_cast<message_storage&>(*this), taken);
  }

  /// Makes all the bytes one message.
  static message as_message(pointer part) noexcept {
    const boost::asio::mutable_buffer all(part->bytes_.data(), part->bytes_.size());
    return internals::make<message>(static_cast<message_storage&>(*part.release()), all);
  }

 private:
  static constexpr std::size_t alignment = 8;

  frame_part(std::span<std::byte> bytes, std::uint32_t count) noexcept
      : left_(count), bytes_(bytes) {
    references.store(count, std::memory_order_relaxed);
  }

  std::byte* allocate(std::size_t size) {
    BOOST_ASSERT(own_ == nullptr && size != 0);
    own_ = static_cast<std::byte*>(thread_blocks.take(size));
    own_size_ = size;
    return own_;
  }

  /// Drops the references of what was not taken.
  void discard() noexcept {
    if (const std::uint32_t dropped = left_; references.fetch_sub(dropped) == dropped) {
      release();
    }
  }

  void release() noexcept override { delete this; }

  std::uint32_t left_;
  std::span<std::byte> bytes_;
  std::shared_ptr<void> token_;
  memory_slice frame_;
  frame_area::lease lease_;
  std::byte* own_ = nullptr;
  std::size_t own_size_ = 0;
};

}  // namespace rdmasio::detail
