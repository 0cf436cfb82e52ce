#pragma once

#include <cstdint>
#include <rdmasio/memory_slice.hpp>
#include <vector>

namespace rdmasio::detail {

/// The buffers that are posted to one SRQ. It does no I/O.
///
/// A device takes a buffer at the first packet of a message, and says nothing until the last. So
/// each buffer is posted with a random word at its start, and one in which that word has changed is
/// *begun*. One that is begun at two inspections in a row is *stuck*: its sender has gone silent,
/// or its QP has been destroyed.
class shared_slots {
 public:
  static constexpr std::uint32_t most = 1U << 20U;

  struct taken {
    memory_slice buffer;         ///< Empty if it had been given up.
    std::uint64_t sequence = 0;  ///< The device takes buffers in this order.
  };

  shared_slots();

  /// Slots are allocated ahead, so that posting and completing never have to.
  void reserve(std::size_t count);
  [[nodiscard]] std::size_t size() const noexcept { return slots_.size(); }

  /// Those that are not known to be stuck, and those that are.
  [[nodiscard]] std::uint32_t usable() const noexcept { return usable_; }
  [[nodiscard]] std::uint32_t stuck() const noexcept { return stuck_; }

  /// Returns an id of 31 bits. `buffer` starts a cache line.
  std::uint32_t put(memory_slice buffer) noexcept;
  taken take(std::uint32_t id) noexcept;

  /// Releases the buffers that were posted before `sequence`.
  void release_before(std::uint64_t sequence) noexcept;

  /// Returns whether a buffer is begun and not yet stuck. If a QP `has_left` since the last
  /// inspection, any begun buffer may be the one that it took along.
  bool inspect(bool has_left) noexcept;

  /// Counts the stuck buffers of that kind.
  [[nodiscard]] std::uint32_t suspects() const noexcept;

  /// Releases them, although a QP may still be filling one. They must never be used again.
  void give_up_suspects() noexcept;

 private:
  enum class stage : std::uint8_t { posted, begun, stuck };

  struct slot {
    [[nodiscard]] bool is_suspect() const noexcept { return may_be_lost && now == stage::stuck; }

    memory_slice buffer;  // Empty unless it is posted.
    std::uint64_t sequence = 0;
    std::uint32_t id = 0;  // The index, and above it a count of the buffers that were given up.
    stage now = stage::posted;
    bool may_be_lost = false;
  };

  memory_slice release(slot& used) noexcept;

  std::vector<slot> slots_;
  std::vector<std::uint32_t> free_;
  std::uint64_t watermark_ = 0;
  std::uint64_t next_sequence_ = 1;
  std::uint32_t usable_ = 0;
  std::uint32_t stuck_ = 0;
};

}  // namespace rdmasio::detail
