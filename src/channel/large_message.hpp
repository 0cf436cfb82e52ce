#pragma once

#include <cstdint>
#include <rdmasio/detail/recycler.hpp>
#include <span>

#include "channel/frame_part.hpp"
#include "core/fifo.hpp"

namespace rdmasio::detail {

/// A message that arrives in several frames, or that was offered. It keeps its parts until there is
/// somewhere to put them: a receive's destination, or memory of its own.
class large_message : public inbox_entry {
 public:
  large_message(std::size_t size, bool is_offer) noexcept : size_(size), is_offer_(is_offer) {
    is_large = true;
  }
  large_message(const large_message&) = delete;
  large_message& operator=(const large_message&) = delete;
  virtual ~large_message() { drop_parts(); }

  static void* operator new(std::size_t size) { return thread_blocks.take(size); }
  static void operator delete(void* block, std::size_t size) noexcept {
    thread_blocks.give_back(block, size);
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool is_offer() const noexcept { return is_offer_; }
  [[nodiscard]] bool has_arrived() const noexcept { return arrived_ == size_; }

  /// The bytes that have been copied out of the parts, or dropped.
  [[nodiscard]] std::size_t placed() const noexcept { return placed_; }

  void add(frame_part::pointer part);

  /// Whether all that has come so far lies in one piece in large buffers.
  [[nodiscard]] bool can_stay() const noexcept;

  /// Copies the parts to their places in `destination`, which holds what was placed before.
  void place_in(std::byte* destination) noexcept;
  void drop_parts() noexcept { place_in(nullptr); }

  /// Allocates memory for all of it, unless it has some, and copies the parts there. `earlier` is
  /// where any bytes were placed before.
  void assemble(const std::byte* earlier = nullptr);
  [[nodiscard]] bool is_assembled_here() const noexcept { return whole_ != nullptr; }

  /// Needs `has_arrived`. It throws only for lack of memory, and then loses nothing.
  message take();

  bool is_withdrawn = false;
  bool is_delivered = false;

 private:
  void push(frame_part::pointer part) noexcept;
  void merge_parts();

  std::size_t size_;
  std::size_t arrived_ = 0;
  std::size_t placed_ = 0;
  fifo<frame_part> parts_;
  std::size_t part_count_ = 0;
  frame_part* last_part_ = nullptr;
  frame_part::pointer whole_;
  bool is_offer_;
};

}  // namespace rdmasio::detail
