#pragma once

#include <cstring>
#include <rdmasio/detail/recycler.hpp>
#include <rdmasio/message.hpp>
#include <span>

#include "verbs/internals.hpp"

namespace rdmasio::detail {

/// Up to this size, copying costs less than holding a receive buffer and posting another.
inline constexpr std::size_t most_copied_size = 256;

/// The storage of one copied message, whose bytes follow it in the same block.
class small_message final : message_storage {
 public:
  static message copy_of(std::span<const std::byte> bytes) {
    auto* const made =
        new (thread_blocks.take(block_size(bytes.size()))) small_message(bytes.size());
    void* const place = made + 1;
    std::memcpy(place, bytes.data(), bytes.size());
    return internals::make<message>(static_cast<message_storage&>(*made),
                                    boost::asio::mutable_buffer(place, bytes.size()));
  }

  small_message(const small_message&) = delete;
  small_message& operator=(const small_message&) = delete;
  virtual ~small_message() = default;

 private:
  explicit small_message(std::size_t size) noexcept : size_(static_cast<std::uint32_t>(size)) {
    references.store(1, std::memory_order_relaxed);
  }

  static std::size_t block_size(std::size_t size) noexcept { return sizeof(small_message) + size; }

  void release() noexcept override {
    const std::size_t size = block_size(size_);
    this->~small_message();
    thread_blocks.give_back(this, size);
  }

  std::uint32_t size_;
};

}  // namespace rdmasio::detail
