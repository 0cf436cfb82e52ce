// The bytes that travel, and their checks. A failed check throws std::runtime_error.
#pragma once

#include "harness/workload.hpp"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace rdmasio::bench {

[[noreturn]] void throw_bad_message(std::uint64_t number, std::size_t size);

// Messages are handled on the clock, so only their two ends are marked. That still finds loss,
// reordering and truncation.
inline void stamp_message(std::span<std::byte> message, std::uint64_t number) {
  const std::uint64_t inverse = ~number;
  std::memcpy(message.data(), &number, sizeof number);
  std::memcpy(message.last<sizeof inverse>().data(), &inverse, sizeof inverse);
}

inline void check_message(std::span<const std::byte> message, std::uint64_t number,
                          std::size_t size = message_size) {
  std::uint64_t head = 0;
  std::uint64_t tail = 0;
  if (message.size() == size) {
    std::memcpy(&head, message.data(), sizeof head);
    std::memcpy(&tail, message.last<sizeof tail>().data(), sizeof tail);
  }
  if (head != number || tail != ~number) {
    throw_bad_message(number, message.size());
  }
}

// Both cover every byte of `workload::memory_size()`, and belong outside the measured phase.
void fill_bulk(std::span<std::byte> memory);
void check_bulk(std::span<const std::byte> memory);

}  // namespace rdmasio::bench
