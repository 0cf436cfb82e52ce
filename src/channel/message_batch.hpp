#pragma once

#include <boost/assert.hpp>
#include <cstring>
#include <memory>
#include <rdmasio/detail/operation.hpp>
#include <rdmasio/detail/recycler.hpp>
#include <rdmasio/memory_slice.hpp>
#include <rdmasio/message.hpp>
#include <span>

#include "channel/channel_wire.hpp"
#include "verbs/internals.hpp"

namespace rdmasio::detail {

/// The messages of one frame, or one large message. Each message, handed out or not, holds one
/// reference, and the last reference may be dropped on any thread.
class message_batch final : public message_storage, public queue_hook {
 public:
  enum class state : std::uint8_t { eager, offered, transferred, withdrawn };

  /// A batch whose records stay in `frame`. It holds `token` until it is destroyed.
  static message_batch& borrowing(std::span<std::byte> body, std::uint32_t count,
                                  memory_slice frame, std::shared_ptr<void> token) {
    message_batch& made = *new message_batch(state::eager, count);
    made.next_ = body.data();
    made.frame_ = std::move(frame);
    made.token_ = std::move(token);
    return made;
  }

  static message_batch& copying(std::span<const std::byte> body, std::uint32_t count) {
    std::unique_ptr<message_batch> made(new message_batch(state::eager, count));
    made->allocate(body.size());
    std::memcpy(made->next_, body.data(), body.size());
    return *made.release();
  }

  /// A batch for an offered message, which has no memory until `make_room`.
  static message_batch& offering(std::uint32_t size) {
    message_batch& made = *new message_batch(state::offered, 1);
    made.offered_size_ = size;
    return made;
  }

  message_batch(const message_batch&) = delete;
  message_batch& operator=(const message_batch&) = delete;
  virtual ~message_batch() {
    if (own_ != nullptr) {
      thread_blocks.give_back(own_, own_size_);
    }
  }

  static void* operator new(std::size_t size) { return thread_blocks.take(size); }
  static void operator delete(void* block) noexcept {
    thread_blocks.give_back(block, sizeof(message_batch));
  }

  /// Allocates memory for an offered message, and returns it.
  std::byte* make_room() {
    BOOST_ASSERT(what == state::offered && own_ == nullptr);
    allocate(record::prefix_size + offered_size_);
    return record::begin_at(next_, offered_size_);
  }

  [[nodiscard]] bool is_last() const noexcept { return left_ == 1; }
  [[nodiscard]] std::size_t next_size() const noexcept {
    return what == state::eager ? record::length_at(next_) : offered_size_;
  }

  /// After taking the last message, the caller must not touch the batch.
  message take() noexcept {
    BOOST_ASSERT(left_ != 0);
    const std::size_t size = next_size();
    std::byte* const bytes = next_ + record::prefix_size;
    if (--left_ != 0) {
      next_ += record::stride(size);
    }
    return internals::make<message>(static_cast<message_storage&>(*this),
                                    boost::asio::mutable_buffer(bytes, size));
  }

  /// Drops the messages that were not taken.
  void discard() noexcept {
    if (const std::uint32_t dropped = left_; references.fetch_sub(dropped) == dropped) {
      release();
    }
  }

  state what;

 private:
  message_batch(state first, std::uint32_t count) noexcept : what(first), left_(count) {
    references.store(count, std::memory_order_relaxed);
  }

  /// A record starts 4 bytes before an 8-byte boundary, so that the message's bytes are aligned.
  void allocate(std::size_t size) {
    own_size_ = record::prefix_size + size;
    own_ = static_cast<std::byte*>(thread_blocks.take(own_size_));
    next_ = own_ + record::prefix_size;
  }

  void release() noexcept override { delete this; }

  std::uint32_t left_;
  std::uint32_t offered_size_ = 0;
  std::byte* next_ = nullptr;
  memory_slice frame_;
  std::shared_ptr<void> token_;
  std::byte* own_ = nullptr;
  std::size_t own_size_ = 0;
};

}  // namespace rdmasio::detail
