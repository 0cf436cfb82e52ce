#pragma once

#include <atomic>
#include <boost/asio/buffer.hpp>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace rdmasio {

namespace detail {

struct internals;

/// The memory of one or more messages.
struct message_storage {
  virtual void release() noexcept = 0;

  std::atomic<std::uint32_t> references = 0;

 protected:
  message_storage() = default;
  ~message_storage() = default;
};

}  // namespace detail

/// One message from a `channel`. It owns its bytes, which start on an 8-byte boundary, until it is
/// destroyed. It may outlive the channel and its context, and move to any thread.
class message {
 public:
  /// No bytes.
  message() = default;
  message(message&& other) noexcept
      : storage_(std::exchange(other.storage_, nullptr)), data_(std::exchange(other.data_, {})) {}
  message& operator=(message&& other) noexcept {
    message taken(std::move(other));
    std::swap(storage_, taken.storage_);
    std::swap(data_, taken.data_);
    return *this;
  }
  message(const message&) = delete;
  message& operator=(const message&) = delete;
  ~message() {
    if (storage_ != nullptr && storage_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      storage_->release();
    }
  }

  [[nodiscard]] boost::asio::mutable_buffer data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return data_.size(); }

 private:
  friend detail::internals;

  /// Takes over one of the storage's references.
  message(detail::message_storage& storage, boost::asio::mutable_buffer data) noexcept
      : storage_(&storage), data_(data) {}

  detail::message_storage* storage_ = nullptr;
  boost::asio::mutable_buffer data_;
};

}  // namespace rdmasio
