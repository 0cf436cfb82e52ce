#pragma once

#include <deque>
#include <memory>
#include <rdmasio/received.hpp>
#include <utility>
#include <vector>

#include "verbs/free_list.hpp"

namespace rdmasio::detail {

/// Messages that an application has not received, moved to the heap so that an SRQ gets their
/// buffers back. Each is copied to registered memory again as it is received.
class parked_messages {
 public:
  static constexpr std::size_t most_bytes = std::size_t{32} << 20U;

  parked_messages(io_engine& engine, std::shared_ptr<domain_state> domain, const received& first);
  parked_messages(const parked_messages&) = delete;
  parked_messages& operator=(const parked_messages&) = delete;
  ~parked_messages() { buffers_->close(); }

  void add(const received& message);

  /// The oldest message, and the buffer that it is now in. If there is no memory for that, this
  /// throws and the message stays.
  std::pair<received, memory_slice> take();

  [[nodiscard]] std::size_t size() const noexcept { return messages_.size(); }
  [[nodiscard]] bool is_full() const noexcept { return bytes_ > most_bytes; }

 private:
  struct parked {
    received description;  // Without a slice.
    std::vector<std::byte> bytes;
  };

  std::shared_ptr<domain_state> domain_;
  std::size_t buffer_size_;
  std::shared_ptr<free_list> buffers_;
  std::deque<parked> messages_;
  std::size_t bytes_ = 0;
};

}  // namespace rdmasio::detail
